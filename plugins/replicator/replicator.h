/* The replicator's state, and what its files offer one another.
 *
 * A link copies one topic to one remote cluster: it is a consumer here, and a Pulsar producer
 * there. A peer is the connection to one of that cluster's brokers, which its links share.
 *
 * Whatever goes wrong, the remedy is the same: link_fail gives back every entry that has no
 * receipt, and the link starts again after a rest. The receiver drops the repeats. So a function
 * that takes a link and returns a status leaves link_fail to its caller, with the reason in the
 * host's error. */
#ifndef REPLICATOR_H
#define REPLICATOR_H

#include "pulsar_entry.h"

#include <plerion/plugin.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

struct replicator {
    plr_host *host;
    int64_t timeout_ms, max_rest_ms, window;
    struct token *tokens;
    struct remote *remotes;
    bool listing;         /* the clusters have been asked for */
    uint64_t attempts;    /* numbers them */
    plr_producer barrier; /* see ledgers.c */

    /* Scratch memory, which no callback leaves anything in. */
    struct pulsar_arena arena;
    plr_writer frame, head, payload;
};

struct token {
    struct token *next;
    char *text;
    char cluster[]; /* empty for every cluster that has none of its own */
};

/* Another cluster. It is kept until the plugin goes. */
struct remote {
    struct remote *next;
    struct replicator *replicator;
    char *name;
    char *cursor, *producer; /* the names that its links go by, here and there */
    bool listed;             /* the two below are known */
    char *url, *admin_url;   /* or NULL */
    uint32_t turn;           /* which host of a URL that lists several is tried */
    char *last_warning;
    struct peer *peers;
    struct link *links; /* by topic */
};

/* Where to connect. */
struct address {
    bool tls;
    char text[320]; /* HOST:PORT */
};

/* The data slot of a connection points to one of these, within its owner. */
struct channel {
    plr_conn conn;
    enum { CHANNEL_PEER, CHANNEL_CREATION } kind;
};

#define OWNER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

struct peer {
    struct peer *prev, *next;
    struct remote *remote;
    struct channel channel;
    struct address address;
    char *behind; /* if `address` may be a proxy, the URL of the broker that it is to reach */
    bool ready, pinged;
    uint32_t max_message_size;
    uint64_t in_flight;   /* entries without a receipt */
    struct link *links;   /* by attempt */
    struct link *waiting; /* for room to send */
};

/* In the order in which a link passes through them. They are saved, so add to the end. */
enum link_phase {
    LINK_RESTING,
    LINK_NUMBERING, /* its ledgers are being stored */
    LINK_COUNTING,  /* it has asked how many partitions the topic has there */
    LINK_CREATING,  /* it has asked the admin API for the topic */
    LINK_LOCATING,
    LINK_OPENING, /* from here on it has a producer there */
    LINK_SENDING,
    LINK_FETCHING_SCHEMA,
    LINK_ADDING_SCHEMA,
};

struct link {
    UT_hash_handle by_topic, by_attempt;
    struct link *prev, *next; /* in its peer's `waiting`, if `prev` is set */
    struct remote *remote;
    struct peer *peer; /* or NULL */

    plr_topic topic;
    plr_topic ledgers; /* the map; none for a non-persistent topic */
    bool persistent, numbered;
    plr_consumer consumer; /* or none, if it could not be opened */

    enum link_phase phase;
    /* Its id as a producer, and that of its one request at a time. Each attempt has a new one, so
     * late answers find nobody. */
    uint64_t attempt;
    plr_timer timer; /* ends its rest, or its wait for an answer */
    uint32_t rests;  /* since it last worked */
    uint32_t redirects;
    bool authoritative; /* the broker that it asks was named by another */
    struct channel creation;
    uint64_t in_flight;
    uint64_t last_sent; /* an entry's id */

    plr_writer schemas; /* see schemas.c */
    int64_t wanted_schema;

    uint64_t entries_copied, failures;
    char *last_error;
    int64_t last_error_at;
};

static inline plr_host *host_of(const struct link *link)
{
    return link->remote->replicator->host;
}

/* replicator.c */

/* The token to present to `remote`, or NULL. */
const char *token_for(const struct remote *remote);

/* plan.c: which links there are */

extern const plr_topic_events plan_events;
void plan_everything(struct replicator *self);

/* remote.c */

/* Finds it, or adds it. NULL if out of memory. */
struct remote *remote_named(struct replicator *self, plr_bytes name);
/* Frees its peers and links too, calling no service. */
void remote_free(struct remote *remote);
/* Asks for the clusters' addresses, with no tag. */
void remotes_refresh(struct replicator *self);
void remotes_take_list(struct replicator *self, const plr_admin_result *result);
/* Logs `warning`, unless it repeats the last: a lost connection fails every link on it. */
void remote_warn(struct remote *remote, const char *warning);

bool remote_uses_tls(const struct remote *remote); /* to reach its brokers */

enum service { SERVICE_BROKER, SERVICE_ADMIN };
plr_status remote_address(const struct remote *remote, enum service service, const char *url,
                          struct address *address);

/* peer.c */

extern const plr_conn_events peer_events;
/* NULL if out of memory. */
struct peer *peer_new(struct remote *remote);
void peer_free(struct peer *peer);
/* Finds the connection, or starts it. `behind` may be NULL. */
plr_status peer_reach(struct remote *remote, const struct address *address, const char *behind,
                      struct peer **peer);
/* Gives `link` a place on the connection; peer_leave takes it away, if it has one. */
plr_status peer_join(struct peer *peer, struct link *link);
void peer_leave(struct link *link);
/* Sends a command; `entry_len` more bytes must follow. */
plr_status peer_send(struct peer *peer, PulsarCommand command, const ProtobufCMessage *body,
                     size_t entry_len);
/* False if `link` must wait, in which case its consumer is resumed later. */
bool peer_has_room(struct peer *peer, struct link *link);
/* Counts `entries` as no longer in flight. */
void peer_settle(struct peer *peer, uint64_t entries);
void peers_close_unused(struct remote *remote);
/* Closes a connection, if there is one, and hears no more of it. */
void channel_close(plr_host *host, struct channel *channel);

/* link.c */

/* Adds it to `remote`, with nothing else done. NULL if out of memory. */
struct link *link_new(struct remote *remote, plr_topic topic);
struct link *link_find(const struct remote *remote, plr_topic topic);
/* Calls no service. It must have no peer. */
void link_free(struct link *link);
/* Ends all that it has but the cursor, and frees it. */
void link_close(struct link *link);
plr_status link_open_cursor(struct link *link);
/* Starts afresh, now. */
void link_restart(struct link *link);
/* Starts afresh after a rest, as nothing is wrong that time will not mend. */
void link_rest(struct link *link);
/* The same, reporting the host's latest error. */
void link_fail(struct link *link);
/* Calls link_fail unless `status` is PLR_OK. */
void link_check(struct link *link, plr_status status);
/* Enters a phase; all but LINK_SENDING fail if they last too long. */
plr_status link_enter(struct link *link, enum link_phase phase);
plr_status link_topic(const struct link *link, plr_topic_info *topic);
/* Fails if an answer has come in any other phase. */
plr_status link_expect(const struct link *link, enum link_phase phase);
/* Fails with the peer's `reason`, which may be NULL. */
plr_status link_refused(const struct link *link, const char *what, const char *reason);
void link_on_timer(void *state, plr_timer timer, void *data, uint64_t tag);
void link_on_notice(void *state, plr_consumer consumer, void *data, const plr_notice *notice);

/* approach.c: from a cluster's URL to a producer. Each on_* takes an answer's unpacked struct. */

plr_status approach_begin(struct link *link);
/* Sends the request of its phase, once its peer is ready. */
plr_status approach_ask(struct link *link);
plr_status on_partitions(struct link *link, const void *body);
plr_status on_lookup(struct link *link, const void *body);
plr_status on_producer(struct link *link, const void *body);
plr_status on_refusal(struct link *link, const void *body);

/* creation.c: the admin API of the remote cluster */

/* Gives `topic` there as many partitions as it has here, where it now has `remote_partitions`. */
plr_status creation_begin(struct link *link, const plr_topic_info *topic,
                          uint32_t remote_partitions);
void creation_on_data(struct link *link, plr_bytes response);

/* forward.c */

extern const plr_consumer_events forward_events;
/* Enters LINK_SENDING. */
plr_status forward_resume(struct link *link);
plr_status on_receipt(struct link *link, const void *body);
plr_status on_send_error(struct link *link, const void *body);
plr_status on_producer_closed(struct link *link, const void *body);

/* schemas.c */

/* Gives `metadata` the remote cluster's version of its schema. If that has to be asked for, the
 * link leaves LINK_SENDING until it is known. */
plr_status schemas_translate(struct link *link, PulsarMetadata *metadata);
/* The result of the admin call whose tag is the link's consumer. */
plr_status schemas_take_list(struct link *link, const plr_admin_result *result);
plr_status on_schema_added(struct link *link, const void *body);

/* ledgers.c */

#define LEDGERS_TOPIC "__replicator_ledgers"

extern const plr_producer_events ledgers_events;
/* Enters LINK_NUMBERING, and goes on to approach_begin once the ledgers are durable. */
plr_status ledgers_begin(struct link *link);
plr_status ledgers_find(const struct link *link, uint64_t entry, uint64_t *number);
/* Forgets those of a deleted topic, or with none, of all the namespace's deleted topics. */
void ledgers_sweep(plr_host *host, plr_bytes ns, plr_topic topic);

/* report.c */

/* Shows its state in its topic's statistics. */
void report_link(const struct link *link);
void report_metrics(void *state, plr_metric_visitor report, void *context);

/* handover.c */

#define HANDOVER_VERSION 1
plr_status handover_save(void *state, plr_writer *out);
plr_status handover_restore(void *state, uint32_t version, plr_bytes saved);

#endif
