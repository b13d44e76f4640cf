/* System topics (PIP-137): rules that reserve topic names for their owner.
 *
 * A system topic is left out of listings and topic events unless asked for; is exempt from its
 * namespace's retention, TTL, quotas, limits and idle deletion; is created even where
 * auto-creation is off; and goes with its namespace without blocking the deletion.
 *
 * Rules are stored. While the owner is not loaded its rules stay in force, dormant, until the
 * owner adds them again or an operator ends them. */
#ifndef PLERION_SYSTEM_TOPICS_H
#define PLERION_SYSTEM_TOPICS_H

#include <plerion/names.h>

PLR_BEGIN_DECLS

/* How a rule's text is compared with a topic's local name, less its partition suffix. Where
 * rules overlap: exact, then the longest prefix, then the longest suffix; at a tie, the
 * narrower scope. */
typedef enum plr_match {
    PLR_MATCH_FULL_QUALITY = 0, /* the whole name */
    PLR_MATCH_PREFIX = 1,
    PLR_MATCH_SUFFIX = 2,
} plr_match;

/* What clients of any protocol, and other plugins, may do. No grant widens it. */
typedef enum plr_client_access {
    PLR_CLIENTS_NONE = 0,
    PLR_CLIENTS_READ = 1,
    PLR_CLIENTS_READ_WRITE = 2,
} plr_client_access;

typedef enum plr_storage {
    PLR_STORAGE_WHOLE = 0,     /* nothing is removed */
    PLR_STORAGE_COMPACTED = 1, /* the newest value of each key is kept: see keyed.h */
    PLR_STORAGE_BOUNDED = 2,   /* the oldest entries go, past `max_age_ms` or `max_bytes` */
} plr_storage;

typedef enum plr_creation {
    PLR_CREATE_ON_USE = 0,
    PLR_CREATE_AT_ONCE = 1, /* in every namespace in scope, present and future; exact names only */
} plr_creation;

/* Only `size` and `text` are needed. A rule is identified by its text, match and scope. */
typedef struct plr_rule {
    uint32_t size;
    plr_match match;
    plr_bytes text;
    plr_bytes scope; /* empty for every namespace, "tenant", or a namespace */
    plr_client_access clients;
    plr_storage storage;
    uint64_t max_age_ms; /* BOUNDED needs at least one of these two; zero is no bound */
    uint64_t max_bytes;
    plr_creation creation;
    bool replicated; /* with its namespace, where the operator's settings allow it */
} plr_rule;

#define PLR_OWNER_MAX 63

/* The answer to "whose is this topic?". It holds no pointers, so it outlives the rule. */
typedef struct plr_rule_match {
    uint32_t size; /* set by the caller */
    plr_match match;
    plr_client_access clients;
    plr_storage storage;
    uint64_t max_age_ms;
    uint64_t max_bytes;
    uint32_t text_len;   /* the rule's text is this much of the start or end of the name's `base` */
    uint8_t scope_parts; /* 0 every namespace, 1 the topic's tenant, 2 the topic's namespace */
    bool by_namespace;   /* no rule matched, but the namespace is one of Pulsar's system ones */
    bool replicated;
    bool dormant;
    char owner[PLR_OWNER_MAX + 1]; /* a plugin's name, "host" or "operator" */
} plr_rule_match;

typedef struct plr_system_topic_service {
    uint32_t size;

    /* Adds a rule, or changes the behaviour of one that the plugin has. The text is copied.
     * Rules added in `init` take effect at the commit, in place of those that the previous
     * generation added in its `init`. Rules added later take effect at once, and cross reloads.
     *
     * PLR_E_INVALID   the text is empty or is no part of a local name, or the fields disagree
     * PLR_E_CONFLICT  it overlaps another owner's rule, would capture a topic that is not the
     *                 plugin's, or would keep less of its existing data; the reason names which
     * [init, active] */
    plr_status (*add)(plr_host *host, const plr_rule *rule);

    /* As `add`, for one topic: an exact rule for its base name, in its namespace alone.
     * `behaviour` may be NULL; its text, match and scope must be left zero. [init, active] */
    plr_status (*add_topic)(plr_host *host, const plr_topic_name *name, const plr_rule *behaviour);

    /* Withdraws the plugin's rule with this text, match and scope. If it has topics it stays in
     * force, dormant. PLR_E_NOT_FOUND if there is none. [active] */
    plr_status (*remove)(plr_host *host, const plr_rule *rule);

    /* Whether `name` is a system topic; if so, fills `match`, which may be NULL. It never waits
     * or allocates, and the topic need not exist. [any thread] */
    bool (*match)(plr_host *host, const plr_topic_name *name, plr_rule_match *match);
} plr_system_topic_service;

PLR_END_DECLS

#endif
