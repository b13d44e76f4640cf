/* Message ids, seeking, and the last id.
 *
 * A command that needs a stored entry pauses its connection and stays in the host's input, to be
 * handled afresh once the read is done. So all that crosses a reload is the client's `finding`. */
#include "handler.h"

PulsarId id_of(plr_topic topic, int64_t entry)
{
    PulsarId id = PULSAR_ID__INIT;
    id.ledger = (int64_t)topic.id;
    id.entry = entry;
    return id;
}

uint64_t entry_of(const plr_topic_info *topic, const PulsarId *id)
{
    int64_t ledger = (int64_t)topic->topic.id;
    if (id->ledger < ledger || (id->ledger == ledger && id->entry < 0))
        return PLR_EARLIEST;
    if (id->ledger > ledger || (uint64_t)id->entry > topic->end_entry)
        return topic->end_entry;
    return (uint64_t)id->entry;
}

plr_status position_find(struct client *client, plr_topic topic, plr_read_by by, uint64_t from)
{
    plr_host *host = client->handler->host;
    plr_status status = client->finding.status;
    if (client->finding.phase == FINDING_READY)
        return status == PLR_OK ? PLR_OK
                                : plr_fail(host->error, status, "the topic could not be read (%s)",
                                           plr_status_name(status));

    PLR_TRY(host->entries->read(host, PLR_OPTIONS(plr_read, .by = by, .from = from, .topic = topic,
                                                  .client = client->conn, .max_entries = 1)));
    client->finding.phase = FINDING_AWAITED;
    return host->conns->pause(host, client->conn, true);
}

static bool is_batch(struct handler *handler, const plr_entry *entry)
{
    struct pulsar_entry parsed;
    if (entry->records > 1 || entry->format != PULSAR_FORMAT)
        return entry->records > 1;
    bool batch = pulsar_entry_read(&handler->arena, entry->bytes, &parsed, NULL) == PLR_OK &&
                 parsed.metadata->has_batch_size;
    pulsar_arena_reset(&handler->arena);
    return batch;
}

void position_on_read(void *state, const plr_read_result *result)
{
    struct handler *handler = state;
    plr_host *host = handler->host;
    struct client *client = host->data(host, result->client.id);
    const plr_entry *entry = result->count ? result->entries[0] : NULL;
    client->finding = (struct finding){
        .phase = FINDING_READY,
        .status = result->status,
        .exists = entry != NULL,
        .entry = entry ? entry->id : result->next_entry,
        .batch_index = entry && is_batch(handler, entry) ? (int32_t)entry->records - 1 : NONE,
    };
    host->conns->pause(host, client->conn, false);
}

static plr_status seek(struct consumer *consumer, const PulsarSeek *request)
{
    struct client *client = consumer->client;
    plr_host *host = client->handler->host;
    plr_topic_info topic = {.size = sizeof topic};
    PLR_TRY(host->topics->info(host, consumer->topic, &topic));
    if (!topic.persistent)
        return plr_fail(host->error, PLR_E_UNSUPPORTED, "a non-persistent topic has no positions");
    if (request->id)
        return host->consumers->seek(host, consumer->handle, entry_of(&topic, request->id),
                                     record_set_of(request->id));
    if (!request->has_publish_time)
        return plr_fail(host->error, PLR_E_INVALID, "a seek needs a message id or a time");

    PLR_TRY(position_find(client, consumer->topic, PLR_READ_BY_TIME,
                          request->publish_time > 0 ? (uint64_t)request->publish_time : 0));
    if (client_waits(client))
        return PLR_OK;
    return host->consumers->seek(host, consumer->handle, client->finding.entry, PLR_NULL_BYTES);
}

plr_status on_seek(struct client *client, const void *body)
{
    const PulsarSeek *request = body;
    struct consumer *consumer = consumer_find(client, request->consumer_id);
    if (!consumer)
        return client_refuse(client, request->request_id, PULSAR_CODE__CONSUMER_NOT_FOUND);
    plr_status status = seek(consumer, request);
    if (status != PLR_OK)
        return client_refuse(client, request->request_id, code_of(status));
    if (!client_waits(client)) {
        consumer_evict(consumer);
        client_confirm(client, request->request_id);
    }
    return PLR_OK;
}

static plr_status answer_last_id(struct consumer *consumer, int64_t request_id)
{
    struct client *client = consumer->client;
    plr_host *host = client->handler->host;
    const struct finding *found = &client->finding;
    plr_topic_info topic = {.size = sizeof topic};
    plr_consumer_info info = {.size = sizeof info};
    PLR_TRY(host->topics->info(host, consumer->topic, &topic));
    PLR_TRY(host->consumers->info(host, consumer->handle, &info));

    PulsarId last = id_of(consumer->topic, NONE);
    PulsarId acked = id_of(consumer->topic, (int64_t)info.first_unacked - 1);
    if (topic.persistent && info.end_entry) {
        PLR_TRY(position_find(client, consumer->topic, PLR_READ_BY_ENTRY, info.end_entry - 1));
        if (client_waits(client))
            return PLR_OK;
        if (found->exists)
            last.entry = (int64_t)found->entry;
        bool cut_short = info.end_record && found->entry == info.end_entry - 1;
        if (found->batch_index != NONE)
            PULSAR_SET(last, batch_index,
                       cut_short ? (int32_t)info.end_record - 1 : found->batch_index);
    }
    PULSAR_SET(last, partition, consumer->partition);

    PulsarLastIdResponse response = PULSAR_LAST_ID_RESPONSE__INIT;
    response.request_id = request_id;
    response.last = &last;
    response.acked_through = &acked;
    client_send(client, PULSAR_COMMAND__LAST_ID_RESPONSE, &response.base);
    return PLR_OK;
}

plr_status on_last_id(struct client *client, const void *body)
{
    const PulsarRequestOn *request = body;
    struct consumer *consumer = consumer_find(client, request->id);
    if (!consumer)
        return client_refuse(client, request->request_id, PULSAR_CODE__CONSUMER_NOT_FOUND);
    plr_status status = answer_last_id(consumer, request->request_id);
    return status == PLR_OK ? PLR_OK : client_refuse(client, request->request_id, code_of(status));
}
