"""Each policy takes effect, and none of them touches a system topic."""

import re
from contextlib import closing

import pulsar
import pytest
from example_client import LineClient
from harness import wait_until

PLUGINS = ["pulsar", "example"]
SETTINGS = {"host.upkeep_ms": 20}

KILOBYTE = "x" * 1000
STRICTEST = {
    "retention_seconds": 0,
    "retention_bytes": 0,
    "ttl_seconds": 0,
    "backlog_bytes": 0,
    "backlog_action": "refuse",
    "backlog_seconds": 0,
    "backlog_age_action": "evict",
    "auto_create": False,
    "max_topics": 0,
    "max_producers": 0,
    "max_consumers": 0,
    "max_consumers_per_subscription": 0,
    "compaction_bytes": 0,
    "idle_delete_seconds": 0,
}


@pytest.fixture
def client(host):
    url = f"pulsar://127.0.0.1:{host.port('pulsar')}"
    with closing(pulsar.Client(url, operation_timeout_seconds=5)) as opened:
        yield opened


def set_policies(host, **policies):
    host.call("namespace.update", namespace="public/default", policies=policies)


def subscribe(host, topic):
    host.run("subscription", "create", topic, "s", "--from", "earliest")


def entries(host, topic):
    return host.call("topic.stats", topic=topic)["entries"]


def backlog(host, topic):
    return host.call("subscription.list", topic=topic)[0]["backlog"]


def topics(host):
    return [row["name"].rpartition("/")[2] for row in host.call("topic.list")]


def read(host, topic, count, *options):
    return host.run(
        "consume", topic, "--from", "earliest", "--count", count, *options
    ).stdout.split()


def await_upkeep(host):
    """Returns once every topic has had a visit: a round deletes an idle topic, and then another."""
    host.call("namespace.create", namespace="public/clock", policies={"idle_delete_seconds": 0})
    for _ in range(2):
        host.call("topic.create", topic="public/clock/tick")
        wait_until(lambda: not host.call("topic.list", namespace="public/clock"))
    host.call("namespace.delete", namespace="public/clock")


def test_retention_by_age_spares_what_a_subscription_needs(host):
    host.run("produce", "t", *"abcd")
    subscribe(host, "t")
    host.run("subscription", "skip", "t", "s", "--count", 3)
    await_upkeep(host)
    assert entries(host, "t") == 4

    set_policies(host, retention_seconds=1)
    wait_until(lambda: entries(host, "t") == 1)
    host.restart()
    assert read(host, "t", 1) == ["d"]


def test_retention_by_size_keeps_the_newest(host):
    host.run("produce", "t", *[f"{n}{KILOBYTE}" for n in range(10)])
    set_policies(host, retention_bytes=3500)
    wait_until(lambda: entries(host, "t") == 3)
    assert [line[0] for line in read(host, "t", 3)] == ["7", "8", "9"]


def test_a_topics_policy_wins_over_its_namespaces_and_that_over_the_hosts(start_host):
    host = start_host([], SETTINGS | {"host.retention_seconds": 0})
    host.run("namespace", "create", "public/kept", "--policy", "retention_seconds=-1")
    host.run("topic", "create", "public/kept/b", "--partitions", 2, "--policy", "retention_bytes=0")
    for topic in "a", "public/kept/b", "public/kept/c":
        host.run("produce", topic, "one", "two")
    wait_until(lambda: entries(host, "a") == entries(host, "public/kept/b") == 0)
    await_upkeep(host)
    assert entries(host, "public/kept/c") == 2


def test_ttl_acknowledges_old_entries(host):
    subscribe(host, "t")
    host.run("produce", "t", "old")
    set_policies(host, ttl_seconds=3600)
    await_upkeep(host)
    assert backlog(host, "t") == 1

    set_policies(host, ttl_seconds=1)
    wait_until(lambda: backlog(host, "t") == 0)
    assert entries(host, "t") == 1


@pytest.mark.parametrize(
    ("policies", "status"),
    [
        ({"backlog_bytes": 1500, "backlog_action": "refuse"}, "quota"),
        ({"backlog_bytes": 1500, "backlog_action": "hold"}, "again"),
        ({"backlog_seconds": 0, "backlog_age_action": "refuse"}, "quota"),
    ],
)
def test_a_backlog_quota_stops_producers_until_the_backlog_goes(host, policies, status):
    subscribe(host, "t")
    host.run("produce", "t", KILOBYTE, KILOBYTE)
    set_policies(host, **policies)
    await_upkeep(host)
    assert host.json("produce", "t", "more", status=1)["error"] == status

    host.run("subscription", "skip", "t", "s", "--all")
    await_upkeep(host)
    host.run("produce", "t", "more")
    assert entries(host, "t") == 3


def test_a_held_client_goes_on_by_itself_and_a_refused_one_is_told(host, client):
    subscribe(host, "t")
    producer = client.create_producer("t")
    host.run("produce", "t", KILOBYTE)
    set_policies(host, backlog_bytes=500, backlog_action="hold")
    await_upkeep(host)
    results = []
    producer.send_async(KILOBYTE.encode(), lambda result, _: results.append(result))
    await_upkeep(host)
    assert (results, entries(host, "t")) == ([], 1)

    host.run("subscription", "skip", "t", "s", "--all")
    assert wait_until(lambda: results) == [pulsar.Result.Ok]
    set_policies(host, backlog_action="refuse")
    await_upkeep(host)
    with pytest.raises(pulsar.ProducerBlockedQuotaExceededException):
        client.create_producer("t")


def test_a_backlog_quota_can_evict(host):
    subscribe(host, "t")
    set_policies(host, backlog_bytes=2500, backlog_action="evict")
    host.run("produce", "t", *[f"{n}{KILOBYTE}" for n in range(10)])
    wait_until(lambda: backlog(host, "t") == 2)
    assert read(host, "t", 1, "--subscription", "s")[0][0] == "8"


def test_deduplication_reaches_an_attached_producer(host, client):
    producer = client.create_producer("t", producer_name="p")
    for _ in range(2):
        producer.send(b"kept", sequence_id=1)
    set_policies(host, deduplication=True)
    for _ in range(2):
        producer.send(b"once", sequence_id=2)
    assert entries(host, "t") == 3


def test_auto_creation(host, client):
    set_policies(host, auto_partitions=2)
    client.create_producer("wide")
    assert topics(host) == ["wide", "wide-partition-0", "wide-partition-1"]

    set_policies(host, auto_create=False)
    assert host.json("produce", "t", "a", status=1)["error"] == "not-found"
    with pytest.raises(pulsar.TopicNotFound):
        client.subscribe("t", "s")
    host.run("topic", "create", "t")
    client.create_producer("t").send(b"a")


def test_the_limit_on_topics(host):
    set_policies(host, max_topics=1)
    host.run("topic", "create", "a")
    assert host.json("topic", "create", "b", status=1)["error"] == "limit"
    assert host.json("produce", "b", "x", status=1)["error"] == "limit"
    host.run("topic", "delete", "a")
    host.run("topic", "create", "b")


def test_the_limit_on_producers(host, client):
    set_policies(host, max_producers=1)
    first = client.create_producer("t")
    with pytest.raises(pulsar.ProducerBusy):
        client.create_producer("t")
    first.close()
    client.create_producer("t").send(b"a")


def test_the_limits_on_consumers(host, client):
    def join(subscription):
        return client.subscribe("t", subscription, pulsar.ConsumerType.Shared)

    set_policies(host, max_consumers=2, max_consumers_per_subscription=1)
    first = join("a")
    with pytest.raises(pulsar.ConsumerBusy):
        join("a")
    second = join("b")
    with pytest.raises(pulsar.ConsumerBusy):
        join("c")
    first.close()
    assert join("c").is_connected()
    assert second.is_connected()


def test_the_compaction_threshold_starts_a_compaction(host):
    def state():
        return host.call("topic.compaction", topic="t")["state"]

    set_policies(host, compaction_bytes=900)
    host.run("produce", "t", "--key-separator", "=", "a=1", "b=1", "a=2")
    await_upkeep(host)
    assert state() == "not-run"

    host.run("produce", "t", "--key", "c", KILOBYTE)
    wait_until(lambda: state() == "done")
    assert read(host, "t", 3, "--compacted") == ["1", "2", KILOBYTE]


def test_idle_deletion_is_off_by_default_and_spares_topics_in_use(host, client):
    host.run("topic", "create", "idle", "--partitions", 2)
    subscribe(host, "subscribed")
    producer = client.create_producer("attached")
    await_upkeep(host)
    assert "idle" in topics(host)

    set_policies(host, idle_delete_seconds=1)
    wait_until(lambda: topics(host) == ["attached", "subscribed"])
    producer.close()
    wait_until(lambda: topics(host) == ["subscribed"])


def test_a_policy_that_is_not_enforced_is_refused_whole(host):
    update = "namespace", "update", "public/default", "--policy", "ttl_seconds=5", "--policy"
    assert "publish_rate" in host.run(*update, "publish_rate=9", status=1).stderr
    assert "hold, refuse or evict" in host.run(*update, "backlog_action=drop", status=1).stderr
    assert host.call("namespace.show", namespace="public/default")["policies"] == {}


def test_a_plugins_system_topic_works_under_the_strictest_policies(host):
    def ask(*lines):
        with LineClient(host.connect("example")) as store:
            return [store.ask(line) for line in ("USE public/strict", *lines)][1:]

    host.call("namespace.create", namespace="public/strict", policies=STRICTEST)
    assert ask("SET a 1", "SET b 2") == ["OK", "OK"]
    await_upkeep(host)
    assert ask("SET a 3") == ["OK"]
    host.restart(kill=True)
    assert ask("GET a", "GET b") == ["VALUE 3", "VALUE 2"]
    host.run("produce", "public/strict/ordinary", "a", status=1)


def test_an_open_system_topic_is_created_and_kept_under_the_strictest_policies(host, client):
    host.run("system-topic", "add", "audit-", "--match", "prefix", "--clients", "read-write")
    set_policies(host, **STRICTEST)
    subscribe(host, "audit-1")
    host.run("produce", "audit-2", "unattended")
    producer = client.create_producer("audit-1")
    producer.send(b"first")
    await_upkeep(host)
    producer.send(b"second")

    consumer = client.subscribe("audit-1", "s")
    assert [consumer.receive(30_000).data() for _ in range(2)] == [b"first", b"second"]
    assert read(host, "audit-2", 1) == ["unattended"]


def test_a_pattern_never_sees_a_system_topic(host, client):
    """This client looks again only once a minute: Java's and Go's tests cover later topics."""
    host.run("system-topic", "add", "audit-", "--match", "prefix", "--clients", "read-write")
    for topic in "audit-1", "ordinary":
        host.run("produce", topic, topic)
    consumer = client.subscribe(
        re.compile("persistent://public/default/.*"),
        "all",
        initial_position=pulsar.InitialPosition.Earliest,
    )
    assert consumer.receive(30_000).data() == b"ordinary"
    for topic in "audit-1", "__example_kv":
        assert host.call("subscription.list", topic=topic) == []
