#include "client.h"

#include "apis.h"
#include "group.h"

#include <stdlib.h>

enum {
    MAX_LOGIN_REQUEST = 64 * 1024,
    MAX_UNSENT_BYTES = 128 * 1024 * 1024,
    MAX_KEPT_BYTES = 64 * 1024 * 1024, /* over all connections */
    ALWAYS_KEPT_BYTES = 4096,
    IDLE_MS = 10 * 60 * 1000,
    KEPT_CAPACITY = 64 * 1024, /* a larger buffer is freed once it is empty */
    ERROR_CODE_BITS = 16,
};

static const plr_field client_fields[] = {
    PLR_FIELD(1, struct client, conn),
    PLR_FIELD_TEXT(2, struct client, ns),
    PLR_FIELD_TEXT(3, struct client, advertised_address),
    PLR_FIELD(4, struct client, admitted),
    PLR_FIELD(5, struct client, paused),
    PLR_FIELD(6, struct client, closing),
    PLR_FIELD(7, struct client, sasl),
    PLR_FIELD(8, struct client, request.key),
    PLR_FIELD(9, struct client, request.version),
    PLR_FIELD(10, struct client, request.correlation),
    PLR_FIELD_BUFFER(11, struct client, kept),
    PLR_FIELD(12, struct client, waiting),
    PLR_FIELD(13, struct client, walk),
    PLR_FIELD(14, struct client, fetch),
    PLR_FIELD_BUFFER(15, struct client, out),
    PLR_FIELD(16, struct client, out.failed),
    PLR_FIELD(17, struct client, out_origin),
    PLR_FIELD(18, struct client, out_sent),
    PLR_FIELD(19, struct client, out_open),
    PLR_FIELD(20, struct client, producer),
    PLR_FIELD(21, struct client, producer_failed),
    PLR_FIELD(22, struct client, appends),
    PLR_FIELD(23, struct client, errands),
    PLR_FIELD(24, struct client, validate_only),
    PLR_FIELD(25, struct client, failed_at),
    PLR_FIELDS_END,
};

static bool grow_within_limit(plr_writer *out, size_t needed)
{
    plr_writer heap = {.data = out->data, .len = out->len, .capacity = out->capacity};
    if (needed > MAX_UNSENT_BYTES || !plr_writer_grow(&heap, needed - heap.len))
        return false;
    out->data = heap.data;
    out->capacity = heap.capacity;
    return true;
}

static void empty(plr_writer *buffer)
{
    if (buffer->capacity > KEPT_CAPACITY)
        plr_writer_free(buffer);
    plr_writer_reset(buffer);
}

static uint32_t u32_at(const plr_writer *out, size_t at)
{
    plr_reader in = plr_reader_of(plr_bytes_at(out->data + at, INT32));
    return plr_read_u32(&in);
}

static void count_awaited(struct client *client, size_t response, int change)
{
    if (!client->out.failed)
        plr_patch_number(&client->out, response, INT32,
                         u32_at(&client->out, response) + (uint32_t)change);
}

static void set_paused(struct client *client, bool paused)
{
    if (client->paused != paused)
        client->host->conns->pause(client->host, client->conn, paused);
    client->paused = paused;
}

/* Logs why, and closes the connection once what has been sent is written. */
static void client_close(struct client *client, const char *reason)
{
    if (client->closing)
        return;
    plr_host *host = client->host;
    plr_conn_info info = {.size = sizeof info, .peer_address = "a client"};
    host->conns->info(host, client->conn, &info);
    host->log(host, PLR_LOG_WARNING, "closing the connection of %s: %s", info.peer_address, reason);
    host->conns->close(host, client->conn);
    client->closing = true;
}

void client_log_refusal(struct client *client, const char *reason)
{
    plr_host *host = client->host;
    plr_conn_info info = {.size = sizeof info, .peer_address = "a client"};
    host->conns->info(host, client->conn, &info);
    host->log(host, client->refused ? PLR_LOG_DEBUG : PLR_LOG_INFO, "refusing %s from %s: %s",
              client->api->name, info.peer_address, reason);
    client->refused = true;
}

/* Moves what is unsent to the front, once that costs no more than what was sent. */
static void drop_sent(struct client *client)
{
    plr_writer *out = &client->out;
    size_t unsent = out->len - client->out_sent;
    if (unsent > client->out_sent)
        return;
    if (unsent)
        memmove(out->data, out->data + client->out_sent, unsent);
    else
        empty(out);
    client->out_origin += client->out_sent;
    client->out_sent = 0;
    client->out_open = out->len = unsent;
}

/* Sends the responses at the front that await nothing. None is being written. */
static void flush(struct client *client)
{
    plr_writer *out = &client->out;
    if (out->failed) {
        client_close(client, "there is no room for its response");
        return;
    }
    while (client->out_sent < out->len && !u32_at(out, client->out_sent)) {
        size_t at = client->out_sent + INT32;
        plr_bytes frame = plr_bytes_at(out->data + at, INT32 + u32_at(out, at));
        client->host->conns->send(client->host, client->conn, frame);
        client->out_sent = at + frame.len;
    }
    drop_sent(client);
    if (!out->len)
        set_paused(client, false);
}

void client_omit_response(struct client *client)
{
    client->out.len = client->out_open;
}

void client_rewind(struct client *client)
{
    client_omit_response(client);
    put(client, INT32, 0); /* appends awaited */
    put(client, INT32, 0); /* size */
    put(client, INT32, client->request.correlation);
    if (client->api->throttle_since != NEVER)
        put_since(client, client->api->throttle_since, INT32, 0);
}

void client_shed(struct client *client)
{
    empty(&client->out);
}

void client_respond(struct client *client)
{
    plr_writer *out = &client->out;
    size_t size_at = client->out_open + INT32;
    if (out->len > size_at)
        plr_patch_number(out, size_at, INT32, out->len - size_at - INT32);
    client->out_open = out->len;
    client->waiting = false;
    client->handler->kept_bytes -= client->kept.len;
    empty(&client->kept);
    flush(client);
}

static plr_status append_to_producer(struct client *client, plr_append *append)
{
    plr_host *host = client->host;
    if (!client->producer.id)
        PLR_TRY(host->producers->open(
            host, PLR_OPTIONS(plr_producer_options, .client = client->conn, .data = client),
            &client->producer));
    append->size = sizeof *append;
    return host->producers->append(host, client->producer, append);
}

plr_status client_append_quietly(struct client *client, plr_append append)
{
    append.quiet = true;
    return append_to_producer(client, &append);
}

/* The tags locate the response and its error code. A quiet append has a `tag2` of zero. */
plr_status put_outcome(struct client *client, plr_append append, enum error_code on_failure)
{
    append.tag = client->out_origin + client->out_open;
    append.tag2 = (client->out.len - client->out_open) << ERROR_CODE_BITS | (uint16_t)on_failure;
    PLR_TRY(append_to_producer(client, &append));
    client->appends++;
    count_awaited(client, client->out_open, 1);
    put(client, INT16, NO_ERROR);
    return PLR_OK;
}

void put_stored(struct client *client, const plr_keyed_change *change)
{
    plr_append append = {.changes = change, .change_count = change != NULL};
    if (put_outcome(client, append, COORDINATOR_NOT_AVAILABLE) != PLR_OK)
        put(client, INT16, COORDINATOR_NOT_AVAILABLE);
}

static void forget_producer(struct client *client)
{
    client->producer = (plr_producer){0};
    client->producer_failed = false;
}

static void on_appended(void *state, plr_producer producer, void *data,
                        const plr_append_result *result)
{
    (void)state;
    struct client *client = data;
    if (!result->tag2) {
        /* With acks=0, closing is the only way to tell the client. */
        client_close(client, result->reason);
        return;
    }

    size_t response = result->tag - client->out_origin;
    if (result->status != PLR_OK) {
        plr_patch_number(&client->out, response + (result->tag2 >> ERROR_CODE_BITS), INT16,
                         result->tag2);
        client->producer_failed = true;
        client->failed_at = handler_now(client->handler);
    }
    count_awaited(client, response, -1);
    if (!--client->appends && client->producer_failed) {
        client->host->producers->close(client->host, producer);
        forget_producer(client);
    }
    flush(client);
}

static void on_notice(void *state, plr_producer producer, void *data, const plr_notice *notice)
{
    (void)state, (void)producer;
    if (notice->kind == PLR_NOTICE_CLOSED)
        forget_producer(data);
}

/* A parked JoinGroup or SyncGroup has been taken in by its member already. */
static plr_status keep_request(struct client *client)
{
    struct handler *handler = client->handler;
    plr_bytes body = client->member ? PLR_NULL_BYTES : client->request.body;
    if (body.len > ALWAYS_KEPT_BYTES && handler->kept_bytes + body.len > MAX_KEPT_BYTES)
        return plr_fail(client->host->error, PLR_E_LIMIT,
                        "the requests that are waiting hold over %d bytes", MAX_KEPT_BYTES);
    plr_write_bytes(&client->kept, body);
    handler->kept_bytes += client->kept.len;
    client->request.body = plr_writer_bytes(&client->kept);
    client->client_id = PLR_NULL_BYTES;
    return client->kept.failed ? plr_fail_memory(client->host->error) : PLR_OK;
}

static plr_status serve(struct client *client, const struct api *api, plr_bytes frame)
{
    plr_error *error = client->host->error;
    plr_reader in = plr_reader_of(frame);
    struct request *request = &client->request;
    request->key = (int16_t)plr_read_u16(&in);
    request->version = (int16_t)plr_read_u16(&in);
    request->correlation = plr_read_u32(&in);
    client->client_id = wire_read_string(&in);
    request->body = in.rest;

    if (in.failed)
        return plr_fail(error, PLR_E_INVALID, "a request's header is malformed");
    if (!api_serves(api, request->version))
        return plr_fail(error, PLR_E_UNSUPPORTED, "version %d of API %d is not supported",
                        request->version, request->key);
    if (!client->admitted && !api->before_login)
        return plr_fail(error, PLR_E_UNAUTHENTICATED, "%s needs a login with SASL/PLAIN first",
                        api->name);

    client->api = api;
    client_rewind(client);
    plr_status status = api->serve(client);
    if (status != PLR_OK)
        return plr_fail(error, status, "%s v%d: %s", api->name, request->version, error->reason);
    if (client->waiting)
        return keep_request(client);
    client_respond(client);
    return PLR_OK;
}

/* Input is paused only when a request has to queue, which spares the usual exchange two calls. */
static plr_status on_data(void *state, plr_conn conn, void *data, plr_bytes bytes, size_t *used)
{
    (void)conn;
    const struct handler *handler = state;
    struct client *client = data;
    plr_reader in = plr_reader_of(bytes);

    uint32_t size = plr_read_u32(&in);
    int64_t limit = client->admitted ? handler->max_request_bytes : MAX_LOGIN_REQUEST;
    if (size > limit)
        return plr_fail(client->host->error, PLR_E_LIMIT,
                        "a request of %u bytes is over the limit of %lld", size, (long long)limit);
    plr_bytes frame = plr_read_bytes(&in, size);
    if (in.failed && !client->waiting)
        return PLR_OK;

    plr_reader header = plr_reader_of(frame);
    const struct api *api = api_find((int16_t)plr_read_u16(&header));
    if (client->waiting || (client->out.len && !(api && api->pipelined))) {
        set_paused(client, true);
        return PLR_OK;
    }

    *used = INT32 + frame.len;
    plr_status status = client->sasl == SASL_WANTS_BARE_TOKEN ? serve_bare_token(client, frame)
                                                              : serve(client, api, frame);
    client->closing |= status != PLR_OK;
    return status;
}

static struct client *client_create(struct handler *handler)
{
    struct client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    client->handler = handler;
    client->host = handler->host;
    client->out.grow = grow_within_limit;
    DL_APPEND(handler->clients, client);
    return client;
}

static plr_status on_open(void *state, plr_conn conn, void **data)
{
    struct handler *handler = state;
    plr_host *host = handler->host;
    const struct listener *listener = *data;
    if (!listener)
        return plr_fail(host->error, PLR_E_CLOSED, "its listener has gone");
    plr_conn_info info = {.size = sizeof info};
    PLR_TRY(host->conns->info(host, conn, &info));
    PLR_TRY(host->conns->set_idle_time(host, conn, IDLE_MS));

    struct client *client = client_create(handler);
    if (!client)
        return plr_fail_memory(host->error);
    client->conn = conn;
    client->ns = strdup(listener->ns);
    client->advertised_address =
        strdup(listener->advertised_address ? listener->advertised_address : info.local_address);
    if (!client->ns || !client->advertised_address) {
        client_free(client);
        return plr_fail_memory(host->error);
    }

    /* No request says "I have no credentials", so try without. A SASL login may follow. */
    client->admitted = host->access->authenticate(host, conn, PLR_NULL_BYTES) == PLR_OK;
    *data = client;
    return PLR_OK;
}

static void on_close(void *state, plr_conn conn, void *data, plr_status cause, const char *reason)
{
    (void)state, (void)conn, (void)cause, (void)reason;
    struct client *client = data;
    if (client->member)
        group_on_hang_up(client->member);
    client_free(client);
}

static void on_idle(void *state, plr_conn conn, void *data)
{
    (void)state;
    const struct client *client = data;
    if (!client->waiting && !client->out.len)
        client->host->conns->close(client->host, conn);
}

void client_free(struct client *client)
{
    DL_DELETE(client->handler->clients, client);
    client->handler->kept_bytes -= client->kept.len;
    plr_struct_release(client_fields, client);
    free(client);
}

void client_save(const struct client *client, plr_writer *out)
{
    plr_struct_save(out, client_fields, client);
}

plr_status client_restore(struct handler *handler, plr_reader *in)
{
    plr_host *host = handler->host;
    struct client *client = client_create(handler);
    if (!client)
        return plr_fail_memory(host->error);
    PLR_TRY(plr_struct_restore(in, client_fields, client, host->error));
    client->request.body = plr_writer_bytes(&client->kept);
    handler->kept_bytes += client->kept.len;
    client->api = api_find(client->request.key);
    if (!client->ns || !client->advertised_address || (client->waiting && !client->api))
        return plr_fail(host->error, PLR_E_INVALID, "a saved connection is incomplete");

    /* The host may have closed these already, along with a connection that is closing. */
    host->set_data(host, client->producer.id, client);
    host->set_data(host, client->fetch.timer.id, client);
    host->set_data(host, client->fetch.rest.id, client);
    return host->set_data(host, client->conn.id, client);
}

const plr_conn_events client_conn_events = {
    .size = sizeof(plr_conn_events),
    .on_open = on_open,
    .on_data = on_data,
    .on_close = on_close,
    .on_idle = on_idle,
};

const plr_producer_events client_producer_events = {
    .size = sizeof(plr_producer_events),
    .on_appended = on_appended,
    .on_notice = on_notice,
};
