"""A client of the admin REST API that sends exactly what it is told to."""

from __future__ import annotations

import http.client
import json
import ssl
from dataclasses import dataclass
from typing import Any

from harness import TIMEOUT, Host

NO_BODY: Any = object()


@dataclass
class Answer:
    code: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def value(self) -> Any:
        """The body, parsed if it is JSON; None if there is none."""
        if self.headers["Content-Type"] == "application/json":
            return json.loads(self.body)
        return self.body or None

    @property
    def reason(self) -> str:
        return str(self.value["reason"])


def read_answer(stream: Any) -> Answer:
    """Takes one answer off a socket's file."""
    code = int(stream.readline().split()[1])
    headers = http.client.parse_headers(stream)
    return Answer(code, headers, stream.read(int(headers["Content-Length"] or 0)))


class Rest:
    """One connection. A path that does not start with a slash is beneath /admin/v2."""

    def __init__(self, host: Host, token: str = "", tls: ssl.SSLContext | None = None) -> None:
        name, port = host.address("admin")
        self.connection = (
            http.client.HTTPSConnection(name, port, timeout=TIMEOUT, context=tls)
            if tls
            else http.client.HTTPConnection(name, port, timeout=TIMEOUT)
        )
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def close(self) -> None:
        self.connection.close()

    def send(self, method: str, path: str, body: Any = NO_BODY) -> Answer:
        """`body` is sent as JSON, unless it is bytes."""
        if body is NO_BODY:
            body = None
        elif not isinstance(body, bytes):
            body = json.dumps(body).encode()
        path = path if path.startswith("/") else f"/admin/v2/{path}"
        self.connection.request(method, path, body, self.headers)
        response = self.connection.getresponse()
        return Answer(response.status, response.headers, response.read())

    def __call__(self, method: str, path: str, body: Any = NO_BODY) -> Any:
        """The value of an answer that must be a success."""
        answer = self.send(method, path, body)
        assert 200 <= answer.code <= 204, f"{method} {path}: {answer.code} {answer.body!r}"
        return answer.value

    def refused(self, code: int, method: str, path: str, body: Any = NO_BODY) -> str:
        """The reason of an answer that must be `code`."""
        answer = self.send(method, path, body)
        assert answer.code == code, f"{method} {path}: {answer.code} {answer.body!r}"
        return answer.reason
