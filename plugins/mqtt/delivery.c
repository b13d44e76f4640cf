#include "delivery.h"

#include "feed.h"
#include "retained.h"
#include "stored.h"

enum {
    COPIED_BYTES_MAX = 4 << 20, /* of one session's parcels; one more may overdraw it */
    STEPS_PER_PUMP = 1024,
    WAKES_PER_PUMP = 64,
};

static const struct origin no_origin;

/* How one PUBLISH is addressed. */
struct envelope {
    uint16_t id;
    uint16_t alias;
    bool alias_is_known;
    bool dup;
};

static uint32_t seconds_left(const struct mqtt *mqtt, int64_t expires_at)
{
    int64_t seconds = (expires_at - now(mqtt) - 1) / 1000 + 1;
    return seconds < 1 ? 1 : seconds > UINT32_MAX ? UINT32_MAX : (uint32_t)seconds;
}

static void write_properties(plr_writer *out, const struct mqtt *mqtt,
                             const struct message *message, uint16_t alias)
{
    enum { EXPIRY_SIZE = 5, ALIAS_SIZE = 3 };
    plr_write_varint(out, message->properties.len + message->identifiers.len +
                              (message->expires_at ? EXPIRY_SIZE : 0) + (alias ? ALIAS_SIZE : 0));
    plr_write_bytes(out, message->properties);
    plr_write_bytes(out, message->identifiers);
    if (message->expires_at)
        property_write_number(out, PROPERTY_MESSAGE_EXPIRY,
                              seconds_left(mqtt, message->expires_at));
    if (alias)
        property_write_number(out, PROPERTY_ALIAS, alias);
}

/* Empty if the client does not take packets that large; null if out of memory. */
static plr_bytes build_publish(const struct client *client, const struct message *message,
                               struct envelope envelope)
{
    struct mqtt *mqtt = client->mqtt;
    plr_writer *out = packet_begin(&mqtt->packet);
    wire_write_binary(out, envelope.alias_is_known ? PLR_NULL_BYTES : message->topic);
    if (message->qos)
        plr_write_u16(out, envelope.id);
    if (client->version == MQTT_5)
        write_properties(out, mqtt, message, envelope.alias);
    plr_write_bytes(out, message->payload);

    uint8_t flags = message->qos << FLAG_QOS_SHIFT | (message->retain ? FLAG_RETAIN : 0) |
                    (envelope.dup ? FLAG_DUP : 0);
    if (out->len <= WIRE_LENGTH_MAX) {
        plr_bytes packet = packet_end(out, PUBLISH, flags);
        if (packet.len <= client->max_packet_size)
            return packet;
    }
    return plr_bytes_of("");
}

static bool is_oversized(plr_bytes packet)
{
    return packet.data && !packet.len;
}

static bool is_stored(const struct session *session, const struct parcel *parcel)
{
    return session->durable && parcel->awaits != PUBACK;
}

/* Sends a parcel's PUBLISH or PUBREL, once any step of QoS 2 that it reports is durable. */
static bool send_step(struct session *session, const struct parcel *parcel, plr_bytes packet)
{
    bool durably = is_stored(session, parcel);
    plr_status status = durably ? stored_put_parcel(session, parcel) : PLR_OK;
    if (status != PLR_OK)
        return client_fail_with(session->client, status);
    return client_send_when(session->client, packet, durably);
}

/* The host keeps a record until the client has it, where it could be wanted again: by a durable
 * session, or by the rest of a group. A group must never get a QoS 2 message back, though. */
static void send_parcel(struct session *session, const struct message *message, bool shared,
                        const struct origin *origin, uint16_t id, plr_bytes packet)
{
    struct mqtt *mqtt = session->mqtt;
    bool goes_back = shared && message->qos == 1;
    bool kept_by_host = shared ? goes_back : session->durable;
    plr_writer *copy = scratch(&mqtt->value);
    if (session->durable && !goes_back)
        message_write_named(copy, message);

    struct parcel *parcel =
        copy->failed || !packet.data
            ? NULL
            : outbox_add(&session->outbox, id, message->qos == 1 ? PUBACK : PUBREC,
                         kept_by_host ? origin : &no_origin, written(copy));
    if (!parcel) {
        client_fail_memory(session->client);
        return;
    }

    bool durably = is_stored(session, parcel);
    plr_status status = durably ? stored_put_parcel(session, parcel) : PLR_OK;
    if (status != PLR_OK) {
        /* A record stays with the host. Of a retained message there is only this parcel. */
        if (origin->consumer.id)
            outbox_remove(&session->outbox, parcel);
        client_fail_with(session->client, status);
        return;
    }
    if (!kept_by_host)
        origin_settle(mqtt, origin);
    client_send_when(session->client, packet, durably);
}

/* `feed` is NULL for a retained message. */
static void send_message(struct session *session, const struct message *message, struct feed *feed,
                         const struct origin *origin)
{
    struct client *client = session->client;
    struct envelope envelope = {.id = message->qos ? outbox_free_id(&session->outbox) : 0};
    bool gives_alias = feed && !feed->alias && client->aliases_given < client->alias_maximum;
    if (feed) {
        envelope.alias = gives_alias ? (uint16_t)(client->aliases_given + 1) : feed->alias;
        envelope.alias_is_known = feed->alias != 0;
    }

    plr_bytes packet = build_publish(client, message, envelope);
    if (is_oversized(packet) && envelope.alias) {
        gives_alias = false;
        packet = build_publish(client, message, (struct envelope){.id = envelope.id});
    }
    if (is_oversized(packet)) {
        session->mqtt->counters.oversized++;
        origin_settle(session->mqtt, origin);
        return;
    }
    if (gives_alias)
        feed->alias = (uint16_t)++client->aliases_given;
    session->mqtt->counters.sent++;
    if (message->qos) {
        send_parcel(session, message, feed && feed_is_shared(feed), origin, envelope.id, packet);
    } else {
        origin_settle(session->mqtt, origin);
        client_send(client, packet);
    }
}

/* Lowers `message` to what `subscriptions` ask for between them. False if none wants it. */
static bool tailor(struct message *message, struct subscription *const *subscriptions,
                   uint32_t count, size_t space_len)
{
    const struct session *session = subscriptions[0]->session;
    plr_writer *identifiers = scratch(&session->mqtt->identifiers);
    bool wanted = false, qualified = true, as_published = false;
    uint8_t qos = 0;
    for (uint32_t i = 0; i < count; i++) {
        const struct subscription *each = subscriptions[i];
        qualified &= each->filter.address.qualified;
        if (each->options & OPTION_NO_LOCAL && message->publisher == session->token)
            continue;
        wanted = true;
        as_published |= (each->options & OPTION_RETAIN_AS_PUBLISHED) != 0;
        if ((each->options & OPTION_QOS) > qos)
            qos = each->options & OPTION_QOS;
        if (each->identifier)
            property_write_number(identifiers, PROPERTY_SUBSCRIPTION_ID, each->identifier);
    }
    message->topic = bytes_after(message->topic, qualified ? 0 : space_len);
    message->identifiers = written(identifiers);
    message->qos = (uint8_t)lesser(message->qos, qos);
    message->retain &= as_published;
    return wanted;
}

static uint32_t window_left(const struct session *session)
{
    const struct outbox *outbox = &session->outbox;
    bool too_heavy = !outbox->unsent && outbox->copied_bytes >= COPIED_BYTES_MAX;
    return too_heavy ? 0 : session->client->window - outbox->in_flight;
}

/* False if there is no room for it. */
static bool offer(struct feed *feed, struct message *message, const struct origin *origin)
{
    struct session *session = feed->session;
    if (!client_is_ready(session->client))
        return false;
    if (outbox_has_inherited(&session->outbox, origin))
        return true;

    message->topic = plr_bytes_at(feed->name, feed->name_len);
    if (!tailor(message, feed->subscriptions, feed->subscription_count, feed->space_len) ||
        (!message->qos && origin->entry < feed->live_from)) {
        origin_settle(session->mqtt, origin);
        return true;
    }
    if (message->qos && !window_left(session))
        return false;
    send_message(session, message, feed, origin);
    feed->served = true;
    return true;
}

/* Offers the next plain record, and steps past it unless there is no room. */
static bool offer_record(struct feed *feed, plr_bytes *records, plr_bytes wanted,
                         struct origin *origin)
{
    plr_reader in = plr_reader_of(*records);
    plr_record record;
    if (plr_plain_read(&in, &record) && (!wanted.len || bit_is_set(wanted, origin->record))) {
        struct session *session = feed->session;
        struct message message = {.qos = 1,
                                  .payload = record.value,
                                  .properties = message_properties_from_headers(
                                      record.headers, &session->mqtt->properties)};
        if (!message.properties.data)
            return client_fail_memory(session->client);
        if (!offer(feed, &message, origin))
            return false;
    }
    *records = in.rest;
    origin->record++;
    return true;
}

/* Taking the whole entry spares the host from decoding it again each time that there is room. */
static bool offer_records(struct feed *feed, const plr_delivery *delivery, struct origin *origin)
{
    struct session *session = feed->session;
    plr_bytes records = delivery->entry->bytes;
    if (!offer_record(feed, &records, delivery->wanted, origin))
        return false;
    while (records.len && client_is_writable(session->client) &&
           offer_record(feed, &records, delivery->wanted, origin))
        continue;
    if (!records.len)
        return true;

    struct batch *batch = &session->batch;
    *batch = (struct batch){.feed = feed, .origin = *origin};
    plr_write_bytes(&batch->records, records);
    plr_write_bytes(&batch->wanted, delivery->wanted);
    if (batch->records.failed || batch->wanted.failed)
        client_fail_memory(session->client);
    return true;
}

static bool offer_entry(struct feed *feed, const plr_delivery *delivery)
{
    const plr_entry *entry = delivery->entry;
    struct origin origin = {feed->consumer, delivery->topic, entry->id, 0, entry->records};
    if (entry->format != FORMAT_MQTT)
        return offer_records(feed, delivery, &origin);

    struct message message;
    origin.records = 1;
    if (message_read(entry->bytes, &message))
        return offer(feed, &message, &origin);

    plr_host *host = feed->session->mqtt->host;
    host->log(host, PLR_LOG_WARNING, "passing over an unreadable message of %.*s",
              (int)feed->name_len, (const char *)feed->name);
    origin_settle(feed->session->mqtt, &origin);
    return true;
}

plr_status delivery_on_entry(void *state, plr_consumer consumer, void *data,
                             const plr_delivery *delivery)
{
    (void)state, (void)consumer;
    struct feed *feed = data;
    const struct session *session = feed->session;
    if (!session->outbox.unsent && !session->batch.feed && offer_entry(feed, delivery))
        return PLR_OK;
    feed_stall(feed);
    return PLR_E_AGAIN;
}

static void finish(struct session *session, struct parcel *parcel)
{
    if (parcel->awaits != PUBCOMP)
        origin_settle(session->mqtt, &parcel->origin);
    if (is_stored(session, parcel))
        stored_delete_parcel(session, parcel);
    outbox_remove(&session->outbox, parcel);
}

static bool release(struct session *session, struct parcel *parcel)
{
    if (parcel->awaits == PUBREC)
        origin_settle(session->mqtt, &parcel->origin);
    parcel->awaits = PUBCOMP;
    return send_step(session, parcel,
                     client_build_ack(session->client, PUBREL, parcel->id, REASON_SUCCESS));
}

bool delivery_on_ack(struct session *session, enum packet_type type, uint16_t id, bool refused)
{
    struct client *client = session->client;
    struct parcel *parcel = outbox_find(&session->outbox, id);
    if (!parcel)
        return type != PUBREC || refused ||
               client_send(client, client_build_ack(client, PUBREL, id, REASON_ID_NOT_FOUND));
    if (type == PUBREC && !refused && parcel->awaits != PUBACK)
        return release(session, parcel);
    if (type != parcel->awaits)
        return client_fail(client, REASON_PROTOCOL_ERROR,
                           "an acknowledgement is not the one that its message awaits");
    finish(session, parcel);
    return true;
}

static bool may_read(const struct session *session, plr_bytes topic)
{
    plr_host *host = session->mqtt->host;
    struct address address;
    return address_parse(host, session->space, topic, &address) == PLR_OK &&
           !listener_denies(session->client->listener, address.topic) &&
           address_check(host, session->client->conn, PLR_ACTION_CONSUME, &address) == PLR_OK;
}

static void send_again(struct session *session)
{
    struct parcel *parcel = outbox_take_unsent(&session->outbox);
    struct message message;
    plr_bytes packet = plr_bytes_of("");
    if (parcel->awaits != PUBCOMP &&
        message_read_named(plr_bytes_at(parcel->copy, parcel->copy_len), &message) &&
        may_read(session, message.topic))
        packet =
            build_publish(session->client, &message, (struct envelope){parcel->id, .dup = true});

    /* Even if the message cannot go, the client may hold its id, and only PUBREL frees that. */
    if (!is_oversized(packet))
        send_step(session, parcel, packet);
    else if (parcel->awaits == PUBACK)
        finish(session, parcel);
    else
        release(session, parcel);
}

static void continue_batch(struct batch *batch)
{
    plr_bytes records = bytes_after(plr_writer_bytes(&batch->records), batch->at);
    offer_record(batch->feed, &records, plr_writer_bytes(&batch->wanted), &batch->origin);
    batch->at = batch->records.len - records.len;
    if (!records.len)
        batch_drop(batch);
}

static void continue_replay(struct session *session)
{
    struct subscription *subscription = session->replays;
    struct message message;
    plr_status status = retained_take(subscription, &message);
    if (status != PLR_OK)
        client_fail_with(session->client, status);
    if (status != PLR_OK || !message.topic.data || !may_read(session, message.topic))
        return;
    if (tailor(&message, &subscription, 1, subscription->filter.address.space.len)) {
        message.retain = true;
        send_message(session, &message, NULL, &no_origin);
    }
}

static bool has_own_work(const struct session *session)
{
    return session->outbox.unsent || session->batch.feed || session->replays;
}

/* A feed that is woken may turn out to have nothing, so those left are looked at again soon. */
static void wake_feeds(struct session *session)
{
    for (uint32_t n = lesser(window_left(session), WAKES_PER_PUMP); n && session->stalled; n--)
        feed_wake(session->stalled);
    if (session->stalled)
        client_start_timer(session->client, 0);
}

void delivery_pump(struct client *client)
{
    struct session *session = client->session;
    for (int steps = 0; session && (has_own_work(session) || session->stalled); steps++) {
        if (!window_left(session) || !client_is_writable(client))
            return;
        if (steps == STEPS_PER_PUMP) {
            client_start_timer(client, 0);
            return;
        }

        if (session->outbox.unsent) {
            send_again(session);
        } else if (session->batch.feed) {
            continue_batch(&session->batch);
        } else if (session->replays) {
            continue_replay(session);
        } else {
            wake_feeds(session);
            return;
        }
    }
}
