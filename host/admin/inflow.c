/* Producing through the control socket: each record becomes an entry, and gets a receipt. */
#include "admin/control.h"
#include "broker/producer.h"

#include <stdlib.h>

#define IN_FLIGHT_RECORDS 4096
#define IN_FLIGHT_BYTES (8 << 20)

struct inflow_part {
    struct inflow *inflow;
    struct producer *producer; /* NULL once the broker has closed it */
    int32_t partition;
};

struct inflow {
    struct session *session;
    uint64_t appended; /* records so far */
    size_t records_in_flight, bytes_in_flight;
    plr_error failure; /* held back until the earlier records have their receipts */
    plr_writer entry, headers, key, value;
    uint32_t part_count;
    struct inflow_part parts[];
};

bool inflow_is_full(const struct inflow *inflow)
{
    return inflow->failure.status != PLR_OK || inflow->records_in_flight >= IN_FLIGHT_RECORDS ||
           inflow->bytes_in_flight >= IN_FLIGHT_BYTES;
}

static void carry_on(struct inflow *inflow, plr_status status, const char *reason)
{
    if (status != PLR_OK && inflow->failure.status == PLR_OK)
        plr_fail(&inflow->failure, status, "%s", reason);
    if (inflow->failure.status != PLR_OK && !inflow->records_in_flight)
        session_fail(inflow->session, inflow->failure.status, inflow->failure.reason);
    else
        session_regulate(inflow->session);
}

/* The tags are the record's number in the stream, and its size. */
static void on_appended(void *user, const plr_append_result *result)
{
    struct inflow_part *part = user;
    struct inflow *inflow = part->inflow;
    inflow->records_in_flight--;
    inflow->bytes_in_flight -= result->tag2;
    if (result->status == PLR_OK)
        session_send(inflow->session, "receipt",
                     json_pack("{so si so so}", "number", count_of(result->tag), "partition",
                               part->partition, "entry", count_of(result->entry), "offset",
                               count_of(result->offset)));
    carry_on(inflow, result->status, result->reason);
}

static void on_notice(void *user, const plr_notice *notice)
{
    struct inflow_part *part = user;
    if (notice->kind != PLR_NOTICE_CLOSED)
        return;
    part->producer = NULL;
    carry_on(part->inflow, notice->status, notice->reason);
}

static plr_status read_headers(struct inflow *inflow, json_t *headers, plr_error *error)
{
    if (headers && !json_is_array(headers))
        return plr_fail(error, PLR_E_INVALID, "\"headers\" must be an array");

    plr_writer_reset(&inflow->headers);
    size_t index;
    json_t *header;
    json_array_foreach (headers, index, header) {
        plr_bytes name, value;
        PLR_TRY(object_get_bytes(header, "name", &inflow->key, &name, error));
        PLR_TRY(object_get_bytes(header, "value", &inflow->value, &value, error));
        if (!name.data)
            return plr_fail(error, PLR_E_INVALID, "each header needs a \"name\"");
        plr_header_write(&inflow->headers, name, value);
    }
    return inflow->headers.failed ? plr_fail_memory(error) : PLR_OK;
}

static plr_status read_record(struct inflow *inflow, json_t *given, plr_record *record,
                              plr_error *error)
{
    if (!argument_given(given, "value") && !argument_given(given, "value_base64"))
        return plr_fail(error, PLR_E_INVALID, "a record needs a \"value\", if only null");
    PLR_TRY(read_headers(inflow, json_object_get(given, "headers"), error));
    record->headers = plr_writer_bytes(&inflow->headers);
    record->time = clock_now(inflow->session->admin->broker->clock);
    PLR_TRY(object_get_bytes(given, "key", &inflow->key, &record->key, error));
    return object_get_bytes(given, "value", &inflow->value, &record->value, error);
}

/* Records with one key keep to one partition, and the rest take turns. */
static struct producer *route(const struct inflow *inflow, plr_bytes key)
{
    unsigned choice = (unsigned)inflow->appended;
    if (key.data)
        HASH_FNV(key.data, key.len, choice);
    return inflow->parts[choice % inflow->part_count].producer;
}

static plr_status append_record(struct inflow *inflow, json_t *given, plr_error *error)
{
    plr_record record;
    PLR_TRY(read_record(inflow, given, &record, error));
    plr_writer_reset(&inflow->entry);
    plr_plain_write(&inflow->entry, &record);
    if (inflow->entry.failed)
        return plr_fail_memory(error);

    const plr_entry *entry = PLR_OPTIONS(plr_entry, .format = PLR_FORMAT_PLAIN, .records = 1,
                                         .bytes = plr_writer_bytes(&inflow->entry),
                                         .key = record.key, .time = record.time);
    PLR_TRY(producer_append(
        route(inflow, record.key),
        PLR_OPTIONS(plr_append, .entry = entry, .tag = inflow->appended, .tag2 = entry->bytes.len),
        error));
    inflow->appended++;
    inflow->records_in_flight++;
    inflow->bytes_in_flight += entry->bytes.len;
    return PLR_OK;
}

plr_status inflow_append(struct session *session, json_t *record, plr_error *error)
{
    if (!session->inflow)
        return plr_fail(error, PLR_E_INVALID, "a \"record\" must follow \"produce\"");
    plr_status status = append_record(session->inflow, record, error);
    carry_on(session->inflow, status, error->reason);
    return PLR_OK;
}

static const struct producer_events events = {.appended = on_appended, .notice = on_notice};

plr_status inflow_open(struct session *session, json_t *arguments, plr_error *error)
{
    struct topic *topic;
    PLR_TRY(session_open_topic(session, ARGUMENTS(TOPIC_ARGUMENT), arguments, &topic, error));

    uint32_t count = topic_part_count(topic);
    struct inflow *inflow = calloc(1, sizeof *inflow + count * sizeof *inflow->parts);
    if (!inflow)
        return plr_fail_memory(error);
    inflow->session = session;
    inflow->part_count = count;
    session->inflow = inflow;

    for (uint32_t i = 0; i < count; i++) {
        const struct topic *target = topic_part(topic, i);
        struct inflow_part *part = &inflow->parts[i];
        *part = (struct inflow_part){.inflow = inflow, .partition = target->partition};
        PLR_TRY(producer_open(session->admin->broker, &operator_actor,
                              PLR_OPTIONS(plr_producer_options, .topic = {target->id}), &events,
                              part, &part->producer, error));
    }
    session_send(session, "result",
                 json_pack("{ss sI}", "topic", topic->name, "max_bytes",
                           (json_int_t)session->admin->broker->limits.entry_bytes));
    return PLR_OK;
}

void inflow_close(struct inflow *inflow)
{
    if (!inflow)
        return;
    for (uint32_t i = 0; i < inflow->part_count; i++)
        if (inflow->parts[i].producer)
            producer_close(inflow->parts[i].producer);
    plr_writer_free(&inflow->entry);
    plr_writer_free(&inflow->headers);
    plr_writer_free(&inflow->key);
    plr_writer_free(&inflow->value);
    free(inflow);
}
