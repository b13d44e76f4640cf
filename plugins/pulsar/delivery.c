/* Messages on their way to consumers, and what comes back: permits and acknowledgements.
 * These commands may cross the closing of their consumer, and are then dropped. */
#include "handler.h"

#include <endian.h>
#include <inttypes.h>

static uint32_t rotate(uint32_t word, int bits)
{
    return word << bits | word >> (32 - bits);
}

/* Mixes up to four bytes, taken as a little-endian word. */
static uint32_t murmur_scramble(const uint8_t *bytes, size_t len)
{
    uint32_t word = 0;
    while (len--)
        word = word << 8 | bytes[len];
    return rotate(word * 0xcc9e2d51, 15) * 0x1b873593;
}

/* The low bits of MurmurHash3 (x86, 32 bits, seed 0), which clients use to choose hash ranges. */
static uint16_t key_slot(plr_bytes key)
{
    uint32_t hash = 0;
    size_t at = 0;
    for (; key.len - at >= 4; at += 4)
        hash = rotate(hash ^ murmur_scramble(key.data + at, 4), 13) * 5 + 0xe6546b64;
    if (at < key.len)
        hash ^= murmur_scramble(key.data + at, key.len - at);
    hash ^= (uint32_t)key.len;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return (uint16_t)(hash ^ hash >> 16);
}

plr_bytes record_set_of(const PulsarId *id)
{
    for (size_t i = 0; i < id->n_ack_set; i++)
        id->ack_set[i] = (int64_t)htole64((uint64_t)id->ack_set[i]);
    return plr_bytes_at(id->ack_set, id->n_ack_set * sizeof *id->ack_set);
}

static plr_status set_ack_set(struct handler *handler, plr_bytes wanted, PulsarMessage *message)
{
    if (!wanted.len)
        return PLR_OK;
    size_t count = (wanted.len + sizeof(int64_t) - 1) / sizeof(int64_t);
    int64_t *words = pulsar_arena_alloc(&handler->arena, count * sizeof *words);
    if (!words)
        return plr_fail_memory(handler->host->error);
    words[count - 1] = 0;
    memcpy(words, wanted.data, wanted.len);
    for (size_t i = 0; i < count; i++)
        words[i] = (int64_t)le64toh((uint64_t)words[i]);
    message->ack_set = words;
    message->n_ack_set = count;
    return PLR_OK;
}

static plr_status encode_entry(struct client *client, const plr_entry *entry, plr_bytes *bytes)
{
    struct handler *handler = client->handler;
    plr_error *error = handler->host->error;
    *bytes = entry->bytes;
    if (entry->format == PULSAR_FORMAT)
        return PLR_OK;

    struct pulsar_entry made;
    PLR_TRY(pulsar_entry_from_plain(&handler->arena, entry, client->max_message_size,
                                    &handler->payload, &made, error));
    plr_writer_reset(&handler->entry);
    pulsar_entry_write(&handler->entry, &made);
    *bytes = plr_writer_bytes(&handler->entry);
    if (handler->entry.failed)
        return plr_fail_memory(error);
    if (bytes->len > client->max_message_size + PULSAR_FRAME_PADDING / 2)
        return plr_fail(error, PLR_E_LIMIT, "with its key and headers, it is past the size limit");
    return PLR_OK;
}

static plr_status send_message(struct consumer *consumer, const plr_delivery *delivery)
{
    const plr_entry *entry = delivery->entry;
    PulsarId id = id_of(consumer->topic, (int64_t)entry->id);
    PulsarMessage message = PULSAR_MESSAGE__INIT;
    plr_bytes bytes;
    PLR_TRY(encode_entry(consumer->client, entry, &bytes));
    PLR_TRY(set_ack_set(consumer->client->handler, delivery->wanted, &message));

    if (consumer->partition >= 0)
        PULSAR_SET(id, partition, consumer->partition);
    message.consumer_id = consumer->id;
    message.id = &id;
    if (delivery->redeliveries)
        PULSAR_SET(message, redeliveries, delivery->redeliveries);
    message.has_epoch = consumer->has_epoch;
    message.epoch = consumer->epoch;
    client_send_entry(consumer->client, PULSAR_COMMAND__MESSAGE, &message.base, bytes);

    consumer->messages += entry->records;
    consumer->bytes += bytes.len;
    consumer->redelivered += delivery->redeliveries ? entry->records : 0;
    return PLR_OK;
}

static uint32_t count_wanted(const plr_delivery *delivery)
{
    uint32_t count = delivery->wanted.len ? 0 : delivery->entry->records;
    for (size_t i = 0; i < delivery->wanted.len; i++)
        count += (uint32_t)__builtin_popcount(delivery->wanted.data[i]);
    return count;
}

/* Another protocol's entry that no Pulsar frame can hold would stop the subscription for good. */
static plr_status pass_over(struct consumer *consumer, const plr_delivery *delivery)
{
    struct handler *handler = consumer->client->handler;
    plr_host *host = handler->host;
    handler->counters.oversized++;
    host->log(host, PLR_LOG_WARNING,
              "subscription %s passes over entry %" PRIu64 ":%" PRIu64 ": %s",
              consumer->subscription, consumer->topic.id, delivery->entry->id, host->error->reason);
    PLR_TRY(host->consumers->flow(host, consumer->handle, count_wanted(delivery)));
    return host->consumers->ack(host, consumer->handle, delivery->entry->id, PLR_NULL_BYTES);
}

static plr_status on_deliver(void *state, plr_consumer handle, void *data,
                             const plr_delivery *delivery)
{
    (void)handle;
    struct handler *handler = state;
    struct consumer *consumer = data;
    plr_status status = send_message(consumer, delivery);
    pulsar_arena_reset(&handler->arena);
    if (status == PLR_E_NO_MEMORY) /* no FLOW may ever come, but a reconnection will */
        handler->host->conns->close(handler->host, consumer->client->conn);
    else if (status != PLR_OK)
        status = pass_over(consumer, delivery);
    return status;
}

plr_status on_flow(struct client *client, const void *body)
{
    const PulsarFlow *flow = body;
    plr_host *host = client->handler->host;
    struct consumer *consumer = consumer_find(client, flow->consumer_id);
    if (consumer)
        host->consumers->flow(host, consumer->handle, flow->permits);
    return PLR_OK;
}

static bool names_entry(const struct consumer *consumer, const PulsarId *id)
{
    return (uint64_t)id->ledger == consumer->topic.id && id->entry >= 0;
}

static plr_status acknowledge(struct consumer *consumer, const PulsarAck *ack)
{
    plr_host *host = consumer->client->handler->host;
    if (ack->has_txn_low || ack->has_txn_high)
        return plr_fail(host->error, PLR_E_UNSUPPORTED, NO_TRANSACTIONS);
    for (size_t i = 0; i < ack->n_ids; i++) {
        const PulsarId *id = ack->ids[i];
        if (!names_entry(consumer, id))
            continue;
        if (ack->cumulative)
            PLR_TRY(host->consumers->ack_before(host, consumer->handle, (uint64_t)id->entry));
        PLR_TRY(
            host->consumers->ack(host, consumer->handle, (uint64_t)id->entry, record_set_of(id)));
    }

    plr_consumer_info info = {.size = sizeof info};
    if (consumer->terminated && host->consumers->info(host, consumer->handle, &info) == PLR_OK &&
        !info.backlog)
        consumers_announce_end(consumer->client->handler, consumer->topic);
    return PLR_OK;
}

plr_status on_ack(struct client *client, const void *body)
{
    const PulsarAck *ack = body;
    struct consumer *consumer = consumer_find(client, ack->consumer_id);
    plr_status status = consumer ? acknowledge(consumer, ack) : PLR_E_STALE;
    if (!ack->has_request_id)
        return PLR_OK;

    PulsarAckResponse response = PULSAR_ACK_RESPONSE__INIT;
    response.consumer_id = ack->consumer_id;
    response.request_id = ack->request_id;
    if (status != PLR_OK) {
        PULSAR_SET(response, code, consumer ? code_of(status) : PULSAR_CODE__CONSUMER_NOT_FOUND);
        response.reason = latest_reason(client->handler->host);
    }
    client_reply(client, PULSAR_COMMAND__ACK_RESPONSE, &response.base);
    return PLR_OK;
}

plr_status on_redeliver(struct client *client, const void *body)
{
    const PulsarRedeliver *request = body;
    plr_host *host = client->handler->host;
    struct consumer *consumer = consumer_find(client, request->consumer_id);
    if (!consumer)
        return PLR_OK;
    if (request->has_epoch && request->epoch >= consumer->epoch)
        PULSAR_SET(*consumer, epoch, request->epoch);

    size_t count = 0;
    uint64_t *entries =
        pulsar_arena_alloc(&client->handler->arena, request->n_ids * sizeof *entries);
    if (!entries)
        return plr_fail_memory(host->error);
    for (size_t i = 0; i < request->n_ids; i++)
        if (names_entry(consumer, request->ids[i]))
            entries[count++] = (uint64_t)request->ids[i]->entry;
    if (count || !request->n_ids)
        host->consumers->redeliver(host, consumer->handle, entries, count);
    return PLR_OK;
}

const plr_consumer_events consumer_events = {
    .size = sizeof consumer_events,
    .on_deliver = on_deliver,
    .on_notice = consumer_on_notice,
    .key_slot = key_slot,
};
