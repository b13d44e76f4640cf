"""The MQTT handler's wildcards and system topics, seen from the other protocols."""

import kafka_clients
import pulsar
import pytest
from confluent_kafka import KafkaException
from mqtt_clients import dial_fixture  # noqa: F401
from pulsar_clients import client_fixture  # noqa: F401

PLUGINS = ["mqtt", "pulsar", "kafka"]


def test_a_wildcard_gets_the_first_message_of_their_new_topics(host, dial, client):
    reader = dial()
    reader.subscribe("#")
    client.create_producer("by.pulsar").send(b"first", properties={"unit": "C"})
    message = reader.take()
    assert (message.topic, message.payload) == ("by/pulsar", b"first")
    assert message.properties == {"UserProperty": [("unit", "C")]}

    kafka_clients.send(host, "by.kafka", [b"first"])
    message = reader.take()
    assert (message.topic, message.payload) == ("by/kafka", b"first")
    assert reader.is_quiet()


def test_they_cannot_write_retained_messages(host, dial, client):
    dial().publish("t", retain=True)
    with pytest.raises(pulsar.AuthorizationError):
        client.create_producer("__mqtt_retained")
    with pytest.raises(KafkaException, match="TOPIC_AUTHORIZATION_FAILED"):
        kafka_clients.send(host, "__mqtt_retained", [b"forged"])
    assert host.call("topic.stats", topic="__mqtt_retained")["entries"] == 1
