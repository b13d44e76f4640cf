"""Fixtures and helpers for tests of the Pulsar handler."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pulsar
import pytest
from harness import TIMEOUT, Host
from pulsar_wire import Message, Wire

EARLIEST = {"initial_position": pulsar.InitialPosition.Earliest}
WAIT_MS = int(TIMEOUT * 1000)


@contextmanager
def connected(host: Host, url: str = "", **options: Any) -> Iterator[Any]:
    """The official client, by default of the plain listener."""
    made = pulsar.Client(
        url or f"pulsar://127.0.0.1:{host.port('pulsar')}",
        logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Warn),
        **options,
    )
    try:
        yield made
    finally:
        made.shutdown()


@pytest.fixture(name="client")
def client_fixture(host: Host) -> Iterator[Any]:
    with connected(host) as made:
        yield made


@pytest.fixture(name="dial")
def dial_fixture(host: Host) -> Iterator[Callable[..., Wire]]:
    """dial() gives a bare client that has connected, with any more fields of CONNECT."""
    with ExitStack() as stack:

        def dial(more: Message | None = None) -> Wire:
            wire = stack.enter_context(Wire(host.connect("pulsar")))
            wire.connect(more)
            return wire

        yield dial


def numbers(*span: int) -> list[bytes]:
    return [b"%d" % number for number in range(*span)]


def send_all(producer: Any, payloads: Iterable[bytes], **options: Any) -> None:
    """Sends without waiting in between, so that a batching producer makes batches."""
    for payload in payloads:
        producer.send_async(payload, None, **options)
    producer.flush()


def take(consumer: Any, count: int) -> list[Any]:
    """The next messages of a consumer or a reader."""
    receive = getattr(consumer, "receive", None) or consumer.read_next
    return [receive(WAIT_MS) for _ in range(count)]


def take_data(consumer: Any, count: int) -> list[bytes]:
    return [message.data() for message in take(consumer, count)]


def read_all(client: Any, topic: str, **options: Any) -> list[Any]:
    reader = client.create_reader(topic, pulsar.MessageId.earliest, **options)
    found = []
    while reader.has_message_available():
        found.append(reader.read_next(WAIT_MS))
    reader.close()
    return found


def stored(client: Any, topic: str, **options: Any) -> list[bytes]:
    return [message.data() for message in read_all(client, topic, **options)]


def subscription(host: Host, topic: str, name: str = "sub") -> Any:
    """Its row of the topic's statistics."""
    rows = host.call("topic.stats", topic=topic)["subscriptions"]
    return {row["name"]: row for row in rows}[name]


@contextmanager
def connections_kept(host: Host) -> Iterator[None]:
    """Clients reconnect silently, so this counts."""
    before = host.accepted()
    yield
    assert host.accepted() == before
