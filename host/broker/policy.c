#include "broker/policy.h"

#include <plerion/helpers.h>

#include <stdio.h>

enum kind { LIMIT, COUNT, FLAG, ACTION };

#define WEEK_SECONDS (INT64_C(7) * 24 * 3600)
/* Any number of seconds up to this is safe to turn into milliseconds. */
#define LARGEST (INT64_C(1) << 52)

static const struct {
    const char *name;
    enum kind kind;
    int64_t built_in;
    bool namespace_only;
} table[POLICY_COUNT] = {
    [POLICY_RETENTION_SECONDS] = {"retention_seconds", LIMIT, WEEK_SECONDS, false},
    [POLICY_RETENTION_BYTES] = {"retention_bytes", LIMIT, POLICY_UNLIMITED, false},
    [POLICY_TTL_SECONDS] = {"ttl_seconds", LIMIT, POLICY_UNLIMITED, false},
    [POLICY_BACKLOG_BYTES] = {"backlog_bytes", LIMIT, POLICY_UNLIMITED, false},
    [POLICY_BACKLOG_ACTION] = {"backlog_action", ACTION, BACKLOG_HOLD, false},
    [POLICY_BACKLOG_SECONDS] = {"backlog_seconds", LIMIT, POLICY_UNLIMITED, false},
    [POLICY_BACKLOG_AGE_ACTION] = {"backlog_age_action", ACTION, BACKLOG_HOLD, false},
    [POLICY_DEDUPLICATION] = {"deduplication", FLAG, false, false},
    [POLICY_AUTO_CREATE] = {"auto_create", FLAG, true, true},
    [POLICY_AUTO_PARTITIONS] = {"auto_partitions", COUNT, 0, true},
    [POLICY_MAX_TOPICS] = {"max_topics", LIMIT, POLICY_UNLIMITED, true},
    [POLICY_MAX_PRODUCERS] = {"max_producers", LIMIT, POLICY_UNLIMITED, false},
    [POLICY_MAX_CONSUMERS] = {"max_consumers", LIMIT, POLICY_UNLIMITED, false},
    [POLICY_MAX_CONSUMERS_PER_SUBSCRIPTION] = {"max_consumers_per_subscription", LIMIT,
                                               POLICY_UNLIMITED, false},
    [POLICY_COMPACTION_BYTES] = {"compaction_bytes", LIMIT, POLICY_UNLIMITED, false},
    [POLICY_IDLE_DELETE_SECONDS] = {"idle_delete_seconds", LIMIT, POLICY_UNLIMITED, false},
};

static const char *const actions[] = {
    [BACKLOG_HOLD] = "hold", [BACKLOG_REFUSE] = "refuse", [BACKLOG_EVICT] = "evict"};

static const char *const expected[] = {[LIMIT] = "a whole number, or -1 for no limit",
                                       [COUNT] = "a whole number",
                                       [FLAG] = "true or false",
                                       [ACTION] = "hold, refuse or evict"};

static int64_t smallest(enum policy policy)
{
    return table[policy].kind == LIMIT ? POLICY_UNLIMITED : 0;
}

static bool parse_action(const char *text, int64_t *value)
{
    for (*value = 0; text && *value <= BACKLOG_EVICT; ++*value)
        if (!strcmp(text, actions[*value]))
            return true;
    return false;
}

static plr_status read_default(struct settings *settings, enum policy policy, int64_t *value,
                               plr_error *error)
{
    char key[64];
    snprintf(key, sizeof key, "host.%s", table[policy].name);
    *value = table[policy].built_in;

    if (table[policy].kind == FLAG) {
        bool flag = *value;
        PLR_TRY(settings_flag(settings, key, &flag, error));
        *value = flag;
        return PLR_OK;
    }
    if (table[policy].kind == ACTION) {
        const char *text = actions[*value];
        settings_text(settings, key, &text);
        return parse_action(text, value)
                   ? PLR_OK
                   : settings_refuse(settings, key, "must be hold, refuse or evict", error);
    }
    return settings_number(settings, key, smallest(policy), LARGEST, value, error);
}

plr_status policies_read_defaults(struct policies *policies, struct settings *settings,
                                  plr_error *error)
{
    policies->set = (1u << POLICY_COUNT) - 1;
    for (enum policy policy = 0; policy < POLICY_COUNT; policy++)
        PLR_TRY(read_default(settings, policy, &policies->values[policy], error));
    return PLR_OK;
}

static bool value_from_json(enum policy policy, const json_t *json, int64_t *value)
{
    switch (table[policy].kind) {
    case FLAG:
        *value = json_is_true(json);
        return json_is_boolean(json);
    case ACTION:
        return parse_action(json_string_value(json), value);
    default:
        *value = json_integer_value(json);
        return json_is_integer(json) && *value >= smallest(policy) && *value <= LARGEST;
    }
}

static plr_status apply(struct policies *policies, const char *name, const json_t *json,
                        bool for_topic, plr_error *error)
{
    enum policy policy = 0;
    while (policy < POLICY_COUNT && strcmp(table[policy].name, name) != 0)
        policy++;
    if (policy == POLICY_COUNT)
        return plr_fail(error, PLR_E_UNSUPPORTED, "there is no policy named \"%s\"", name);
    if (for_topic && table[policy].namespace_only)
        return plr_fail(error, PLR_E_UNSUPPORTED, "%s is a policy of namespaces alone", name);

    policies->set &= ~(1u << policy);
    if (json_is_null(json))
        return PLR_OK;
    if (!value_from_json(policy, json, &policies->values[policy]))
        return plr_fail(error, PLR_E_INVALID, "the policy %s must be %s", name,
                        expected[table[policy].kind]);
    policies->set |= 1u << policy;
    return PLR_OK;
}

plr_status policies_update(struct policies *policies, const json_t *changes, bool for_topic,
                           plr_error *error)
{
    if (changes && !json_is_object(changes))
        return plr_fail(error, PLR_E_INVALID, "policies must be an object of names and values");
    struct policies updated = *policies;
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)changes, name, value)
        PLR_TRY(apply(&updated, name, value, for_topic, error));
    *policies = updated;
    return PLR_OK;
}

json_t *policies_to_json(const struct policies *policies)
{
    json_t *object = json_object();
    for (enum policy policy = 0; policy < POLICY_COUNT; policy++) {
        if (!policy_is_set(policies, policy))
            continue;
        int64_t value = policies->values[policy];
        json_t *json = table[policy].kind == FLAG     ? json_boolean(value)
                       : table[policy].kind == ACTION ? json_string(actions[value])
                                                      : json_integer(value);
        if (json_object_set_new(object, table[policy].name, json)) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

int64_t policy_exemption(enum policy policy)
{
    return table[policy].kind == LIMIT ? POLICY_UNLIMITED : table[policy].built_in;
}
