"""A client of the example plugin, or of any other that speaks lines."""

import socket
from contextlib import suppress
from typing import Self


class LineClient:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.lines = connection.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.lines.close()
        self.socket.close()

    def send(self, text: str) -> None:
        self.socket.sendall(text.encode())

    def receive(self) -> str:
        """The next line, without its end. It is empty once the host has closed the connection."""
        with suppress(ConnectionResetError):
            return self.lines.readline().decode().removesuffix("\n")
        return ""

    def ask(self, line: str) -> str:
        self.send(line + "\n")
        return self.receive()
