/* From a SEND to an append, and from its result to a receipt.
 *
 * Clients disagree on what SEND_ERROR means. So a send that is refused closes its producer: nothing
 * overtakes it, the client makes it again, and a lasting cause refuses the next PRODUCER. */
#include "dedup.h"

#include <inttypes.h>

#define REPLICATOR_ARROW "-->"

enum { ROUTING_KEY_MAX = 65535, PLAIN_ENTRY_MAX = 64 * 1024 * 1024 };

/* An old replicator's name has no arrow, and ends with its cluster. */
static plr_bytes origin_of(const struct producer *producer, const PulsarMetadata *metadata)
{
    if (metadata->replicated_from.len || !producer->replicator)
        return pulsar_bytes(metadata->replicated_from);
    const char *cluster = producer->name + strlen(PULSAR_REPLICATOR_PREFIX);
    const char *arrow = strstr(cluster, REPLICATOR_ARROW);
    return plr_bytes_at(cluster, arrow ? (size_t)(arrow - cluster) : strlen(cluster));
}

/* Keyed state takes only plain records, so on a system topic they must arrive as they left.
 * Plerion's replicator gives its own name as the producer of what was not a Pulsar message. */
static bool returns_to_plain(const struct producer *producer, const PulsarMetadata *metadata)
{
    plr_host *host = producer->client->handler->host;
    plr_topic_info topic = {.size = sizeof topic};
    return producer->replicator &&
           plr_bytes_equal(pulsar_bytes(metadata->producer_name), plr_bytes_of(producer->name)) &&
           host->topics->info(host, producer->topic, &topic) == PLR_OK && topic.system;
}

static plr_status make_plain(struct handler *handler, plr_entry *entry)
{
    plr_writer_reset(&handler->entry);
    PLR_TRY(pulsar_entry_decode(entry, PLAIN_ENTRY_MAX, &handler->entry, handler->host->error));
    entry->format = PLR_FORMAT_PLAIN;
    entry->bytes = plr_writer_bytes(&handler->entry);
    return handler->entry.failed ? plr_fail_memory(handler->host->error) : PLR_OK;
}

static plr_status make_envelope(struct producer *producer, const struct pulsar_entry *parsed,
                                plr_entry *entry)
{
    struct handler *handler = producer->client->handler;
    const PulsarMetadata *metadata = parsed->metadata;
    entry->format = PULSAR_FORMAT;
    entry->records = (uint32_t)metadata->batch_size;
    entry->origin = origin_of(producer, metadata);
    entry->time = metadata->publish_time > 0 ? metadata->publish_time : 0;
    entry->deliver_at = metadata->deliver_at > 0 ? metadata->deliver_at : 0;

    PLR_TRY(pulsar_entry_key(&handler->arena, parsed, &entry->key, handler->host->error));
    if (pulsar_entry_is_chunk(parsed)) {
        entry->flags = PLR_ENTRY_KEEP_TOGETHER;
        if (!entry->key.len)
            entry->key = pulsar_bytes(metadata->chunk_uuid);
    }
    if (entry->key.len > ROUTING_KEY_MAX)
        entry->key.len = ROUTING_KEY_MAX;

    if (returns_to_plain(producer, metadata))
        return make_plain(handler, entry);
    /* Some consumers discard what has no checksum. */
    if (pulsar_entry_has_checksum(entry->bytes))
        return PLR_OK;
    plr_writer_reset(&handler->entry);
    pulsar_entry_write(&handler->entry, parsed);
    entry->bytes = plr_writer_bytes(&handler->entry);
    return handler->entry.failed ? plr_fail_memory(handler->host->error) : PLR_OK;
}

/* Sets the numbers that the receipt will carry. PLR_E_EXISTS if there is nothing to store. */
static plr_status number_send(struct producer *producer, const PulsarSend *send,
                              const struct pulsar_entry *parsed, plr_append *append,
                              struct dedup_mark *mark)
{
    struct position source;
    append->tag = (uint64_t)send->sequence_id;
    append->tag2 = (uint64_t)send->highest_sequence_id;
    if (parsed->metadata->has_marker_type) {
        /* Markers are how Pulsar's brokers replicate subscriptions, and are not for consumers. */
        append->tag2 = (uint64_t)INT64_MIN;
        return producer->replicator ? PLR_E_EXISTS
                                    : plr_fail(producer->client->handler->host->error,
                                               PLR_E_UNSUPPORTED, "markers are not supported");
    }
    if (!producer->replicator || !producer->persistent ||
        !dedup_source_position(parsed->metadata, &source))
        return dedup_by_sequence(producer, send, parsed, mark);
    append->tag = (uint64_t)source.ledger;
    append->tag2 = (uint64_t)source.entry;
    return dedup_by_source(producer, source, mark);
}

/* A repeat is an empty append: its receipt keeps its place, and waits for the first copy. */
static plr_status append_send(struct producer *producer, const PulsarSend *send, plr_bytes bytes,
                              const struct pulsar_entry *parsed)
{
    struct handler *handler = producer->client->handler;
    plr_host *host = handler->host;
    plr_entry entry = {.size = sizeof entry, .bytes = bytes};
    plr_append append = {.size = sizeof append};
    struct dedup_mark mark = {0};
    if (send->has_txn_low || send->has_txn_high)
        return plr_fail(host->error, PLR_E_UNSUPPORTED, NO_TRANSACTIONS);
    if (producer->policy_changes != handler->policy_changes)
        producer_read_policy(producer);

    plr_status status = number_send(producer, send, parsed, &append, &mark);
    if (status == PLR_OK) {
        PLR_TRY(make_envelope(producer, parsed, &entry));
        append.entry = &entry;
        append.changes = &mark.change;
        append.change_count = mark.change.map.id ? 1 : 0;
    } else if (status != PLR_E_EXISTS) {
        return status;
    } else if (!parsed->metadata->has_marker_type) {
        handler->counters.duplicates++;
    }
    PLR_TRY(host->producers->append(host, producer->handle, &append));
    producer->in_flight++;
    return PLR_OK;
}

static void refuse_send(struct producer *producer, const PulsarSend *send, PulsarCode code)
{
    struct client *client = producer->client;
    plr_host *host = client->handler->host;
    PulsarSendError error = PULSAR_SEND_ERROR__INIT;
    error.producer_id = producer->id;
    error.sequence_id = send->sequence_id;
    error.code = code;
    error.reason = latest_reason(client->handler->host);
    host->log(host, PLR_LOG_INFO, "closing producer %s: %s", producer->name, error.reason);
    /* With these codes a client can give up the one message, or the producer. */
    if (code == PULSAR_CODE__CHECKSUM || code == PULSAR_CODE__NOT_ALLOWED ||
        code == PULSAR_CODE__TERMINATED)
        client_reply(client, PULSAR_COMMAND__SEND_ERROR, &error.base);
    producer_evict(producer);
}

plr_status on_send(struct client *client, const PulsarSend *send, plr_bytes entry)
{
    plr_error *error = client->handler->host->error;
    struct producer *producer = producer_find(client, send->producer_id);
    if (!producer && (!client->has_produced || send->producer_id > client->highest_producer_id))
        return plr_fail(error, PLR_E_INVALID, "a SEND names producer %" PRIu64 ", which never was",
                        send->producer_id);
    if (!producer || producer->phase != PRODUCER_OPEN)
        return PLR_OK; /* sent before the client heard that the producer is closed */

    if (!pulsar_entry_is_intact(entry)) {
        plr_fail(error, PLR_E_DAMAGED, "the message does not match its checksum");
        refuse_send(producer, send, PULSAR_CODE__CHECKSUM);
        return PLR_OK;
    }
    struct pulsar_entry parsed;
    PLR_TRY(pulsar_entry_read(&client->handler->arena, entry, &parsed, error));
    plr_status status = append_send(producer, send, entry, &parsed);
    if (status != PLR_OK)
        refuse_send(producer, send, code_of(status));
    return PLR_OK;
}

void send_receipt(struct producer *producer, const plr_append_result *result)
{
    PulsarId id = id_of(result->topic, (int64_t)result->entry);
    if (!result->topic.id && producer->persistent)
        id.ledger = id.entry = NONE; /* a repeat */
    PulsarSendReceipt receipt = PULSAR_SEND_RECEIPT__INIT;
    receipt.producer_id = producer->id;
    receipt.sequence_id = (int64_t)result->tag;
    receipt.id = &id;
    PULSAR_SET(receipt, highest_sequence_id, (int64_t)result->tag2);
    client_send(producer->client, PULSAR_COMMAND__SEND_RECEIPT, &receipt.base);
}
