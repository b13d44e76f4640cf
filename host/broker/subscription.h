/* Subscriptions and consumers, with the contracts of <plerion/consumers.h>. Options are of full
 * size; their `client` and `data` are not looked at. */
#ifndef BROKER_SUBSCRIPTION_H
#define BROKER_SUBSCRIPTION_H

#include "broker/agenda.h"
#include "broker/cursor.h"
#include "broker/feed.h"

struct consumer_events {
    /* Anything but PLR_OK pauses the consumer until consumer_flow. */
    plr_status (*deliver)(void *user, const plr_delivery *delivery);
    /* After CLOSED the broker frees the consumer. Until then, calls on it fail with the cause. */
    void (*notice)(void *user, const plr_notice *notice);
    /* False, or a NULL callback, leaves the choice to the broker. */
    bool (*key_slot)(void *user, plr_bytes key, uint16_t *slot);
};

struct consumer {
    struct consumer *prev, *next;      /* in its subscription */
    struct subscription *subscription; /* NULL once closed */
    struct broker *broker;
    const struct actor *actor;
    const struct consumer_events *events; /* NULL once its owner has closed it */
    void *user;
    char *name;    /* or NULL */
    char *details; /* a JSON object from malloc, or NULL; its owner may replace it */
    plr_slot_range *slots;
    size_t slot_count;
    uint64_t serial; /* tells consumers of one subscription apart */
    uint32_t flags, format;
    int32_t priority;
    bool paused;
    plr_notice_kind told; /* what a failover consumer last heard */
    plr_status cause;     /* why the broker closed it */
    const char *reason;
    int64_t permits;
    size_t held; /* entries, on the shared types */
    int64_t opened_at;
    struct traffic traffic;
    struct chore chore;
};

struct subscription {
    UT_hash_handle hh;
    struct subscription *prev, *next; /* in its topic */
    struct topic *topic;
    struct consumer *consumers; /* a list, oldest first */
    struct consumer *active;    /* for EXCLUSIVE and FAILOVER */
    char *owner;                /* the plugin that it is private to, or NULL */
    plr_subscription_type type;
    bool unordered; /* as its consumers ask, or last asked */
    bool durable, deleted;
    char *stalled;        /* why delivery waits, if it does; or NULL */
    int64_t linger_until; /* for consumers to come back after a seek; on the steady clock */
    uint64_t consumers_seen;
    struct traffic traffic;
    struct cursor cursor;
    uint64_t read; /* where delivery goes on, unless the cursor is further */
    struct feed feed;
    struct sharing *sharing; /* NULL until it has been of a shared type */
    struct chore chore, save;
    uint64_t topic_id; /* with `name`, the key of `hh` */
    char name[];
};

plr_status consumer_open(struct broker *broker, const struct actor *actor,
                         const plr_consumer_options *options, const struct consumer_events *events,
                         void *user, struct consumer **opened, plr_error *error);
plr_status consumer_flow(struct consumer *consumer, uint32_t permits, plr_error *error);
plr_status consumer_ack(struct consumer *consumer, uint64_t entry, plr_bytes keep,
                        plr_error *error);
plr_status consumer_ack_before(struct consumer *consumer, uint64_t entry, plr_error *error);
plr_status consumer_redeliver(struct consumer *consumer, const uint64_t *entries, size_t count,
                              plr_error *error);
/* On success the consumer is closed, as by consumer_close. */
plr_status consumer_seek(struct consumer *consumer, uint64_t entry, plr_bytes wanted,
                         plr_error *error);
plr_status consumer_describe(const struct consumer *consumer, plr_consumer_info *info,
                             plr_error *error);
/* The entries that it was given and has not acknowledged. */
uint64_t consumer_unacked(const struct consumer *consumer);
/* No event follows, and the pointer must not be used again. */
void consumer_close(struct consumer *consumer);

/* The calls below check no access, and take no partitioned topic. */

plr_status subscription_find(const struct topic *topic, plr_bytes name,
                             struct subscription **subscription, plr_error *error);
/* A durable one, from entry `start`, PLR_EARLIEST or PLR_LATEST. PLR_E_EXISTS if the name is. */
plr_status subscription_create(struct topic *topic, plr_bytes name, uint64_t start,
                               plr_error *error);
/* PLR_E_BUSY if it has consumers, unless `force`. */
plr_status subscription_delete(struct subscription *subscription, bool force, plr_error *error);
/* As consumer_seek, with a notice to every consumer. */
plr_status subscription_seek(struct subscription *subscription, uint64_t entry, plr_bytes wanted,
                             plr_error *error);
/* Acknowledges every entry before `entry`, which may be past the end. */
void subscription_skip_to(struct subscription *subscription, uint64_t entry);

/* In entries. */
uint64_t subscription_backlog(const struct subscription *subscription);
uint64_t subscription_delayed(const struct subscription *subscription);
/* The next entry that has not been delivered yet. */
uint64_t subscription_read_position(const struct subscription *subscription);
/* The largest durable backlog in bytes, estimated from the mean size of an entry. */
uint64_t topic_backlog_bytes(const struct topic *topic);

/* The rest is for the broker's own use. */

/* The first byte of a stored cursor's key. A subscription's name follows it. */
enum { CURSOR_OF_SUBSCRIPTION = 's', CURSOR_OF_COMPACTION = 'c' };

/* `owner` may be NULL. A durable one is stored with the next write. */
plr_status subscription_add(struct topic *topic, plr_bytes name, const char *owner, bool durable,
                            uint64_t start, struct subscription **subscription, plr_error *error);
plr_status subscription_load(struct topic *topic, plr_bytes name, plr_bytes stored,
                             plr_error *error);
/* Takes it out of memory alone, closing its consumers. `reason` is static. */
void subscription_drop(struct subscription *subscription, const char *reason);
/* Acknowledges as consumer_ack does, or a range. False if out of memory. */
bool subscription_ack(struct subscription *subscription, uint64_t entry, plr_bytes keep);
bool subscription_ack_range(struct subscription *subscription, uint64_t first, uint64_t end);
/* After a failed write: brings back those that had started past the topic's end. */
void subscriptions_clamp(struct topic *topic);
/* The first entry that a durable subscription still needs, or the topic's end. */
uint64_t topic_first_needed(const struct topic *topic);

/* Detaches it, and tells its owner. `reason` is static. */
void consumer_evict(struct consumer *consumer, plr_status cause, const char *reason);
void consumers_evict(struct subscription *subscription, plr_status cause, const char *reason);
plr_status consumer_check_access(const struct actor *actor, uint32_t flags,
                                 const struct topic *topic, plr_error *error);
bool consumer_takes_slot(const struct consumer *consumer, uint16_t slot);

static inline bool subscription_is_shared(const struct subscription *subscription)
{
    return subscription->type == PLR_SUBSCRIBE_SHARED ||
           subscription->type == PLR_SUBSCRIBE_KEY_SHARED;
}

#endif
