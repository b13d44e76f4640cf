/* Operations on clusters, tenants and namespaces. */
#include "admin/operation.h"

static json_t *named(const char *name, const json_t *document)
{
    json_t *row = json_pack("{ss}", "name", name);
    object_extend(&row, json_deep_copy(document));
    return row;
}

static plr_status return_sorted(struct call *call, json_t *rows)
{
    list_sort(&rows);
    return call_return(call, rows);
}

/* Clusters */

static plr_status list_clusters(struct call *call)
{
    bool in_full = access_check_host(call->broker, call->actor, NULL) == PLR_OK;
    json_t *rows = json_array(), *document;
    const char *name;
    json_object_foreach (call->broker->clusters, name, document) {
        list_add(&rows, in_full ? named(name, document) : json_pack("{ss}", "name", name));
    }
    return return_sorted(call, rows);
}

static plr_status show_cluster(struct call *call)
{
    const char *name = argument_text(call->arguments, "cluster");
    const json_t *document;
    PLR_TRY(cluster_find(call->broker, name, &document, call->error));
    return call_return(call, named(name, document));
}

/* Lays the given addresses over `old`, which is NULL for a new cluster. */
static plr_status put_cluster(struct call *call, const json_t *old)
{
    json_t *document = old ? json_deep_copy(old) : json_object();
    object_extend(&document, call_fields(call, "cluster"));
    if (!document)
        return plr_fail_memory(call->error);

    const char *key;
    json_t *address;
    void *next;
    json_object_foreach_safe (document, next, key, address) {
        if (!json_string_length(address))
            json_object_del(document, key);
    }
    plr_status status = cluster_put(call->broker, argument_text(call->arguments, "cluster"),
                                    document, !old, call->error);
    json_decref(document);
    return status;
}

static plr_status create_cluster(struct call *call)
{
    return put_cluster(call, NULL);
}

static plr_status update_cluster(struct call *call)
{
    const json_t *old;
    PLR_TRY(
        cluster_find(call->broker, argument_text(call->arguments, "cluster"), &old, call->error));
    return put_cluster(call, old);
}

static plr_status delete_cluster(struct call *call)
{
    return cluster_delete(call->broker, argument_text(call->arguments, "cluster"), call->error);
}

/* Tenants */

static plr_status list_tenants(struct call *call)
{
    json_t *rows = json_array(), *document;
    const char *name;
    json_object_foreach (call->broker->tenants, name, document) {
        if (access_check_tenant(call->broker, call->actor, plr_bytes_of(name), NULL) == PLR_OK)
            list_add(&rows, named(name, document));
    }
    return return_sorted(call, rows);
}

static plr_status show_tenant(struct call *call)
{
    const char *name = argument_text(call->arguments, "tenant");
    const json_t *document;
    PLR_TRY(tenant_find(call->broker, plr_bytes_of(name), &document, call->error));
    return call_return(call, named(name, document));
}

static plr_status put_tenant(struct call *call, bool create)
{
    json_t *fields = call_fields(call, "tenant");
    if (!fields)
        return plr_fail_memory(call->error);
    plr_status status = tenant_put(call->broker, argument_text(call->arguments, "tenant"), fields,
                                   create, call->error);
    json_decref(fields);
    return status;
}

static plr_status create_tenant(struct call *call)
{
    return put_tenant(call, true);
}

static plr_status update_tenant(struct call *call)
{
    return put_tenant(call, false);
}

static plr_status delete_tenant(struct call *call)
{
    return tenant_delete(call->broker, argument_text(call->arguments, "tenant"), call->error);
}

/* Namespaces */

static plr_status list_namespaces(struct call *call)
{
    plr_bytes tenant = argument_bytes(call->arguments, "tenant");
    const json_t *document;
    if (tenant.data)
        PLR_TRY(tenant_find(call->broker, tenant, &document, call->error));

    json_t *rows = json_array();
    for (const struct ns *ns = call->broker->namespaces; ns; ns = ns->hh.next) {
        if (tenant.data && !plr_bytes_equal(tenant, ns->parts.tenant))
            continue;
        if (access_check_namespace(call->broker, call->actor, PLR_ACTION_LOOK_UP,
                                   plr_bytes_of(ns->name), NULL) == PLR_OK)
            list_add(&rows, json_pack("{ss sO so}", "name", ns->name, "clusters", ns->clusters,
                                      "topics", count_of(ns->ordinary_topics)));
    }
    return return_sorted(call, rows);
}

static plr_status find_namespace(struct call *call, struct ns **ns)
{
    return namespace_find(call->broker, argument_bytes(call->arguments, "namespace"), ns,
                          call->error);
}

static plr_status show_namespace(struct call *call)
{
    struct ns *ns;
    PLR_TRY(find_namespace(call, &ns));

    json_t *in_force = policies_to_json(&call->broker->defaults);
    object_extend(&in_force, policies_to_json(&ns->policies));
    json_t *shown = namespace_to_json(ns);
    object_set(&shown, "global", json_boolean(ns->parts.global));
    object_set(&shown, "topics", count_of(ns->ordinary_topics));
    object_set(&shown, "policies_in_force", in_force);
    return call_return(call, shown);
}

/* `ns` is NULL for a new one. */
static plr_status put_namespace(struct call *call, struct ns *ns)
{
    json_t *fields = call_fields(call, "namespace");
    if (!fields)
        return plr_fail_memory(call->error);
    plr_bytes name = argument_bytes(call->arguments, "namespace");
    plr_status status = ns ? namespace_update(ns, fields, call->error)
                           : namespace_create(call->broker, name, fields, call->error);
    json_decref(fields);
    return status;
}

static plr_status create_namespace(struct call *call)
{
    return put_namespace(call, NULL);
}

static plr_status update_namespace(struct call *call)
{
    struct ns *ns;
    PLR_TRY(find_namespace(call, &ns));
    return put_namespace(call, ns);
}

static plr_status delete_namespace(struct call *call)
{
    struct ns *ns;
    PLR_TRY(find_namespace(call, &ns));
    return namespace_delete(ns, argument_flag(call->arguments, "force"), call->error);
}

/* clang-format off */
#define CLUSTER {"cluster", ARGUMENT_TEXT, "The cluster's name", .required = true}
#define TENANT {"tenant", ARGUMENT_TEXT, "The tenant's name", .required = true}
#define NAMESPACE \
    {"namespace", ARGUMENT_TEXT, "TENANT/NAME, or TENANT/CLUSTER/NAME", .required = true}
/* clang-format on */

static const struct argument cluster_fields[] = {
    CLUSTER,
    {"url", ARGUMENT_TEXT, .summary = "Where its brokers are reached"},
    {"tls_url", ARGUMENT_TEXT, .summary = "The same, over TLS"},
    {"admin_url", ARGUMENT_TEXT, .summary = "Where its admin API is reached"},
    {"admin_tls_url", ARGUMENT_TEXT, .summary = "The same, over TLS"},
    {0},
};

static const struct argument tenant_fields[] = {
    TENANT,
    {"clusters", ARGUMENT_LIST, .summary = "The clusters that its namespaces may use"},
    {"admin_roles", ARGUMENT_LIST, .summary = "The roles that administer it"},
    {0},
};

static const struct argument namespace_fields[] = {
    NAMESPACE,
    {"clusters", ARGUMENT_LIST, .summary = "The clusters that it is replicated to"},
    POLICY_ARGUMENTS,
    {0},
};

const struct operation catalog_operations[] = {
    {
        .name = "cluster.create",
        .summary = "Name another cluster",
        .arguments = cluster_fields,
        .run = create_cluster,
        .needs = PLR_ACTION_OPERATE,
        .changes = true,
    },
    {
        .name = "cluster.list",
        .summary = "List the clusters",
        .run = list_clusters,
        .needs = PLR_ACTION_LOOK_UP,
        .lists = true,
    },
    {
        .name = "cluster.show",
        .summary = "Show a cluster's addresses",
        .arguments = ARGUMENTS(CLUSTER),
        .run = show_cluster,
        .needs = PLR_ACTION_OPERATE,
    },
    {
        .name = "cluster.update",
        .summary = "Change a cluster's addresses; an empty one is removed",
        .arguments = cluster_fields,
        .run = update_cluster,
        .needs = PLR_ACTION_OPERATE,
        .changes = true,
    },
    {
        .name = "cluster.delete",
        .summary = "Delete a cluster that nothing names",
        .arguments = ARGUMENTS(CLUSTER),
        .run = delete_cluster,
        .needs = PLR_ACTION_OPERATE,
        .changes = true,
    },
    {
        .name = "tenant.create",
        .summary = "Create a tenant, by default on this cluster alone",
        .arguments = tenant_fields,
        .run = create_tenant,
        .needs = PLR_ACTION_OPERATE,
        .changes = true,
    },
    {
        .name = "tenant.list",
        .summary = "List the tenants",
        .run = list_tenants,
        .needs = PLR_ACTION_ADMINISTER,
        .lists = true,
    },
    {
        .name = "tenant.show",
        .summary = "Show a tenant's clusters and admins",
        .arguments = ARGUMENTS(TENANT),
        .run = show_tenant,
        .needs = PLR_ACTION_ADMINISTER,
    },
    {
        .name = "tenant.update",
        .summary = "Replace a tenant's clusters or admins",
        .arguments = tenant_fields,
        .run = update_tenant,
        .needs = PLR_ACTION_OPERATE,
        .changes = true,
    },
    {
        .name = "tenant.delete",
        .summary = "Delete a tenant that has no namespaces",
        .arguments = ARGUMENTS(TENANT),
        .run = delete_tenant,
        .needs = PLR_ACTION_OPERATE,
        .changes = true,
    },
    {
        .name = "namespace.create",
        .summary = "Create a namespace, by default on this cluster alone",
        .arguments = namespace_fields,
        .run = create_namespace,
        .needs = PLR_ACTION_ADMINISTER,
        .changes = true,
    },
    {
        .name = "namespace.list",
        .summary = "List the namespaces",
        .arguments = ARGUMENTS({"tenant", ARGUMENT_TEXT, .summary = "Only this tenant's"}),
        .run = list_namespaces,
        .needs = PLR_ACTION_LOOK_UP,
        .lists = true,
    },
    {
        .name = "namespace.show",
        .summary = "Show a namespace's clusters, policies and grants",
        .arguments = ARGUMENTS(NAMESPACE),
        .run = show_namespace,
        .needs = PLR_ACTION_ADMINISTER,
    },
    {
        .name = "namespace.update",
        .summary = "Change a namespace's clusters, policies or grants",
        .arguments = namespace_fields,
        .run = update_namespace,
        .needs = PLR_ACTION_ADMINISTER,
        .changes = true,
    },
    {
        .name = "namespace.delete",
        .summary = "Delete a namespace, with its system topics",
        .arguments =
            ARGUMENTS(NAMESPACE, {"force", ARGUMENT_FLAG, .summary = "Delete its topics too"}),
        .run = delete_namespace,
        .needs = PLR_ACTION_ADMINISTER,
        .changes = true,
    },
    {0},
};
