/* Clusters, tenants and namespaces. Callers check access; JSON arguments are copied.
 * Each `find` fails with PLR_E_INVALID or PLR_E_NOT_FOUND. */
#ifndef BROKER_CATALOG_H
#define BROKER_CATALOG_H

#include "broker/broker.h"

struct ns {
    UT_hash_handle hh;
    struct broker *broker;
    struct topic *topics; /* a list, oldest first */
    size_t ordinary_topics;
    size_t references; /* its own while it exists, and one for each topic in memory */
    struct policies policies;
    json_t *clusters; /* an array of names */
    json_t *grants;   /* role to an array of "produce" and "consume" */
    json_t *holders;  /* a set of plugins' names: see namespace_hold_new_topics */
    plr_namespace_name parts;
    char name[];
};

/* A cluster's document has the strings "url", "tls_url", "admin_url" and "admin_tls_url", each
 * optional. `create` says whether it must be new or must exist; it is replaced whole. */
plr_status cluster_put(struct broker *broker, const char *name, const json_t *document, bool create,
                       plr_error *error);
plr_status cluster_find(const struct broker *broker, const char *name, const json_t **document,
                        plr_error *error);
/* PLR_E_BUSY for this host's own, or one that a tenant or a namespace names. */
plr_status cluster_delete(struct broker *broker, const char *name, plr_error *error);

/* A tenant's document has the arrays "clusters" and "admin_roles". One left out keeps its value,
 * or for a new tenant is this cluster alone, and no roles. */
plr_status tenant_put(struct broker *broker, const char *name, const json_t *document, bool create,
                      plr_error *error);
plr_status tenant_find(const struct broker *broker, plr_bytes name, const json_t **document,
                       plr_error *error);
/* PLR_E_BUSY while it has namespaces. */
plr_status tenant_delete(struct broker *broker, const char *name, plr_error *error);

/* `fields` may be NULL, or have any of "clusters" (an array; PLR_E_DENIED for one that the tenant
 * is not allowed), "policies" (see policies_update) and "grants" (see grants_update). */
plr_status namespace_create(struct broker *broker, plr_bytes name, const json_t *fields,
                            plr_error *error);
plr_status namespace_update(struct ns *ns, const json_t *fields, plr_error *error);
plr_status namespace_find(const struct broker *broker, plr_bytes name, struct ns **ns,
                          plr_error *error);
/* Its name and those three fields, as a new object; NULL if out of memory. */
json_t *namespace_to_json(const struct ns *ns);
/* PLR_E_BUSY if it has ordinary topics, unless `force`. System topics go last. */
plr_status namespace_delete(struct ns *ns, bool force, plr_error *error);

static inline int64_t namespace_policy(const struct ns *ns, enum policy policy)
{
    return (policy_is_set(&ns->policies, policy) ? &ns->policies : &ns->broker->defaults)
        ->values[policy];
}

/* See hold_new_topics in <plerion/topics.h>. */
plr_status namespace_hold_new_topics(struct ns *ns, const char *plugin, bool on, plr_error *error);
/* Whether a plugin that asked for that is not loaded. */
bool namespace_awaits_plugin(const struct ns *ns);

/* The rest is for the broker's own use. */

#define SYSTEM_NAMESPACE "pulsar/system"

/* Creates this cluster, and the tenants and namespaces of a first start. */
plr_status catalog_bootstrap(struct broker *broker, plr_error *error);
plr_status namespace_load(struct broker *broker, const char *name, const json_t *document,
                          plr_error *error);
/* Takes one that has no topics out of memory alone. */
void namespace_drop(struct ns *ns);
void namespace_release(struct ns *ns);
/* NULL if there is none. */
struct ns *namespace_named(const struct broker *broker, const plr_namespace_name *name);
/* Lets go of its held topics, unless it still awaits a plugin. */
void namespace_let_go(struct ns *ns);

/* Fails, naming it, if `object` has a key that is not in the NULL-terminated `known`. */
plr_status fields_check(const json_t *object, const char *const *known, plr_error *error);
/* Fails unless `clusters` is an array of one or more known clusters, none repeated. */
plr_status clusters_check(const struct broker *broker, const json_t *clusters, plr_error *error);
/* Fails if a topic may not have this many partitions. */
plr_status partitions_check(const struct broker *broker, int64_t count, plr_error *error);
/* Fails unless a name that a client chose is short UTF-8 text with no NUL. It may be empty. */
plr_status label_check(plr_bytes label, const char *what, plr_error *error);
/* Whether `array`, which may be NULL, holds the string. */
bool names_contain(const json_t *array, plr_bytes name);

#endif
