#include "configs.h"

#include "apis.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define CLEANUP_POLICY "cleanup.policy"
#define COMPACTION_POLICY "compaction_bytes"

/* The host takes none larger. Clients write such numbers for "never". */
#define LARGEST_POLICY (INT64_C(1) << 52)

enum { RESOURCE_TOPIC = 2, SOURCE_TOPIC = 1, SOURCE_DEFAULT = 5 };
enum { UNLIMITED = -1, COMPACTION_BYTES = 16 * 1024 * 1024, NUMBER_SPACE = 24 };

struct config {
    plr_bytes name, value;
};

/* A number that is a policy in other units, or else a text that cannot be changed. */
struct known_config {
    const char *name;
    const char *policy;
    int64_t per_unit;
    const char *fixed;
};

static const struct known_config known_configs[] = {
    {"retention.ms", .policy = "retention_seconds", .per_unit = 1000},
    {"retention.bytes", .policy = "retention_bytes", .per_unit = 1},
    {"compression.type", .fixed = "producer"},
    {"message.timestamp.type", .fixed = "CreateTime"},
    {"min.insync.replicas", .fixed = "1"},
    {0},
};

const struct field config_fields[] = {
    FIELD(STRING, struct config, name),
    FIELD(STRING, struct config, value, .nullable = true),
    FIELDS_END,
};

static const struct field resource_fields[] = {
    FIELD(INT8, struct errand, resource_type),
    FIELD(STRING, struct errand, name),
    FIELD(ARRAY, struct errand, configs, .of = string_element, .nullable = true),
    FIELDS_END,
};

static const struct field describe_fields[] = {
    FIELD(ARRAY, struct errands_request, errands, .of = resource_fields),
    SKIPPED(INT8, include_synonyms),
    FIELDS_END,
};

static bool is(plr_bytes bytes, const char *text)
{
    return plr_bytes_equal(bytes, plr_bytes_of(text));
}

static bool parse_limit(plr_bytes value, int64_t *limit)
{
    char text[NUMBER_SPACE], *end;
    snprintf(text, sizeof text, "%.*s", PLR_PRINT(value));
    errno = 0;
    *limit = strtoll(text, &end, 10);
    return value.len && end == text + value.len && !errno && *limit >= UNLIMITED;
}

/* Retention spares each key's last record on a compacted topic, so there is no "compact,delete". */
static enum error_code take_cleanup(const struct client *client, plr_bytes value, json_t *policies)
{
    bool compact = is(value, "compact");
    if (!compact && !is(value, "delete"))
        return ERRAND_REFUSE(client, INVALID_CONFIG, CLEANUP_POLICY " must be delete or compact");
    return errand_set(client, policies, COMPACTION_POLICY,
                      json_integer(compact ? COMPACTION_BYTES : UNLIMITED));
}

static enum error_code take_config(const struct client *client, const struct config *config,
                                   json_t *policies)
{
    if (is(config->name, CLEANUP_POLICY))
        return take_cleanup(client, config->value, policies);
    const struct known_config *known = known_configs;
    while (known->name && !is(config->name, known->name))
        known++;
    if (!known->name)
        return ERRAND_REFUSE(client, INVALID_CONFIG, "the config %.*s is not supported",
                             PLR_PRINT(config->name));
    if (known->fixed && !is(config->value, known->fixed))
        return ERRAND_REFUSE(client, INVALID_CONFIG, "%s can only be %s", known->name,
                             known->fixed);
    if (known->fixed)
        return NO_ERROR;

    int64_t limit;
    if (!parse_limit(config->value, &limit))
        return ERRAND_REFUSE(client, INVALID_CONFIG, "%s must be a whole number from -1 up",
                             known->name);
    /* Rounded up, so that nothing goes sooner than was asked. */
    if (limit > 0)
        limit = (limit - 1) / known->per_unit + 1;
    if (limit > LARGEST_POLICY)
        limit = UNLIMITED;
    return errand_set(client, policies, known->policy, json_integer(limit));
}

enum error_code configs_to_policies(const struct client *client, struct array configs,
                                    json_t *arguments)
{
    if (!configs.left)
        return NO_ERROR;
    json_t *policies = json_object();
    enum error_code error = errand_set(client, arguments, "policies", policies);
    for (struct config config;
         !error && array_next(&client->request, &configs, config_fields, &config);)
        error = take_config(client, &config, policies);
    return error;
}

/* One topic's configs, as they are put. */
struct description {
    struct client *client;
    struct array wanted;
    const json_t *own, *in_force; /* policies */
    struct tally configs;
};

static bool is_wanted(const struct description *description, const char *name)
{
    struct array wanted = description->wanted;
    for (plr_bytes key; array_next(&description->client->request, &wanted, string_element, &key);)
        if (is(key, name))
            return true;
    return !description->wanted.left;
}

/* With no `policy` it is read-only. */
static void put_config(struct description *description, const char *name, const char *value,
                       const char *policy)
{
    struct client *client = description->client;
    if (!is_wanted(description, name))
        return;
    tally_add(client, &description->configs);
    put_string(client, plr_bytes_of(name));
    put_string(client, plr_bytes_of(value));
    put(client, INT8, !policy);
    put(client, INT8,
        policy && json_object_get(description->own, policy) ? SOURCE_TOPIC : SOURCE_DEFAULT);
    put(client, INT8, false); /* sensitive */
    put(client, INT32, 0);    /* synonyms */
}

static void put_configs(struct description *description)
{
    for (const struct known_config *known = known_configs; known->name; known++) {
        if (known->fixed) {
            put_config(description, known->name, known->fixed, NULL);
            continue;
        }
        int64_t limit = json_integer_value(json_object_get(description->in_force, known->policy));
        bool limited = limit >= 0 && limit <= INT64_MAX / known->per_unit;
        char text[NUMBER_SPACE];
        snprintf(text, sizeof text, "%" PRId64, limited ? limit * known->per_unit : UNLIMITED);
        put_config(description, known->name, text, known->policy);
    }

    const json_t *threshold = json_object_get(description->in_force, COMPACTION_POLICY);
    put_config(description, CLEANUP_POLICY,
               json_integer_value(threshold) == UNLIMITED ? "delete" : "compact",
               COMPACTION_POLICY);
}

static enum error_code prepare_describe(const struct client *client, const struct errand *errand,
                                        json_t *arguments)
{
    (void)arguments;
    plr_topic topic;
    if (errand->resource_type != RESOURCE_TOPIC)
        return ERRAND_REFUSE(client, INVALID_REQUEST, "only topics have configs");
    return topic_find(client, errand->name, PLR_ACTION_LOOK_UP, false, &topic);
}

static void put_description(struct client *client, const struct errand *errand,
                            const struct outcome *outcome)
{
    put(client, INT16, outcome->error);
    put_string(client, plr_bytes_of(outcome->reason));
    put(client, INT8, errand->resource_type);
    put_string(client, errand->name);
    struct description description = {
        .client = client,
        .wanted = errand->configs,
        .own = json_object_get(outcome->result, "policies"),
        .in_force = json_object_get(outcome->result, "policies_in_force"),
        .configs = put_tally(client),
    };
    if (outcome->result)
        put_configs(&description);
}

static const struct errand_kind describing = {
    .request_fields = describe_fields,
    .operation = "topic.show",
    .prepare = prepare_describe,
    .put = put_description,
};

const struct api describe_configs_api = {
    .name = "DescribeConfigs",
    .min_version = 1,
    .max_version = 2,
    .throttle_since = 0,
    .serve = errands_serve,
    .errands = &describing,
};
