/* Topics in memory: the tables, and each topic's place in them. */
#include "broker/topic.h"

#include "broker/compaction.h"
#include "broker/keyed.h"
#include "broker/producer.h"
#include "broker/rules.h"
#include "broker/subscription.h"
#include "broker/upkeep.h"

#include <plerion/parse.h>

#include <inttypes.h>

/* Stands in for a rule that there was no memory to copy: closed to all, and kept whole. */
static const plr_rule_match unknown_rule = {.size = sizeof unknown_rule, .owner = RULES_HOST};

struct topic *topic_by_id(const struct broker *broker, uint64_t id)
{
    struct topic *topic;
    HASH_FIND(by_id, broker->topics_by_id, &id, sizeof id, topic);
    return topic;
}

plr_status topic_require(const struct broker *broker, plr_topic id, struct topic **topic,
                         plr_error *error)
{
    *topic = topic_by_id(broker, id.id);
    return *topic ? PLR_OK
                  : plr_fail(error, PLR_E_NOT_FOUND, "the topic with id %" PRIu64 " does not exist",
                             id.id);
}

plr_status topic_require_log(const struct broker *broker, plr_topic id, struct topic **topic,
                             plr_error *error)
{
    PLR_TRY(topic_require(broker, id, topic, error));
    if ((*topic)->partition_count)
        return plr_fail(error, PLR_E_UNSUPPORTED, "%s is partitioned: name one of its partitions",
                        (*topic)->name);
    return PLR_OK;
}

struct topic *topic_named(const struct broker *broker, const plr_topic_name *name)
{
    char text[PLR_NAME_MAX + 1];
    size_t len = plr_topic_name_format(name, text, sizeof text);
    struct topic *topic = NULL;
    if (len < sizeof text)
        HASH_FIND(hh, broker->topics, text, len, topic);
    return topic;
}

struct topic *topic_parent_named(const struct broker *broker, const plr_topic_name *name)
{
    plr_topic_name parent = *name;
    parent.local = name->base;
    return topic_named(broker, &parent);
}

plr_topic_name topic_name(const struct topic *topic)
{
    plr_topic_name name;
    plr_topic_name_parse(plr_bytes_at(topic->name, topic->name_len), &name, NULL);
    return name;
}

plr_status topic_name_check(const plr_topic_name *name, plr_error *error)
{
    if (plr_topic_name_format(name, NULL, 0) > PLR_NAME_MAX)
        return plr_fail(error, PLR_E_LIMIT, "a topic's full name may have %d bytes", PLR_NAME_MAX);
    return PLR_OK;
}

static bool add_to_tables(struct broker *broker, struct topic *topic)
{
    HASH_ADD_KEYPTR(hh, broker->topics, topic->name, topic->name_len, topic);
    if (!HASH_ADDED(topic, hh))
        return false;
    HASH_ADD(by_id, broker->topics_by_id, id, sizeof topic->id, topic);
    if (!HASH_ADDED(topic, by_id))
        HASH_DEL(broker->topics, topic);
    return HASH_ADDED(topic, by_id);
}

plr_status topic_add(struct ns *ns, const plr_topic_name *name, uint64_t id, struct topic **added,
                     plr_error *error)
{
    PLR_TRY(topic_name_check(name, error));
    size_t len = plr_topic_name_format(name, NULL, 0);
    struct topic *topic = calloc(1, sizeof *topic + len + 1);
    if (!topic)
        return plr_fail_memory(error);
    plr_topic_name_format(name, topic->name, len + 1);
    topic->name_len = (uint16_t)len;
    topic->local_at = (uint16_t)(len - name->local.len);
    topic->id = id;
    topic->ns = ns;
    topic->partition = name->partition;
    topic->persistent = name->persistent;
    topic->references = 1;
    topic->last_used_at = clock_now(ns->broker->clock);
    topic->first.appended_at = topic->last_used_at;
    topic->tail = topic->end = topic->first;

    if (!add_to_tables(ns->broker, topic)) {
        free(topic);
        return plr_fail_memory(error);
    }
    ns->references++;
    *added = topic;
    return PLR_OK;
}

plr_status topic_reserve_partitions(struct topic *topic, uint32_t count, plr_error *error)
{
    struct topic **partitions = reallocarray(topic->partitions, count, sizeof(struct topic *));
    if (!partitions)
        return plr_fail_memory(error);
    for (uint32_t i = topic->partition_count; i < count; i++)
        partitions[i] = NULL;
    topic->partitions = partitions;
    return PLR_OK;
}

static bool counts_as_ordinary(const struct topic *topic)
{
    return !topic->rule && !topic->partition_count;
}

static void forget_rule(struct topic *topic)
{
    if (topic->rule != &unknown_rule)
        free((void *)topic->rule);
    topic->rule = NULL;
}

static void look_up_rule(struct topic *topic)
{
    plr_topic_name name = topic_name(topic);
    plr_rule_match match = {.size = sizeof match};
    forget_rule(topic);
    if (rules_match(topic_broker(topic), &name, &match)) {
        plr_rule_match *copy = malloc(sizeof *copy);
        topic->rule = copy ? memcpy(copy, &match, sizeof match) : &unknown_rule;
        topic->quota = PLR_OK;
    }
    topic->ns->ordinary_topics += counts_as_ordinary(topic);
    if (topic_is_compacted(topic))
        keyed_attach(topic);
}

static bool stays_local(const struct topic *topic)
{
    return topic->rule && !topic->rule->replicated;
}

void topic_classify(struct topic *topic)
{
    bool was_system = topic->rule, stayed_local = stays_local(topic);
    bool was_compacted = topic_is_compacted(topic);
    topic->ns->ordinary_topics -= counts_as_ordinary(topic);
    look_up_rule(topic);
    upkeep_abandon(topic);
    if (was_compacted != topic_is_compacted(topic))
        compaction_forget(topic);
    access_recheck(topic);
    if (was_system != (topic->rule != NULL))
        agenda_announce_handover(topic);
    else if (stayed_local != stays_local(topic))
        agenda_announce_topic(topic, PLR_TOPIC_CHANGED);
}

void topic_enlist(struct topic *topic)
{
    DL_APPEND(topic->ns->topics, topic);
    look_up_rule(topic);
}

void topic_drop(struct topic *topic)
{
    static const char reason[] = "the topic was deleted";
    struct broker *broker = topic_broker(topic);
    topic->deleted = true;
    topic->watchers = 0;
    topic->parent = NULL;
    producers_evict(topic, PLR_E_NOT_FOUND, reason);
    while (topic->subscriptions)
        subscription_drop(topic->subscriptions, reason);
    compaction_free(topic);
    keyed_stop(topic);
    upkeep_forget(topic);

    if (topic->prev) {
        DL_DELETE(topic->ns->topics, topic);
        topic->ns->ordinary_topics -= counts_as_ordinary(topic);
    }
    broker->held_topics -= topic->held;
    HASH_DEL(broker->topics, topic);
    HASH_DELETE(by_id, broker->topics_by_id, topic);
    topic_release(topic);
}

void topic_release(struct topic *topic)
{
    if (--topic->references)
        return;
    keyed_free(topic);
    forget_rule(topic);
    if (topic->options)
        topic_options_clear(topic->options);
    free(topic->options);
    free(topic->partitions);
    free(topic->recent);
    namespace_release(topic->ns);
    free(topic);
}

int64_t topic_policy(const struct topic *topic, enum policy policy)
{
    if (topic->rule)
        return policy_exemption(policy);
    const struct topic_options *options = (topic->parent ? topic->parent : topic)->options;
    if (options && policy_is_set(&options->policies, policy))
        return options->policies.values[policy];
    return namespace_policy(topic->ns, policy);
}

void topic_describe(const struct topic *topic, plr_topic_info *info)
{
    size_t ns_len = topic->ns->hh.keylen;
    *info = (plr_topic_info){
        .size = sizeof *info,
        .partitions = topic->partition_count,
        .topic.id = topic->id,
        .parent.id = topic->parent ? topic->parent->id : 0,
        .partition = topic->partition,
        .name = plr_bytes_at(topic->name, topic->name_len),
        .ns = plr_bytes_at(topic->name + topic->local_at - 1 - ns_len, ns_len),
        .local = plr_bytes_at(topic->name + topic->local_at, topic->name_len - topic->local_at),
        .first_entry = topic->first.entry,
        .end_entry = topic->end.entry,
        .first_offset = topic->first.offset,
        .end_offset = topic->end.offset,
        .persistent = topic->persistent,
        .system = topic->rule != NULL,
        .terminated = topic->terminated,
        .deduplicate = topic_policy(topic, POLICY_DEDUPLICATION),
        .tail_entry = topic->tail.entry,
        .tail_offset = topic->tail.offset,
    };
}

/* The topic after one that a visitor has seen, and may have deleted. */
static struct topic *following(const struct topic *seen)
{
    if (!seen->deleted)
        return seen->next;
    struct topic *topic = seen->ns->topics;
    while (topic && topic->id < seen->id)
        topic = topic->next;
    return topic;
}

void topic_each(struct ns *ns, const struct actor *actor, uint32_t flags, plr_topic_visitor visit,
                void *context)
{
    for (struct topic *topic = ns->topics, *next; topic; topic = next) {
        next = topic->next;
        if ((topic->rule && !(flags & PLR_LIST_SYSTEM)) ||
            access_check_topic(actor, PLR_ACTION_LOOK_UP, topic, NULL) != PLR_OK)
            continue;
        plr_topic_info info;
        topic_describe(topic_hold(topic), &info);
        next = visit(context, &info) ? following(topic) : NULL;
        topic_release(topic);
    }
}
