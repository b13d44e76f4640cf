/* Clusters and tenants. */
#include "broker/catalog.h"

#include "broker/access.h"
#include "broker/agenda.h"
#include "names/part.h"

#include <plerion/access.h>

plr_status fields_check(const json_t *object, const char *const *known, plr_error *error)
{
    if (object && !json_is_object(object))
        return plr_fail(error, PLR_E_INVALID, "an object was expected");
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        const char *const *name = known;
        while (*name && strcmp(*name, key) != 0)
            name++;
        if (!*name)
            return plr_fail(error, PLR_E_INVALID, "there is no field named %s",
                            name_quote(plr_bytes_of(key)).text);
    }
    return PLR_OK;
}

static plr_bytes text_of(const json_t *string)
{
    return plr_bytes_at(json_string_value(string), json_string_length(string));
}

static size_t names_index(const json_t *array, plr_bytes name)
{
    size_t i = 0;
    while (i < json_array_size(array) && !plr_bytes_equal(text_of(json_array_get(array, i)), name))
        i++;
    return i;
}

bool names_contain(const json_t *array, plr_bytes name)
{
    return names_index(array, name) < json_array_size(array);
}

plr_status label_check(plr_bytes label, const char *what, plr_error *error)
{
    if (label.len > PLR_NAME_MAX)
        return plr_fail(error, PLR_E_LIMIT, "%s may have %d bytes", what, PLR_NAME_MAX);
    if (label.len && (memchr(label.data, 0, label.len) || !plr_bytes_are_utf8(label)))
        return plr_fail(error, PLR_E_INVALID, "%s must be UTF-8 text with no NUL", what);
    return PLR_OK;
}

plr_status clusters_check(const struct broker *broker, const json_t *clusters, plr_error *error)
{
    if (!json_array_size(clusters))
        return plr_fail(error, PLR_E_INVALID, "clusters must be a list of one or more names");
    size_t i;
    const json_t *item, *document;
    json_array_foreach (clusters, i, item) {
        if (!json_is_string(item))
            return plr_fail(error, PLR_E_INVALID, "a cluster's name must be text");
        plr_status status = cluster_find(broker, json_string_value(item), &document, error);
        if (status != PLR_OK)
            return error ? error->status = PLR_E_INVALID : PLR_E_INVALID;
        if (names_index(clusters, text_of(item)) != i)
            return plr_fail(error, PLR_E_INVALID, "cluster %s is named twice",
                            json_string_value(item));
    }
    return PLR_OK;
}

static plr_status find(const json_t *table, const char *kind, plr_bytes name,
                       const json_t **document, plr_error *error)
{
    PLR_TRY(label_check(name, "a name", error));
    PLR_TRY(name_part_check(name, kind, error));
    *document = json_object_getn(table, (const char *)name.data, name.len);
    return *document ? PLR_OK
                     : plr_fail(error, PLR_E_NOT_FOUND, "there is no %s named %.*s", kind,
                                PLR_PRINT(name));
}

/* Sets `*old` to NULL for one that is being created. */
static plr_status find_for_put(const json_t *table, const char *kind, const char *name, bool create,
                               const json_t **old, plr_error *error)
{
    plr_error lookup;
    plr_status status = find(table, kind, plr_bytes_of(name), old, &lookup);
    if (create && status == PLR_OK)
        return plr_fail(error, PLR_E_EXISTS, "%s %s already exists", kind, name);
    if (status == PLR_OK || (create && status == PLR_E_NOT_FOUND))
        return PLR_OK;
    return plr_fail(error, status, "%s", lookup.reason);
}

/* Takes `document`. */
static plr_status put(struct broker *broker, json_t *table, const char *kind, const char *name,
                      json_t *document, plr_error *error)
{
    if (json_object_set_new(table, name, document))
        return plr_fail_memory(error);
    broker_store_meta(broker, kind, name, document);
    return PLR_OK;
}

plr_status cluster_find(const struct broker *broker, const char *name, const json_t **document,
                        plr_error *error)
{
    return find(broker->clusters, "cluster", plr_bytes_of(name), document, error);
}

plr_status cluster_put(struct broker *broker, const char *name, const json_t *document, bool create,
                       plr_error *error)
{
    static const char *const known[] = {"url", "tls_url", "admin_url", "admin_tls_url", NULL};
    const json_t *old;
    PLR_TRY(find_for_put(broker->clusters, "cluster", name, create, &old, error));
    if (!strcmp(name, "global"))
        return plr_fail(error, PLR_E_INVALID,
                        "\"global\" marks old-style names, and is no cluster");
    PLR_TRY(fields_check(document, known, error));

    const char *key;
    const json_t *address;
    json_object_foreach ((json_t *)document, key, address) {
        if (!json_is_string(address) || !strstr(json_string_value(address), "://"))
            return plr_fail(error, PLR_E_INVALID, "%s must be a URL: SCHEME://HOST:PORT", key);
        PLR_TRY(label_check(text_of(address), key, error));
    }
    PLR_TRY(put(broker, broker->clusters, "cluster", name,
                document ? json_deep_copy(document) : json_object(), error));
    agenda_announce(broker, PLR_CLUSTER_CHANGED, name);
    return PLR_OK;
}

plr_status cluster_delete(struct broker *broker, const char *name, plr_error *error)
{
    const json_t *document;
    PLR_TRY(cluster_find(broker, name, &document, error));
    if (!strcmp(name, broker->cluster))
        return plr_fail(error, PLR_E_BUSY, "%s is this host's own cluster", name);

    /* A namespace names only what its tenant does. */
    const char *tenant;
    json_object_foreach (broker->tenants, tenant, document)
        if (names_contain(json_object_get(document, "clusters"), plr_bytes_of(name)))
            return plr_fail(error, PLR_E_BUSY, "tenant %s still names cluster %s", tenant, name);

    broker_store_meta(broker, "cluster", name, NULL);
    agenda_announce(broker, PLR_CLUSTER_CHANGED, name);
    json_object_del(broker->clusters, name);
    return PLR_OK;
}

plr_status tenant_find(const struct broker *broker, plr_bytes name, const json_t **document,
                       plr_error *error)
{
    return find(broker->tenants, "tenant", name, document, error);
}

static bool is_of_tenant(const struct ns *ns, const char *tenant)
{
    return plr_bytes_equal(ns->parts.tenant, plr_bytes_of(tenant));
}

static plr_status check_clusters_in_use(const struct broker *broker, const char *tenant,
                                        const json_t *allowed, plr_error *error)
{
    for (const struct ns *ns = broker->namespaces; ns; ns = ns->hh.next) {
        size_t i;
        const json_t *cluster;
        json_array_foreach (ns->clusters, i, cluster)
            if (is_of_tenant(ns, tenant) && !names_contain(allowed, text_of(cluster)))
                return plr_fail(error, PLR_E_CONFLICT, "namespace %s still uses cluster %s",
                                ns->name, json_string_value(cluster));
    }
    return PLR_OK;
}

static plr_status check_roles(const json_t *roles, plr_error *error)
{
    if (!json_is_array(roles))
        return plr_fail(error, PLR_E_INVALID, "admin_roles must be a list");
    size_t i;
    const json_t *role;
    json_array_foreach (roles, i, role)
        PLR_TRY(role_check(text_of(role), error));
    return PLR_OK;
}

plr_status tenant_put(struct broker *broker, const char *name, const json_t *document, bool create,
                      plr_error *error)
{
    static const char *const known[] = {"clusters", "admin_roles", NULL};
    const json_t *old;
    PLR_TRY(find_for_put(broker->tenants, "tenant", name, create, &old, error));
    PLR_TRY(fields_check(document, known, error));

    const json_t *clusters = json_object_get(document, "clusters");
    const json_t *roles = json_object_get(document, "admin_roles");
    if (clusters) {
        PLR_TRY(clusters_check(broker, clusters, error));
        PLR_TRY(check_clusters_in_use(broker, name, clusters, error));
    }
    if (roles)
        PLR_TRY(check_roles(roles, error));

    json_t *updated = old ? json_deep_copy(old)
                          : json_pack("{s[s] s[]}", "clusters", broker->cluster, "admin_roles");
    if (document && json_object_update_new(updated, json_deep_copy(document))) {
        json_decref(updated);
        return plr_fail_memory(error);
    }
    PLR_TRY(put(broker, broker->tenants, "tenant", name, updated, error));

    for (struct ns *ns = broker->namespaces; roles && ns; ns = ns->hh.next) {
        if (!is_of_tenant(ns, name))
            continue;
        access_recheck_namespace(ns);
        agenda_announce(broker, PLR_NAMESPACE_CHANGED, ns->name);
    }
    return PLR_OK;
}

plr_status tenant_delete(struct broker *broker, const char *name, plr_error *error)
{
    const json_t *document;
    PLR_TRY(tenant_find(broker, plr_bytes_of(name), &document, error));
    for (const struct ns *ns = broker->namespaces; ns; ns = ns->hh.next)
        if (is_of_tenant(ns, name))
            return plr_fail(error, PLR_E_BUSY, "tenant %s still has namespaces, such as %s", name,
                            ns->name);
    broker_store_meta(broker, "tenant", name, NULL);
    json_object_del(broker->tenants, name);
    return PLR_OK;
}

plr_status catalog_bootstrap(struct broker *broker, plr_error *error)
{
    PLR_TRY(cluster_put(broker, broker->cluster, NULL, true, error));
    PLR_TRY(tenant_put(broker, "public", NULL, true, error));
    PLR_TRY(tenant_put(broker, "pulsar", NULL, true, error));
    PLR_TRY(namespace_create(broker, plr_bytes_of("public/default"), NULL, error));
    return namespace_create(broker, plr_bytes_of(SYSTEM_NAMESPACE), NULL, error);
}
