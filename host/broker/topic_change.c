/* Finding, creating, changing and deleting topics. */
#include "broker/topic.h"

#include "broker/journal.h"
#include "broker/producer.h"
#include "broker/rules.h"
#include "broker/subscription.h"
#include "names/part.h"

#include <plerion/parse.h>

#include <inttypes.h>
#include <stdio.h>

plr_status partitions_check(const struct broker *broker, int64_t count, plr_error *error)
{
    if (count > broker->limits.partitions)
        return plr_fail(error, PLR_E_LIMIT,
                        "a topic may have %" PRId64 " partitions (host.max_partitions)",
                        broker->limits.partitions);
    return PLR_OK;
}

static plr_status find_home(const struct broker *broker, const plr_topic_name *name, struct ns **ns,
                            plr_error *error)
{
    PLR_TRY(topic_name_check(name, error));
    *ns = namespace_named(broker, &name->ns);
    if (*ns)
        return PLR_OK;
    return plr_fail(error, PLR_E_NOT_FOUND, "there is no namespace named %.*s",
                    PLR_PRINT(name->ns.text));
}

static plr_status refuse_missing(plr_bytes name, const char *why, plr_error *error)
{
    return plr_fail(error, PLR_E_NOT_FOUND, "there is no topic named %s%s", name_quote(name).text,
                    why);
}

plr_status topic_find(const struct broker *broker, plr_bytes text, struct topic **topic,
                      plr_error *error)
{
    plr_topic_name name;
    struct ns *ns;
    PLR_TRY(plr_topic_name_parse(text, &name, error));
    *topic = topic_named(broker, &name);
    if (*topic)
        return PLR_OK;
    PLR_TRY(find_home(broker, &name, &ns, error));
    return refuse_missing(text, "", error);
}

/* `rule` is NULL for ordinary topics. */
static plr_status check_room(const struct ns *ns, const plr_rule_match *rule, uint32_t more,
                             plr_error *error)
{
    const struct broker *broker = ns->broker;
    bool open_to_clients = !rule || rule->clients != PLR_CLIENTS_NONE;
    if (open_to_clients && (int64_t)HASH_COUNT(broker->topics) + more > broker->limits.topics)
        return plr_fail(error, PLR_E_LIMIT,
                        "the host may have %" PRId64 " topics (host.max_total_topics)",
                        broker->limits.topics);
    int64_t limit = namespace_policy(ns, POLICY_MAX_TOPICS);
    if (!rule && limit != POLICY_UNLIMITED && (int64_t)ns->ordinary_topics + more > limit)
        return plr_fail(error, PLR_E_LIMIT, "namespace %s may have %" PRId64 " topics", ns->name,
                        limit);
    return PLR_OK;
}

static plr_status add_partition(struct topic *topic, uint32_t index, plr_error *error)
{
    /* A name that is cut short here is still too long for topic_add. */
    char local[PLR_NAME_MAX + 1];
    snprintf(local, sizeof local, "%s-partition-%" PRIu32, topic->name + topic->local_at, index);
    plr_topic_name name = {.ns = topic->ns->parts,
                           .local = plr_bytes_of(local),
                           .partition = (int32_t)index,
                           .persistent = topic->persistent};
    PLR_TRY(topic_add(topic->ns, &name, topic_broker(topic)->next_topic_id++,
                      &topic->partitions[index], error));
    topic->partitions[index]->parent = topic;
    topic->partitions[index]->terminated = topic->terminated;
    return PLR_OK;
}

/* In memory alone, and all or nothing. */
static plr_status add_partitions(struct topic *topic, uint32_t count, plr_error *error)
{
    PLR_TRY(topic_reserve_partitions(topic, count, error));
    for (uint32_t added = topic->partition_count; added < count; added++) {
        plr_status status = add_partition(topic, added, error);
        if (status == PLR_OK)
            continue;
        while (added > topic->partition_count)
            topic_drop(topic->partitions[--added]);
        return status;
    }
    topic->partition_count = count;
    return PLR_OK;
}

static void publish(struct topic *topic)
{
    topic_enlist(topic);
    topic->held = !topic->rule && namespace_awaits_plugin(topic->ns);
    topic_broker(topic)->held_topics += topic->held;
    topic_store(topic);
    agenda_announce_topic(topic, PLR_TOPIC_CREATED);
}

static plr_status create(struct ns *ns, const plr_topic_name *name, uint32_t partitions,
                         struct topic **created, plr_error *error)
{
    struct broker *broker = ns->broker;
    plr_rule_match rule = {.size = sizeof rule};
    bool system = rules_match(broker, name, &rule);
    PLR_TRY(partitions_check(broker, partitions, error));
    PLR_TRY(check_room(ns, system ? &rule : NULL, partitions ? partitions : 1, error));

    struct topic *topic;
    PLR_TRY(topic_add(ns, name, broker->next_topic_id++, &topic, error));
    plr_status status = partitions ? add_partitions(topic, partitions, error) : PLR_OK;
    if (status != PLR_OK) {
        topic_drop(topic);
        return status;
    }
    publish(topic);
    for (uint32_t i = 0; i < partitions; i++)
        publish(topic->partitions[i]);
    if (created)
        *created = topic;
    return PLR_OK;
}

plr_status topic_create(struct broker *broker, plr_bytes text, uint32_t partitions,
                        struct topic **topic, plr_error *error)
{
    plr_topic_name name;
    struct ns *ns;
    PLR_TRY(plr_topic_name_parse(text, &name, error));
    PLR_TRY(find_home(broker, &name, &ns, error));
    if (topic_named(broker, &name))
        return plr_fail(error, PLR_E_EXISTS, "topic %s already exists", name_quote(text).text);
    if (name.partition >= 0)
        return plr_fail(error, PLR_E_INVALID,
                        "%s is a partition's name: create or grow its partitioned topic",
                        name_quote(text).text);
    return create(ns, &name, partitions, topic, error);
}

/* Opening a partition creates its whole topic, if that is how the policy would make it. */
static plr_status auto_create(struct broker *broker, plr_bytes text, plr_topic_name name,
                              uint32_t flags, struct topic **topic, plr_error *error)
{
    struct ns *ns;
    PLR_TRY(find_home(broker, &name, &ns, error));
    bool system = rules_match(broker, &name, NULL);
    if (!(flags & PLR_OPEN_CREATE))
        return refuse_missing(text, "", error);
    if (!system && !namespace_policy(ns, POLICY_AUTO_CREATE))
        return refuse_missing(text, ", and auto-creation is off", error);

    int64_t partitions =
        system || flags & PLR_OPEN_UNPARTITIONED ? 0 : namespace_policy(ns, POLICY_AUTO_PARTITIONS);
    if (!partitions && flags & PLR_OPEN_PARTITIONED)
        return refuse_missing(text, "", error);
    PLR_TRY(partitions_check(broker, partitions, error));
    int32_t index = name.partition;
    if (index >= 0) {
        plr_bytes unused;
        if (index >= partitions || topic_parent_named(broker, &name) ||
            name_split_partition(name.base, &unused) >= 0)
            return refuse_missing(text, ": no partitioned topic has that partition", error);
        name.local = name.base;
        name.partition = -1;
    }
    PLR_TRY(create(ns, &name, (uint32_t)partitions, topic, error));
    if (index >= 0)
        *topic = (*topic)->partitions[index];
    return PLR_OK;
}

plr_status topic_open(struct broker *broker, const struct actor *actor, plr_bytes text,
                      uint32_t flags, struct topic **topic, plr_error *error)
{
    if (flags & ~(uint32_t)(PLR_OPEN_CREATE | PLR_OPEN_UNPARTITIONED | PLR_OPEN_PARTITIONED))
        return plr_fail(error, PLR_E_UNSUPPORTED, "a flag for opening a topic is unknown");
    plr_topic_name name;
    PLR_TRY(plr_topic_name_parse(text, &name, error));
    *topic = topic_named(broker, &name);
    if (*topic)
        return access_check_topic(actor, PLR_ACTION_LOOK_UP, *topic, error);
    PLR_TRY(access_check_name(broker, actor, PLR_ACTION_LOOK_UP, text, error));
    return auto_create(broker, text, name, flags, topic, error);
}

static plr_status check_whole(const struct topic *topic, plr_error *error)
{
    return topic->parent ? plr_fail(error, PLR_E_CONFLICT, "%s is a partition: name %s instead",
                                    topic->name, topic->parent->name)
                         : PLR_OK;
}

static void with_partitions(struct topic *topic, void (*apply)(struct topic *topic))
{
    for (uint32_t i = 0; i < topic->partition_count; i++)
        apply(topic->partitions[i]);
    apply(topic);
}

plr_status topic_grow(struct topic *topic, uint32_t partitions, plr_error *error)
{
    uint32_t before = topic->partition_count;
    if (!before)
        return plr_fail(error, PLR_E_CONFLICT, "%s is not partitioned", topic->name);
    if (partitions <= before)
        return plr_fail(error, PLR_E_INVALID, "%s already has %" PRIu32 " partitions", topic->name,
                        before);
    PLR_TRY(partitions_check(topic_broker(topic), partitions, error));
    PLR_TRY(check_room(topic->ns, topic->rule, partitions - before, error));
    PLR_TRY(add_partitions(topic, partitions, error));
    topic_store(topic);

    /* Producers may find a new partition before consumers do, so it starts with the subscriptions
     * that clients have on the first. */
    for (uint32_t i = before; i < partitions; i++) {
        publish(topic->partitions[i]);
        for (const struct subscription *model = topic->partitions[0]->subscriptions; model;
             model = model->next)
            if (model->durable && !model->owner &&
                subscription_create(topic->partitions[i], plr_bytes_of(model->name), PLR_EARLIEST,
                                    NULL) != PLR_OK)
                journal_break(topic_broker(topic));
    }
    agenda_announce_topic(topic, PLR_TOPIC_CHANGED);
    return PLR_OK;
}

static void note_update(struct topic *topic)
{
    access_recheck(topic);
    agenda_announce_topic(topic, PLR_TOPIC_CHANGED);
}

plr_status topic_update(struct topic *topic, const json_t *fields, plr_error *error)
{
    static const char *const known[] = {"policies", "grants", "properties", NULL};
    PLR_TRY(fields_check(fields, known, error));
    PLR_TRY(check_whole(topic, error));
    if (topic->rule && json_object_size(json_object_get(fields, "policies")))
        return plr_fail(error, PLR_E_DENIED, "%s is a system topic, and follows its rule alone",
                        topic->name);
    PLR_TRY(topic_set_options(topic, fields, error));
    topic_store(topic);
    with_partitions(topic, note_update);
    return PLR_OK;
}

static bool has_clients(const struct topic *topic)
{
    /* A plugin's own consumers, such as a replicator's, are always there and stop nobody. */
    for (const struct subscription *each = topic->subscriptions; each; each = each->next)
        for (const struct consumer *consumer = each->consumers; consumer; consumer = consumer->next)
            if (consumer->actor->is_client || !consumer->actor->plugin)
                return true;
    for (uint32_t i = 0; i < topic->partition_count; i++)
        if (has_clients(topic->partitions[i]))
            return true;
    return topic->producers != NULL;
}

static void erase(struct topic *topic)
{
    topic_unstore(topic);
    agenda_announce_topic(topic, PLR_TOPIC_DELETED);
    topic_drop(topic);
}

plr_status topic_delete(struct topic *topic, bool force, plr_error *error)
{
    PLR_TRY(check_whole(topic, error));
    if (!force && has_clients(topic))
        return plr_fail(error, PLR_E_BUSY, "%s has producers or consumers", topic->name);
    broker_store_state(topic_broker(topic));
    with_partitions(topic, erase);
    return PLR_OK;
}

static void terminate(struct topic *topic)
{
    if (topic->terminated)
        return;
    topic->terminated = true;
    topic_store(topic);
    agenda_announce_topic(topic, PLR_TOPIC_CHANGED);
}

plr_status topic_terminate(struct topic *topic, plr_error *error)
{
    if (topic->rule)
        return plr_fail(error, PLR_E_DENIED, "%s is a system topic", topic->name);
    with_partitions(topic, terminate);
    return PLR_OK;
}

static void unload(struct topic *topic)
{
    static const char reason[] = "the topic was unloaded";
    producers_evict(topic, PLR_E_AGAIN, reason);
    struct subscription *subscription, *next;
    DL_FOREACH_SAFE (topic->subscriptions, subscription, next)
        consumers_evict(subscription, PLR_E_AGAIN, reason);
}

void topic_unload(struct topic *topic)
{
    with_partitions(topic, unload);
}
