/* Topics: finding, creating and deleting them. */
#ifndef BROKER_TOPIC_H
#define BROKER_TOPIC_H

#include "broker/access.h"
#include "broker/catalog.h"

/* What few topics have. */
struct topic_options {
    struct policies policies;
    json_t *grants;     /* as a namespace's */
    json_t *properties; /* an object of strings, for the operator's own use */
};

struct traffic {
    uint64_t records, bytes;
};

struct topic {
    UT_hash_handle hh, by_id;
    struct topic *prev, *next; /* in its namespace */
    uint64_t id;
    struct ns *ns;
    struct topic *parent;
    struct topic **partitions;
    uint32_t partition_count;
    int32_t partition;
    uint32_t references; /* keep the memory, not the topic: see `deleted` */
    uint16_t name_len, local_at;

    bool persistent, terminated, deleted;
    bool held;        /* for a plugin that is away: nothing is removed */
    bool in_upkeep;   /* a read for retention, TTL or a quota is in flight */
    plr_status quota; /* what producers are told while the backlog is over its quota */

    plr_store_mark first; /* of what is kept */
    plr_store_mark end;   /* of what is durable */
    plr_store_mark tail;  /* of what has been accepted */
    int64_t last_used_at;
    uint64_t epoch; /* of the last exclusive producer */
    uint64_t watchers;
    struct traffic in, out;

    const plr_rule_match *rule;    /* NULL for an ordinary topic */
    struct topic_options *options; /* or NULL */
    struct producer *producers;
    struct subscription *subscriptions;
    struct recent *recent;
    struct keyed_map *map;
    struct compaction *compaction;
    char name[];
};

struct topic *topic_by_id(const struct broker *broker, uint64_t id);
/* The same, failing with PLR_E_NOT_FOUND. */
plr_status topic_require(const struct broker *broker, plr_topic id, struct topic **topic,
                         plr_error *error);

/* By any form of its name, with no check of access. */
plr_status topic_find(const struct broker *broker, plr_bytes text, struct topic **topic,
                      plr_error *error);

/* These three do what <plerion/topics.h> says of `open`, `each` and `info`. */
plr_status topic_open(struct broker *broker, const struct actor *actor, plr_bytes text,
                      uint32_t flags, struct topic **topic, plr_error *error);
void topic_each(struct ns *ns, const struct actor *actor, uint32_t flags, plr_topic_visitor visit,
                void *context);
void topic_describe(const struct topic *topic, plr_topic_info *info);

/* Creates a topic whatever the auto-creation policy, with no check of access. Zero partitions
 * makes an unpartitioned one. `topic` may be NULL. */
plr_status topic_create(struct broker *broker, plr_bytes text, uint32_t partitions,
                        struct topic **topic, plr_error *error);

/* PLR_E_CONFLICT if it is not partitioned; PLR_E_INVALID unless `partitions` is more than now. */
plr_status topic_grow(struct topic *topic, uint32_t partitions, plr_error *error);

/* `fields` has any of "policies", "grants" and "properties", each a set of changes. */
plr_status topic_update(struct topic *topic, const json_t *fields, plr_error *error);

/* The next three take a partitioned topic's partitions with it. */

/* PLR_E_BUSY while clients are attached, unless `force`; PLR_E_CONFLICT for a partition. */
plr_status topic_delete(struct topic *topic, bool force, plr_error *error);
/* PLR_E_DENIED for a system topic. */
plr_status topic_terminate(struct topic *topic, plr_error *error);
/* Closes its producers and consumers with PLR_E_AGAIN. */
void topic_unload(struct topic *topic);

/* Asks the registry again whose topic this is, and applies the answer. Call it on each topic that
 * a change of rules may touch. */
void topic_classify(struct topic *topic);

/* The policy in force. A system topic is exempt from all of its namespace's. */
int64_t topic_policy(const struct topic *topic, enum policy policy);

/* Its name, parsed. The parts point into the topic. */
plr_topic_name topic_name(const struct topic *topic);

/* Passes `watcher`, from 0 to 63, to the `changed` hook when the topic next grows. */
static inline void topic_await_entries(struct topic *topic, unsigned watcher)
{
    topic->watchers |= UINT64_C(1) << watcher;
}

static inline struct broker *topic_broker(const struct topic *topic)
{
    return topic->ns->broker;
}

/* The rest is for the broker's own use. */

/* As topic_require, and PLR_E_UNSUPPORTED for a partitioned topic. */
plr_status topic_require_log(const struct broker *broker, plr_topic id, struct topic **topic,
                             plr_error *error);

static inline struct topic *topic_hold(struct topic *topic)
{
    topic->references++;
    return topic;
}

void topic_release(struct topic *topic);

/* Whether it holds entries under a rule with PLR_STORAGE_COMPACTED. */
static inline bool topic_is_compacted(const struct topic *topic)
{
    return topic->rule && topic->rule->storage == PLR_STORAGE_COMPACTED && topic->persistent &&
           !topic->partition_count;
}

/* PLR_E_LIMIT if it is too long for a topic. */
plr_status topic_name_check(const plr_topic_name *name, plr_error *error);
/* The topic with this name, or NULL. */
struct topic *topic_named(const struct broker *broker, const plr_topic_name *name);
/* The one that a partition of this name belongs to, or would; or NULL. */
struct topic *topic_parent_named(const struct broker *broker, const plr_topic_name *name);

/* Adds it to the broker's tables, but neither to its namespace's list nor to the store. */
plr_status topic_add(struct ns *ns, const plr_topic_name *name, uint64_t id, struct topic **added,
                     plr_error *error);
/* Makes room for this many partitions, leaving `partition_count` alone. */
plr_status topic_reserve_partitions(struct topic *topic, uint32_t count, plr_error *error);
/* Puts it on that list, and classifies it. */
void topic_enlist(struct topic *topic);
/* Takes it out of memory alone, closing its clients. */
void topic_drop(struct topic *topic);

/* Frees what `options` points to. */
void topic_options_clear(struct topic_options *options);
/* Applies the fields of topic_update, in memory alone. */
plr_status topic_set_options(struct topic *topic, const json_t *fields, plr_error *error);

/* Its stored document: see topic_meta.c. */
void topic_store(const struct topic *topic);
void topic_unstore(const struct topic *topic);
plr_status topic_load(struct broker *broker, const char *id, const json_t *document,
                      plr_error *error);
/* Once all are loaded: orders them, and joins partitions to their topics. */
plr_status topics_link(struct broker *broker, plr_error *error);

#endif
