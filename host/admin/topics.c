/* Operations on topics. */
#include "admin/stats.h"
#include "broker/compaction.h"
#include "broker/rules.h"

#include <plerion/parse.h>

#define DEFAULT_NAMESPACE "public/default"

static json_t *topic_row(const struct topic *topic)
{
    return json_pack("{ss so ss? sb sb}", "name", topic->name, "partitions",
                     count_of(topic->partition_count), "partition_of",
                     topic->parent ? topic->parent->name : NULL, "persistent", topic->persistent,
                     "system", topic->rule != NULL);
}

static plr_status list_topics(struct call *call)
{
    const char *name = argument_text(call->arguments, "namespace");
    bool system = argument_flag(call->arguments, "system");
    struct ns *ns;
    PLR_TRY(namespace_find(call->broker, plr_bytes_of(name ? name : DEFAULT_NAMESPACE), &ns,
                           call->error));

    json_t *rows = json_array();
    const struct topic *topic;
    DL_FOREACH (ns->topics, topic) {
        if ((system || !topic->rule) && call_may_see(call, topic))
            list_add(&rows, topic_row(topic));
    }
    list_sort(&rows);
    return call_return(call, rows);
}

static json_t *copy_or_empty(const json_t *object)
{
    return object ? json_deep_copy(object) : json_object();
}

static json_t *policies_in_force(const struct topic *topic)
{
    struct policies policies = topic_broker(topic)->defaults;
    for (enum policy policy = 0; policy < POLICY_COUNT; policy++)
        policies.values[policy] = topic_policy(topic, policy);
    return policies_to_json(&policies);
}

static plr_status show_topic(struct call *call)
{
    struct topic *topic;
    PLR_TRY(call_topic(call, &topic));

    const struct topic_options *options =
        topic->options ? topic->options : &(struct topic_options){0};
    json_t *shown = topic_row(topic);
    object_set(&shown, "partition", json_integer(topic->partition));
    object_set(&shown, "id", count_of(topic->id));
    object_set(&shown, "terminated", json_boolean(topic->terminated));
    if (!topic->partition_count)
        object_extend(&shown, topic_extent(topic));
    object_set(&shown, "properties", copy_or_empty(options->properties));
    object_set(&shown, "policies", policies_to_json(&options->policies));
    object_set(&shown, "policies_in_force", policies_in_force(topic));

    /* Who else may use a topic is its admins' business. */
    if (access_check_tenant(call->broker, call->actor, topic->ns->parts.tenant, NULL) == PLR_OK) {
        object_set(&shown, "grants", copy_or_empty(options->grants));
        object_set(&shown, "namespace_grants", copy_or_empty(topic->ns->grants));
    }
    return call_return(call, shown);
}

static plr_status apply_fields(struct call *call, struct topic *topic)
{
    json_t *fields = call_fields(call, "topic");
    if (!fields)
        return plr_fail_memory(call->error);
    json_object_del(fields, "partitions");
    plr_status status =
        json_object_size(fields) ? topic_update(topic, fields, call->error) : PLR_OK;
    json_decref(fields);
    return status;
}

/* Cut to a count that is still past any limit, so that the broker words the refusal. */
static uint32_t partitions_wanted(const struct call *call)
{
    uint64_t count = argument_number(call->arguments, "partitions");
    return count > UINT32_MAX ? UINT32_MAX : (uint32_t)count;
}

static plr_status create_topic(struct call *call)
{
    plr_bytes text = argument_bytes(call->arguments, "topic");
    plr_topic_name name;
    plr_rule_match rule = {.size = sizeof rule};
    PLR_TRY(plr_topic_name_parse(text, &name, call->error));
    if (rules_match(call->broker, &name, &rule) && !call_acts_for(call, rule.owner))
        return plr_fail(call->error, PLR_E_DENIED,
                        "%.*s is a system topic, which only the operator may create",
                        PLR_PRINT(text));

    struct topic *topic;
    PLR_TRY(topic_create(call->broker, text, partitions_wanted(call), &topic, call->error));
    plr_status status = apply_fields(call, topic);
    if (status != PLR_OK)
        topic_delete(topic, true, NULL);
    return status;
}

static plr_status update_topic(struct call *call)
{
    struct topic *topic;
    PLR_TRY(call_topic(call, &topic));
    return apply_fields(call, topic);
}

static plr_status grow_topic(struct call *call)
{
    struct topic *topic;
    PLR_TRY(call_topic(call, &topic));
    return topic_grow(topic, partitions_wanted(call), call->error);
}

static plr_status delete_topic(struct call *call)
{
    struct topic *topic;
    PLR_TRY(call_topic(call, &topic));
    return topic_delete(topic, argument_flag(call->arguments, "force"), call->error);
}

static plr_status show_stats(struct call *call)
{
    struct topic *topic;
    PLR_TRY(call_topic(call, &topic));
    return call_return(call, topic_stats(topic, argument_flag(call->arguments, "per_partition")));
}

static plr_status unload_topic(struct call *call)
{
    struct topic *topic;
    PLR_TRY(call_topic(call, &topic));
    topic_unload(topic);
    return PLR_OK;
}

/* The answer waits for the entries that were accepted, so it counts them too. */
static plr_status terminate_topic(struct call *call)
{
    struct topic *topic;
    PLR_TRY(call_topic(call, &topic));
    PLR_TRY(topic_terminate(topic, call->error));

    json_t *rows = json_array();
    for (uint32_t i = 0; i < topic_part_count(topic); i++) {
        const struct topic *part = topic_part(topic, i);
        list_add(&rows,
                 json_pack("{ss so si so}", "name", part->name, "id", count_of(part->id),
                           "partition", part->partition, "end_entry", count_of(part->tail.entry)));
    }
    return call_return(call, rows);
}

static bool is_compacting(const struct topic *part)
{
    return part->compaction && part->compaction->running;
}

static plr_status compact_topic(struct call *call)
{
    struct topic *topic;
    PLR_TRY(call_topic(call, &topic));
    for (uint32_t i = 0; i < topic_part_count(topic); i++)
        if (is_compacting(topic_part(topic, i)))
            return plr_fail(call->error, PLR_E_BUSY, "%s is being compacted", topic->name);
    for (uint32_t i = 0; i < topic_part_count(topic); i++)
        PLR_TRY(compaction_start(topic_part(topic, i), call->error));
    return PLR_OK;
}

static plr_status show_compaction(struct call *call)
{
    struct topic *topic;
    PLR_TRY(call_topic(call, &topic));

    bool running = false, has_run = false;
    const char *failure = NULL;
    for (uint32_t i = 0; i < topic_part_count(topic); i++) {
        const struct topic *part = topic_part(topic, i);
        running |= is_compacting(part);
        has_run |= part->compaction != NULL;
        if (part->compaction && part->compaction->last_failure)
            failure = part->compaction->last_failure;
    }
    const char *state = running ? "running" : failure ? "failed" : has_run ? "done" : "not-run";
    return call_return(call,
                       json_pack("{ss so}", "state", state, "failure", text_or_null(failure)));
}

/* clang-format off */
#define TOPIC_FIELDS \
    POLICY_ARGUMENTS, \
    {"properties", ARGUMENT_TEXT_MAP, .summary = "Notes of your own"}
/* clang-format on */

const struct operation topic_operations[] = {
    {
        .name = "topic.list",
        .summary = "List a namespace's topics and their partitions",
        .arguments =
            ARGUMENTS({"namespace", ARGUMENT_TEXT, .summary = "By default " DEFAULT_NAMESPACE},
                      {"system", ARGUMENT_FLAG, .summary = "List system topics too"}),
        .run = list_topics,
        .needs = PLR_ACTION_LOOK_UP,
        .lists = true,
    },
    {
        .name = "topic.create",
        .summary = "Create a topic",
        .arguments = ARGUMENTS(
            TOPIC_ARGUMENT,
            {"partitions", ARGUMENT_NUMBER, .summary = "How many; by default it is unpartitioned"},
            TOPIC_FIELDS),
        .run = create_topic,
        .needs = PLR_ACTION_ADMINISTER,
        .changes = true,
    },
    {
        .name = "topic.show",
        .summary = "Show a topic's extent, policies and grants",
        .arguments = ARGUMENTS(TOPIC_ARGUMENT),
        .run = show_topic,
        .needs = PLR_ACTION_LOOK_UP,
    },
    {
        .name = "topic.update",
        .summary = "Change a topic's policies, grants or properties",
        .arguments = ARGUMENTS(TOPIC_ARGUMENT, TOPIC_FIELDS),
        .run = update_topic,
        .needs = PLR_ACTION_ADMINISTER,
        .changes = true,
    },
    {
        .name = "topic.grow",
        .summary = "Add partitions to a partitioned topic",
        .arguments = ARGUMENTS(TOPIC_ARGUMENT, {"partitions", ARGUMENT_NUMBER,
                                                "How many it is to have", .required = true}),
        .run = grow_topic,
        .needs = PLR_ACTION_ADMINISTER,
        .changes = true,
    },
    {
        .name = "topic.delete",
        .summary = "Delete a topic, with its entries and subscriptions",
        .arguments = ARGUMENTS(TOPIC_ARGUMENT, {"force", ARGUMENT_FLAG,
                                                .summary = "Close its producers and consumers"}),
        .run = delete_topic,
        .needs = PLR_ACTION_ADMINISTER,
        .changes = true,
    },
    {
        .name = "topic.stats",
        .summary = "Show a topic's traffic, producers, subscriptions and consumers",
        .arguments = ARGUMENTS(TOPIC_ARGUMENT, {"per_partition", ARGUMENT_FLAG,
                                                .summary = "Show each partition's as well"}),
        .run = show_stats,
        .needs = PLR_ACTION_LOOK_UP,
    },
    {
        .name = "topic.unload",
        .summary = "Close a topic's producers and consumers, inviting them back",
        .arguments = ARGUMENTS(TOPIC_ARGUMENT),
        .run = unload_topic,
        .needs = PLR_ACTION_ADMINISTER,
        .changes = true,
    },
    {
        .name = "topic.terminate",
        .summary = "Make a topic take no more entries, for good",
        .arguments = ARGUMENTS(TOPIC_ARGUMENT),
        .run = terminate_topic,
        .needs = PLR_ACTION_ADMINISTER,
        .changes = true,
    },
    {
        .name = "topic.compact",
        .summary = "Start compacting a topic by key",
        .arguments = ARGUMENTS(TOPIC_ARGUMENT),
        .run = compact_topic,
        .needs = PLR_ACTION_ADMINISTER,
        .changes = true,
    },
    {
        .name = "topic.compaction",
        .summary = "Show how a topic's latest compaction went",
        .arguments = ARGUMENTS(TOPIC_ARGUMENT),
        .run = show_compaction,
        .needs = PLR_ACTION_LOOK_UP,
    },
    {0},
};
