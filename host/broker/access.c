#include "broker/access.h"

#include "broker/producer.h"
#include "broker/rules.h"
#include "broker/subscription.h"
#include "names/part.h"

#include <plerion/parse.h>

struct access {
    bool enforced;
    json_t *super_users, *peer_roles; /* arrays of roles */
    json_t *senders, *receivers;      /* arrays of plugins that may replicate system topics */
};

/* What an action is aimed at. All but the tenant may be missing. */
struct target {
    plr_bytes tenant;
    const struct ns *ns;
    const struct topic *topic; /* whose grants count: never a partition */
    const plr_rule_match *rule;
    plr_bytes name;
};

static const char *const verbs[] = {[PLR_ACTION_PRODUCE] = "produce to",
                                    [PLR_ACTION_CONSUME] = "consume from",
                                    [PLR_ACTION_LOOK_UP] = "use",
                                    [PLR_ACTION_ADMINISTER] = "administer",
                                    [PLR_ACTION_OPERATE] = "operate"};

static plr_status read_list(struct settings *settings, const char *key, json_t **names,
                            plr_error *error)
{
    const char *text = "";
    settings_text(settings, key, &text);
    plr_bytes list = plr_bytes_of(text), item;
    *names = json_array();
    while (settings_list_next(&list, &item)) {
        if (role_check(item, NULL) != PLR_OK)
            return settings_refuse(settings, key, "must be a list of names", error);
        if (json_array_append_new(*names, json_stringn((const char *)item.data, item.len)))
            return plr_fail_memory(error);
    }
    return PLR_OK;
}

plr_status access_open(struct broker *broker, struct settings *settings, plr_error *error)
{
    struct access *access = broker->access = calloc(1, sizeof *access);
    if (!access)
        return plr_fail_memory(error);
    const char *authenticator = "";
    settings_text(settings, "host.authenticator", &authenticator);
    access->enforced = *authenticator;
    PLR_TRY(read_list(settings, "host.super_users", &access->super_users, error));
    PLR_TRY(read_list(settings, "host.peer_roles", &access->peer_roles, error));
    PLR_TRY(read_list(settings, "host.system_topic_senders", &access->senders, error));
    return read_list(settings, "host.system_topic_receivers", &access->receivers, error);
}

void access_close(struct broker *broker)
{
    struct access *access = broker->access;
    if (!access)
        return;
    json_decref(access->super_users);
    json_decref(access->peer_roles);
    json_decref(access->senders);
    json_decref(access->receivers);
    free(access);
}

bool access_is_enforced(const struct broker *broker)
{
    return broker->access->enforced;
}

static bool is_granted(const json_t *grants, const char *role, plr_action action)
{
    const json_t *rights = json_object_get(grants, role);
    return action == PLR_ACTION_LOOK_UP
               ? json_array_size(rights) > 0
               : names_contain(rights,
                               plr_bytes_of(action == PLR_ACTION_PRODUCE ? "produce" : "consume"));
}

static bool role_may(const struct broker *broker, const char *role, plr_action action,
                     const struct target *target)
{
    if (names_contain(broker->access->super_users, plr_bytes_of(role)))
        return true;
    if (action == PLR_ACTION_OPERATE)
        return false;
    const json_t *tenant =
        json_object_getn(broker->tenants, (const char *)target->tenant.data, target->tenant.len);
    if (names_contain(json_object_get(tenant, "admin_roles"), plr_bytes_of(role)))
        return true;
    if (action == PLR_ACTION_ADMINISTER)
        return false;
    return (target->ns && is_granted(target->ns->grants, role, action)) ||
           (target->topic && target->topic->options &&
            is_granted(target->topic->options->grants, role, action));
}

static bool may_replicate(const struct access *access, const struct actor *actor, plr_action action,
                          const plr_rule_match *rule)
{
    if (!rule->replicated || !actor->plugin)
        return false;
    plr_bytes plugin = plr_bytes_of(actor->plugin);
    if (action != PLR_ACTION_PRODUCE && !actor->is_client && names_contain(access->senders, plugin))
        return true;
    return action != PLR_ACTION_CONSUME && names_contain(access->receivers, plugin) &&
           (!actor->is_client || !access->enforced ||
            (actor->role && names_contain(access->peer_roles, plr_bytes_of(actor->role))));
}

static bool rule_lets(const plr_rule_match *rule, const struct actor *actor, plr_action action)
{
    if (action >= PLR_ACTION_ADMINISTER ||
        (actor->plugin && !actor->is_client && !strcmp(actor->plugin, rule->owner)))
        return true;
    return rule->clients >=
           (action == PLR_ACTION_PRODUCE ? PLR_CLIENTS_READ_WRITE : PLR_CLIENTS_READ);
}

static plr_status check(const struct broker *broker, const struct actor *actor, plr_action action,
                        const struct target *target, plr_error *error)
{
    bool needs_role = actor->is_client && broker->access->enforced;
    if ((unsigned)action > PLR_ACTION_OPERATE)
        return plr_fail(error, PLR_E_INVALID, "there is no action %d", action);
    if (needs_role && !actor->role)
        return plr_fail(error, PLR_E_UNAUTHENTICATED, "the client has not authenticated");

    const plr_rule_match *rule = target->rule;
    if (rule && action == PLR_ACTION_LOOK_UP && may_replicate(broker->access, actor, action, rule))
        return PLR_OK;
    if (needs_role && !role_may(broker, actor->role, action, target))
        return plr_fail(error, PLR_E_DENIED, "role %s may not %s %.*s", actor->role, verbs[action],
                        PLR_PRINT(target->name));
    if (rule && !rule_lets(rule, actor, action))
        return plr_fail(error, PLR_E_DENIED,
                        "%.*s is a system topic of %s, which others may not %s",
                        PLR_PRINT(target->name), rule->owner, verbs[action]);
    return PLR_OK;
}

plr_status access_check_host(const struct broker *broker, const struct actor *actor,
                             plr_error *error)
{
    return check(broker, actor, PLR_ACTION_OPERATE,
                 &(struct target){.name = plr_bytes_of("the host")}, error);
}

plr_status access_check_tenant(const struct broker *broker, const struct actor *actor,
                               plr_bytes tenant, plr_error *error)
{
    PLR_TRY(name_part_check(tenant, "tenant", error));
    return check(broker, actor, PLR_ACTION_ADMINISTER,
                 &(struct target){.tenant = tenant, .name = tenant}, error);
}

plr_status access_check_namespace(const struct broker *broker, const struct actor *actor,
                                  plr_action action, plr_bytes ns, plr_error *error)
{
    plr_namespace_name name;
    PLR_TRY(plr_namespace_name_parse(ns, &name, error));
    struct target target = {
        .tenant = name.tenant, .ns = namespace_named(broker, &name), .name = ns};
    return check(broker, actor, action, &target, error);
}

plr_status access_check_name(const struct broker *broker, const struct actor *actor,
                             plr_action action, plr_bytes topic, plr_error *error)
{
    plr_topic_name name;
    plr_rule_match rule = {.size = sizeof rule};
    PLR_TRY(plr_topic_name_parse(topic, &name, error));

    /* In full, as for a topic that exists, so that a refusal does not tell the two apart. */
    char full[PLR_NAME_MAX + 1];
    plr_topic_name_format(&name, full, sizeof full);
    struct target target = {.tenant = name.ns.tenant,
                            .rule = rules_match(broker, &name, &rule) ? &rule : NULL,
                            .name = plr_bytes_of(full)};
    if (broker->access->enforced) {
        target.ns = namespace_named(broker, &name.ns);
        target.topic = (name.partition < 0 ? topic_named : topic_parent_named)(broker, &name);
    }
    return check(broker, actor, action, &target, error);
}

plr_status access_check_topic(const struct actor *actor, plr_action action,
                              const struct topic *topic, plr_error *error)
{
    struct target target = {.tenant = topic->ns->parts.tenant,
                            .ns = topic->ns,
                            .topic = topic->parent ? topic->parent : topic,
                            .rule = topic->rule,
                            .name = plr_bytes_at(topic->name, topic->name_len)};
    return check(topic_broker(topic), actor, action, &target, error);
}

plr_status access_check_replicator(const struct actor *actor, plr_action action,
                                   const struct topic *topic, plr_error *error)
{
    if (!topic->rule)
        return access_check_topic(actor, action, topic, error);
    if (may_replicate(topic_broker(topic)->access, actor, action, topic->rule))
        return PLR_OK;
    return plr_fail(error, PLR_E_DENIED,
                    "the system topic %s replicates only if its rule says so, and %s", topic->name,
                    action == PLR_ACTION_PRODUCE
                        ? "host.system_topic_receivers and host.peer_roles allow it"
                        : "host.system_topic_senders allows it");
}

void access_recheck(struct topic *topic)
{
    static const char reason[] = "the right to this topic was withdrawn";
    struct producer *producer, *next_producer;
    DL_FOREACH_SAFE (topic->producers, producer, next_producer)
        if (producer_check_access(producer, topic, NULL) != PLR_OK)
            producer_evict(producer, PLR_E_DENIED, reason);

    struct subscription *subscription, *next_subscription;
    struct consumer *consumer, *next;
    DL_FOREACH_SAFE (topic->subscriptions, subscription, next_subscription)
        DL_FOREACH_SAFE (subscription->consumers, consumer, next)
            if (consumer_check_access(consumer->actor, consumer->flags, topic, NULL) != PLR_OK)
                consumer_evict(consumer, PLR_E_DENIED, reason);
}

void access_recheck_namespace(struct ns *ns)
{
    for (struct topic *topic = ns->topics; topic; topic = topic->next)
        access_recheck(topic);
}

plr_status role_check(plr_bytes role, plr_error *error)
{
    if (!role.len || role.len > PLR_ROLE_MAX || name_text_fault(role))
        return plr_fail(error, PLR_E_INVALID,
                        "a role is text of 1 to %d bytes, with no control characters",
                        PLR_ROLE_MAX);
    return PLR_OK;
}

static plr_status apply_grant(json_t *grants, const char *role, const json_t *rights,
                              plr_error *error)
{
    PLR_TRY(role_check(plr_bytes_of(role), error));
    size_t known = (size_t)names_contain(rights, plr_bytes_of("produce")) +
                   names_contain(rights, plr_bytes_of("consume"));
    if (!json_is_null(rights) && (!json_is_array(rights) || known != json_array_size(rights)))
        return plr_fail(error, PLR_E_INVALID,
                        "a grant is a list of \"produce\" and \"consume\", each at most once");
    json_object_del(grants, role);
    return known && json_object_set_new(grants, role, json_deep_copy(rights))
               ? plr_fail_memory(error)
               : PLR_OK;
}

plr_status grants_update(const json_t *grants, const json_t *changes, json_t **updated,
                         plr_error *error)
{
    if (changes && !json_is_object(changes))
        return plr_fail(error, PLR_E_INVALID, "grants must be an object of roles and their rights");
    *updated = grants ? json_deep_copy(grants) : json_object();
    if (!*updated)
        return plr_fail_memory(error);

    const char *role;
    const json_t *rights;
    json_object_foreach ((json_t *)changes, role, rights) {
        plr_status status = apply_grant(*updated, role, rights, error);
        if (status != PLR_OK) {
            json_decref(*updated);
            return status;
        }
    }
    return PLR_OK;
}
