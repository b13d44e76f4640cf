#include "broker/decode.h"

#include <inttypes.h>

enum { LOG_EVERY_MS = 1000 };

bool plain_is_well_formed(plr_bytes bytes, uint32_t records)
{
    plr_reader in = plr_reader_of(bytes);
    plr_record record;
    size_t count = 0;
    for (; plr_plain_read(&in, &record); count++) {
        plr_reader headers = plr_reader_of(record.headers);
        plr_bytes name, value;
        while (plr_header_read(&headers, &name, &value))
            continue;
        if (headers.failed)
            return false;
    }
    return !in.failed && count == records;
}

static bool grow_within_limit(plr_writer *out, size_t needed)
{
    struct decoded *decoded = CONTAINER_OF(out, struct decoded, out);
    size_t limit = decoded->max_bytes;
    decoded->too_large = needed > limit;
    size_t capacity = needed < limit / 2 ? needed * 2 + 1 : limit;
    uint8_t *data = decoded->too_large ? NULL : realloc(out->data, capacity);
    if (!data)
        return false;
    out->data = data;
    out->capacity = capacity;
    return true;
}

static plr_status run_decoder(struct broker *broker, const plr_entry *entry, plr_error *error)
{
    struct decoded *decoded = broker->decoded;
    decoded->max_bytes = (size_t)broker->limits.decoded_bytes;
    decoded->too_large = false;
    decoded->out.grow = grow_within_limit;
    plr_writer_reset(&decoded->out);

    strcpy(error->reason, "its decoder gave no reason");
    plr_status status = broker->hooks.decode
                            ? broker->hooks.decode(broker->hooks.context, entry, decoded->max_bytes,
                                                   &decoded->out, error)
                            : PLR_E_AGAIN;
    if (decoded->too_large)
        return plr_fail(error, PLR_E_INVALID, "it decodes to more than %zu bytes",
                        decoded->max_bytes);
    if (status == PLR_E_NO_MEMORY || decoded->out.failed)
        return plr_fail(error, PLR_E_AGAIN, "out of memory while decoding an entry");
    if (status == PLR_E_AGAIN)
        return plr_fail(error, PLR_E_AGAIN, "no loaded plugin decodes the format %c%c%c%c",
                        (char)(entry->format >> 24), (char)(entry->format >> 16),
                        (char)(entry->format >> 8), (char)entry->format);
    if (status != PLR_OK)
        return error->status = PLR_E_INVALID;
    if (!plain_is_well_formed(plr_writer_bytes(&decoded->out), entry->records))
        return plr_fail(error, PLR_E_INVALID, "its decoder did not give %" PRIu32 " records",
                        entry->records);
    return PLR_OK;
}

static void note_refusal(const struct topic *topic, const plr_entry *entry, const char *reason)
{
    struct broker *broker = topic_broker(topic);
    broker->counters.undecodable_entries++;
    int64_t now = clock_steady(broker->clock);
    if (now < broker->decoded->next_log_at)
        return;
    broker->decoded->next_log_at = now + LOG_EVERY_MS;
    log_line(broker->logger, PLR_LOG_WARNING, "broker",
             "entry %" PRIu64
             " of %s cannot be decoded, so other formats' readers pass over it: %s",
             entry->id, topic->name, reason);
}

plr_status decode_entry(const struct topic *topic, const plr_entry *entry, plr_entry *plain,
                        plr_error *error)
{
    struct decoded *decoded = topic_broker(topic)->decoded;
    if (decoded->topic != topic->id || decoded->entry != entry->id) {
        decoded->topic = 0;
        plr_status status = run_decoder(topic_broker(topic), entry, error);
        if (status == PLR_E_INVALID)
            note_refusal(topic, entry, error->reason);
        if (status != PLR_OK)
            return status;
        decoded->topic = topic->id;
        decoded->entry = entry->id;
    }
    *plain = *entry;
    plain->format = PLR_FORMAT_PLAIN;
    plain->bytes = plr_writer_bytes(&decoded->out);
    return PLR_OK;
}

void decode_rest(struct broker *broker)
{
    plr_writer_free(&broker->decoded->out);
    broker->decoded->topic = 0;
}
