"""Measures what idle MQTT connections and topics cost in memory, and what unrelated subscriptions
cost a publish. Exits with 1 if a figure misses its limit. PLERION_BUILD names an optimised build.
"""

import argparse
import resource
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "interop"))

from harness import TIMEOUT, Host
from mqtt_wire import SUBACK, Wire

CONNECTION_LIMIT, TOPIC_LIMIT = 4096, 1024
RATIO_LIMIT = 1.15  # the same cost, give or take the noise of a run
SETTLE_SECONDS = 2  # the host keeps what it has just written for a second
ROUNDS, PUBLISHES, NEW_TOPICS = 9, 50_000, 2_000


@contextmanager
def running() -> Iterator[tuple[Host, Wire]]:
    """A new host, and a client that has used it a little, so that first uses are not counted."""
    with tempfile.TemporaryDirectory() as folder:
        host = Host(Path(folder), ["mqtt"], {"mqtt.max_subscriptions": 1 << 30}).start()
        try:
            with connected(host.address("mqtt"), "first") as client:
                client.publish("warm")
                yield host, client
        finally:
            host.close()


def connected(address: tuple[str, int], name: str) -> Wire:
    client = Wire(socket.create_connection(address, TIMEOUT))
    if code := client.connect(name, keep_alive=600):
        raise ConnectionError(f"CONNECT was refused with {code:#x}")
    return client


def settled_bytes(host: Host) -> int:
    time.sleep(SETTLE_SECONDS)
    return host.resident_bytes()


def connection_bytes(count: int) -> dict[str, float]:
    with running() as (host, writer), ExitStack() as stack:
        address, before = host.address("mqtt"), settled_bytes(host)
        clients = [stack.enter_context(connected(address, f"device-{n}")) for n in range(count)]
        bare = settled_bytes(host)
        for client in clients:
            client.subscribe("warm")
        subscribed = settled_bytes(host)
        writer.publish("warm")
        for client in clients:
            client.take()
        return {
            "idle connection": (bare - before) / count,
            "...with a subscription": (subscribed - before) / count,
            "...after one message to all at once": (settled_bytes(host) - before) / count,
        }


def topic_bytes(count: int) -> dict[str, float]:
    with running() as (host, client):
        before = settled_bytes(host)
        client.publish_all([(f"plant/{n // 100}/sensor{n % 100}", b"21.5") for n in range(count)])
        bare = settled_bytes(host)
        client.subscribe("plant/0/+")
        return {
            "idle topic": (bare - before) / count,
            "...in a namespace with wildcard subscribers": (settled_bytes(host) - before) / count,
        }


def subscribe_to_others(client: Wire, count: int) -> None:
    """Half of the filters have a wildcard, and all start as the measured topics do."""
    for at in range(0, count, 500):
        filters = [f"plant/other{n}/{'+x'[n % 2]}" for n in range(at, min(at + 500, count))]
        client.send(b"".join(map(client.subscribe_packet, filters)))
        if any(client.expect(SUBACK)[-1] != 1 for _ in filters):
            raise ConnectionError("a subscription was refused")


def loop_nanoseconds(host: Host) -> int:
    """Processor time of the event loop, which is where subscriptions could cost."""
    return int(Path(f"/proc/{host.pid}/schedstat").read_text().split()[0])


def publish_cost(host: Host, client: Wire, topics: list[str]) -> float:
    before = loop_nanoseconds(host)
    client.publish_all([(topic, b"x" * 100) for topic in topics])
    return (loop_nanoseconds(host) - before) / len(topics)


def publish_ratios(count: int) -> dict[str, float]:
    """Two hosts take turns, so that the machine's moods fall on both."""
    with running() as few, running() as many:
        subscribe_to_others(few[1], 10)
        subscribe_to_others(many[1], count)
        old, new = [], []
        for turn in range(ROUNDS):
            topics = [f"plant/line{turn}/{n}" for n in range(NEW_TOPICS)]
            new.append(publish_cost(*many, topics) / publish_cost(*few, topics))
            topics = topics[:100] * (PUBLISHES // 100)
            old.append(publish_cost(*many, topics) / publish_cost(*few, topics))
    return {
        f"publish with {count:,} unrelated subscriptions, against 10": statistics.median(old),
        "...that creates its topic": statistics.median(new),
    }


def report(figures: dict[str, float], limit: float, form: str) -> bool:
    """The limit is on the first figure; the others are shown beside it."""
    for name, value in figures.items():
        print(f"{name:62}{form.format(value)}", flush=True)
    return next(iter(figures.values())) < limit


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connections", type=int, default=10_000)
    parser.add_argument("--topics", type=int, default=100_000)
    parser.add_argument("--subscriptions", type=int, default=100_000)
    args = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    met = [
        report(connection_bytes(args.connections), CONNECTION_LIMIT, "{:6.0f} bytes"),
        report(topic_bytes(args.topics), TOPIC_LIMIT, "{:6.0f} bytes"),
        report(publish_ratios(args.subscriptions), RATIO_LIMIT, "{:6.2f} times"),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
