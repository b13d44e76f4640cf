"""Under a 256 MiB cap on its memory, a host outlasts bad clients of every protocol, and goes on
serving good ones."""

import resource
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import confluent_kafka
import pytest
from certificates import Authority
from example_client import LineClient
from harness import TIMEOUT, wait_until
from paho.mqtt import client as paho
from pulsar_clients import connected
from pulsar_wire import EXCLUSIVE, Command, frame

CAP = 256 << 20
STALLED = 5000
PIECE = b"x" * 60000  # that many of these would pass the cap
FLOOD_MESSAGE = b"f" * (1 << 20)


# Good clients. Each gives a call that does one round trip on the same connection.


@contextmanager
def good_example(host):
    with LineClient(host.connect("example")) as client:
        yield lambda: client.ask("SET good 1") == "OK"


@contextmanager
def good_pulsar(host):
    with connected(host) as client:
        producer = client.create_producer("good")
        yield lambda: producer.send(b"good").entry_id() >= 0


@contextmanager
def good_mqtt(host):
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
    client.connect(*host.address("mqtt"))
    client.loop_start()

    def publish():
        sent = client.publish("good", b"good", qos=1)
        sent.wait_for_publish(TIMEOUT)
        return sent.is_published()

    try:
        yield publish
    finally:
        client.disconnect()
        client.loop_stop()


@contextmanager
def good_kafka(host):
    producer = confluent_kafka.Producer({"bootstrap.servers": f"127.0.0.1:{host.port('kafka')}"})

    def produce():
        errors = []
        producer.produce("good", b"good", on_delivery=lambda error, _: errors.append(error))
        producer.flush(TIMEOUT)
        return errors == [None]

    try:
        yield produce
    finally:
        producer.close()


@contextmanager
def good_admin(host):
    connection = HTTPConnection(*host.address("admin"), timeout=TIMEOUT)

    def list_tenants():
        connection.request("GET", "/admin/v2/tenants")
        return b"public" in connection.getresponse().read()

    try:
        yield list_tenants
    finally:
        connection.close()


# Bad clients, as bytes.


def kafka_fetch():
    """Version 4, for up to 1 MiB from the start of "flood"."""
    header = struct.pack(">hhih", 1, 4, 0, -1)
    topic = struct.pack(">ih5siiqi", 1, 5, b"flood", 1, 0, 0, 1 << 20)
    request = header + struct.pack(">iiiib", -1, 60000, 1, 1 << 20, 0) + topic
    return struct.pack(">i", len(request)) + request


def http_post(length):
    return b"POST /admin/v2/tenants/t HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n" % length


@dataclass(frozen=True)
class Protocol:
    good_client: Callable
    greeting: bytes
    allowed_frame: bytes  # the start of a frame that is longer than PIECE
    oversized_frame: bytes
    demand: bytes  # asks for more output than the cap


PROTOCOLS = {
    "example": Protocol(good_example, b"", b"SET a ", b"SET a ", b"GET flood\n" * 5000),
    "pulsar": Protocol(
        good_pulsar,
        greeting=frame(Command.CONNECT, {1: "bad", 4: 15}),
        allowed_frame=struct.pack(">II", 1 << 19, 8),
        oversized_frame=struct.pack(">II", 1 << 30, 8),
        demand=frame(Command.SUBSCRIBE, {1: "flood", 2: "s", 3: EXCLUSIVE, 4: 1, 5: 1})
        + frame(Command.FLOW, {1: 1, 2: 1000}),
    ),
    "mqtt": Protocol(
        good_mqtt,
        greeting=b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00",
        allowed_frame=b"\x30\x80\x80\x20\x00\x01t",
        oversized_frame=b"\x30\xff\xff\xff\x7f\x00\x01t",
        demand=b"\x82\x0a\x00\x01\x00\x05flood\x00",
    ),
    "kafka": Protocol(
        good_kafka,
        greeting=b"",
        allowed_frame=struct.pack(">ihh", 1 << 19, 0, 7),
        oversized_frame=struct.pack(">ihh", 1 << 30, 0, 7),
        demand=kafka_fetch() * 400,
    ),
    "admin": Protocol(
        good_admin,
        greeting=b"",
        allowed_frame=http_post(1 << 19),
        oversized_frame=http_post(1 << 30),
        demand=b"GET /admin/v2/persistent/public/default/flood/subscription/kept/position/1"
        b" HTTP/1.1\r\nHost: h\r\n\r\n" * 400,
    ),
}


@pytest.fixture
def start_capped(start_host):
    """The kernel refuses the host any allocation past the cap. A sanitizer needs far more."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def start(plugins, settings=None):
        host = start_host(plugins, settings)
        if "san.so" not in Path(f"/proc/{host.pid}/maps").read_text():
            resource.prlimit(host.pid, resource.RLIMIT_DATA, (CAP, CAP))
        started.append(host)
        return host

    started = []
    yield start
    for host in started:
        assert "out of memory" not in host.log()


def stall_many(host, section, half_frame, still_served):
    address = host.address(section)
    with ExitStack() as stack:
        for number in range(STALLED):
            with suppress(BrokenPipeError, ConnectionResetError):
                stack.enter_context(socket.create_connection(address, TIMEOUT)).sendall(half_frame)
            if number % 500 == 0:
                assert still_served()
        wait_until(lambda: host.accepted() > STALLED)
        assert still_served()
        assert "host.max_buffered_bytes is used up" in host.log()
    assert still_served()


@pytest.mark.parametrize("name", PROTOCOLS)
def test_oversized_frames_are_refused_long_before_their_end(start_capped, name):
    host, protocol = start_capped([name]), PROTOCOLS[name]
    with protocol.good_client(host) as still_served:
        for _ in range(20):
            with host.connect(name) as bad:
                bad.sendall(protocol.greeting + protocol.oversized_frame + PIECE * 2)
                while bad.recv(4096):
                    pass
            assert still_served()


@pytest.mark.parametrize("name", PROTOCOLS)
def test_stalled_half_frames_make_way(start_capped, name):
    host, protocol = start_capped([name]), PROTOCOLS[name]
    with protocol.good_client(host) as still_served:
        stall_many(host, name, protocol.greeting + protocol.allowed_frame + PIECE, still_served)


def test_stalled_tls_handshakes_make_way(start_capped, tmp_path):
    authority = Authority(tmp_path)
    identity = authority.issue("server")
    host = start_capped(
        ["example"],
        {"example.tls": True, "host.tls_cert": identity.cert, "host.tls_key": identity.key},
    )
    context, hello = authority.client_context(), ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), hello, server_hostname="localhost").do_handshake()

    def served_anew():
        secured = context.wrap_socket(host.connect("example"), server_hostname="localhost")
        with LineClient(secured) as client:
            return client.ask("SET good 1") == "OK"

    stall_many(host, "example", hello.read()[:-1], served_anew)


def test_consumers_that_never_read_are_held_back(start_capped):
    host = start_capped(list(PROTOCOLS))
    with LineClient(host.connect("example")) as client:
        assert client.ask("SET flood " + "f" * len(PIECE)) == "OK"

    with ExitStack() as stack:
        producer = stack.enter_context(connected(host)).create_producer("flood")
        host.call("subscription.create", topic="flood", subscription="kept")
        producer.send(FLOOD_MESSAGE)
        good = [stack.enter_context(protocol.good_client(host)) for protocol in PROTOCOLS.values()]
        silent = {name: stack.enter_context(host.connect(name)) for name in PROTOCOLS}
        for name, connection in silent.items():
            connection.sendall(PROTOCOLS[name].greeting + PROTOCOLS[name].demand)

        for sent in range(0, CAP * 5 // 4, len(FLOOD_MESSAGE)):
            producer.send(FLOOD_MESSAGE)
            if sent % (CAP // 4) == 0:
                assert all(still_served() for still_served in good)

        # They were all being served, and they go on once they read.
        for name, connection in silent.items():
            with connection.makefile("rb") as stream:
                assert stream.read(16 << 20).count(b"f") > 15 << 20, name
