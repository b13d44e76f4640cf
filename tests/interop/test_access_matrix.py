"""Protocol by role by action: one table of rights, which every protocol must give exactly.

What is particular to one protocol, such as MQTT's sessions and Kafka's groups, is in its own
test_*_access.py; who may replicate into a system topic is in test_replication.py.
"""

import time
from contextlib import closing

import kafka_wire
import mqtt_wire
import pulsar_wire
import pytest
from harness import wait_until
from kafka import errors
from pulsar_wire import Code, Command
from rest import Rest
from tokens import Issuer

NAMESPACE = "public/default"
ORDINARY = {"orders", "secret"}
READABLE, CLOSED = "__readable", "__closed"
TOPICS = [*sorted(ORDINARY), READABLE, CLOSED]
SEED = b"seed"

# The topics that each role may produce to and consume from. None is kept out altogether.
EVERYTHING = (ORDINARY, ORDINARY | {READABLE})
NOTHING = (set(), set())
RIGHTS = {
    "root": EVERYTHING,
    "tenant-admin": EVERYTHING,
    "writer": (ORDINARY, set()),
    "reader": (set(), ORDINARY | {READABLE}),
    "topic-writer": ({"orders"}, set()),
    "topic-reader": (set(), {"orders"}),
    "granted-the-closed-topic": NOTHING,
    "nobody": NOTHING,
    "other-tenant": NOTHING,
    "expired": None,
    "forged": None,
    "anonymous": None,
}


class KeptOut(Exception):
    """The credentials were refused."""


class Pulsar:
    """Each protocol tells success from a refusal for want of rights, and fails on anything else."""

    def __init__(self, host, token):
        self.wire = pulsar_wire.Wire(host.connect("pulsar"))
        try:
            self.wire.connect({5: "token", 3: token} if token else None)
        except pulsar_wire.Refusal as refusal:
            self.close()
            assert refusal.code == Code.AUTHENTICATION
            raise KeptOut from None

    def close(self):
        self.wire.close()

    def allowed(self, request, *args, **options):
        try:
            request(*args, **options)
        except pulsar_wire.Refusal as refusal:
            assert refusal.code == Code.AUTHORIZATION
            return False
        return True

    def produce(self, topic):
        return self.allowed(self.wire.producer, topic) and bool(
            self.wire.publish(pulsar_wire.entry(b"more"))
        )

    def consume(self, topic):
        if not self.allowed(self.wire.subscribe, topic, more={2: str(time.time()), 8: False}):
            return False
        self.wire.flow(1)
        assert self.wire.message().payload == SEED
        return True

    def names(self):
        """By a listing, and by a pattern that is watched."""
        found = []

        def ask(command, request, field):
            found.append(set(self.wire.ask(command, request).all(field)))

        self.allowed(ask, Command.TOPICS, {1: 7, 2: NAMESPACE}, 2)
        self.allowed(ask, Command.WATCH, {1: 7, 2: 1, 3: NAMESPACE, 4: f"{NAMESPACE}/.*"}, 3)
        assert found[:1] == found[1:]
        return {name.decode().rpartition("/")[2] for names in found for name in names}


class Mqtt:
    def __init__(self, host, token):
        self.wire = mqtt_wire.Wire(host.connect("mqtt"))
        if code := self.wire.connect(password=token):
            self.close()
            assert code in (0x86, mqtt_wire.NOT_AUTHORIZED)
            raise KeptOut

    def close(self):
        self.wire.close()

    def produce(self, topic):
        return {0: True, mqtt_wire.NOT_AUTHORIZED: False}[self.wire.publish(topic, b"more")]

    def subscribe(self, topic):
        return {0: True, mqtt_wire.NOT_AUTHORIZED: False}[self.wire.subscribe(topic, 0)]

    def retained(self):
        self.wire.is_quiet()
        return {message.topic for message in self.wire.early if message.payload == SEED}

    def consume(self, topic):
        allowed = self.subscribe(topic)
        assert self.retained() == ({topic} if allowed else set())
        return allowed

    def names(self):
        return self.retained() if self.subscribe("#") else set()


class Kafka:
    def __init__(self, host, token):
        self.wire = kafka_wire.Wire(host.connect("kafka"))
        if token and (code := self.wire.log_in(token).error_code):
            self.close()
            assert code == errors.SaslAuthenticationFailedError.errno
            raise KeptOut
        try:
            self.wire.topics([])
        except ConnectionError:
            self.close()
            raise KeptOut from None

    def close(self):
        self.wire.socket.close()

    @staticmethod
    def allowed(code):
        return {0: True, errors.TopicAuthorizationFailedError.errno: False}[code]

    def produce(self, topic):
        return self.allowed(self.wire.produce(topic, kafka_wire.batch(b"more"))[0])

    def consume(self, topic):
        fetched = self.wire.fetch(topic, 0)
        assert (SEED in fetched.records) == self.allowed(fetched.error_code)
        return SEED in fetched.records

    def names(self):
        return set(self.wire.topics())

    def administer(self):
        return self.allowed(self.wire.create("new", validate=True).error_code)


class Admin:
    """Over REST, adding a schema needs the right to produce, and peeking the right to consume."""

    def __init__(self, host, token):
        self.host, self.rest = host, Rest(host, token or "")
        if self.rest.send("GET", "clusters").code == 401:
            self.close()
            raise KeptOut

    def close(self):
        self.rest.close()

    def allowed(self, *request):
        return {200: True, 204: True, 403: False}[self.rest.send(*request).code]

    def produce(self, topic):
        schema = {"type": "STRING", "schema": "", "properties": {}}
        return self.allowed("POST", f"schemas/{NAMESPACE}/{topic}/schema", schema)

    def consume(self, topic):
        ledger = self.host.call("topic.stats", topic=topic)["id"]
        return self.allowed("GET", f"persistent/{NAMESPACE}/{topic}/ledger/{ledger}/entry/0")

    def names(self):
        answer = self.rest.send("GET", f"persistent/{NAMESPACE}")
        return set() if answer.code == 403 else {name.rpartition("/")[2] for name in answer.value}

    def administer(self):
        return self.allowed("POST", f"namespaces/{NAMESPACE}/permissions/friend", ["consume"])

    def operate(self):
        return self.allowed("POST", "tenants/other", {"allowedClusters": ["standalone"]})


PROTOCOLS = [Pulsar, Mqtt, Kafka, Admin]


@pytest.fixture
def issuer(tmp_path):
    return Issuer(tmp_path / "secret")


@pytest.fixture
def host(start_host, issuer):
    """Each of TOPICS starts with SEED, which is its retained message too."""
    host = start_host(["pulsar", "admin", "mqtt", "kafka"], issuer.settings)
    with closing(Mqtt(host, issuer.token("root"))) as root:
        root.wire.publish_all([(topic, SEED) for topic in TOPICS], retain=True)
    host.call("system-topic.add", text=READABLE, clients="read", adopt=True)
    host.call("system-topic.add", text=CLOSED, adopt=True)

    both = ["produce", "consume"]
    host.call("tenant.update", tenant="public", admin_roles=["tenant-admin"])
    host.call("tenant.create", tenant="other", admin_roles=["other-tenant"])
    host.call("namespace.create", namespace="other/default", grants={"other-tenant": both})
    grants = {"writer": ["produce"], "reader": ["consume"]}
    host.call("namespace.update", namespace=NAMESPACE, grants=grants)
    host.call("topic.update", topic="orders", grants={f"topic-{r}": g for r, g in grants.items()})
    host.call("topic.update", topic=CLOSED, grants={"granted-the-closed-topic": both})
    return host


@pytest.fixture
def tokens(issuer, tmp_path):
    return {role: issuer.token(role) for role in RIGHTS} | {
        "expired": issuer.token("root", exp=time.time() - 1),
        "forged": Issuer(tmp_path / "forger").token("root"),
        "anonymous": None,
    }


def attempt(protocol, host, token, action, *args):
    """On a connection of its own. None if that is refused."""
    try:
        with closing(protocol(host, token)) as client:
            return getattr(client, action)(*args)
    except KeptOut:
        return None


def expected(protocol, role):
    """MQTT reaches no system topic, whatever its rule allows."""
    rights = RIGHTS[role]
    return tuple(topics & ORDINARY for topics in rights) if rights and protocol is Mqtt else rights


def rights_of(protocol, host, token):
    outcomes = [
        {topic: attempt(protocol, host, token, action, topic) for topic in TOPICS}
        for action in ("produce", "consume")
    ]
    if all(outcome is None for each in outcomes for outcome in each.values()):
        return None
    return tuple({topic for topic, allowed in each.items() if allowed} for each in outcomes)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_role_produces_and_consumes_what_it_may_and_no_more(host, tokens, protocol):
    assert {role: rights_of(protocol, host, token) for role, token in tokens.items()} == {
        role: expected(protocol, role) for role in RIGHTS
    }
    assert [host.call("topic.stats", topic=name)["entries"] for name in (READABLE, CLOSED)] == [
        1,
        1,
    ]
    assert not any(token in host.log() for token in tokens.values() if token)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_listings_patterns_and_wildcards_show_each_role_its_own(host, tokens, protocol):
    def visible(role):
        """A wildcard delivers, and Pulsar's listings need a right to the whole namespace."""
        produce, consume = RIGHTS[role]
        if protocol in (Pulsar, Admin) and role.startswith("topic-"):
            return set()
        return (consume if protocol is Mqtt else produce | consume) & ORDINARY

    seen = {role: attempt(protocol, host, token, "names") for role, token in tokens.items()}
    assert seen == {role: rights and visible(role) for role, rights in RIGHTS.items()}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_refusal_does_not_tell_whether_a_topic_exists(host, tokens, protocol):
    for role in ("topic-writer", "topic-reader", "nobody", "other-tenant"):
        assert attempt(protocol, host, tokens[role], "produce", "missing") is False
    assert "missing" not in str(host.call("topic.list"))


@pytest.mark.parametrize(
    ("protocol", "action", "roles"),
    [
        (Kafka, "administer", {"root", "tenant-admin"}),
        (Admin, "administer", {"root", "tenant-admin"}),
        (Admin, "operate", {"root"}),
    ],
)
def test_only_admins_administer(host, tokens, protocol, action, roles):
    assert {role for role in tokens if attempt(protocol, host, tokens[role], action)} == roles


def test_the_anonymous_role_has_its_grants_and_is_no_fallback_for_a_bad_token(host, tokens):
    host.settings["host.anonymous_role"] = "topic-reader"
    host.restart()
    for protocol in PROTOCOLS:
        assert rights_of(protocol, host, None) == expected(protocol, "topic-reader")
        assert rights_of(protocol, host, tokens["expired"]) is None
        assert rights_of(protocol, host, tokens["forged"]) is None


def test_nobody_gets_in_without_the_authenticator(host, tokens):
    host.settings["host.anonymous_role"] = "root"
    host.restart()
    host.call("plugin.unload", plugin="auth-jwt")
    for token in (tokens["root"], None):
        assert [attempt(each, host, token, "names") for each in PROTOCOLS] == [None] * 4


def revoke_by_rest(host, tokens):
    with closing(Rest(host, tokens["tenant-admin"])) as rest:
        rest("DELETE", f"namespaces/{NAMESPACE}/permissions/reader")


def revoke_by_command(host, _):
    host.run("topic", "update", "orders", "--grant", "topic-reader=")


def dismiss_the_admin(host, _):
    host.run("tenant", "update", "public", "--admin-roles", "successor")


@pytest.mark.parametrize(
    ("role", "revoke"),
    [
        ("reader", revoke_by_rest),
        ("topic-reader", revoke_by_command),
        ("tenant-admin", dismiss_the_admin),
    ],
)
def test_a_revocation_reaches_attached_clients_of_every_protocol(host, tokens, role, revoke):
    pulsar, mqtt, kafka, admin = clients = [each(host, tokens[role]) for each in PROTOCOLS]
    assert all(client.consume("orders") for client in clients)
    pulsar.wire.flow(10)
    kafka.wire.start_fetch("orders", 1, max_wait_ms=600_000)
    wait_until(lambda: kafka_wire.metric(host, "parked_requests") == 1)

    revoke(host, tokens)
    host.run("produce", "orders", "not for them")
    pulsar.wire.expect(Command.CLOSE_CONSUMER)
    assert mqtt.wire.farewell() == mqtt_wire.NOT_AUTHORIZED
    assert not Kafka.allowed(kafka.wire.fetched().error_code)
    assert not any(client.consume("orders") for client in (pulsar, kafka, admin))
    for client in clients:
        client.close()
