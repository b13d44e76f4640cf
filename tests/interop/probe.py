"""A client of the probe plugin in tests/fixtures, and live traffic through it."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from harness import Host, fixture_file, wait_until


def build(variant: str) -> Path:
    return fixture_file(f"probe-{variant}")


class Client:
    """One connection to a plugin that speaks lines."""

    def __init__(self, host: Host, section: str = "probe") -> None:
        self.socket = host.connect(section)
        self.lines = self.socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.lines.close()
        self.socket.close()

    def send(self, text: str) -> None:
        self.socket.sendall(text.encode())

    def read(self) -> str | None:
        """The next line, or None once the host has closed the connection."""
        line = self.lines.readline()
        return line.decode().removesuffix("\n") if line else None

    def ask(self, command: str) -> str:
        self.send(f"{command}\n")
        reply = self.read()
        assert reply is not None, f"the host closed the connection at {command!r}"
        return reply


def ask(host: Host, command: str, section: str = "probe") -> str:
    """Runs one command on a connection of its own."""
    with Client(host, section) as client:
        return client.ask(command)


class Traffic:
    """While its block runs, one client appends numbered messages and another follows them.

    It fails if a connection closes, or if a receipt or a message is lost, repeated or reordered.
    """

    WINDOW = 20

    def __init__(self, host: Host) -> None:
        self.producer = Client(host)
        self.consumer = Client(host)
        self.delivered = 0
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(1)
        assert self.consumer.ask("follow traffic") == "ok"
        self._running = self._pool.submit(self._run)

    def __enter__(self) -> Self:
        self.flow()
        return self

    def __exit__(self, *_: object) -> None:
        with self.producer, self.consumer, self._pool:
            try:
                self.flow()
            finally:
                self._stopping.set()
            self._running.result()
            # Nothing more is on its way to either, and both still have their state.
            assert self.producer.ask("count") == str(self.delivered + 1)
            assert self.consumer.ask("count") == "1"

    def flow(self) -> None:
        """Waits until a message that is sent from now on has been delivered."""
        goal = self.delivered + self.WINDOW + 2
        wait_until(lambda: self.delivered >= goal or self._running.done(), "messages flow")
        if self._running.done():
            self._running.result()

    def _run(self) -> None:
        sent = counted = stored = 0
        while not self._stopping.is_set() or self.delivered < sent:
            while not self._stopping.is_set() and sent < self.delivered + self.WINDOW:
                self.producer.send(f"count\nput traffic {sent}\n")
                sent += 1
            while stored <= self.delivered < sent:
                line = self.producer.read()
                if line == str(counted + 1):
                    counted += 1
                else:
                    assert line == f"stored {stored}", f"{line!r} in place of receipt {stored}"
                    stored += 1
            if self.delivered < sent:
                line = self.consumer.read()
                assert line == f"got {self.delivered}", f"{line!r} in place of {self.delivered}"
                self.delivered += 1


def descriptors(host: Host) -> int:
    return len(list(Path(f"/proc/{host.pid}/fd").iterdir()))


def mappings(host: Host) -> list[str]:
    return Path(f"/proc/{host.pid}/maps").read_text().splitlines()


def mapped_copies(host: Host) -> set[str]:
    """The names of the plugin files that the host has mapped."""
    return {line.rpartition("/")[2] for line in mappings(host) if ".copy" in line}


def stored_copies(host: Host) -> set[str]:
    return {path.name for path in (host.data_dir / "plugins").iterdir()}
