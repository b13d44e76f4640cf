"""The receiving side of replication, fed frame by frame as a remote cluster would."""

from contextlib import closing, suppress

import pytest
from faulty_disk import FaultyHost
from harness import Refused, wait_until
from pulsar_clients import client_fixture, connected, dial_fixture, numbers, stored  # noqa: F401
from pulsar_wire import Command, Refusal, Wire, entry, frame

PLUGINS = ["pulsar"]
LINK = "pulsar.repl.east-->standalone"
REPEAT = (-1, -1)


def copy(payload, position=None, sender="p", sequence=0, more=None):
    source = position and {1: "__MSG_PROP_REPL_SOURCE_POSITION", 2: position}
    return entry(payload, {1: sender, 2: sequence, 4: source, 5: "east", **(more or {})})


def replicate(wire, span):
    """Sends entries of ledger 9 without waiting. All have one sequence id."""
    sends = (frame(Command.SEND, {1: 0, 2: 0}, copy(b"%d" % n, f"9:{n}")) for n in span)
    wire.socket.sendall(b"".join(sends))


def positions(wire, count):
    receipts = [wire.expect(Command.SEND_RECEIPT) for _ in range(count)]
    return [(receipt[2], receipt[4]) for receipt in receipts]


def test_resending_after_lost_receipts_gives_no_repeat_and_no_gap(host, dial, client):
    def link():
        wire = dial()
        wire.producer("t", LINK)
        return wire

    wire = link()
    replicate(wire, range(300))
    host.reload("pulsar")
    replicate(wire, range(100, 600))
    assert positions(wire, 800) == [(9, n) for n in (*range(300), *range(100, 600))]

    replicate(wire, range(600, 1500))
    host.restart(kill=True)
    wire = link()
    replicate(wire, range(500, 2000))
    assert positions(wire, 1500) == [(9, n) for n in range(500, 2000)]
    assert stored(client, "t") == numbers(2000)


@pytest.mark.parametrize("fault", ["1 write *.log", "1 sync *.log"])
def test_an_entry_that_the_disk_lost_is_no_repeat_when_sent_again(tmp_path, fault):
    with closing(FaultyHost(tmp_path, PLUGINS).start()) as host:
        with Wire(host.connect("pulsar")) as wire:
            wire.connect()
            wire.producer("t", LINK)
            wire.publish(copy(b"0", "9:0"))
            host.fault("fail", fault)
            replicate(wire, [1, 1, 2])
            with suppress(ConnectionError):
                wire.expect(Command.CLOSE_PRODUCER)
        host.fault("fail", None)
        wait_until(lambda: not host.call("topic.stats", topic="t")["producers"])

        with Wire(host.connect("pulsar")) as wire:
            wire.connect()
            wire.producer("t", LINK)
            replicate(wire, range(3))
            assert positions(wire, 3) == [(9, 0), (9, 1), (9, 2)]
        with connected(host) as client:
            assert stored(client, "t") == numbers(3)


def test_positions_are_ordered_by_ledger_and_kept_for_each_link(dial):
    east, west = dial(), dial()
    east.producer("t", LINK)
    west.producer("t", "pulsar.repl.west-->standalone")
    assert east.publish(copy(b"a", "9:5")) != REPEAT
    assert east.publish(copy(b"b", "8:7")) == REPEAT
    assert east.publish(copy(b"c", "10:0")) != REPEAT
    assert west.publish(copy(b"d", "1:0")) != REPEAT


def test_a_source_whose_positions_start_again_is_heard(host, dial, client):
    def send(sends):
        with dial() as wire:
            wire.producer("t", LINK)
            entries = [copy(at.encode(), at, more={3: time}) for at, time in sends]
            return [wire.publish(each) != REPEAT for each in entries]

    # Producers' clocks differ, so times need not rise with positions.
    old = [("9:0", 500), ("9:1", 400)]
    assert send(old * 2) == [True, True, False, False]
    host.restart(kill=True)
    new = [("0:0", 600), ("0:1", 450), ("0:2", 700)]
    assert send(new * 2) == [True] * 3 + [False] * 3
    assert stored(client, "t") == [b"9:0", b"9:1", b"0:0", b"0:1", b"0:2"]
    assert host.log().count("has gone back from 9:1 to 0:0") == 1


def test_entries_dropped_as_repeats_are_logged_once_for_each_producer(host, dial):
    wire = dial()
    wire.producer("t", LINK)
    replicate(wire, [5, 0, 1])
    positions(wire, 3)
    host.reload("pulsar")
    replicate(wire, [2])
    positions(wire, 1)
    [line] = [line for line in host.log().splitlines() if "as repeats" in line]
    assert all(part in line for part in (LINK, "public/default/t", "9:0", "9:5"))


def test_the_operator_can_forget_one_sources_position(host, dial):
    east, other = dial(), dial()
    east.producer("t", LINK)
    other.producer("t", LINK + "2")
    for wire in east, other:
        wire.publish(copy(b"old", "9:5"))
    host.call("pulsar.forget-source", topic="t", producer=LINK)
    with pytest.raises(Refused, match="no position"):
        host.call("pulsar.forget-source", topic="t", producer=LINK)
    assert east.publish(copy(b"new", "0:0")) != REPEAT
    assert other.publish(copy(b"new", "0:0")) == REPEAT


def test_an_ordinary_producers_source_position_means_nothing(dial):
    wire = dial()
    wire.producer("t")
    assert REPEAT not in [wire.publish(copy(b"x", "9:5")) for _ in range(2)]


def test_an_older_replicator_is_deduplicated_by_original_producer(host, dial, client):
    host.call("topic.create", topic="t", policies={"deduplication": True})
    wire = dial()
    wire.producer("t", "pulsar.repl.east")
    for sender, sequence in [("a", 0), ("a", 1), ("b", 0), ("a", 1), ("b", 1), ("b", 0)]:
        payload = f"{sender}{sequence}".encode()
        wire.publish(copy(payload, sender=sender, sequence=sequence), sequence)
    assert stored(client, "t") == [b"a0", b"a1", b"b0", b"b1"]


def test_origin_and_destinations_are_kept_and_markers_are_not(dial):
    wire = dial()
    wire.producer("t", LINK)
    wire.publish(copy(b"marker", more={20: 10}))
    wire.publish(copy(b"kept", "9:0", more={7: ["standalone", "west"]}))
    wire.subscribe("t")
    wire.flow(1)
    metadata = wire.message().metadata
    assert (metadata[5], metadata.all(7)) == (b"east", [b"standalone", b"west"])


def test_a_replicator_is_exempt_from_the_producer_limit(host, dial):
    host.call("topic.create", topic="t", policies={"max_producers": 1})
    dial().producer("t")
    dial().producer("t", LINK)


@pytest.mark.parametrize(
    ("receivers", "rule", "name", "admitted"),
    [
        ("pulsar", ["--replicated"], LINK, True),
        ("pulsar", ["--replicated"], "ordinary", False),
        ("pulsar", [], LINK, False),
        ("", ["--replicated"], LINK, False),
    ],
)
def test_system_topics_need_their_rule_and_the_setting(start_host, receivers, rule, name, admitted):
    host = start_host(PLUGINS, {"host.system_topic_receivers": receivers})
    host.run("system-topic", "add", "__state", *rule)
    with Wire(host.connect("pulsar")) as wire:
        wire.connect()
        if admitted:
            wire.producer("__state", name)
            assert wire.publish(copy(b"x", "1:0")) != REPEAT
        else:
            with pytest.raises(Refusal, match="AUTHORIZATION"):
                wire.producer("__state", name)
        with pytest.raises(Refusal, match="AUTHORIZATION"):
            wire.subscribe("__state")
