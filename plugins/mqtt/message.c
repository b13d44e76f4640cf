#include "message.h"

#include "mqtt.h"

enum { MESSAGE_VERSION = 1, QOS_MASK = 0x03, RETAIN = 0x04 };

void message_write(plr_writer *out, const struct message *message)
{
    plr_write_u8(out, MESSAGE_VERSION);
    plr_write_u8(out, message->qos | (message->retain ? RETAIN : 0));
    plr_write_u64(out, message->publisher);
    plr_write_varint(out, (uint64_t)message->expires_at);
    plr_write_varint(out, message->properties.len + message->identifiers.len);
    plr_write_bytes(out, message->properties);
    plr_write_bytes(out, message->identifiers);
    plr_write_bytes(out, message->payload);
}

bool message_read(plr_bytes stored, struct message *message)
{
    plr_reader in = plr_reader_of(stored);
    uint8_t version = plr_read_u8(&in);
    uint8_t flags = plr_read_u8(&in);
    *message = (struct message){.qos = flags & QOS_MASK, .retain = flags & RETAIN};
    message->publisher = plr_read_u64(&in);
    message->expires_at = (int64_t)(plr_read_varint(&in) & INT64_MAX);
    message->properties = plr_read_bytes(&in, plr_read_varint(&in));
    message->payload = in.rest;
    return !in.failed && version == MESSAGE_VERSION && message->qos <= 2;
}

void message_write_named(plr_writer *out, const struct message *message)
{
    plr_write_blob(out, message->topic);
    message_write(out, message);
}

bool message_read_named(plr_bytes stored, struct message *message)
{
    plr_reader in = plr_reader_of(stored);
    plr_bytes topic = plr_read_blob(&in);
    bool readable = message_read(in.rest, message);
    message->topic = topic;
    return readable && topic.len;
}

plr_bytes message_properties(const struct properties *properties, plr_writer *buffer)
{
    plr_writer_reset(buffer);
    if (!(properties->present & ~PROPERTIES_FORWARDED))
        return properties->encoded;

    plr_reader in = plr_reader_of(properties->encoded);
    for (struct property property; property_read(&in, &property);)
        if (PROPERTIES_FORWARDED >> property.id & 1)
            plr_write_bytes(buffer, property.encoded);
    return written(buffer);
}

plr_bytes message_properties_from_headers(plr_bytes headers, plr_writer *buffer)
{
    plr_writer_reset(buffer);
    plr_reader in = plr_reader_of(headers);
    for (plr_bytes name, value; plr_header_read(&in, &name, &value);) {
        if (wire_is_text(name) && wire_is_text(value)) {
            property_write_text(buffer, PROPERTY_USER, name);
            wire_write_binary(buffer, value);
        }
    }
    return written(buffer);
}

int64_t message_lifetime(const struct properties *properties)
{
    if (!property_is_set(properties, PROPERTY_MESSAGE_EXPIRY))
        return 0;
    /* An interval of zero must still last until the message is stored and sent on. */
    int64_t seconds = properties->numbers[PROPERTY_MESSAGE_EXPIRY];
    return (seconds ? seconds : 1) * 1000;
}

plr_status message_decode(const plr_entry *entry, size_t max_bytes, plr_writer *out,
                          plr_error *error)
{
    (void)max_bytes; /* nothing is compressed */
    struct message message;
    if (entry->records != 1 || !message_read(entry->bytes, &message))
        return plr_fail(error, PLR_E_INVALID, "not an MQTT message of a version this build reads");

    plr_writer headers = {0};
    plr_reader in = plr_reader_of(message.properties);
    for (struct property property; property_read(&in, &property);)
        if (property.id == PROPERTY_USER)
            plr_header_write(&headers, property.text, property.second_text);

    plr_plain_write(out, &(plr_record){.value = message.payload,
                                       .headers = plr_writer_bytes(&headers),
                                       .time = entry->time ? entry->time : entry->appended_at});
    plr_status status = headers.failed ? plr_fail_memory(error) : PLR_OK;
    plr_writer_free(&headers);
    return status;
}
