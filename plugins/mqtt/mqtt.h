/* The MQTT handler, for versions 3.1.1 and 5.
 *
 * A client is a connection, and a session is what may outlive it. A session has subscriptions, and
 * while it is online a feed, which is a host consumer, for each topic that they match. A durable
 * session's feeds leave host subscriptions behind, which hold its backlog while it is away. So the
 * host does the routing, and a publish is one append whoever listens. */
#ifndef MQTT_MQTT_H
#define MQTT_MQTT_H

#include <plerion/helpers.h>
#include <plerion/plugin.h>

#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

/* After HASH_ADD: whether the item went in. */
#define HASH_ADDED(item) ((item)->hh.tbl != NULL)

/* Empties a table and passes each item to `release`, for far less than deleting them in turn. */
#define HASH_RELEASE(head, release)                                                                \
    do {                                                                                           \
        __typeof__(head) item = (head);                                                            \
        HASH_CLEAR(hh, head);                                                                      \
        for (void *next; item; item = next) {                                                      \
            next = item->hh.next;                                                                  \
            release(item);                                                                         \
        }                                                                                          \
    } while (0)

enum timer_kind { TIMER_CLIENT, TIMER_WILL, TIMER_EXPIRY, TIMER_RESCUE };

struct counters {
    uint64_t received, sent, oversized;
};

struct mqtt {
    plr_host *host;
    struct listener *listeners;
    struct session *sessions; /* four hash tables, each keyed as its struct says */
    struct subscription *subscriptions;
    struct node *nodes;
    struct feed *feeds;
    plr_producer producer; /* for wills, whose clients have gone */
    plr_producer rescuer;  /* see rescue.h */
    plr_timer rescue_timer;
    struct counters counters;
    size_t nodes_searched; /* for topics, since a client's input was last offered */

    /* Reused, so that handling a message seldom allocates. */
    plr_writer packet, properties, identifiers, key, value, lookup;
};

static inline plr_writer *scratch(plr_writer *writer)
{
    plr_writer_reset(writer);
    return writer;
}

/* What `writer` holds, or null if it ran out of memory. */
static inline plr_bytes written(const plr_writer *writer)
{
    return writer->failed ? PLR_NULL_BYTES : plr_writer_bytes(writer);
}

static inline plr_bytes bytes_after(plr_bytes bytes, size_t skipped)
{
    return plr_bytes_at(bytes.data + skipped, bytes.len - skipped);
}

static inline uint32_t lesser(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

/* Sets of numbers, laid out as the host's record sets are. */
static inline bool bit_is_set(plr_bytes bits, size_t index)
{
    return index / 8 < bits.len && bits.data[index / 8] >> index % 8 & 1;
}

static inline int64_t now(const struct mqtt *mqtt)
{
    return mqtt->host->tasks->now(mqtt->host);
}

#endif
