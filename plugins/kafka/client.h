/* A connection: its requests, and the responses that leave in the same order.
 *
 * Requests that only write are pipelined: each is answered at once into `out`, where the response
 * is held until its appends are durable. Any other request runs alone. It starts when nothing is
 * held, and while it waits for an event the connection's input is left with the host. */
#ifndef KAFKA_CLIENT_H
#define KAFKA_CLIENT_H

#include "fetch.h"
#include "handler.h"
#include "topics.h"
#include "wire.h"

enum sasl_step { SASL_IDLE = 0, SASL_WANTS_REQUEST = 1, SASL_WANTS_BARE_TOKEN = 2 };

struct client {
    struct client *prev, *next;
    struct handler *handler;
    plr_host *host;
    plr_conn conn;
    char *ns;
    char *advertised_address;
    bool admitted, paused, closing;
    bool refused; /* since the last reload: see client_log_refusal */
    enum sasl_step sasl;

    /* The request being served. Once it waits, its body is in `kept`. */
    struct request request;
    const struct api *api;
    plr_bytes client_id; /* only until it first waits */
    plr_writer kept;
    bool waiting;
    struct walk walk;
    struct fetch fetch;
    struct array errands;
    bool validate_only;
    struct member *member; /* whose JoinGroup or SyncGroup it is */

    /* Responses, each after a count of the appends that it awaits. */
    plr_writer out;
    uint64_t out_origin; /* how many bytes have been dropped from its front */
    size_t out_sent;     /* where the first that is unsent starts */
    size_t out_open;     /* where the one being written starts */

    plr_producer producer; /* or none */
    bool producer_failed;
    int64_t failed_at; /* when an append last failed in a way that clients retry */
    uint32_t appends;  /* in flight */
};

static inline plr_bytes client_ns(const struct client *client)
{
    return plr_bytes_of(client->ns);
}

/* A response as its body is written. Fields that came with a later version name it in `since`. */

static inline void put_since(struct client *client, int since, enum kind width, int64_t number)
{
    if (client->request.version >= since)
        plr_write_number(&client->out, width, (uint64_t)number);
}

static inline void put_string_since(struct client *client, int since, plr_bytes text)
{
    if (client->request.version >= since)
        wire_write_string(&client->out, text);
}

static inline void put(struct client *client, enum kind width, int64_t number)
{
    plr_write_number(&client->out, width, (uint64_t)number);
}

static inline void put_string(struct client *client, plr_bytes text)
{
    wire_write_string(&client->out, text);
}

static inline void put_bytes(struct client *client, plr_bytes bytes)
{
    wire_write_bytes(&client->out, bytes);
}

/* An array whose length is known only after its elements. */
struct tally {
    size_t at;
    uint32_t count;
};

static inline struct tally put_tally(struct client *client)
{
    struct tally tally = {.at = client->out.len};
    put(client, INT32, 0);
    return tally;
}

static inline void tally_add(struct client *client, struct tally *tally)
{
    plr_patch_number(&client->out, tally->at, INT32, ++tally->count);
}

/* Puts the error code of an append: NO_ERROR, to become `on_failure` if the append fails, and holds
 * the response until then. If the host refuses the append, it puts nothing. */
plr_status put_outcome(struct client *client, plr_append append, enum error_code on_failure);

/* The same for state of groups or producers, where every failure invites a retry. With no
 * `change`, it awaits the changes already made. */
void put_stored(struct client *client, const plr_keyed_change *change);

/* Appends for a request that gets no response. A later failure closes the connection. */
plr_status client_append_quietly(struct client *client, plr_append append);

static inline plr_status client_read(struct client *client, const struct field *fields,
                                     void *object)
{
    return request_read(&client->request, fields, object, client->host->error);
}

/* For a response that has no place for a reason. So that no client can flood the log, its later
 * refusals are for debugging alone. */
void client_log_refusal(struct client *client, const char *reason);

/* Throws away the response written so far, and starts it again. */
void client_rewind(struct client *client);

/* Throws it away, and sends none. */
void client_omit_response(struct client *client);

/* Frees the response of a waiting request, which will be started again with client_rewind. */
void client_shed(struct client *client);

/* Leaves the response open when `serve` returns, until client_respond. */
static inline void client_wait(struct client *client)
{
    client->waiting = true;
}

/* Ends the response. It does nothing if that has been done. */
void client_respond(struct client *client);

void client_free(struct client *client);
void client_save(const struct client *client, plr_writer *out);
plr_status client_restore(struct handler *handler, plr_reader *in);

extern const plr_conn_events client_conn_events;
extern const plr_producer_events client_producer_events;

#endif
