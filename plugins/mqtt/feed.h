/* A feed is the host consumer that brings one topic to an online session. Ordinary subscriptions
 * that overlap have one between them, so each message comes once; a shared one has its own. */
#ifndef MQTT_FEED_H
#define MQTT_FEED_H

#include "subscription.h"

/* A host topic that holds entries, and the MQTT topic that it stands for. */
struct source {
    plr_topic topic;
    uint64_t tail;
    struct address address;
    struct name buffer;
};

struct feed_key {
    const void *owner; /* the shared subscription, or else the session */
    plr_topic topic;
};

struct feed {
    UT_hash_handle hh; /* by `key` */
    struct feed_key key;
    struct feed *prev, *next;                 /* in its session */
    struct feed *prev_stalled, *next_stalled; /* NULL unless it waits for room */
    struct session *session;
    plr_consumer consumer;
    uint64_t live_from; /* earlier entries came while the client was away */
    bool served;        /* it has delivered since it last stalled */
    uint16_t alias;     /* that the client knows its topic by, or zero */
    uint16_t space_len, name_len;

    struct subscription **subscriptions;
    uint32_t subscription_count;
    uint8_t name[]; /* its space and its MQTT topic */
};

static inline bool feed_is_shared(const struct feed *feed)
{
    return feed->key.owner != feed->session;
}

/* False if `topic` is gone, partitioned, a system topic, or has a name that MQTT cannot spell. */
bool source_describe(plr_host *host, plr_topic topic, struct source *source);

/* The feed of the session's ordinary subscriptions, or NULL. */
struct feed *feed_find(const struct session *session, plr_topic topic);

/* Gives an online session's subscription a feed of `source`. A new host subscription begins at
 * `start`. PLR_E_DENIED if the client may not read it. */
plr_status feed_join(struct subscription *subscription, const struct source *source, uint64_t start,
                     uint64_t live_from);

/* Undoes that, online or not, and deletes the host subscription if nothing else needs it. */
void feed_leave(struct subscription *subscription, const struct source *source);

/* Takes the subscription out of any feeds that it is still in: those of deleted topics. */
void feeds_forget(struct subscription *subscription);

/* Makes sure that a durable session's host subscription exists, without a feed. */
plr_status feed_reserve(const struct subscription *subscription, const struct source *source,
                        uint64_t start);

/* The name of the host subscription, in the shared key buffer; empty if it has none. */
plr_bytes feed_subscription_name(const struct subscription *subscription);

void feed_close(struct feed *feed);

/* Frees them all, when the plugin is destroyed. */
void feeds_free(struct mqtt *mqtt);

/* Queues it for room. One that has not had its turn keeps its place at the front. */
void feed_stall(struct feed *feed);
void feed_wake(struct feed *feed);

void feed_on_notice(void *state, plr_consumer consumer, void *data, const plr_notice *notice);

void feed_save(plr_writer *out, const struct feed *feed);
plr_status feed_restore(plr_reader *in, struct session *session, struct feed **restored);

#endif
