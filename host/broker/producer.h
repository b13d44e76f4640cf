/* Producers, with the contracts of <plerion/producers.h>. Options and appends are of full size;
 * their `client` and `data` are not looked at. */
#ifndef BROKER_PRODUCER_H
#define BROKER_PRODUCER_H

#include "broker/agenda.h"
#include "broker/topic.h"

struct producer_events {
    void (*appended)(void *user, const plr_append_result *result);
    /* After CLOSED the broker frees the producer. Until then, calls on it fail with the cause. */
    void (*notice)(void *user, const plr_notice *notice);
};

struct producer {
    struct producer *prev, *next; /* in its topic */
    struct broker *broker;
    struct topic *topic; /* NULL unless attached */
    const struct actor *actor;
    const struct producer_events *events; /* NULL once its owner has closed it */
    void *user;
    char *name;    /* or NULL */
    char *details; /* a JSON object from malloc, or NULL; its owner may replace it */
    plr_producer_mode mode;
    bool waiting, replicator;
    bool evicted;       /* by the broker; CLOSED is on its way */
    plr_status failure; /* once set, every append fails with it */
    const char *reason;
    uint64_t epoch;
    size_t in_flight;
    int64_t opened_at;
    struct traffic traffic;
    struct chore chore;
};

plr_status producer_open(struct broker *broker, const struct actor *actor,
                         const plr_producer_options *options, const struct producer_events *events,
                         void *user, struct producer **opened, plr_error *error);
plr_status producer_append(struct producer *producer, const plr_append *append, plr_error *error);
void producer_describe(const struct producer *producer, plr_producer_info *info);
/* No event follows, and the pointer must not be used again. */
void producer_close(struct producer *producer);

/* The rest is for the broker's own use. */

struct batch_item;

/* Detaches it from its topic, and tells its owner. `reason` is static. */
void producer_evict(struct producer *producer, plr_status cause, const char *reason);
void producers_evict(struct topic *topic, plr_status cause, const char *reason);
/* One of its appends was lost, so none after it may be stored. */
void producer_fail(struct producer *producer, plr_status cause);
void producer_report(const struct batch_item *item, plr_status status, const char *reason);
plr_status producer_check_access(const struct producer *producer, const struct topic *topic,
                                 plr_error *error);

#endif
