/* The connection to one remote broker: its handshake, its room for entries, and passing each
 * answer to the link that waits for it. */
#include "replicator.h"

#include <stdlib.h>

#define CLIENT_VERSION "Plerion-replicator-" PLERION_VERSION

/* Nothing that a producer is sent comes near it. */
enum { ANSWER_MAX = 1024 * 1024 };

static plr_host *host_of_peer(const struct peer *peer)
{
    return peer->remote->replicator->host;
}

struct peer *peer_new(struct remote *remote)
{
    struct peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->remote = remote;
    peer->channel.kind = CHANNEL_PEER;
    DL_APPEND(remote->peers, peer);
    return peer;
}

void peer_free(struct peer *peer)
{
    HASH_CLEAR(by_attempt, peer->links);
    DL_DELETE(peer->remote->peers, peer);
    free(peer->behind);
    free(peer);
}

void channel_close(plr_host *host, struct channel *channel)
{
    if (!channel->conn.id)
        return;
    host->set_data(host, channel->conn.id, NULL);
    host->conns->close(host, channel->conn);
    channel->conn.id = 0;
}

/* Fails its links with the host's latest error, and frees it. */
static void drop(struct peer *peer)
{
    plr_host *host = host_of_peer(peer);
    plr_error cause = *host->error;
    if (!strstr(cause.reason, peer->address.text))
        plr_fail(&cause, cause.status, "%s: %s", peer->address.text, cause.reason);
    peer->remote->turn += !peer->ready;
    peer->ready = false;
    while (peer->links) {
        *host->error = cause;
        link_fail(peer->links);
    }
    channel_close(host, &peer->channel);
    peer_free(peer);
}

void peers_close_unused(struct remote *remote)
{
    struct peer *peer, *next;
    DL_FOREACH_SAFE (remote->peers, peer, next)
        if (!peer->links)
            drop(peer);
}

/* Sending */

plr_status peer_send(struct peer *peer, PulsarCommand command, const ProtobufCMessage *body,
                     size_t entry_len)
{
    plr_host *host = host_of_peer(peer);
    plr_writer *frame = &peer->remote->replicator->frame;
    plr_writer_reset(frame);
    pulsar_frame_write(frame, command, body, entry_len);
    if (frame->failed)
        return plr_fail_memory(host->error);
    return host->conns->send(host, peer->channel.conn, plr_writer_bytes(frame));
}

static plr_status send_empty(struct peer *peer, PulsarCommand command)
{
    PulsarEmpty empty = PULSAR_EMPTY__INIT;
    return peer_send(peer, command, &empty.base, 0);
}

static plr_status send_connect(struct peer *peer)
{
    const char *token = token_for(peer->remote);
    PulsarFeatures features = PULSAR_FEATURES__INIT;
    PULSAR_SET(features, auth_refresh, token != NULL);
    PULSAR_SET(features, dedup_by_source_position, true);

    PulsarConnect connect = PULSAR_CONNECT__INIT;
    connect.client_version = CLIENT_VERSION;
    connect.proxy_to_broker_url = peer->behind;
    connect.features = &features;
    PULSAR_SET(connect, protocol_version, PULSAR_PROTOCOL_VERSION);
    if (token) {
        connect.auth_method = "token";
        PULSAR_SET(connect, auth_data, pulsar_field(plr_bytes_of(token)));
    }
    return peer_send(peer, PULSAR_COMMAND__CONNECT, &connect.base, 0);
}

static plr_status send_credentials(struct peer *peer)
{
    PulsarCredentials credentials = PULSAR_CREDENTIALS__INIT;
    credentials.method = "token";
    PULSAR_SET(credentials, data, pulsar_field(plr_bytes_of(token_for(peer->remote))));
    PulsarAuth response = PULSAR_AUTH__INIT;
    response.credentials = &credentials;
    PULSAR_SET(response, protocol_version, PULSAR_PROTOCOL_VERSION);
    return peer_send(peer, PULSAR_COMMAND__AUTH_RESPONSE, &response.base, 0);
}

static plr_status dial(struct peer *peer, const char *behind)
{
    plr_host *host = host_of_peer(peer);
    if (behind && !(peer->behind = strdup(behind)))
        return plr_fail_memory(host->error);
    PLR_TRY(host->conns->connect(host,
                                 PLR_OPTIONS(plr_connect_options, .address = peer->address.text,
                                             .tls = peer->address.tls, .max_frame = 2 * ANSWER_MAX,
                                             .data = &peer->channel),
                                 &peer->channel.conn));
    PLR_TRY(host->conns->set_idle_time(host, peer->channel.conn,
                                       (uint32_t)peer->remote->replicator->timeout_ms));
    return send_connect(peer);
}

plr_status peer_reach(struct remote *remote, const struct address *address, const char *behind,
                      struct peer **peer)
{
    DL_FOREACH (remote->peers, *peer)
        if ((*peer)->address.tls == address->tls && !strcmp((*peer)->address.text, address->text) &&
            plr_bytes_equal(plr_bytes_of((*peer)->behind), plr_bytes_of(behind)))
            return PLR_OK;

    *peer = peer_new(remote);
    if (!*peer)
        return plr_fail_memory(remote->replicator->host->error);
    (*peer)->address = *address;
    plr_status status = dial(*peer, behind);
    if (status != PLR_OK)
        drop(*peer);
    return status;
}

/* Sharing the connection */

plr_status peer_join(struct peer *peer, struct link *link)
{
    HASH_ADD(by_attempt, peer->links, attempt, sizeof link->attempt, link);
    if (!link->by_attempt.tbl)
        return plr_fail_memory(host_of(link)->error);
    link->peer = peer;
    peer->in_flight += link->in_flight;
    return PLR_OK;
}

static void stop_waiting(struct peer *peer, struct link *link)
{
    DL_DELETE(peer->waiting, link);
    link->prev = NULL;
}

void peer_leave(struct link *link)
{
    struct peer *peer = link->peer;
    if (!peer)
        return;
    if (link->prev)
        stop_waiting(peer, link);
    HASH_DELETE(by_attempt, peer->links, link);
    peer_settle(peer, link->in_flight);
    link->in_flight = 0;
    link->peer = NULL;
}

static bool is_congested(const struct peer *peer)
{
    plr_host *host = host_of_peer(peer);
    plr_conn_info conn = {.size = sizeof conn};
    return host->conns->info(host, peer->channel.conn, &conn) != PLR_OK || conn.congested;
}

bool peer_has_room(struct peer *peer, struct link *link)
{
    if (peer->in_flight < (uint64_t)peer->remote->replicator->window && !is_congested(peer))
        return true;
    if (!link->prev)
        DL_APPEND(peer->waiting, link);
    return false;
}

void peer_settle(struct peer *peer, uint64_t entries)
{
    plr_host *host = host_of_peer(peer);
    peer->in_flight -= entries;
    if (!peer->waiting || peer->in_flight > (uint64_t)peer->remote->replicator->window / 2 ||
        is_congested(peer))
        return;

    /* The first may take all the room, so they take turns at being first. */
    struct link *link = peer->waiting;
    DL_DELETE(peer->waiting, link);
    DL_APPEND(peer->waiting, link);
    while ((link = peer->waiting)) {
        stop_waiting(peer, link);
        host->consumers->flow(host, link->consumer, 0);
    }
}

/* Receiving */

struct answer {
    const ProtobufCMessageDescriptor *type;
    size_t attempt_at; /* the offset of its request id, or producer id */
    plr_status (*take)(struct link *link, const void *body);
};

/* clang-format off */
static const struct answer answers[] = {
    [PULSAR_COMMAND__PARTITIONS_RESPONSE] = {&pulsar_partitions_response__descriptor,
        offsetof(PulsarPartitionsResponse, request_id), on_partitions},
    [PULSAR_COMMAND__LOOKUP_RESPONSE] = {&pulsar_lookup_response__descriptor,
        offsetof(PulsarLookupResponse, request_id), on_lookup},
    [PULSAR_COMMAND__PRODUCER_SUCCESS] = {&pulsar_producer_success__descriptor,
        offsetof(PulsarProducerSuccess, request_id), on_producer},
    [PULSAR_COMMAND__ADD_SCHEMA_RESPONSE] = {&pulsar_add_schema_response__descriptor,
        offsetof(PulsarAddSchemaResponse, request_id), on_schema_added},
    [PULSAR_COMMAND__ERROR] = {&pulsar_error__descriptor,
        offsetof(PulsarError, request_id), on_refusal},
    [PULSAR_COMMAND__SEND_RECEIPT] = {&pulsar_send_receipt__descriptor,
        offsetof(PulsarSendReceipt, producer_id), on_receipt},
    [PULSAR_COMMAND__SEND_ERROR] = {&pulsar_send_error__descriptor,
        offsetof(PulsarSendError, producer_id), on_send_error},
    [PULSAR_COMMAND__CLOSE_PRODUCER] = {&pulsar_request_on__descriptor,
        offsetof(PulsarRequestOn, id), on_producer_closed},
};
/* clang-format on */

static plr_status unpack(struct peer *peer, const ProtobufCMessageDescriptor *type, plr_bytes bytes,
                         void *message)
{
    return pulsar_unpack(&peer->remote->replicator->arena, type, bytes, message,
                         host_of_peer(peer)->error);
}

/* Any other command, such as the SUCCESS of a closed producer, means nothing to a link. */
static plr_status pass_to_link(struct peer *peer, const struct pulsar_frame *frame)
{
    if ((size_t)frame->command >= sizeof answers / sizeof *answers || !answers[frame->command].type)
        return PLR_OK;
    const struct answer *answer = &answers[frame->command];
    const char *body;
    PLR_TRY(unpack(peer, answer->type, frame->body, &body));
    struct link *link;
    HASH_FIND(by_attempt, peer->links, body + answer->attempt_at, sizeof link->attempt, link);
    if (link)
        link_check(link, answer->take(link, body));
    return PLR_OK;
}

static plr_status on_connected(struct peer *peer, plr_bytes body)
{
    const PulsarConnected *connected;
    PLR_TRY(unpack(peer, &pulsar_connected__descriptor, body, &connected));
    peer->ready = true;
    peer->max_message_size = connected->max_message_size > 0 ? (uint32_t)connected->max_message_size
                                                             : PULSAR_DEFAULT_MAX_MESSAGE;
    struct link *link, *next;
    HASH_ITER (by_attempt, peer->links, link, next)
        link_check(link, approach_ask(link));
    return PLR_OK;
}

static plr_status on_handshake(struct peer *peer, const struct pulsar_frame *frame)
{
    plr_error *error = host_of_peer(peer)->error;
    if (frame->command == PULSAR_COMMAND__CONNECTED)
        return on_connected(peer, frame->body);
    if (frame->command != PULSAR_COMMAND__ERROR)
        return plr_fail(error, PLR_E_INVALID, "CONNECT was answered with command %d",
                        frame->command);
    const PulsarError *refusal;
    PLR_TRY(unpack(peer, &pulsar_error__descriptor, frame->body, &refusal));
    return plr_fail(error, PLR_E_DENIED, "the connection was refused: %s", refusal->reason);
}

static plr_status check_in_use(const struct peer *peer)
{
    return peer->links ? PLR_OK : plr_fail(host_of_peer(peer)->error, PLR_E_CLOSED, "unused");
}

static plr_status on_frame(struct peer *peer, const struct pulsar_frame *frame)
{
    peer->pinged = false;
    if (frame->command == PULSAR_COMMAND__PING) {
        PLR_TRY(check_in_use(peer));
        return send_empty(peer, PULSAR_COMMAND__PONG);
    }
    if (frame->command == PULSAR_COMMAND__AUTH_CHALLENGE)
        return send_credentials(peer);
    return peer->ready ? pass_to_link(peer, frame) : on_handshake(peer, frame);
}

static size_t receive(struct peer *peer, plr_bytes bytes)
{
    struct replicator *self = peer->remote->replicator;
    struct pulsar_frame frame;
    plr_status status = pulsar_frame_read(bytes, ANSWER_MAX, &frame, self->host->error);
    if (status == PLR_OK && frame.len)
        status = on_frame(peer, &frame);
    pulsar_arena_reset(&self->arena);
    if (status != PLR_OK)
        drop(peer);
    return frame.len;
}

/* Events. A connection that channel_close has let go of has no channel. */

static struct peer *peer_of(struct channel *channel)
{
    return channel && channel->kind == CHANNEL_PEER ? OWNER_OF(channel, struct peer, channel)
                                                    : NULL;
}

static plr_status on_data(void *state, plr_conn conn, void *channel, plr_bytes bytes, size_t *used)
{
    (void)state, (void)conn;
    if (peer_of(channel))
        *used = receive(peer_of(channel), bytes);
    else if (channel)
        creation_on_data(OWNER_OF(channel, struct link, creation), bytes);
    return PLR_OK;
}

static void on_close(void *state, plr_conn conn, void *data, plr_status cause, const char *reason)
{
    plr_host *host = ((struct replicator *)state)->host;
    struct channel *channel = data;
    (void)conn;
    if (!channel)
        return;
    channel->conn.id = 0;
    plr_fail(host->error, cause, "%s%s", peer_of(channel) ? "" : "the admin API: ", reason);
    if (peer_of(channel))
        drop(peer_of(channel));
    else
        link_fail(OWNER_OF(channel, struct link, creation));
}

static void on_drain(void *state, plr_conn conn, void *channel)
{
    (void)state, (void)conn;
    if (peer_of(channel))
        peer_settle(peer_of(channel), 0);
}

static plr_status probe(struct peer *peer)
{
    PLR_TRY(check_in_use(peer));
    if (peer->pinged || !peer->ready)
        return plr_fail(host_of_peer(peer)->error, PLR_E_TIMEOUT, "the broker has gone silent");
    peer->pinged = true;
    return send_empty(peer, PULSAR_COMMAND__PING);
}

static void on_idle(void *state, plr_conn conn, void *channel)
{
    struct peer *peer = peer_of(channel);
    (void)state, (void)conn;
    if (peer && probe(peer) != PLR_OK)
        drop(peer);
}

const plr_conn_events peer_events = {
    .size = sizeof peer_events,
    .on_data = on_data,
    .on_close = on_close,
    .on_drain = on_drain,
    .on_idle = on_idle,
};
