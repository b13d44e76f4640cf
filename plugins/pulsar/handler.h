/* The Pulsar handler's state, and what its files offer one another.
 *
 * A function named on_* that takes a client handles one command, whose unpacked struct is `body`.
 * It answers a refusal itself: a failure that it returns closes the connection. */
#ifndef PULSAR_HANDLER_H
#define PULSAR_HANDLER_H

#include "pulsar_entry.h"

#include <plerion/plugin.h>

#include <jansson.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

#define PLUGIN_NAME "pulsar"
#ifndef PLUGIN_VERSION
#define PLUGIN_VERSION PLERION_VERSION
#endif

/* What ids hold where there is no request, ledger, entry or version. */
#define NONE INT64_C(-1)

#define NO_TRANSACTIONS "Plerion does not support transactions"

/* Until it has connected, a stranger gets room for little more than a token. */
enum { HANDSHAKE_MAX = 64 * 1024 };

/* A listener, and its settings. */
struct endpoint {
    struct endpoint *next;
    plr_listener listener;
    const char *advertised; /* HOST:PORT, or NULL */
    char group[];
};

struct counters {
    uint64_t duplicates, oversized, protocol_errors;
};

struct handler {
    plr_host *host;
    int64_t max_message_size, keep_alive_seconds, deduplication_seconds;
    struct endpoint *endpoints;

    struct client *clients;
    uint64_t policy_changes; /* lets a producer tell when to ask for its topic's policy again */
    uint64_t names_made;
    size_t watcher_count;
    plr_timer sweep_timer, watch_timer;
    struct counters counters;

    plr_producer barrier; /* see replies.c */
    plr_writer held;
    size_t held_at;

    /* Scratch memory, which no callback leaves anything in. */
    struct pulsar_arena arena;
    plr_writer frame, entry, payload, key;
};

/* The outcome of a read that a command waits for: see positions.c. */
struct finding {
    enum { FINDING_NONE, FINDING_AWAITED, FINDING_READY } phase;
    plr_status status;
    bool exists;
    uint64_t entry;      /* if none exists, the topic's end */
    int32_t batch_index; /* of its last message, or NONE if it is not a batch */
};

struct client {
    struct client *prev, *next;
    struct handler *handler;
    plr_conn conn;
    char *version; /* of its library; NULL until it has connected */
    int32_t protocol_version;
    uint32_t max_message_size; /* as it was told */
    bool refreshes_auth, pinged;
    plr_timer auth_timer;
    uint64_t highest_producer_id;
    bool has_produced;
    struct finding finding;
    struct producer *producers;
    struct consumer *consumers;
    struct watcher *watchers;
};

enum producer_phase {
    PRODUCER_OPEN,
    PRODUCER_WAITING,  /* for exclusive access; `request_id` is answered again when it comes */
    PRODUCER_CLOSING,  /* `request_id` is answered after the last receipt */
    PRODUCER_EVICTING, /* the client is told after the last receipt */
};

struct producer {
    UT_hash_handle hh;
    struct client *client;
    uint64_t id;
    plr_producer handle;
    plr_topic topic;
    char *name;
    enum producer_phase phase;
    int64_t request_id, schema_version;
    uint64_t in_flight;
    bool replicator;
    bool has_repeated; /* a source position; only the first time is logged */

    /* Copied from the topic whenever `policy_changes` differs from the handler's. */
    uint64_t policy_changes;
    bool persistent, deduplicate;
    plr_topic positions; /* the map of dedup.c, once it is needed */
};

struct consumer {
    UT_hash_handle hh;
    struct client *client;
    uint64_t id;
    plr_consumer handle;
    plr_topic topic;
    int32_t partition;
    char *subscription, *name;
    PulsarSubscribe__Type type;
    bool has_epoch;
    uint64_t epoch;
    bool terminated, heard_end; /* its topic has ended; it has been told that it has read it all */
    int64_t opened_at;
    uint64_t messages, bytes, redelivered;
};

struct watcher {
    UT_hash_handle hh;
    uint64_t id;
    char *ns, *pattern;
    plr_writer topics; /* what the client has been told: terminated names */
    bool stale;
};

/* client.c */
extern const plr_conn_events client_events;
struct client *client_new(struct handler *handler);
void client_free(struct client *client);
/* Pings it now, and closes it if no answer comes soon. */
void client_probe(struct client *client);
void client_challenge(struct client *client);
/* Fails if it has as many producers and consumers as a connection may. */
plr_status client_check_room(const struct client *client);

/* details.c */
/* Fails unless `name` is UTF-8 with no NUL, and not too long. `what` starts the reason. */
plr_status check_name(plr_host *host, const char *what, plr_bytes name);
/* Sets `key` of `object` to an object of `pairs`. */
plr_status pairs_to_json(plr_host *host, PulsarPair *const *pairs, size_t count, json_t *object,
                         const char *key);
/* What a topic's statistics show of a producer, or of a consumer, as text in the arena. */
plr_status producer_details(struct client *client, const PulsarProducer *request, plr_bytes *json);
plr_status consumer_details(struct client *client, const PulsarSubscribe *request, plr_bytes *json);
/* Writes `value`, which it takes over, as text in the arena. NULL means that memory ran out. */
plr_status json_to_text(struct handler *handler, json_t *value, plr_bytes *text);

/* replies.c */
PulsarCode code_of(plr_status status);
/* Sends now, with `entry` after the command. Out of memory, it closes the connection. */
void client_send_entry(struct client *client, PulsarCommand command, const ProtobufCMessage *body,
                       plr_bytes entry);
void client_send(struct client *client, PulsarCommand command, const ProtobufCMessage *body);
/* These send in order, each once all that the host has accepted so far is durable. */
void client_reply(struct client *client, PulsarCommand command, const ProtobufCMessage *body);
void client_confirm(struct client *client, int64_t request_id);
void client_evict(struct client *client, PulsarCommand close, uint64_t id);
/* The reason of the host's latest error, fit for a reply. */
char *latest_reason(plr_host *host);
/* Sends the host's latest error. Returns PLR_OK, as the connection stays. */
plr_status client_refuse(struct client *client, int64_t request_id, PulsarCode code);
void request_reply(struct handler *handler, plr_request request, plr_bytes json);
void replies_release(struct handler *handler, const plr_append_result *result);

/* lookup.c */
enum { ADDRESS_MAX = PLR_ADDRESS_HOST_MAX + sizeof "[]:65535" };
struct urls {
    char plain[ADDRESS_MAX + 32], tls[ADDRESS_MAX + 32]; /* empty if there is no such listener */
};
/* The URLs for a client that reached `local_address`, preferring the listener of `group`, if that
 * is not NULL. */
plr_status lookup_urls(struct handler *handler, const char *local_address, const char *group,
                       struct urls *urls);
/* Opens the topic that a client names, with the PLR_OPEN_* `flags`. */
plr_status lookup_topic(struct client *client, plr_bytes name, uint32_t flags,
                        plr_topic_info *topic);
plr_status on_partitions(struct client *client, const void *body);
plr_status on_lookup(struct client *client, const void *body);

/* topic_lists.c */
plr_status on_topics(struct client *client, const void *body);
plr_status on_watch(struct client *client, const void *body);
plr_status on_watch_close(struct client *client, const void *body);
/* Adds a watcher with nothing but its id. NULL if out of memory. */
struct watcher *watcher_new(struct client *client, uint64_t id);
void watcher_free(struct client *client, struct watcher *watcher);
void watchers_note_change(struct handler *handler, plr_bytes ns);
void watchers_update(struct handler *handler);

/* producer.c */
extern const plr_producer_events producer_events;
/* Adds a producer with nothing but its id. NULL if out of memory. */
struct producer *producer_new(struct client *client, uint64_t id);
void producer_free(struct producer *producer);
struct producer *producer_find(struct client *client, uint64_t id);
void producer_read_policy(struct producer *producer);
/* Takes no more sends. `producer` may be freed. */
void producer_evict(struct producer *producer);
plr_status on_producer(struct client *client, const void *body);
plr_status on_close_producer(struct client *client, const void *body);

/* send.c */
plr_status on_send(struct client *client, const PulsarSend *send, plr_bytes entry);
void send_receipt(struct producer *producer, const plr_append_result *result);

/* consumer.c */
/* Adds a consumer with nothing but its id. NULL if out of memory. */
struct consumer *consumer_new(struct client *client, uint64_t id);
void consumer_free(struct consumer *consumer);
/* NULL, with the reason in the host's error, if there is none. */
struct consumer *consumer_find(struct client *client, uint64_t id);
/* Tells the client to subscribe again, and frees a consumer that the host has closed. */
void consumer_evict(struct consumer *consumer);
void consumer_on_notice(void *state, plr_consumer handle, void *data, const plr_notice *notice);
/* Tells the consumers of a terminated topic that have acknowledged all of it. */
void consumers_announce_end(struct handler *handler, plr_topic topic);
/* Makes a durable subscription at the earliest entry, unless there is one. */
plr_status subscription_ensure(struct client *client, plr_topic topic, plr_bytes name);
plr_status on_subscribe(struct client *client, const void *body);
plr_status on_unsubscribe(struct client *client, const void *body);
plr_status on_close_consumer(struct client *client, const void *body);
plr_status on_stats(struct client *client, const void *body);

/* delivery.c */
extern const plr_consumer_events consumer_events;
/* An id's `ack_set` as the host's record set, in place. Call it once. */
plr_bytes record_set_of(const PulsarId *id);
plr_status on_flow(struct client *client, const void *body);
plr_status on_ack(struct client *client, const void *body);
plr_status on_redeliver(struct client *client, const void *body);

/* positions.c */
/* An entry's ledger is its topic's id, so ids rise even where a name is used for a new topic. */
PulsarId id_of(plr_topic topic, int64_t entry);
/* The entry of `topic` at which a reader of `id` starts. */
uint64_t entry_of(const plr_topic_info *topic, const PulsarId *id);
/* Puts the first entry from `from` in the client's `finding`. If `client_waits` then, the caller is
 * to return PLR_OK, having done nothing: it gets the same command again once the entry is read. */
plr_status position_find(struct client *client, plr_topic topic, plr_read_by by, uint64_t from);
static inline bool client_waits(const struct client *client)
{
    return client->finding.phase == FINDING_AWAITED;
}
void position_on_read(void *state, const plr_read_result *result);
plr_status on_seek(struct client *client, const void *body);
plr_status on_last_id(struct client *client, const void *body);

/* operations.c */
plr_status operations_add(plr_host *host);
void operations_on_request(void *state, plr_request request, uint64_t tag, plr_bytes json);

/* handover.c */
plr_status handover_save(void *state, plr_writer *out);
plr_status handover_restore(void *state, uint32_t version, plr_bytes saved);
#define HANDOVER_VERSION 1

#endif
