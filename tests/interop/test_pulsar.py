"""The Pulsar handler's main job, with the official client: names, reloads and crashes."""

import threading

import pulsar
import pytest
from harness import fixture_file, plugin_file, wait_until
from pulsar_clients import (
    EARLIEST,
    WAIT_MS,
    client_fixture,  # noqa: F401
    connected,
    connections_kept,
    dial_fixture,  # noqa: F401
    numbers,
    read_all,
    send_all,
    stored,
    subscription,
    take,
    take_data,
)
from pulsar_wire import Command, Wire

PLUGINS = ["pulsar"]


def test_short_and_full_names_are_one_topic(host, client):
    producer = client.create_producer("my-topic", producer_name="till", properties={"a": "b"})
    sent = producer.send(b"hello", properties={"k": "v"}, partition_key="key", event_timestamp=5)
    consumer = client.subscribe("public/default/my-topic", "sub", **EARLIEST)

    (message,) = take(consumer, 1)
    assert (message.data(), message.properties()) == (b"hello", {"k": "v"})
    assert (message.partition_key(), message.event_timestamp()) == ("key", 5)
    assert message.message_id() == sent

    stats = host.json("topic", "stats", "my-topic")
    assert stats["name"] == "persistent://public/default/my-topic"
    assert (stats["records_in"], stats["records_out"]) == (1, 1)
    assert stats["producers"][0]["name"] == "till"
    assert stats["producers"][0]["details"]["metadata"] == {"a": "b"}


def test_old_style_name_works_once_its_namespace_exists(host, client):
    topic = "persistent://public/standalone/old/orders"
    with pytest.raises(pulsar.TopicNotFound):
        client.create_producer(topic)
    host.run("namespace", "create", "public/standalone/old")
    client.create_producer(topic).send(b"old")
    assert stored(client, topic) == [b"old"]


def test_a_plugins_system_topic_is_closed_to_clients(host, client):
    host.call("plugin.load", plugin="example")
    for topic in ("__example_kv", "__pulsar_schemas", "__pulsar_positions"):
        with pytest.raises(pulsar.AuthorizationError):
            client.create_producer(topic)
        with pytest.raises(pulsar.AuthorizationError):
            client.subscribe(topic, "sub")


@pytest.mark.parametrize("codec", ["NONE", "LZ4", "ZLib", "ZSTD", "SNAPPY"])
def test_batches_reach_pulsar_and_other_readers(host, client, codec):
    producer = client.create_producer(
        "t", batching_enabled=True, compression_type=getattr(pulsar.CompressionType, codec)
    )
    send_all(producer, numbers(200))
    assert host.call("topic.stats", topic="t")["entries"] < 200
    assert stored(client, "t") == numbers(200)
    lines = host.run("consume", "t", "--from", "earliest", "--count", 200, stdin=b"").stdout
    assert lines.split() == numbers(200)


def test_plain_records_reach_pulsar_consumers(host, client):
    host.run("produce", "t", "alone")
    host.run("produce", "t", "one", "of", "many")
    assert stored(client, "t") == [b"alone", b"one", b"of", b"many"]


def test_partitions_keep_each_keys_order(host, client):
    host.call("topic.create", topic="t", partitions=3)
    assert len(client.get_topic_partitions("t")) == 3
    producer = client.create_producer("t")
    for number in range(60):
        producer.send_async(b"%d" % number, None, partition_key=f"k{number % 10}")
    producer.flush()

    messages = take(client.subscribe("t", "sub", **EARLIEST), 60)
    assert {message.message_id().partition() for message in messages} == {0, 1, 2}
    for key in range(10):
        mine = [m.data() for m in messages if m.partition_key() == f"k{key}"]
        assert mine == numbers(key, 60, 10)


def test_asking_about_a_topic_creates_only_a_partitioned_one(host, client):
    assert len(client.get_topic_partitions("plain")) == 1
    assert host.call("topic.list") == []
    host.call("namespace.update", namespace="public/default", policies={"auto_partitions": 2})
    assert len(client.get_topic_partitions("split")) == 2


def test_fifty_reloads_under_traffic_lose_nothing(host, client):
    reloads, between = 50, 2000
    consumer = client.subscribe("t", "sub")
    producer = client.create_producer(
        "t", block_if_queue_full=True, batching_enabled=True, batching_max_messages=7
    )
    received, results = [], []
    allowed = threading.Semaphore(1)

    def produce():
        for first in range(0, reloads * between, between):
            allowed.acquire()
            for payload in numbers(first, first + between):
                producer.send_async(payload, lambda result, _: results.append(result))

    def consume():
        for _ in range(reloads * between):
            message = consumer.receive(WAIT_MS)
            received.append(message.data())
            consumer.acknowledge(message)

    threads = [threading.Thread(target=work, daemon=True) for work in (produce, consume)]
    builds = [(fixture_file("pulsar-next"), True), (plugin_file("pulsar"), False)]
    with connections_kept(host):
        for thread in threads:
            thread.start()
        for turn in range(reloads):
            wait_until(lambda turn=turn: len(received) > turn * between, "messages flow")
            file, is_next = builds[turn % 2]
            host.reload("pulsar", file)
            allowed.release()
            assert (host.plugin("pulsar")["version"] == "next") == is_next
        for thread in threads:
            thread.join()
        wait_until(lambda: len(results) == reloads * between, "every send has a receipt")
        wait_until(lambda: subscription(host, "t")["backlog"] == 0, "all is acknowledged")

    assert received == numbers(reloads * between)
    assert set(results) == {pulsar.Result.Ok}
    assert subscription(host, "t")["records_out"] == reloads * between


def test_a_new_build_answers_clients(host, dial):
    before = dial()
    host.reload("pulsar", fixture_file("pulsar-next"))
    before.ask(Command.PING, {})
    with Wire(host.connect("pulsar")) as after:
        assert after.connect()[1] == b"Plerion next"


def test_every_receipt_survives_a_kill(host):
    confirmed = []

    def note(payload):
        return lambda result, _: result == pulsar.Result.Ok and confirmed.append(payload)

    with connected(host) as client:
        producer = client.create_producer("t", max_pending_messages=1000, block_if_queue_full=True)
        for payload in numbers(1_000_000):
            producer.send_async(payload, note(payload))
            if len(confirmed) >= 5000:
                break
        host.kill()

    host.start()
    with connected(host) as client:
        kept = stored(client, "t")
    assert kept[: len(confirmed)] == confirmed
    assert kept == numbers(len(kept))


def test_acknowledgements_survive_a_kill(host):
    with connected(host) as client:
        send_all(client.create_producer("t"), numbers(6))
        consumer = client.subscribe("t", "sub", **EARLIEST)
        for message in take(consumer, 6)[::2]:
            consumer.acknowledge(message)
        consumer.close()
        host.restart(kill=True)
        assert take_data(client.subscribe("t", "sub"), 3) == numbers(1, 6, 2)


def test_clients_come_back_after_a_topic_is_unloaded(host, client):
    consumer = client.subscribe("t", "sub")
    producer = client.create_producer("t")
    with connections_kept(host):
        host.call("topic.unload", topic="t")
        producer.send(b"after")
        assert take_data(consumer, 1) == [b"after"]


def test_ids_rise_when_a_name_is_used_again(host, client):
    producer = client.create_producer("t")
    old = [producer.send(payload) for payload in numbers(3)][-1]
    producer.close()
    host.call("topic.delete", topic="t")
    client.create_producer("t").send(b"new")
    assert read_all(client, "t")[0].message_id() > old
    assert take_data(client.create_reader("t", old), 1) == [b"new"]
