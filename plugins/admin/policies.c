/* Routes for the policies that the host enforces, on namespaces and on topics. */
#include "policies.h"

#define UNLIMITED (-1)
#define MINUTE 60
#define MIB (1 << 20)

/* One of Pulsar's policies, which stands for one or two of the host's. */
struct policy {
    const char *key;      /* in a namespace's policies object */
    const char *names[2]; /* the host's */
    /* A new value, from the host's policies in force. */
    json_t *(*show)(const struct policy *policy, const json_t *in_force);
    /* Adds to `changes`, in the way of object_set. */
    plr_status (*read)(struct call *call, const struct policy *policy, json_t *given,
                       json_t **changes);
};

/* Limits, where Pulsar's zero means none */

static json_t *show_limit(const struct policy *policy, const json_t *in_force)
{
    json_int_t limit = number_at(in_force, policy->names[0]);
    return json_integer(limit == UNLIMITED ? 0 : limit);
}

static plr_status read_limit(struct call *call, const struct policy *policy, json_t *given,
                             json_t **changes)
{
    json_int_t limit;
    PLR_TRY(call_unpack(call, given, "I", &limit));
    if (limit < 0)
        return call_refuse(call, 412, "%s must be zero or more", policy->key);
    object_set(changes, policy->names[0], json_integer(limit ? limit : UNLIMITED));
    return PLR_OK;
}

static json_t *show_flag(const struct policy *policy, const json_t *in_force)
{
    return json_boolean(flag_at(in_force, policy->names[0]));
}

static plr_status read_flag(struct call *call, const struct policy *policy, json_t *given,
                            json_t **changes)
{
    int on;
    PLR_TRY(call_unpack(call, given, "b", &on));
    object_set(changes, policy->names[0], json_boolean(on));
    return PLR_OK;
}

/* Retention */

/* Rounds up, as zero would say that nothing is kept. */
static json_int_t in_units(json_int_t amount, json_int_t unit)
{
    return amount == UNLIMITED ? UNLIMITED : amount / unit + (amount % unit != 0);
}

static json_t *show_retention(const struct policy *policy, const json_t *in_force)
{
    return json_pack("{sI sI}", "retentionTimeInMinutes",
                     in_units(number_at(in_force, policy->names[0]), MINUTE), "retentionSizeInMB",
                     in_units(number_at(in_force, policy->names[1]), MIB));
}

static bool multiply_out(json_int_t *amount, json_int_t unit)
{
    return *amount == UNLIMITED || (*amount >= 0 && !__builtin_mul_overflow(*amount, unit, amount));
}

static plr_status read_retention(struct call *call, const struct policy *policy, json_t *given,
                                 json_t **changes)
{
    json_int_t time = 0, size = 0;
    PLR_TRY(call_unpack(call, given, "{s?I s?I}", "retentionTimeInMinutes", &time,
                        "retentionSizeInMB", &size));
    if (!multiply_out(&time, MINUTE) || !multiply_out(&size, MIB) || !time != !size)
        return call_refuse(call, 412,
                           "retention's time and size must both be 0, to keep nothing, or each be "
                           "a limit or -1");
    object_extend(changes, json_pack("{sI sI}", policy->names[0], time, policy->names[1], size));
    return PLR_OK;
}

/* Auto-creation */

static json_t *show_auto_creation(const struct policy *policy, const json_t *in_force)
{
    json_int_t partitions = number_at(in_force, policy->names[1]);
    json_t *shown =
        json_pack("{sb ss}", "allowAutoTopicCreation", flag_at(in_force, policy->names[0]),
                  "topicType", partitions ? "partitioned" : "non-partitioned");
    if (partitions)
        object_set(&shown, "defaultNumPartitions", json_integer(partitions));
    return shown;
}

static plr_status read_auto_creation(struct call *call, const struct policy *policy, json_t *given,
                                     json_t **changes)
{
    int allowed = false;
    const char *type = "non-partitioned";
    json_int_t partitions = 0;
    PLR_TRY(call_unpack(call, given, "{s?b s?s s?I}", "allowAutoTopicCreation", &allowed,
                        "topicType", &type, "defaultNumPartitions", &partitions));
    if (allowed && strcmp(type, partitions ? "partitioned" : "non-partitioned") != 0)
        return call_refuse(call, 412,
                           "topicType must be \"partitioned\", with defaultNumPartitions, or "
                           "\"non-partitioned\", without");
    object_extend(changes,
                  json_pack("{sb sI}", policy->names[0], allowed, policy->names[1], partitions));
    return PLR_OK;
}

/* Idle deletion */

#define IDLE_MODE "delete_when_no_subscriptions"

static json_t *show_idle_deletion(const struct policy *policy, const json_t *in_force)
{
    json_int_t seconds = number_at(in_force, policy->names[0]);
    return json_pack("{ss sI sb}", "inactiveTopicDeleteMode", IDLE_MODE,
                     "maxInactiveDurationSeconds", seconds == UNLIMITED ? 0 : seconds,
                     "deleteWhileInactive", seconds != UNLIMITED);
}

static plr_status read_idle_deletion(struct call *call, const struct policy *policy, json_t *given,
                                     json_t **changes)
{
    const char *mode = IDLE_MODE;
    json_int_t seconds = 0;
    int deletes = false;
    PLR_TRY(call_unpack(call, given, "{s?s s?I s?b}", "inactiveTopicDeleteMode", &mode,
                        "maxInactiveDurationSeconds", &seconds, "deleteWhileInactive", &deletes));
    if (deletes && strcmp(mode, IDLE_MODE) != 0)
        return call_refuse(call, 405, "Plerion enforces only the mode " IDLE_MODE);
    if (deletes && seconds < 0)
        return call_refuse(call, 412, "maxInactiveDurationSeconds must be zero or more");
    object_set(changes, policy->names[0], json_integer(deletes ? seconds : UNLIMITED));
    return PLR_OK;
}

/* Backlog quotas */

static const struct word quota_actions[] = {
    {"hold", "producer_request_hold"},
    {"refuse", "producer_exception"},
    {"evict", "consumer_backlog_eviction"},
    {0},
};

static bool is_by_age(const struct policy *quota)
{
    return !strcmp(quota->key, "message_age");
}

static json_t *show_quota(const struct policy *quota, const json_t *in_force)
{
    json_int_t limit = number_at(in_force, quota->names[0]);
    return json_pack("{sI sI ss}", "limitSize", is_by_age(quota) ? UNLIMITED : limit, "limitTime",
                     is_by_age(quota) ? limit : UNLIMITED, "policy",
                     their_word(quota_actions, text_at(in_force, quota->names[1])));
}

static plr_status read_quota(struct call *call, const struct policy *quota, json_t *given,
                             json_t **changes)
{
    const char *key = is_by_age(quota)                      ? "limitTime"
                      : json_object_get(given, "limitSize") ? "limitSize"
                                                            : "limit";
    const char *action;
    json_int_t limit;
    PLR_TRY(call_unpack(call, given, "{sI ss}", key, &limit, "policy", &action));
    if (!our_word(quota_actions, action))
        return call_refuse(call, 412, "there is no backlog quota policy \"%s\"", action);
    object_extend(changes, json_pack("{sI ss}", quota->names[0], limit < 0 ? UNLIMITED : limit,
                                     quota->names[1], our_word(quota_actions, action)));
    return PLR_OK;
}

/* The tables */

enum {
    RETENTION,
    TTL,
    DEDUPLICATION,
    AUTO_CREATION,
    MAX_TOPICS,
    MAX_PRODUCERS,
    MAX_CONSUMERS,
    MAX_SUBSCRIBERS,
    COMPACTION,
    IDLE_DELETION,
};

/* clang-format off */
static const struct policy policies[] = {
    [RETENTION] = {"retention_policies", {"retention_seconds", "retention_bytes"},
                   show_retention, read_retention},
    [TTL] = {"message_ttl_in_seconds", {"ttl_seconds"}, show_limit, read_limit},
    [DEDUPLICATION] = {"deduplicationEnabled", {"deduplication"}, show_flag, read_flag},
    [AUTO_CREATION] = {"autoTopicCreationOverride", {"auto_create", "auto_partitions"},
                       show_auto_creation, read_auto_creation},
    [MAX_TOPICS] = {"max_topics_per_namespace", {"max_topics"}, show_limit, read_limit},
    [MAX_PRODUCERS] = {"max_producers_per_topic", {"max_producers"}, show_limit, read_limit},
    [MAX_CONSUMERS] = {"max_consumers_per_topic", {"max_consumers"}, show_limit, read_limit},
    [MAX_SUBSCRIBERS] = {"max_consumers_per_subscription", {"max_consumers_per_subscription"},
                         show_limit, read_limit},
    [COMPACTION] = {"compaction_threshold", {"compaction_bytes"}, show_limit, read_limit},
    [IDLE_DELETION] = {"inactive_topic_policies", {"idle_delete_seconds"},
                       show_idle_deletion, read_idle_deletion},
    {0},
};
/* clang-format on */

#define QUOTAS_KEY "backlog_quota_map"

static const struct policy quotas[] = {
    {"destination_storage", {"backlog_bytes", "backlog_action"}, show_quota, read_quota},
    {"message_age", {"backlog_seconds", "backlog_age_action"}, show_quota, read_quota},
    {0},
};

/* `shown` is a namespace or a topic. With `applied`, what it inherits counts too. */
static bool is_set(const struct policy *policy, const json_t *shown, bool applied)
{
    const json_t *set = json_object_get(shown, "policies");
    return applied || json_object_get(set, policy->names[0]) ||
           json_object_get(set, policy->names[1]);
}

static json_t *value_of(const struct policy *policy, const json_t *shown)
{
    return policy->show(policy, json_object_get(shown, "policies_in_force"));
}

static json_t *show_each(const struct policy *table, const json_t *shown, bool applied)
{
    json_t *values = json_object();
    for (const struct policy *policy = table; policy->key; policy++)
        if (is_set(policy, shown, applied))
            object_set(&values, policy->key, value_of(policy, shown));
    return values;
}

json_t *policies_show(const json_t *ns)
{
    json_t *values = show_each(policies, ns, false);
    object_set(&values, QUOTAS_KEY, show_each(quotas, ns, false));
    return values;
}

static plr_status take_each(struct call *call, const struct policy *table, json_t *object,
                            json_t **changes)
{
    for (const struct policy *policy = table; policy->key; policy++) {
        json_t *given = json_object_get(object, policy->key);
        if (given)
            PLR_TRY(policy->read(call, policy, given, changes));
        json_object_del(object, policy->key);
    }
    return PLR_OK;
}

plr_status policies_take(struct call *call, json_t **taken)
{
    *taken = json_object();
    plr_status status = take_each(call, policies, call->body, taken);
    if (status == PLR_OK)
        status = take_each(call, quotas, json_object_get(call->body, QUOTAS_KEY), taken);
    PLR_TRY(call_keep(call, *taken));
    return status;
}

/* The routes */

static plr_status show_policy(struct call *call)
{
    const struct policy *policy = call->route->detail;
    json_t *shown;
    PLR_TRY(subject_show(call, &shown));
    if (!is_set(policy, shown, call_flag(call, "applied")))
        return PLR_OK;
    return call_reply(call, value_of(policy, shown));
}

/* With no value, it unsets the policy. */
static plr_status change(struct call *call, const struct policy *policy, json_t *value)
{
    json_t *changes = json_object();
    for (size_t i = 0; !value && i < 2 && policy->names[i]; i++)
        object_set(&changes, policy->names[i], json_null());
    plr_status status = value ? policy->read(call, policy, value, &changes) : PLR_OK;
    PLR_TRY(call_keep(call, changes));
    PLR_TRY(status);
    return call_ask(call, subject_updater(call), NULL, "{sO}", "policies", changes);
}

static plr_status change_policy(struct call *call, const struct policy *policy)
{
    if (http_method_is(call->request, "DELETE"))
        return change(call, policy, NULL);
    if (!call->body)
        return call_refuse(call, 400, "the request needs a body; DELETE unsets a policy");
    return change(call, policy, call->body);
}

static plr_status set_policy(struct call *call)
{
    return change_policy(call, call->route->detail);
}

static plr_status set_topic_ttl(struct call *call)
{
    json_int_t seconds;
    PLR_TRY(call_number(call, call->query, "messageTTL", &seconds));
    json_t *value = json_integer(seconds);
    PLR_TRY(call_keep(call, value));
    return change(call, &policies[TTL], value);
}

static plr_status show_quotas(struct call *call)
{
    json_t *shown;
    PLR_TRY(subject_show(call, &shown));
    return call_reply(call, show_each(quotas, shown, call_flag(call, "applied")));
}

static plr_status set_quota(struct call *call)
{
    const char *type = call_query(call, "backlogQuotaType");
    for (const struct policy *quota = quotas; quota->key; quota++)
        if (!type || !strcmp(type, quota->key))
            return change_policy(call, quota);
    return call_refuse(call, 412, "backlogQuotaType must be destination_storage or message_age");
}

/* clang-format off */
#define POLICY_ROUTES(setter, resource, path, which) \
    {"GET", resource, path, show_policy, .detail = &policies[which]}, \
    {setter, resource, path, set_policy, .detail = &policies[which]}, \
    {"DELETE", resource, path, set_policy, .detail = &policies[which]}
/* clang-format on */

const struct route policy_routes[] = {
    POLICY_ROUTES("POST", AT_NAMESPACE, "/retention", RETENTION),
    POLICY_ROUTES("POST", AT_NAMESPACE, "/messageTTL", TTL),
    POLICY_ROUTES("POST", AT_NAMESPACE, "/deduplication", DEDUPLICATION),
    POLICY_ROUTES("POST", AT_NAMESPACE, "/autoTopicCreation", AUTO_CREATION),
    POLICY_ROUTES("POST", AT_NAMESPACE, "/maxTopicsPerNamespace", MAX_TOPICS),
    POLICY_ROUTES("POST", AT_NAMESPACE, "/maxProducersPerTopic", MAX_PRODUCERS),
    POLICY_ROUTES("POST", AT_NAMESPACE, "/maxConsumersPerTopic", MAX_CONSUMERS),
    POLICY_ROUTES("POST", AT_NAMESPACE, "/maxConsumersPerSubscription", MAX_SUBSCRIBERS),
    POLICY_ROUTES("PUT", AT_NAMESPACE, "/compactionThreshold", COMPACTION),
    POLICY_ROUTES("POST", AT_NAMESPACE, "/inactiveTopicPolicies", IDLE_DELETION),
    {"GET", AT_NAMESPACE, "/backlogQuotaMap", .handle = show_quotas},
    {"POST", AT_NAMESPACE, "/backlogQuota", .handle = set_quota},
    {"DELETE", AT_NAMESPACE, "/backlogQuota", .handle = set_quota},

    POLICY_ROUTES("POST", AT_TOPIC, "/retention", RETENTION),
    POLICY_ROUTES("POST", AT_TOPIC, "/deduplicationEnabled", DEDUPLICATION),
    POLICY_ROUTES("POST", AT_TOPIC, "/maxProducers", MAX_PRODUCERS),
    POLICY_ROUTES("POST", AT_TOPIC, "/maxConsumers", MAX_CONSUMERS),
    POLICY_ROUTES("POST", AT_TOPIC, "/maxConsumersPerSubscription", MAX_SUBSCRIBERS),
    POLICY_ROUTES("POST", AT_TOPIC, "/compactionThreshold", COMPACTION),
    POLICY_ROUTES("POST", AT_TOPIC, "/inactiveTopicPolicies", IDLE_DELETION),
    {"GET", AT_TOPIC, "/messageTTL", show_policy, .detail = &policies[TTL]},
    {"POST", AT_TOPIC, "/messageTTL", .handle = set_topic_ttl},
    {"DELETE", AT_TOPIC, "/messageTTL", set_policy, .detail = &policies[TTL]},
    {"GET", AT_TOPIC, "/backlogQuotaMap", .handle = show_quotas},
    {"POST", AT_TOPIC, "/backlogQuota", .handle = set_quota},
    {"DELETE", AT_TOPIC, "/backlogQuota", .handle = set_quota},
    {0},
};
