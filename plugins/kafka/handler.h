/* The state of one generation of the Kafka handler. */
#ifndef KAFKA_HANDLER_H
#define KAFKA_HANDLER_H

#include <plerion/helpers.h>
#include <plerion/plugin.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

#define OFFSETS_TOPIC "__consumer_offsets"
#define SYSTEM_PREFIX "__kafka_"
#define PRODUCERS_TOPIC SYSTEM_PREFIX "producers"

/* The only broker of the cluster that clients see. */
enum { NODE_ID = 0 };

/* Timers' tags. They cross reloads, so the values stay. */
enum timer {
    TIMER_SWEEP = 0,
    TIMER_FETCH = 1,
    TIMER_REBALANCE = 2,
    TIMER_SESSION = 3,
    TIMER_FETCH_REST = 4
};

struct listener {
    struct listener *next;
    const char *ns;
    const char *advertised_address; /* or NULL */
};

struct handler {
    plr_host *host;
    struct listener *listeners;
    struct client *clients;
    struct group *groups; /* those with members */
    struct watch *watches;
    plr_writer key, value; /* scratch space for keyed state */
    plr_writer inflated;   /* and for checking a compressed batch */

    int64_t max_request_bytes;
    int64_t max_inflated_bytes;
    int64_t max_group_bytes;
    int64_t offsets_retention_seconds;
    int64_t producer_expiry_seconds;

    plr_timer sweep_timer;
    size_t kept_bytes;  /* of the requests that wait */
    size_t group_bytes; /* that members hold */
    uint64_t rebalances, repeated_batches;
};

/* Replaces what a buffer holds. If memory runs out, it is left as it was. */
bool buffer_set(plr_writer *buffer, plr_bytes bytes);

/* One-shot timers, kept in a handle that may be none or stale. */
void timer_cancel(plr_host *host, plr_timer *timer);
void timer_restart(plr_host *host, plr_timer *timer, enum timer tag, int64_t ms, void *data);
plr_status timer_restore(plr_host *host, plr_timer timer, void *data);

static inline int64_t handler_now(const struct handler *handler)
{
    return handler->host->tasks->now(handler->host);
}

/* Empties a scratch writer, and starts it with a key's kind or a value's version. */
static inline plr_writer *scratch_begin(plr_writer *scratch, uint8_t first)
{
    plr_writer_reset(scratch);
    plr_write_u8(scratch, first);
    return scratch;
}

/* The change that sets the scratch key to the scratch value. False if either ran out of memory. */
static inline bool scratch_change(const struct handler *handler, plr_topic map,
                                  plr_keyed_change *change)
{
    *change = (plr_keyed_change){
        .map = map,
        .key = plr_writer_bytes(&handler->key),
        .value = plr_writer_bytes(&handler->value),
    };
    return !handler->key.failed && !handler->value.failed;
}

/* The value of the scratch key: null bytes if it has none. */
static inline plr_status scratch_get(const struct handler *handler, plr_topic map, plr_bytes *value)
{
    plr_host *host = handler->host;
    if (handler->key.failed)
        return plr_fail_memory(host->error);
    return host->keyed->get(host, map, plr_writer_bytes(&handler->key), value);
}

#endif
