"""What an operator does with system-topic rules, from the command line and in the settings."""

import pytest
from example_client import LineClient
from harness import wait_until


def rule_of(host, topic):
    return host.call("system-topic.match", topic=topic)


def rules(host):
    """By text, without the built-in ones."""
    return {row["text"]: row for row in host.call("system-topic.list") if row["owner"] != "host"}


def topics(host, namespace="public/default", **options):
    listed = host.call("topic.list", namespace=namespace, **options)
    return [row["name"].rpartition("/")[2] for row in listed]


def refusal(host, *args):
    return host.run(*args, status=1).stderr


def first_message(host, topic):
    return host.run("consume", topic, "--from", "earliest", "--count", 1).stdout


def test_a_rule_keeps_every_part_across_a_kill(host):
    host.run(
        *("system-topic", "add", "audit-", "--match", "prefix", "--scope", "public"),
        *("--clients", "read", "--storage", "bounded", "--max-age-ms", 60000, "--max-bytes", 4096),
        "--replicated",
    )
    expected = {
        "owner": "operator",
        "text": "audit-",
        "match": "prefix",
        "scope": "public",
        "clients": "read",
        "storage": "bounded",
        "max_age_ms": 60000,
        "max_bytes": 4096,
        "creation": "on-use",
        "replicated": True,
        "origin": "command",
        "dormant": False,
        "topics": 0,
    }
    assert rules(host) == rules(host.restart(kill=True)) == {"audit-": expected}
    host.run("system-topic", "match", "audit-1-partition-0")
    host.run("system-topic", "match", "acme/shop/audit-1", status=1)

    host.run("system-topic", "remove", "audit-")
    assert rules(host.restart(kill=True)) == {}


def test_client_access_follows_the_rule(host):
    host.run("system-topic", "add", "log", "--clients", "read-write")
    host.run("produce", "log", "one")
    host.run("system-topic", "add", "log", "--clients", "read")
    assert "system topic" in refusal(host, "produce", "log", "two")
    assert first_message(host, "log") == "one\n"
    host.run("system-topic", "add", "log")
    assert "system topic" in refusal(host, "consume", "log", "--from", "earliest", "--count", 1)


def test_at_once_creates_in_present_and_future_namespaces_of_the_scope(host):
    host.run("tenant", "create", "acme")
    host.run("namespace", "create", "acme/old")
    host.run("system-topic", "add", "meta", "--scope", "acme", "--creation", "at-once")
    host.restart().run("namespace", "create", "acme/new")
    assert (
        topics(host, "acme/old", system=True) == topics(host, "acme/new", system=True) == ["meta"]
    )
    assert topics(host, system=True) == []
    host.run("namespace", "delete", "acme/new")
    assert rules(host)["meta"]["topics"] == 1


def test_capturing_a_topic_needs_adopt_and_releasing_gives_it_back(host):
    host.run("produce", "orders-dlq", "kept")
    add = ("system-topic", "add", "--match", "suffix")
    reason = refusal(host, *add, "--", "-dlq")
    assert "persistent://public/default/orders-dlq" in reason and "--adopt" in reason
    assert rules(host) == {}

    host.run(*add, "--adopt", "--", "-dlq")
    assert topics(host) == topics(host.restart()) == []
    assert "--delete-topics or --release-topics" in refusal(
        host, "system-topic", "remove", "--", "-dlq"
    )
    host.run("system-topic", "remove", "--release-topics", "--", "-dlq")
    assert topics(host) == topics(host.restart()) == ["orders-dlq"]
    assert first_message(host, "orders-dlq") == "kept\n"


def test_delete_topics_takes_the_rules_topics_and_no_others(host):
    host.run("system-topic", "add", "tmp-", "--match", "prefix", "--clients", "read-write")
    host.run("system-topic", "add", "tmp-own", "--clients", "read-write")
    host.run("topic", "create", "tmp-split", "--partitions", 2)
    for topic in ("tmp-a", "tmp-own", "plain"):
        host.run("produce", topic, "x")
    remove = ("system-topic", "remove", "tmp-", "--delete-topics")
    assert "both" in refusal(host, *remove, "--release-topics")
    assert host.json(*remove) == {"rules": 1, "topics": 2}
    assert topics(host.restart(kill=True), system=True) == ["plain", "tmp-own"]


def test_keeping_less_of_existing_data_needs_force(host):
    add = ("system-topic", "add", "log", "--clients", "read-write")
    bounded = (*add, "--storage", "bounded", "--max-bytes")
    host.run(*bounded, 1000)
    host.run(*bounded, 900)  # there is no data yet
    host.run("produce", "log", "x")
    host.run(*bounded, 2000)
    for tighter in (
        (*bounded, 1999),
        (*bounded, 2000, "--max-age-ms", 5),
        (*add, "--storage", "compacted"),
    ):
        assert "--force" in refusal(host, *tighter)
    assert rules(host)["log"]["max_bytes"] == 2000
    host.run(*bounded, 1999, "--force")
    assert "--force" in refusal(host, *bounded, 1998)


def test_removal_asks_which_rule_and_spares_the_built_in_ones(host):
    host.run("system-topic", "add", "x")
    host.run("system-topic", "add", "x", "--scope", "public")
    assert "--match and --scope" in refusal(host, "system-topic", "remove", "x")
    host.run("system-topic", "remove", "x", "--scope", "")
    assert rules(host)["x"]["scope"] == "public"
    assert "no such rule" in refusal(host, "system-topic", "remove", "y")
    assert "built in" in refusal(host, "system-topic", "remove", "__change_events")


def test_a_plugin_takes_an_existing_topic_only_with_adopt(host):
    host.run("produce", "__example_kv", "--key", "a", "from a client")
    assert "--adopt" in refusal(host, "plugin", "load", "example")
    assert rules(host) == rules(host.restart()) == {}

    host.run("plugin", "load", "example", "--adopt")
    with LineClient(host.connect("example")) as client:
        wait_until(lambda: client.ask("GET a") == "VALUE from a client")


def test_a_dormant_rule_holds_until_its_owner_is_forgotten(host):
    host.run("plugin", "load", "example")
    with LineClient(host.connect("example")) as client:
        assert client.ask("SET a 1") == "OK"
    assert "unload" in refusal(host, "system-topic", "remove", "__example_kv")
    assert "unload" in refusal(host, "system-topic", "forget", "example")

    host.restart()
    add = ("system-topic", "add", "__example", "--match", "prefix")
    assert "a dormant rule of example" in refusal(host, *add)
    assert "--delete-topics" in refusal(host, "system-topic", "forget", "example")
    host.run("system-topic", "forget", "example", "--delete-topics")
    assert rules(host.restart()) == {}
    assert "nothing is kept" in refusal(host, "system-topic", "forget", "example")

    host.run("plugin", "load", "example")
    with LineClient(host.connect("example")) as client:
        assert client.ask("GET a") == "NONE"


def test_an_operators_rule_keeps_a_plugin_out(host):
    host.run("system-topic", "add", "_kv", "--match", "suffix")
    assert "a rule of operator" in refusal(host, "plugin", "load", "example")


AUDIT = {
    "system-topic.audit.text": "audit-",
    "system-topic.audit.match": "prefix",
    "system-topic.audit.clients": "read-write",
}


def test_settings_rules_follow_the_file(start_host):
    host = start_host(settings=AUDIT | {"system-topic.spare.storage": "compacted"})
    assert {text: row["origin"] for text, row in rules(host).items()} == {
        "audit-": "settings",
        "spare": "settings",
    }
    assert "change it there" in refusal(host, "system-topic", "remove", "spare")
    assert "change it there" in refusal(host, "system-topic", "add", "spare")
    host.run("produce", "audit-1", "kept")

    host.settings = {}
    host.reread()
    wait_until(lambda: "spare" not in rules(host))
    assert rule_of(host, "audit-1")["dormant"]
    assert rule_of(host.restart(), "audit-1")["dormant"]

    host.settings = AUDIT
    assert not rule_of(host.restart(), "audit-1")["dormant"]
    assert first_message(host, "audit-1") == "kept\n"


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        ("match", "middle", '[system-topic.bad]: match is "middle"'),
        ("colour", "red", "system-topic.bad.colour"),
        ("text", "__change_events", "a rule of host"),
        ("text", "taken", "--adopt"),
    ],
)
def test_a_bad_settings_rule_changes_none(host, key, value, reason):
    host.run("produce", "taken", "x")
    host.settings = AUDIT | {f"system-topic.bad.{key}": value}
    host.reread()
    host.wait_for_log("keeping the old settings")
    assert reason in host.log()
    assert rules(host) == {}
