/* A topic's stored document, under "topic/ID". It has "name" and "kept_since"; and where they are
 * not zero or empty, "partitions", "epoch", "terminated", "held" and the topic's options. */
#include "broker/topic.h"

#include "broker/journal.h"

#include <plerion/parse.h>

#include <inttypes.h>
#include <stdio.h>

enum { MAX_PROPERTIES = 1000 };

struct id_text {
    char text[24];
};

static struct id_text id_text(const struct topic *topic)
{
    struct id_text id;
    snprintf(id.text, sizeof id.text, "%" PRIu64, topic->id);
    return id;
}

void topic_options_clear(struct topic_options *options)
{
    json_decref(options->grants);
    json_decref(options->properties);
}

static plr_status update_properties(json_t *properties, const json_t *changes, plr_error *error)
{
    if (!properties)
        return plr_fail_memory(error);
    if (changes && !json_is_object(changes))
        return plr_fail(error, PLR_E_INVALID, "properties must be an object");
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)changes, name, value) {
        if (!json_is_null(value) && !json_is_string(value))
            return plr_fail(error, PLR_E_INVALID, "a property's value must be text");
        PLR_TRY(label_check(plr_bytes_of(name), "a property's name", error));
        PLR_TRY(label_check(plr_bytes_at(json_string_value(value), json_string_length(value)),
                            "a property's value", error));
        if (json_is_null(value))
            json_object_del(properties, name);
        else if (json_object_set(properties, name, value))
            return plr_fail_memory(error);
    }
    if (json_object_size(properties) > MAX_PROPERTIES)
        return plr_fail(error, PLR_E_LIMIT, "a topic may have %d properties", MAX_PROPERTIES);
    return PLR_OK;
}

plr_status topic_set_options(struct topic *topic, const json_t *fields, plr_error *error)
{
    if (!topic->options && !(topic->options = calloc(1, sizeof *topic->options)))
        return plr_fail_memory(error);
    struct topic_options *old = topic->options, updated = {.policies = old->policies};
    PLR_TRY(policies_update(&updated.policies, json_object_get(fields, "policies"), true, error));
    PLR_TRY(grants_update(old->grants, json_object_get(fields, "grants"), &updated.grants, error));
    updated.properties = old->properties ? json_copy(old->properties) : json_object();
    plr_status status =
        update_properties(updated.properties, json_object_get(fields, "properties"), error);

    topic_options_clear(status == PLR_OK ? old : &updated);
    if (status == PLR_OK)
        *old = updated;
    return status;
}

void topic_store(const struct topic *topic)
{
    const struct topic_options *options = topic->options;
    json_t *document = json_pack("{ss sI}", "name", topic->name, "kept_since",
                                 (json_int_t)topic->first.appended_at);
    int failed = 0;
    if (topic->partition_count)
        failed |= json_object_set_new(document, "partitions", json_integer(topic->partition_count));
    if (topic->epoch)
        failed |= json_object_set_new(document, "epoch", json_integer((json_int_t)topic->epoch));
    if (topic->terminated)
        failed |= json_object_set_new(document, "terminated", json_true());
    if (topic->held)
        failed |= json_object_set_new(document, "held", json_true());
    if (options && options->grants)
        failed |= json_object_update_new(
            document, json_pack("{so sO sO}", "policies", policies_to_json(&options->policies),
                                "grants", options->grants, "properties", options->properties));
    if (failed) {
        json_decref(document);
        document = NULL;
    }
    broker_store_new_meta(topic_broker(topic), "topic", id_text(topic).text, document);
}

void topic_unstore(const struct topic *topic)
{
    broker_store_meta(topic_broker(topic), "topic", id_text(topic).text, NULL);
    journal_add_record(topic_broker(topic),
                       (plr_store_record){.action = PLR_STORE_DROP, .topic = topic->id});
}

plr_status topic_load(struct broker *broker, const char *id_digits, const json_t *document,
                      plr_error *error)
{
    const char *text;
    json_int_t kept_since, epoch = 0;
    int partitions = 0, terminated = 0, held = 0;
    if (json_unpack((json_t *)document, "{ss sI s?i s?I s?b s?b}", "name", &text, "kept_since",
                    &kept_since, "partitions", &partitions, "epoch", &epoch, "terminated",
                    &terminated, "held", &held))
        return plr_fail(error, PLR_E_DAMAGED, "a field is missing or malformed");

    plr_topic_name name;
    PLR_TRY(plr_topic_name_parse(plr_bytes_of(text), &name, error));
    struct ns *ns = namespace_named(broker, &name.ns);
    uint64_t id = strtoull(id_digits, NULL, 10);
    if (!ns || !id || partitions < 0 || topic_named(broker, &name))
        return plr_fail(error, PLR_E_DAMAGED, "%s has no namespace, or is stored twice", text);

    struct topic *topic;
    PLR_TRY(topic_add(ns, &name, id, &topic, error));
    if (id >= broker->next_topic_id)
        broker->next_topic_id = id + 1;
    topic->first.appended_at = kept_since;
    topic->tail = topic->end = topic->first;
    topic->epoch = (uint64_t)epoch;
    topic->terminated = terminated;
    topic->held = held;
    broker->held_topics += topic->held;
    if (partitions)
        PLR_TRY(topic_reserve_partitions(topic, (uint32_t)partitions, error));
    topic->partition_count = (uint32_t)partitions;
    return json_object_get(document, "policies") ? topic_set_options(topic, document, error)
                                                 : PLR_OK;
}

static int by_id(const struct topic *a, const struct topic *b)
{
    return (a->id > b->id) - (a->id < b->id);
}

static plr_status link_partition(struct topic *topic, plr_error *error)
{
    plr_topic_name name = topic_name(topic);
    struct topic *parent = topic_parent_named(topic_broker(topic), &name);
    if (!parent || (uint32_t)topic->partition >= parent->partition_count)
        return plr_fail(error, PLR_E_DAMAGED, "the stored partition %s has no topic", topic->name);
    topic->parent = parent;
    parent->partitions[topic->partition] = topic;
    return PLR_OK;
}

plr_status topics_link(struct broker *broker, plr_error *error)
{
    HASH_SORT(broker->topics, by_id);
    for (struct topic *topic = broker->topics; topic; topic = topic->hh.next) {
        if (topic->partition >= 0)
            PLR_TRY(link_partition(topic, error));
        topic_enlist(topic);
    }
    for (const struct topic *topic = broker->topics; topic; topic = topic->hh.next)
        for (uint32_t i = 0; i < topic->partition_count; i++)
            if (!topic->partitions[i])
                return plr_fail(error, PLR_E_DAMAGED, "partition %" PRIu32 " of %s is not stored",
                                i, topic->name);
    return PLR_OK;
}
