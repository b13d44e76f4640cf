/* Consuming through the control socket: each record becomes a line, while the client keeps up. */
#include "admin/control.h"
#include "broker/subscription.h"

#include <stdlib.h>

struct outflow_part {
    struct outflow *outflow;
    struct consumer *consumer; /* NULL once the broker has closed it */
    int32_t partition;
};

struct outflow {
    struct session *session;
    bool client_acks;
    uint64_t records_left;
    uint32_t largest_batch; /* of those sent, which bounds what an acknowledgement may claim */
    plr_writer keep;
    uint32_t part_count;
    struct outflow_part parts[];
};

static json_t *headers_to_json(plr_bytes headers)
{
    json_t *rows = json_array();
    plr_reader in = plr_reader_of(headers);
    plr_bytes name, value;
    while (plr_header_read(&in, &name, &value)) {
        json_t *row = json_object();
        object_set_bytes(&row, "name", name);
        object_set_bytes(&row, "value", value);
        list_add(&rows, row);
    }
    return rows;
}

static void send_record(const struct outflow_part *part, const plr_entry *entry, uint32_t index,
                        const plr_record *record)
{
    json_t *line = json_pack("{si so so so so}", "partition", part->partition, "entry",
                             count_of(entry->id), "record", count_of(index), "records",
                             count_of(entry->records), "offset", count_of(entry->offset + index));
    object_set(&line, "time", json_integer(record->time ? record->time : entry->time));
    object_set_bytes(&line, "key", record->key);
    object_set_bytes(&line, "value", record->value);
    object_set(&line, "headers", headers_to_json(record->headers));
    session_send(part->outflow->session, "record", line);
}

static bool is_wanted(plr_bytes wanted, uint32_t index)
{
    return !wanted.len || (index / 8 < wanted.len && wanted.data[index / 8] >> index % 8 & 1);
}

static plr_status on_deliver(void *user, const plr_delivery *delivery)
{
    struct outflow_part *part = user;
    struct outflow *outflow = part->outflow;
    const plr_entry *entry = delivery->entry;
    if (!outflow->records_left || conn_is_congested(outflow->session->conn))
        return PLR_E_AGAIN;

    plr_reader in = plr_reader_of(entry->bytes);
    plr_record record;
    for (uint32_t i = 0; outflow->records_left && plr_plain_read(&in, &record); i++) {
        if (!is_wanted(delivery->wanted, i))
            continue;
        send_record(part, entry, i, &record);
        outflow->records_left--;
    }
    if (entry->records > outflow->largest_batch)
        outflow->largest_batch = entry->records;
    if (!outflow->client_acks)
        consumer_ack(part->consumer, entry->id, PLR_NULL_BYTES, NULL);
    return PLR_OK;
}

static void on_notice(void *user, const plr_notice *notice)
{
    struct outflow_part *part = user;
    if (notice->kind != PLR_NOTICE_CLOSED)
        return;
    part->consumer = NULL;
    session_fail(part->outflow->session, notice->status, notice->reason);
}

void outflow_resume(struct outflow *outflow)
{
    for (uint32_t i = 0; i < outflow->part_count; i++)
        if (outflow->parts[i].consumer)
            consumer_flow(outflow->parts[i].consumer, 0, NULL);
}

/* The record set of all but one of an entry's records. */
static void write_others(plr_writer *keep, json_int_t record, json_int_t records)
{
    plr_writer_reset(keep);
    for (json_int_t first = 0; first < records; first += 8) {
        unsigned bits = records - first < 8 ? (1u << (records - first)) - 1 : 0xff;
        plr_write_u8(keep, first / 8 == record / 8 ? bits & ~(1u << record % 8) : bits);
    }
}

plr_status outflow_ack(struct session *session, json_t *position, plr_error *error)
{
    struct outflow *outflow = session->outflow;
    if (!outflow || !outflow->client_acks)
        return plr_fail(error, PLR_E_INVALID,
                        "an \"ack\" must follow \"consume\" of a subscription");

    json_int_t partition, entry, record, records;
    bool sound = !json_unpack(position, "[IIII!]", &partition, &entry, &record, &records) &&
                 entry >= 0 && record >= 0 && record < records && records <= outflow->largest_batch;
    uint64_t index = sound && outflow->part_count > 1 ? (uint64_t)partition : 0;
    if (!sound || index >= outflow->part_count)
        return plr_fail(error, PLR_E_INVALID,
                        "an \"ack\" must be a record's [partition, entry, record, records]");

    write_others(&outflow->keep, record, records);
    if (outflow->keep.failed)
        return plr_fail_memory(error);
    plr_bytes keep = records > 1 ? plr_writer_bytes(&outflow->keep) : PLR_NULL_BYTES;
    return consumer_ack(outflow->parts[index].consumer, (uint64_t)entry, keep, error);
}

static plr_consumer_options options_for(const json_t *given)
{
    return (plr_consumer_options){
        .size = sizeof(plr_consumer_options),
        .type = argument_flag(given, "shared") ? PLR_SUBSCRIBE_SHARED : PLR_SUBSCRIBE_EXCLUSIVE,
        .subscription = argument_bytes(given, "subscription"),
        .start = argument_is(given, "from", "earliest") ? PLR_EARLIEST : PLR_LATEST,
        .flags = PLR_CONSUME_UNMETERED |
                 (argument_given(given, "subscription") ? PLR_CONSUME_DURABLE : 0) |
                 (argument_flag(given, "compacted") ? PLR_CONSUME_COMPACTED : 0),
        .format = PLR_FORMAT_PLAIN,
    };
}

static const struct consumer_events events = {.deliver = on_deliver, .notice = on_notice};

plr_status outflow_open(struct session *session, json_t *arguments, plr_error *error)
{
    struct topic *topic;
    PLR_TRY(session_open_topic(session, ARGUMENTS(OUTFLOW_ARGUMENTS), arguments, &topic, error));

    uint32_t count = topic_part_count(topic);
    struct outflow *outflow = calloc(1, sizeof *outflow + count * sizeof *outflow->parts);
    if (!outflow)
        return plr_fail_memory(error);
    outflow->session = session;
    outflow->client_acks = argument_given(arguments, "subscription");
    outflow->records_left =
        argument_given(arguments, "count") ? argument_number(arguments, "count") : UINT64_MAX;
    outflow->part_count = count;
    session->outflow = outflow;

    plr_consumer_options options = options_for(arguments);
    for (uint32_t i = 0; i < count; i++) {
        const struct topic *source = topic_part(topic, i);
        struct outflow_part *part = &outflow->parts[i];
        *part = (struct outflow_part){.outflow = outflow, .partition = source->partition};
        options.topic.id = source->id;
        PLR_TRY(consumer_open(session->admin->broker, &operator_actor, &options, &events, part,
                              &part->consumer, error));
    }
    session_send(session, "result", json_pack("{ss}", "topic", topic->name));
    outflow_resume(outflow);
    return PLR_OK;
}

void outflow_close(struct outflow *outflow)
{
    if (!outflow)
        return;
    for (uint32_t i = 0; i < outflow->part_count; i++)
        if (outflow->parts[i].consumer)
            consumer_close(outflow->parts[i].consumer);
    plr_writer_free(&outflow->keep);
    free(outflow);
}
