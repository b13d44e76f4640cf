/* Sending commands.
 *
 * A reply that reports a change is held until the change is durable. Held replies wait in one
 * queue, each behind an empty append of the `barrier` producer. Whatever opens or closes a producer
 * or a consumer goes this way too, so that a client hears of those in the order they happened. */
#include "handler.h"

enum addressee { TO_CLIENT, TO_REQUEST };

PulsarCode code_of(plr_status status)
{
    switch (status) {
    case PLR_E_NOT_FOUND:
        return PULSAR_CODE__TOPIC_NOT_FOUND;
    case PLR_E_UNAUTHENTICATED:
        return PULSAR_CODE__AUTHENTICATION;
    case PLR_E_DENIED:
        return PULSAR_CODE__AUTHORIZATION;
    case PLR_E_QUOTA:
        return PULSAR_CODE__QUOTA_EXCEEDED;
    case PLR_E_FENCED:
        return PULSAR_CODE__FENCED;
    case PLR_E_TERMINATED:
        return PULSAR_CODE__TERMINATED;
    case PLR_E_AGAIN:
    case PLR_E_NO_MEMORY:
    case PLR_E_STALE:
        return PULSAR_CODE__NOT_READY;
    case PLR_E_IO:
    case PLR_E_DAMAGED:
        return PULSAR_CODE__PERSISTENCE;
    default:
        return PULSAR_CODE__NOT_ALLOWED;
    }
}

/* Null bytes if out of memory. */
static plr_bytes encode(struct client *client, PulsarCommand command, const ProtobufCMessage *body,
                        size_t entry_len)
{
    plr_host *host = client->handler->host;
    plr_writer *frame = &client->handler->frame;
    plr_writer_reset(frame);
    pulsar_frame_write(frame, command, body, entry_len);
    if (!frame->failed)
        return plr_writer_bytes(frame);
    host->log(host, PLR_LOG_ERROR, "out of memory for a reply: closing its connection");
    host->conns->close(host, client->conn);
    return PLR_NULL_BYTES;
}

void client_send_entry(struct client *client, PulsarCommand command, const ProtobufCMessage *body,
                       plr_bytes entry)
{
    plr_host *host = client->handler->host;
    plr_bytes frame = encode(client, command, body, entry.len);
    if (frame.data && host->conns->send(host, client->conn, frame) == PLR_OK && entry.len)
        host->conns->send(host, client->conn, entry);
}

void client_send(struct client *client, PulsarCommand command, const ProtobufCMessage *body)
{
    client_send_entry(client, command, body, PLR_NULL_BYTES);
}

/* A client that cannot be told of success is closed, and so asks again. */
static void deliver(plr_host *host, enum addressee to, uint64_t id, plr_status status,
                    plr_bytes reply)
{
    if (to == TO_REQUEST)
        host->admin->reply(host, (plr_request){id}, status, reply);
    else if (status == PLR_OK)
        host->conns->send(host, (plr_conn){id}, reply);
    else
        host->conns->close(host, (plr_conn){id});
}

static plr_status enqueue(struct handler *handler, enum addressee to, uint64_t id, plr_bytes reply)
{
    plr_host *host = handler->host;
    plr_write_u8(&handler->held, to);
    plr_write_u64(&handler->held, id);
    plr_write_blob(&handler->held, reply);
    if (handler->held.failed)
        return plr_fail_memory(host->error);
    if (!handler->barrier.id)
        PLR_TRY(host->producers->open(host, PLR_OPTIONS(plr_producer_options, .client = PLR_SELF),
                                      &handler->barrier));
    return host->producers->append(host, handler->barrier, PLR_OPTIONS(plr_append, .entry = NULL));
}

static void hold(struct handler *handler, enum addressee to, uint64_t id, plr_bytes reply)
{
    plr_host *host = handler->host;
    size_t queued = handler->held.len;
    plr_status status = enqueue(handler, to, id, reply);
    if (status == PLR_OK)
        return;
    handler->held.len = queued;
    handler->held.failed = false;
    host->log(host, PLR_LOG_WARNING, "cannot confirm a request: %s", host->error->reason);
    deliver(host, to, id, status, plr_bytes_of(host->error->reason));
}

static void release_first(struct handler *handler, const plr_append_result *result)
{
    plr_writer *held = &handler->held;
    plr_reader in = plr_reader_of(plr_writer_bytes(held));
    plr_read_bytes(&in, handler->held_at);
    enum addressee to = plr_read_u8(&in);
    uint64_t id = plr_read_u64(&in);
    plr_bytes reply = plr_read_blob(&in);
    deliver(handler->host, to, id, result->status,
            result->status == PLR_OK ? reply : plr_bytes_of(result->reason));

    handler->held_at = held->len - in.rest.len;
    if (handler->held_at > in.rest.len) {
        memmove(held->data, held->data + handler->held_at, in.rest.len);
        held->len = in.rest.len;
        handler->held_at = 0;
    }
}

void replies_release(struct handler *handler, const plr_append_result *result)
{
    release_first(handler, result);
    if (result->status == PLR_OK)
        return;

    /* A failure is lasting, so the replies behind this one share it. */
    while (handler->held.len)
        release_first(handler, result);
    handler->host->producers->close(handler->host, handler->barrier);
    handler->barrier.id = 0;
}

void request_reply(struct handler *handler, plr_request request, plr_bytes json)
{
    hold(handler, TO_REQUEST, request.id, json);
}

void client_reply(struct client *client, PulsarCommand command, const ProtobufCMessage *body)
{
    plr_bytes frame = encode(client, command, body, 0);
    if (frame.data)
        hold(client->handler, TO_CLIENT, client->conn.id, frame);
}

void client_confirm(struct client *client, int64_t request_id)
{
    PulsarRequest success = PULSAR_REQUEST__INIT;
    success.request_id = request_id;
    client_reply(client, PULSAR_COMMAND__SUCCESS, &success.base);
}

void client_evict(struct client *client, PulsarCommand close, uint64_t id)
{
    PulsarRequestOn notice = PULSAR_REQUEST_ON__INIT;
    notice.id = id;
    notice.request_id = NONE;
    client_reply(client, close, &notice.base);
}

/* A reason may have been cut in the middle of a character, and protobuf's strings are UTF-8. */
char *latest_reason(plr_host *host)
{
    char *reason = host->error->reason;
    for (size_t len = strlen(reason); !plr_bytes_are_utf8(plr_bytes_at(reason, len));)
        reason[--len] = '\0';
    return reason;
}

plr_status client_refuse(struct client *client, int64_t request_id, PulsarCode code)
{
    PulsarError error = PULSAR_ERROR__INIT;
    error.request_id = request_id;
    error.code = code;
    error.reason = latest_reason(client->handler->host);
    client_send(client, PULSAR_COMMAND__ERROR, &error.base);
    return PLR_OK;
}
