"""The example plugin, and the life of its system topic."""

import subprocess

import pulsar
import pytest
from example_client import LineClient
from harness import TIMEOUT, plugin_file
from pulsar_clients import connected

PLUGINS = ["example"]


@pytest.fixture
def client(host):
    with LineClient(host.connect("example")) as connected:
        yield connected


def test_it_works_with_nc(host):
    address, port = host.address("example")
    script = b"SET colour deep blue\r\nget colour\n\nSET empty\nGET empty\nDEL colour\nGET colour\n"
    replies = subprocess.check_output(
        ["nc", "-N", address, str(port)], input=script, timeout=TIMEOUT
    )
    assert replies == b"OK\nVALUE deep blue\nOK\nVALUE \nOK\nNONE\n"


def test_each_namespace_has_its_own_keys(host, client):
    host.run("namespace", "create", "public/other")
    assert client.ask("SET a 1") == "OK"
    assert client.ask("USE public/other") == "OK"
    assert client.ask("GET a") == "NONE"

    host.run("namespace", "delete", "public/other")
    assert "public/other" in client.ask("SET a 2")
    assert client.ask("USE public/default") == "OK"
    assert client.ask("GET a") == "VALUE 1"


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("HELLO", "expected USE namespace"),
        ("GET", "expected USE namespace"),
        ("DEL a b", "expected USE namespace"),
        ("USE", "is not a namespace name"),
        ("USE acme/absent", "acme/absent"),
    ],
)
def test_a_bad_command_is_explained_and_changes_nothing(client, line, reason):
    assert client.ask("SET a 1") == "OK"
    reply = client.ask(line)
    assert reply.startswith("ERR ") and reason in reply
    assert client.ask("GET a") == "VALUE 1"


def test_a_line_past_the_limit_ends_the_connection(client):
    value = "v" * (65536 - len("SET a "))
    assert client.ask(f"SET a {value}") == "OK"
    assert client.ask("GET a") == f"VALUE {value}"
    assert client.ask(f"SET a {value}v") == "ERR the line is longer than 64 KiB"
    assert client.receive() == ""


def test_pipelined_commands_cross_reloads_in_order(host, client):
    host.run("namespace", "create", "public/other")
    assert client.ask("USE public/other") == "OK"
    for first in range(0, 200, 20):
        numbers = range(first, first + 20)
        client.send("".join(f"SET n {n}\nGET n\n" for n in numbers) + "GE")
        host.reload("example")
        client.send("T n\n")
        for n in numbers:
            assert (client.receive(), client.receive()) == ("OK", f"VALUE {n}")
        assert client.receive() == f"VALUE {numbers[-1]}"
    assert client.ask("USE public/default") == "OK"
    assert client.ask("GET n") == "NONE"


def test_confirmed_writes_outlive_a_kill(host, client):
    assert [client.ask(line) for line in ("SET a 1", "SET b 2", "DEL a")] == ["OK"] * 3
    with LineClient(host.restart(kill=True).connect("example")) as again:
        assert [again.ask("GET a"), again.ask("GET b")] == ["NONE", "VALUE 2"]


def assert_reserved(host, namespace, dormant):
    topic = f"{namespace}/__example_kv"
    match = host.json("system-topic", "match", topic)
    assert (match["owner"], match["dormant"]) == ("example", dormant)
    assert host.json("topic", "list", namespace) == []
    listed = host.json("topic", "list", namespace, "--system")
    assert [row["name"] for row in listed] == [f"persistent://{topic}"]

    with connected(host) as client, pytest.raises(pulsar.AuthorizationError):
        client.create_producer(topic)


def test_its_topic_is_reserved_from_its_load_on_and_while_it_is_away(start_host):
    host = start_host(["pulsar"])
    host.run("system-topic", "match", "__example_kv", status=1)
    host.run("plugin", "load", plugin_file("example"))
    host.run("namespace", "create", "public/later")
    namespaces = ("public/default", "public/later")
    with LineClient(host.connect("example")) as client:
        for namespace in namespaces:
            assert_reserved(host, namespace, dormant=False)
            assert client.ask(f"USE {namespace}") == client.ask(f"SET home {namespace}") == "OK"

    for go_away in (lambda: host.run("plugin", "unload", "example"), host.restart):
        go_away()
        for namespace in namespaces:
            assert_reserved(host, namespace, dormant=True)

    host.run("plugin", "load", "example")
    with LineClient(host.connect("example")) as client:
        for namespace in namespaces:
            assert_reserved(host, namespace, dormant=False)
            assert client.ask(f"USE {namespace}") == "OK"
            assert client.ask("GET home") == f"VALUE {namespace}"
