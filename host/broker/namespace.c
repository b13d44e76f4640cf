#include "broker/catalog.h"

#include "broker/agenda.h"
#include "broker/rules.h"
#include "broker/topic.h"

#include <plerion/parse.h>

struct ns *namespace_named(const struct broker *broker, const plr_namespace_name *name)
{
    struct ns *ns;
    HASH_FIND(hh, broker->namespaces, name->text.data, name->text.len, ns);
    return ns;
}

plr_status namespace_find(const struct broker *broker, plr_bytes name, struct ns **ns,
                          plr_error *error)
{
    plr_namespace_name parts;
    PLR_TRY(plr_namespace_name_parse(name, &parts, error));
    *ns = namespace_named(broker, &parts);
    return *ns ? PLR_OK
               : plr_fail(error, PLR_E_NOT_FOUND, "there is no namespace named %.*s",
                          PLR_PRINT(name));
}

void namespace_release(struct ns *ns)
{
    if (--ns->references)
        return;
    json_decref(ns->clusters);
    json_decref(ns->grants);
    json_decref(ns->holders);
    free(ns);
}

void namespace_drop(struct ns *ns)
{
    HASH_DEL(ns->broker->namespaces, ns);
    namespace_release(ns);
}

static plr_status add(struct broker *broker, const plr_namespace_name *name, struct ns **added,
                      plr_error *error)
{
    size_t len = name->text.len;
    if (len > PLR_NAME_MAX)
        return plr_fail(error, PLR_E_LIMIT, "a namespace's name may have %d bytes", PLR_NAME_MAX);
    struct ns *ns = calloc(1, sizeof *ns + len + 1);
    if (!ns)
        return plr_fail_memory(error);
    memcpy(ns->name, name->text.data, len);
    plr_namespace_name_parse(plr_bytes_at(ns->name, len), &ns->parts, NULL);
    ns->broker = broker;
    ns->references = 1;
    ns->grants = json_object();
    ns->holders = json_object();

    if (ns->grants && ns->holders)
        HASH_ADD_KEYPTR(hh, broker->namespaces, ns->name, len, ns);
    if (!HASH_ADDED(ns, hh)) {
        namespace_release(ns);
        return plr_fail_memory(error);
    }
    *added = ns;
    return PLR_OK;
}

json_t *namespace_to_json(const struct ns *ns)
{
    return json_pack("{ss so so so}", "name", ns->name, "clusters", json_deep_copy(ns->clusters),
                     "policies", policies_to_json(&ns->policies), "grants",
                     json_deep_copy(ns->grants));
}

static void store(const struct ns *ns)
{
    broker_store_new_meta(ns->broker, "namespace", ns->name,
                          json_pack("{sO so sO sO}", "clusters", ns->clusters, "policies",
                                    policies_to_json(&ns->policies), "grants", ns->grants,
                                    "holders", ns->holders));
}

plr_status namespace_load(struct broker *broker, const char *name, const json_t *document,
                          plr_error *error)
{
    plr_namespace_name parts;
    json_t *clusters, *policies, *grants, *holders;
    PLR_TRY(plr_namespace_name_parse(plr_bytes_of(name), &parts, error));
    if (json_unpack((json_t *)document, "{so so so so}", "clusters", &clusters, "policies",
                    &policies, "grants", &grants, "holders", &holders))
        return plr_fail(error, PLR_E_DAMAGED, "a field is missing");

    struct ns *ns;
    PLR_TRY(add(broker, &parts, &ns, error));
    ns->clusters = json_incref(clusters);
    if (json_object_update(ns->grants, grants) || json_object_update(ns->holders, holders))
        return plr_fail_memory(error);
    return policies_update(&ns->policies, policies, false, error);
}

static plr_status check_clusters(const struct ns *ns, const json_t *clusters, plr_error *error)
{
    const json_t *tenant;
    PLR_TRY(tenant_find(ns->broker, ns->parts.tenant, &tenant, error));
    PLR_TRY(clusters_check(ns->broker, clusters, error));

    size_t i;
    const json_t *item;
    json_array_foreach (clusters, i, item) {
        plr_bytes cluster = plr_bytes_of(json_string_value(item));
        if (!ns->parts.global && !plr_bytes_equal(cluster, ns->parts.cluster))
            return plr_fail(error, PLR_E_INVALID, "the name %s ties it to one cluster", ns->name);
        if (!names_contain(json_object_get(tenant, "clusters"), cluster))
            return plr_fail(error, PLR_E_DENIED, "tenant %.*s is not allowed cluster %.*s",
                            PLR_PRINT(ns->parts.tenant), PLR_PRINT(cluster));
    }
    return PLR_OK;
}

/* In memory alone, and all or nothing. */
static plr_status apply(struct ns *ns, const json_t *fields, plr_error *error)
{
    static const char *const known[] = {"clusters", "policies", "grants", NULL};
    PLR_TRY(fields_check(fields, known, error));
    const json_t *wanted = json_object_get(fields, "clusters");
    if (!wanted)
        wanted = ns->clusters;
    PLR_TRY(check_clusters(ns, wanted, error));

    struct policies policies = ns->policies;
    PLR_TRY(policies_update(&policies, json_object_get(fields, "policies"), false, error));
    if (policy_is_set(&policies, POLICY_AUTO_PARTITIONS))
        PLR_TRY(partitions_check(ns->broker, policies.values[POLICY_AUTO_PARTITIONS], error));

    json_t *grants;
    PLR_TRY(grants_update(ns->grants, json_object_get(fields, "grants"), &grants, error));
    json_t *clusters = json_deep_copy(wanted);
    if (!clusters) {
        json_decref(grants);
        return plr_fail_memory(error);
    }
    json_decref(ns->clusters);
    json_decref(ns->grants);
    ns->clusters = clusters;
    ns->grants = grants;
    ns->policies = policies;
    return PLR_OK;
}

plr_status namespace_create(struct broker *broker, plr_bytes name, const json_t *fields,
                            plr_error *error)
{
    plr_namespace_name parts;
    PLR_TRY(plr_namespace_name_parse(name, &parts, error));
    if (namespace_named(broker, &parts))
        return plr_fail(error, PLR_E_EXISTS, "namespace %.*s already exists", PLR_PRINT(name));

    struct ns *ns;
    PLR_TRY(add(broker, &parts, &ns, error));
    plr_bytes home = parts.global ? plr_bytes_of(broker->cluster) : parts.cluster;
    ns->clusters = json_pack("[s%]", home.data, home.len);
    plr_status status = ns->clusters ? apply(ns, fields, error) : plr_fail_memory(error);
    if (status != PLR_OK) {
        namespace_drop(ns);
        return status;
    }
    store(ns);
    agenda_announce(broker, PLR_NAMESPACE_CREATED, ns->name);
    rules_namespace_created(ns);
    return PLR_OK;
}

plr_status namespace_update(struct ns *ns, const json_t *fields, plr_error *error)
{
    PLR_TRY(apply(ns, fields, error));
    store(ns);
    if (json_object_get(fields, "grants"))
        access_recheck_namespace(ns);
    agenda_announce(ns->broker, PLR_NAMESPACE_CHANGED, ns->name);
    return PLR_OK;
}

static void delete_topics(struct ns *ns, bool system)
{
    /* A topic's partitions come after it, so going backwards meets none that has gone. */
    struct topic *topic = ns->topics ? ns->topics->prev : NULL;
    while (topic) {
        struct topic *older = topic == ns->topics ? NULL : topic->prev;
        if (!topic->parent && (topic->rule != NULL) == system)
            topic_delete(topic, true, NULL);
        topic = older;
    }
}

plr_status namespace_delete(struct ns *ns, bool force, plr_error *error)
{
    if (!strcmp(ns->name, SYSTEM_NAMESPACE))
        return plr_fail(error, PLR_E_DENIED, "%s cannot be deleted", ns->name);
    if (ns->ordinary_topics && !force)
        return plr_fail(error, PLR_E_BUSY, "namespace %s still has %zu topics", ns->name,
                        ns->ordinary_topics);
    delete_topics(ns, false);
    delete_topics(ns, true);
    broker_store_meta(ns->broker, "namespace", ns->name, NULL);
    agenda_announce(ns->broker, PLR_NAMESPACE_DELETED, ns->name);
    namespace_drop(ns);
    return PLR_OK;
}

bool namespace_awaits_plugin(const struct ns *ns)
{
    const struct broker_hooks *hooks = &ns->broker->hooks;
    const char *plugin;
    const json_t *unused;
    json_object_foreach (ns->holders, plugin, unused)
        if (!hooks->is_loaded || !hooks->is_loaded(hooks->context, plugin))
            return true;
    return false;
}

void namespace_let_go(struct ns *ns)
{
    if (!ns->broker->held_topics || namespace_awaits_plugin(ns))
        return;
    for (struct topic *topic = ns->topics; topic; topic = topic->next) {
        if (!topic->held)
            continue;
        topic->held = false;
        ns->broker->held_topics--;
        topic_store(topic);
    }
}

plr_status namespace_hold_new_topics(struct ns *ns, const char *plugin, bool on, plr_error *error)
{
    if (on == (json_object_get(ns->holders, plugin) != NULL))
        return PLR_OK;
    if (on ? json_object_set_new(ns->holders, plugin, json_true())
           : json_object_del(ns->holders, plugin))
        return plr_fail_memory(error);
    store(ns);
    if (!on)
        namespace_let_go(ns);
    return PLR_OK;
}
