/* CreateTopics, CreatePartitions and DeleteTopics. */
#include "apis.h"
#include "configs.h"

enum { BY_DEFAULT = -1 };

struct placement {
    int64_t index;
    struct array brokers;
};

static const struct field placement_fields[] = {
    FIELD(INT32, struct placement, index),
    FIELD(ARRAY, struct placement, brokers, .of = int32_element),
    FIELDS_END,
};

static const struct field new_topic_fields[] = {
    FIELD(STRING, struct errand, name),
    FIELD(INT32, struct errand, partitions),
    FIELD(INT16, struct errand, replicas),
    FIELD(ARRAY, struct errand, assignments, .of = placement_fields),
    FIELD(ARRAY, struct errand, configs, .of = config_fields),
    FIELDS_END,
};

static const struct field create_fields[] = {
    FIELD(ARRAY, struct errands_request, errands, .of = new_topic_fields),
    SKIPPED(INT32, timeout_ms),
    FIELD(INT8, struct errands_request, validate_only),
    FIELDS_END,
};

static const struct field added_placement_fields[] = {
    FIELD(ARRAY, struct placement, brokers, .of = int32_element),
    FIELDS_END,
};

static const struct field grown_topic_fields[] = {
    FIELD(STRING, struct errand, name),
    FIELD(INT32, struct errand, partitions),
    FIELD(ARRAY, struct errand, assignments, .of = added_placement_fields, .nullable = true),
    FIELDS_END,
};

static const struct field grow_fields[] = {
    FIELD(ARRAY, struct errands_request, errands, .of = grown_topic_fields),
    SKIPPED(INT32, timeout_ms),
    FIELD(INT8, struct errands_request, validate_only),
    FIELDS_END,
};

static const struct field delete_fields[] = {
    FIELD(ARRAY, struct errands_request, errands, .of = string_element),
    SKIPPED(INT32, timeout_ms),
    FIELDS_END,
};

static enum error_code check_placements(const struct client *client, struct array placements,
                                        const struct field *fields, int64_t count)
{
    bool sound = !placements.left || placements.left == count;
    struct placement placement = {0};
    while (sound && array_next(&client->request, &placements, fields, &placement)) {
        int64_t broker;
        sound = placement.index >= 0 && placement.index < count &&
                array_next(&client->request, &placement.brokers, int32_element, &broker) &&
                broker == NODE_ID && !placement.brokers.left;
    }
    if (!sound)
        return ERRAND_REFUSE(client, INVALID_REPLICA_ASSIGNMENT,
                             "each new partition must be assigned to broker %d alone", NODE_ID);
    return NO_ERROR;
}

static bool stop_at_once(void *context, const plr_topic_info *topic)
{
    (void)context, (void)topic;
    return false;
}

static enum error_code check_vacant(const struct client *client, plr_bytes name)
{
    plr_topic topic;
    enum error_code error = topic_find(client, name, PLR_ACTION_ADMINISTER, false, &topic);
    if (!error)
        return ERRAND_REFUSE(client, TOPIC_ALREADY_EXISTS, "topic %.*s already exists",
                             PLR_PRINT(name));
    if (error != UNKNOWN_TOPIC_OR_PARTITION)
        return error;
    struct full_name full;
    error = topic_expand(client, name, &full);
    if (!error)
        error = topic_check_new(client, &full);
    if (error)
        return error;
    /* Its namespace must exist. */
    plr_host *host = client->host;
    return topic_error(
        host->topics->each(host, PLR_SELF, full.parts.ns.text, 0, stop_at_once, NULL));
}

/* Even one partition makes a partitioned topic, which alone can gain more. */
static enum error_code prepare_create(const struct client *client, const struct errand *errand,
                                      json_t *arguments)
{
    int64_t count = errand->partitions;
    if (count == BY_DEFAULT)
        count = errand->assignments.left ? errand->assignments.left : 1;
    enum error_code error = check_vacant(client, errand->name);
    if (error)
        return error;
    if (count < 1)
        return ERRAND_REFUSE(client, INVALID_PARTITIONS, "a topic needs at least one partition");
    if (errand->replicas != BY_DEFAULT && errand->replicas != 1)
        return ERRAND_REFUSE(client, INVALID_REPLICATION_FACTOR,
                             "there is one broker, so the replication factor must be 1");

    error = check_placements(client, errand->assignments, placement_fields, count);
    if (!error)
        error = configs_to_policies(client, errand->configs, arguments);
    return error ? error : errand_set(client, arguments, "partitions", json_integer(count));
}

static enum error_code prepare_grow(const struct client *client, const struct errand *errand,
                                    json_t *arguments)
{
    plr_topic topic;
    plr_topic_info info;
    enum error_code error = topic_find(client, errand->name, PLR_ACTION_ADMINISTER, false, &topic);
    if (!error)
        error = topic_error(topic_describe(client->host, topic, &info));
    if (error)
        return error;
    if (info.parent.id)
        return ERRAND_REFUSE(client, INVALID_PARTITIONS, "%.*s is a partition of another topic",
                             PLR_PRINT(errand->name));
    if (!info.partitions)
        return ERRAND_REFUSE(client, INVALID_PARTITIONS,
                             "%.*s was created unpartitioned, and cannot gain partitions",
                             PLR_PRINT(errand->name));
    if (errand->partitions <= info.partitions)
        return ERRAND_REFUSE(client, INVALID_PARTITIONS, "%.*s already has %u partitions",
                             PLR_PRINT(errand->name), info.partitions);

    error = check_placements(client, errand->assignments, added_placement_fields,
                             errand->partitions - info.partitions);
    return error ? error
                 : errand_set(client, arguments, "partitions", json_integer(errand->partitions));
}

/* Kafka deletes a topic whoever is using it. */
static enum error_code prepare_delete(const struct client *client, const struct errand *errand,
                                      json_t *arguments)
{
    plr_topic topic;
    enum error_code error = topic_find(client, errand->name, PLR_ACTION_ADMINISTER, false, &topic);
    return error ? error : errand_set(client, arguments, "force", json_true());
}

static void put_deletion(struct client *client, const struct errand *errand,
                         const struct outcome *outcome)
{
    if (outcome->error)
        client_log_refusal(client, outcome->reason);
    put_string(client, errand->name);
    put(client, INT16, outcome->error);
}

static void put_code_and_reason(struct client *client, const struct errand *errand,
                                const struct outcome *outcome)
{
    put_string(client, errand->name);
    put(client, INT16, outcome->error);
    put_string(client, plr_bytes_of(outcome->reason));
}

static const struct errand_kind creation = {
    .request_fields = create_fields,
    .operation = "topic.create",
    .prepare = prepare_create,
    .put = put_code_and_reason,
};

static const struct errand_kind growth = {
    .request_fields = grow_fields,
    .operation = "topic.grow",
    .prepare = prepare_grow,
    .put = put_code_and_reason,
};

static const struct errand_kind deletion = {
    .request_fields = delete_fields,
    .operation = "topic.delete",
    .prepare = prepare_delete,
    .put = put_deletion,
};

const struct api create_topics_api = {
    .name = "CreateTopics",
    .min_version = 2,
    .max_version = 4,
    .throttle_since = 2,
    .serve = errands_serve,
    .errands = &creation,
};

const struct api create_partitions_api = {
    .name = "CreatePartitions",
    .max_version = 1,
    .throttle_since = 0,
    .serve = errands_serve,
    .errands = &growth,
};

const struct api delete_topics_api = {
    .name = "DeleteTopics",
    .min_version = 1,
    .max_version = 3,
    .throttle_since = 1,
    .serve = errands_serve,
    .errands = &deletion,
};
