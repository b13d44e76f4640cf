/* A connection: its handshake, its keep-alive, and the dispatch of its commands. */
#include "schemas.h"

#include <stdlib.h>

enum {
    PROBE_MS = 5000,
    /* Credentials are asked for again this long before they expire, or halfway there if less. */
    REFRESH_LEAD_MS = 60000,
    REFRESH_LEAST_MS = 100,
    CLIENT_VERSION_MAX = 256,
    ATTACHED_MAX = 100000,
};

struct client *client_new(struct handler *handler)
{
    struct client *client = calloc(1, sizeof *client);
    if (client) {
        client->handler = handler;
        DL_APPEND(handler->clients, client);
    }
    return client;
}

void client_free(struct client *client)
{
    while (client->producers)
        producer_free(client->producers);
    while (client->consumers)
        consumer_free(client->consumers);
    while (client->watchers)
        watcher_free(client, client->watchers);
    DL_DELETE(client->handler->clients, client);
    free(client->version);
    free(client);
}

plr_status client_check_room(const struct client *client)
{
    if (HASH_COUNT(client->producers) + HASH_COUNT(client->consumers) < ATTACHED_MAX)
        return PLR_OK;
    return plr_fail(client->handler->host->error, PLR_E_LIMIT,
                    "a connection may have %d producers and consumers", ATTACHED_MAX);
}

static plr_status keep_alive(struct client *client)
{
    plr_host *host = client->handler->host;
    client->pinged = false;
    return host->conns->set_idle_time(host, client->conn,
                                      (uint32_t)client->handler->keep_alive_seconds * 1000);
}

static void ping(struct client *client)
{
    PulsarEmpty empty = PULSAR_EMPTY__INIT;
    client->pinged = true;
    client_send(client, PULSAR_COMMAND__PING, &empty.base);
}

void client_probe(struct client *client)
{
    plr_host *host = client->handler->host;
    if (client->pinged)
        return;
    ping(client);
    host->conns->set_idle_time(host, client->conn, PROBE_MS);
}

void client_challenge(struct client *client)
{
    /* Java renews its credentials only for this text. */
    PulsarCredentials refresh = PULSAR_CREDENTIALS__INIT;
    refresh.method = "token";
    PULSAR_SET(refresh, data, pulsar_field(plr_bytes_of("PulsarAuthRefresh")));
    PulsarAuth challenge = PULSAR_AUTH__INIT;
    challenge.credentials = &refresh;
    PULSAR_SET(challenge, protocol_version, client->protocol_version);
    client_send(client, PULSAR_COMMAND__AUTH_CHALLENGE, &challenge.base);
}

/* A client that answers with the same token is asked ever more often, until the host closes it. */
static plr_status schedule_refresh(struct client *client)
{
    plr_host *host = client->handler->host;
    plr_identity identity = {.size = sizeof identity};
    PLR_TRY(host->access->identity(host, client->conn, &identity));
    if (client->auth_timer.id)
        host->tasks->stop_timer(host, client->auth_timer);
    client->auth_timer.id = 0;

    int64_t left = identity.expires_at - host->tasks->now(host);
    if (!client->refreshes_auth || !identity.expires_at || left < 2 * REFRESH_LEAST_MS)
        return PLR_OK;
    int64_t delay = left > 2 * REFRESH_LEAD_MS ? left - REFRESH_LEAD_MS : left / 2;
    return host->tasks->start_timer(host,
                                    PLR_OPTIONS(plr_timer_options, .delay_ms = (uint64_t)delay,
                                                .conn = client->conn, .tag = client->conn.id),
                                    &client->auth_timer);
}

/* Tells the client why its connection is about to close. */
static plr_status turn_away(struct client *client, plr_status status)
{
    client_refuse(client, NONE, code_of(status));
    return status;
}

static plr_status authenticate(struct client *client, ProtobufCBinaryData credentials)
{
    plr_host *host = client->handler->host;
    plr_status status = host->access->authenticate(
        host, client->conn, credentials.len ? pulsar_bytes(credentials) : PLR_NULL_BYTES);
    return status == PLR_OK ? schedule_refresh(client) : turn_away(client, status);
}

static void send_connected(struct client *client)
{
    PulsarFeatures features = PULSAR_FEATURES__INIT;
    PULSAR_SET(features, topic_watchers, true);
    PULSAR_SET(features, partitions_without_creation, true);
    PULSAR_SET(features, dedup_by_source_position, true);
    PulsarConnected connected = PULSAR_CONNECTED__INIT;
    connected.server_version = "Plerion " PLUGIN_VERSION;
    connected.features = &features;
    PULSAR_SET(connected, protocol_version, client->protocol_version);
    PULSAR_SET(connected, max_message_size, (int32_t)client->max_message_size);
    client_send(client, PULSAR_COMMAND__CONNECTED, &connected.base);
}

static plr_status on_connect(struct client *client, const void *body)
{
    const PulsarConnect *connect = body;
    plr_host *host = client->handler->host;
    plr_bytes version = plr_bytes_of(connect->client_version);
    if (version.len > CLIENT_VERSION_MAX || !plr_bytes_are_utf8(version))
        return turn_away(client, plr_fail(host->error, PLR_E_INVALID,
                                          "the client's version must be at most %d bytes of UTF-8",
                                          CLIENT_VERSION_MAX));
    /* Ignoring it would give a proxy's client the rights of the proxy. */
    if (connect->original_principal.len)
        return turn_away(client, plr_fail(host->error, PLR_E_UNSUPPORTED,
                                          "a proxy cannot act for another role here"));

    client->refreshes_auth = connect->features && connect->features->auth_refresh;
    client->protocol_version = connect->protocol_version < PULSAR_PROTOCOL_VERSION
                                   ? connect->protocol_version
                                   : PULSAR_PROTOCOL_VERSION;
    PLR_TRY(authenticate(client, connect->auth_data));
    client->version = plr_bytes_copy(version);
    if (!client->version)
        return plr_fail_memory(host->error);
    send_connected(client);
    return PLR_OK;
}

static plr_status on_auth_response(struct client *client, const void *body)
{
    const PulsarAuth *response = body;
    return authenticate(client, response->credentials ? response->credentials->data
                                                      : (ProtobufCBinaryData){0});
}

static plr_status on_ping(struct client *client, const void *body)
{
    client_send(client, PULSAR_COMMAND__PONG, body);
    return PLR_OK;
}

/* Any frame is a sign of life. */
static plr_status on_pong(struct client *client, const void *body)
{
    (void)client, (void)body;
    return PLR_OK;
}

static void refuse_transaction(struct client *client, PulsarCommand command,
                               const PulsarRequest *request)
{
    PulsarError connect = PULSAR_ERROR__INIT;
    PulsarTxnError other = PULSAR_TXN_ERROR__INIT;
    connect.request_id = other.request_id = request->request_id;
    connect.code = other.code = PULSAR_CODE__NOT_ALLOWED;
    connect.reason = other.reason = NO_TRANSACTIONS;
    client_send(client, command + 1,
                command == PULSAR_COMMAND__TXN_CONNECT ? &connect.base : &other.base);
}

static const struct command {
    const ProtobufCMessageDescriptor *type;
    plr_status (*handle)(struct client *client, const void *body); /* NULL: see `dispatch` */
} commands[] = {
    [PULSAR_COMMAND__CONNECT] = {&pulsar_connect__descriptor, on_connect},
    [PULSAR_COMMAND__AUTH_RESPONSE] = {&pulsar_auth__descriptor, on_auth_response},
    [PULSAR_COMMAND__PING] = {&pulsar_empty__descriptor, on_ping},
    [PULSAR_COMMAND__PONG] = {&pulsar_empty__descriptor, on_pong},
    [PULSAR_COMMAND__PARTITIONS] = {&pulsar_partitions__descriptor, on_partitions},
    [PULSAR_COMMAND__LOOKUP] = {&pulsar_lookup__descriptor, on_lookup},
    [PULSAR_COMMAND__TOPICS] = {&pulsar_topics__descriptor, on_topics},
    [PULSAR_COMMAND__WATCH] = {&pulsar_watch__descriptor, on_watch},
    [PULSAR_COMMAND__WATCH_CLOSE] = {&pulsar_watch_close__descriptor, on_watch_close},
    [PULSAR_COMMAND__PRODUCER] = {&pulsar_producer__descriptor, on_producer},
    [PULSAR_COMMAND__SEND] = {&pulsar_send__descriptor, NULL},
    [PULSAR_COMMAND__CLOSE_PRODUCER] = {&pulsar_request_on__descriptor, on_close_producer},
    [PULSAR_COMMAND__SUBSCRIBE] = {&pulsar_subscribe__descriptor, on_subscribe},
    [PULSAR_COMMAND__FLOW] = {&pulsar_flow__descriptor, on_flow},
    [PULSAR_COMMAND__ACK] = {&pulsar_ack__descriptor, on_ack},
    [PULSAR_COMMAND__REDELIVER] = {&pulsar_redeliver__descriptor, on_redeliver},
    [PULSAR_COMMAND__SEEK] = {&pulsar_seek__descriptor, on_seek},
    [PULSAR_COMMAND__LAST_ID] = {&pulsar_request_on__descriptor, on_last_id},
    [PULSAR_COMMAND__STATS] = {&pulsar_stats__descriptor, on_stats},
    [PULSAR_COMMAND__UNSUBSCRIBE] = {&pulsar_unsubscribe__descriptor, on_unsubscribe},
    [PULSAR_COMMAND__CLOSE_CONSUMER] = {&pulsar_request_on__descriptor, on_close_consumer},
    [PULSAR_COMMAND__GET_SCHEMA] = {&pulsar_get_schema__descriptor, on_get_schema},
    [PULSAR_COMMAND__ADD_SCHEMA] = {&pulsar_add_schema__descriptor, on_add_schema},
    [PULSAR_COMMAND__TXN_NEW] = {&pulsar_request__descriptor, NULL},
    [PULSAR_COMMAND__TXN_ADD_PARTITION] = {&pulsar_request__descriptor, NULL},
    [PULSAR_COMMAND__TXN_ADD_SUBSCRIPTION] = {&pulsar_request__descriptor, NULL},
    [PULSAR_COMMAND__TXN_END] = {&pulsar_request__descriptor, NULL},
    [PULSAR_COMMAND__TXN_END_ON_PARTITION] = {&pulsar_request__descriptor, NULL},
    [PULSAR_COMMAND__TXN_END_ON_SUBSCRIPTION] = {&pulsar_request__descriptor, NULL},
    [PULSAR_COMMAND__TXN_CONNECT] = {&pulsar_request__descriptor, NULL},
};

static plr_status dispatch(struct client *client, const struct pulsar_frame *frame)
{
    plr_error *error = client->handler->host->error;
    size_t number = frame->command;
    if (number >= sizeof commands / sizeof *commands || !commands[number].type)
        return turn_away(
            client, plr_fail(error, PLR_E_UNSUPPORTED, "command %zu is not supported", number));
    if ((number == PULSAR_COMMAND__CONNECT) != !client->version)
        return turn_away(client,
                         plr_fail(error, PLR_E_INVALID, "CONNECT must come first, and once"));

    void *body;
    PLR_TRY(
        pulsar_unpack(&client->handler->arena, commands[number].type, frame->body, &body, error));
    if (number == PULSAR_COMMAND__SEND)
        return on_send(client, body, frame->entry);
    if (commands[number].handle)
        return commands[number].handle(client, body);
    refuse_transaction(client, frame->command, body);
    return PLR_OK;
}

static plr_status handle_frame(struct client *client, plr_bytes bytes, size_t *used)
{
    size_t max_frame =
        client->version ? client->max_message_size + PULSAR_FRAME_PADDING : HANDSHAKE_MAX;
    struct pulsar_frame frame;
    plr_status status = pulsar_frame_read(bytes, max_frame, &frame, client->handler->host->error);
    if (status != PLR_OK)
        return turn_away(client, status);
    if (client->pinged)
        PLR_TRY(keep_alive(client));
    if (!frame.len)
        return PLR_OK;

    PLR_TRY(dispatch(client, &frame));
    if (!client_waits(client)) {
        client->finding.phase = FINDING_NONE;
        *used = frame.len;
    }
    return PLR_OK;
}

static plr_status on_data(void *state, plr_conn conn, void *data, plr_bytes bytes, size_t *used)
{
    (void)conn;
    struct handler *handler = state;
    *used = 0;
    plr_status status = handle_frame(data, bytes, used);
    pulsar_arena_reset(&handler->arena);
    if (status == PLR_E_INVALID || status == PLR_E_LIMIT || status == PLR_E_UNSUPPORTED)
        handler->counters.protocol_errors++;
    return status;
}

static plr_status on_open(void *state, plr_conn conn, void **data)
{
    struct handler *handler = state;
    struct client *client = *data = client_new(handler);
    if (!client)
        return plr_fail_memory(handler->host->error);
    client->conn = conn;
    client->max_message_size = (uint32_t)handler->max_message_size;
    plr_status status = keep_alive(client);
    if (status != PLR_OK)
        client_free(client);
    return status;
}

static void on_close(void *state, plr_conn conn, void *data, plr_status cause, const char *reason)
{
    (void)state, (void)conn, (void)cause, (void)reason;
    client_free(data);
}

static void on_idle(void *state, plr_conn conn, void *data)
{
    plr_host *host = ((struct handler *)state)->host;
    struct client *client = data;
    if (client->version && !client->pinged) {
        ping(client);
        return;
    }
    plr_conn_info info = {.size = sizeof info};
    if (host->conns->info(host, conn, &info) == PLR_OK)
        host->log(host, PLR_LOG_INFO, "closing %s, which has gone silent", info.peer_address);
    host->conns->close(host, conn);
}

const plr_conn_events client_events = {
    .size = sizeof client_events,
    .on_open = on_open,
    .on_data = on_data,
    .on_close = on_close,
    .on_idle = on_idle,
};
