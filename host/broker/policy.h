/* Policies of a topic, a namespace or the host. The nearest one that is set applies. */
#ifndef BROKER_POLICY_H
#define BROKER_POLICY_H

#include "base/settings.h"

#include <jansson.h>

/* Each is also the setting host.NAME, and the JSON key NAME. A limit of -1 is no limit. */
enum policy {
    POLICY_RETENTION_SECONDS,  /* keep acknowledged entries this long */
    POLICY_RETENTION_BYTES,    /* ...and only this much of them */
    POLICY_TTL_SECONDS,        /* acknowledge older entries on subscriptions' behalf */
    POLICY_BACKLOG_BYTES,      /* quota on the largest durable backlog */
    POLICY_BACKLOG_ACTION,     /* "hold", "refuse" or "evict" */
    POLICY_BACKLOG_SECONDS,    /* quota on the age of the oldest unacknowledged entry */
    POLICY_BACKLOG_AGE_ACTION, /* as POLICY_BACKLOG_ACTION */
    POLICY_DEDUPLICATION,      /* true or false */
    POLICY_AUTO_CREATE,        /* true or false; not for a topic */
    POLICY_AUTO_PARTITIONS,    /* 0 for unpartitioned; not for a topic */
    POLICY_MAX_TOPICS,         /* not for a topic */
    POLICY_MAX_PRODUCERS,
    POLICY_MAX_CONSUMERS,
    POLICY_MAX_CONSUMERS_PER_SUBSCRIPTION,
    POLICY_COMPACTION_BYTES,    /* compact after this much new data */
    POLICY_IDLE_DELETE_SECONDS, /* delete a topic with no producer, subscription or recent entry */
    POLICY_COUNT,
};

/* Past a quota, producers get PLR_E_AGAIN (hold) or PLR_E_QUOTA (refuse), or old entries go. */
enum backlog_action { BACKLOG_HOLD, BACKLOG_REFUSE, BACKLOG_EVICT };

#define POLICY_UNLIMITED INT64_C(-1)

struct policies {
    uint32_t set; /* a bit for each policy */
    int64_t values[POLICY_COUNT];
};

/* The built-in values, with the settings over them. Every policy is set. */
plr_status policies_read_defaults(struct policies *policies, struct settings *settings,
                                  plr_error *error);

/* Applies a JSON object, if any, all or nothing; null unsets. An unknown name is PLR_E_UNSUPPORTED.
 */
plr_status policies_update(struct policies *policies, const json_t *changes, bool for_topic,
                           plr_error *error);

/* Those that are set, as a new object; NULL if out of memory. */
json_t *policies_to_json(const struct policies *policies);

/* The value that binds nobody: a system topic's. */
int64_t policy_exemption(enum policy policy);

static inline bool policy_is_set(const struct policies *policies, enum policy policy)
{
    return policies->set >> policy & 1;
}

#endif
