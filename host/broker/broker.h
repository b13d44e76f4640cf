/* The broker: tenants, namespaces, topics and subscriptions, on a store. It has no thread and no
 * sockets: its owner calls broker_turn from an event loop.
 *
 * Changes show in memory at once, and are stored with the next write. Callbacks run only inside
 * broker_turn. Calls that delete a topic or a namespace must not be made from those callbacks;
 * all others may. */
#ifndef BROKER_BROKER_H
#define BROKER_BROKER_H

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/settings.h"
#include "broker/policy.h"

#include <plerion/helpers.h>
#include <plerion/store.h>

struct broker_config {
    plr_store store; /* the broker closes it, even if broker_open fails */
    struct settings *settings;
    const struct clock *clock;
    const struct logger *logger;
    /* Asks for a broker_turn soon. Called from any thread, when the store finishes a request. */
    void (*wake)(void *context);
    void *wake_context;
};

/* How the broker reaches the plugins. Any may be NULL. */
struct broker_hooks {
    void *context;
    /* `watchers` is for PLR_TOPIC_GREW: the bits given to topic_await_entries. */
    void (*changed)(void *context, const plr_change *change, bool system, uint64_t watchers);
    /* PLR_E_AGAIN if no decoder of the entry's format is loaded. */
    plr_status (*decode)(void *context, const plr_entry *entry, size_t max_bytes, plr_writer *out,
                         plr_error *error);
    bool (*is_loaded)(void *context, const char *plugin);
};

struct broker_limits {
    int64_t entry_bytes;
    int64_t decoded_bytes;
    int64_t keyed_bytes;
    int64_t topics;
    int64_t partitions;
    int64_t unsynced_bytes;
    int64_t cache_bytes;
    int64_t upkeep_ms;
};

struct broker_counters {
    uint64_t writes, failed_writes, undecodable_entries;
};

struct broker {
    char *cluster;
    plr_store store;
    const struct clock *clock;
    const struct logger *logger;
    struct broker_hooks hooks; /* set by the loader */
    struct broker_limits limits;
    struct policies defaults;
    struct broker_counters counters;

    json_t *clusters; /* name to document: see catalog.h */
    json_t *tenants;
    struct ns *namespaces; /* a hash table, by name */
    struct topic *topics;  /* a hash table, by name */
    struct topic *topics_by_id;
    uint64_t next_topic_id;
    size_t held_topics;
    struct subscription *subscriptions; /* the named ones, by topic and name */

    struct rules *rules;
    struct access *access;
    struct inbox *inbox;
    struct journal *journal;
    struct agenda *agenda;
    struct upkeep *upkeep;
    struct decoded *decoded;
};

/* Reads the broker's settings, and loads the store, keyed state included. It blocks. */
plr_status broker_open(const struct broker_config *config, struct broker **opened,
                       plr_error *error);

/* Stores what is pending, waits for the store, and frees everything. Every producer, consumer and
 * read must have been closed or cancelled; callbacks of broker_when_durable still run. */
void broker_close(struct broker *broker);

/* Does what is due, and starts the next write. Call it on every pass of the loop, after input and
 * before output. Returns the milliseconds until it next has timed work, or zero if it has more. */
int64_t broker_turn(struct broker *broker);

/* While true, the store is behind and clients' input should wait. */
bool broker_is_congested(const struct broker *broker);

/* Calls `done` once all changes so far are durable, or with the store's failure. After a failure,
 * changes other than entries and keyed state stay in force, and are stored when the store can. */
plr_status broker_when_durable(struct broker *broker,
                               void (*done)(void *context, plr_status status, const char *reason),
                               void *context, plr_error *error);

/* Stores a metadata document under `kind`/`name`, or deletes it if `document` is NULL. */
void broker_store_meta(struct broker *broker, const char *kind, const char *name,
                       const json_t *document);

/* The same for a document just built, which it frees. NULL means that memory ran out. */
void broker_store_new_meta(struct broker *broker, const char *kind, const char *name,
                           json_t *document);

/* Stores the format's version, the cluster's name and the next topic id. */
void broker_store_state(struct broker *broker);

/* Call after a plugin has started: readers that waited for a decoder go on, and topics held for
 * the plugin are let go. */
void broker_plugin_started(struct broker *broker);

#endif
