#include "admin/stats.h"

#include "broker/compaction.h"
#include "broker/producer.h"
#include "broker/subscription.h"

/* A cursor can have a span for every other entry. */
#define SPANS_SHOWN 1000

static const char *const producer_modes[] = {
    [PLR_PRODUCE_SHARED] = "shared",
    [PLR_PRODUCE_EXCLUSIVE] = "exclusive",
    [PLR_PRODUCE_WAIT] = "wait",
    [PLR_PRODUCE_FENCE] = "fence",
};

static const char *const subscription_types[] = {
    [PLR_SUBSCRIBE_EXCLUSIVE] = "exclusive",
    [PLR_SUBSCRIBE_SHARED] = "shared",
    [PLR_SUBSCRIBE_FAILOVER] = "failover",
    [PLR_SUBSCRIBE_KEY_SHARED] = "key-shared",
};

static void add_count(json_t **object, const char *key, uint64_t count)
{
    object_set(object, key, count_of(argument_number(*object, key) + count));
}

/* What producers and consumers have in common. */
static json_t *client_row(const char *name, const struct topic *part, const struct actor *actor,
                          int64_t opened_at, struct traffic traffic, const char *details)
{
    json_t *row = json_object();
    object_set(&row, "name", text_or_null(name));
    object_set(&row, "partition", json_integer(part->partition));
    object_set(&row, "plugin", text_or_null(actor->plugin));
    object_set(&row, "address", text_or_null(actor->address));
    object_set(&row, "opened_at", json_integer(opened_at));
    object_set(&row, "records", count_of(traffic.records));
    object_set(&row, "bytes", count_of(traffic.bytes));

    json_t *parsed = details ? json_loads(details, 0, NULL) : NULL;
    object_set(&row, "details", parsed ? parsed : json_object());
    return row;
}

static void add_producers(json_t **rows, const struct topic *part)
{
    const struct producer *producer;
    DL_FOREACH (part->producers, producer) {
        json_t *row = client_row(producer->name, part, producer->actor, producer->opened_at,
                                 producer->traffic, producer->details);
        object_set(&row, "mode", json_string(producer_modes[producer->mode]));
        object_set(&row, "active", json_boolean(!producer->waiting));
        object_set(&row, "replicator", json_boolean(producer->replicator));
        list_add(rows, row);
    }
}

static json_t *consumer_row(const struct consumer *consumer)
{
    const struct subscription *subscription = consumer->subscription;
    bool standby = subscription->type == PLR_SUBSCRIBE_FAILOVER && subscription->active != consumer;
    json_t *row = client_row(consumer->name, subscription->topic, consumer->actor,
                             consumer->opened_at, consumer->traffic, consumer->details);
    object_set(&row, "active", json_boolean(!standby));
    object_set(&row, "paused", json_boolean(consumer->paused));
    object_set(&row, "priority", json_integer(consumer->priority));
    object_set(&row, "permits",
               consumer->flags & PLR_CONSUME_UNMETERED ? json_null()
                                                       : json_integer(consumer->permits));
    object_set(&row, "unacked", count_of(consumer_unacked(consumer)));
    return row;
}

static json_t *cursor_stats(const struct subscription *subscription)
{
    const struct cursor *cursor = &subscription->cursor;
    json_t *ranges = json_array();
    for (size_t i = 0; i < cursor->count && i < SPANS_SHOWN; i++)
        if (!cursor->spans[i].wanted)
            list_add(&ranges, json_pack("[oo]", count_of(cursor->spans[i].first),
                                        count_of(cursor->spans[i].end)));
    return json_pack("{so so so}", "first_unacked", count_of(cursor->floor), "read_position",
                     count_of(subscription_read_position(subscription)), "acked_ranges", ranges);
}

static json_t *empty_subscription_row(const struct subscription *subscription)
{
    return json_pack("{so sn sb so sn si si si si si s[]}", "name",
                     text_or_null(subscription->name), "type", "durable", subscription->durable,
                     "private_to", text_or_null(subscription->owner), "stalled", "backlog", 0,
                     "delayed", 0, "unacked", 0, "records_out", 0, "bytes_out", 0, "consumers");
}

/* Adds one part's share to a subscription's row. */
static void add_share(json_t **row, const struct subscription *subscription)
{
    add_count(row, "backlog", subscription_backlog(subscription));
    add_count(row, "delayed", subscription_delayed(subscription));
    add_count(row, "records_out", subscription->traffic.records);
    add_count(row, "bytes_out", subscription->traffic.bytes);
    if (subscription->consumers)
        object_set(row, "type", json_string(subscription_types[subscription->type]));
    if (subscription->stalled)
        object_set(row, "stalled", text_or_null(subscription->stalled));

    json_t *consumers = json_incref(json_object_get(*row, "consumers"));
    const struct consumer *consumer;
    DL_FOREACH (subscription->consumers, consumer) {
        add_count(row, "unacked", consumer_unacked(consumer));
        list_add(&consumers, consumer_row(consumer));
    }
    object_set(row, "consumers", consumers);
}

/* `by_name` has the rows that earlier parts began. A nameless subscription has a row to itself. */
static void add_subscription(json_t **rows, json_t *by_name,
                             const struct subscription *subscription, bool with_cursor)
{
    json_t *begun = json_object_get(by_name, subscription->name);
    json_t *row = begun ? json_incref(begun) : empty_subscription_row(subscription);
    add_share(&row, subscription);
    if (with_cursor)
        object_set(&row, "cursor", cursor_stats(subscription));
    if (begun && row) {
        json_decref(row);
        return;
    }
    if (*subscription->name && json_object_set_nocheck(by_name, subscription->name, row)) {
        json_decref(row);
        row = NULL;
    }
    list_add(rows, row);
}

json_t *subscription_stats(struct topic *topic)
{
    json_t *rows = json_array(), *by_name = json_object();
    for (uint32_t i = 0; i < topic_part_count(topic); i++) {
        const struct subscription *subscription;
        DL_FOREACH (topic_part(topic, i)->subscriptions, subscription) {
            add_subscription(&rows, by_name, subscription, !topic->partition_count);
        }
    }
    json_decref(by_name);
    list_sort(&rows);
    return rows;
}

json_t *topic_extent(const struct topic *topic)
{
    return json_pack("{so so so so so}", "first_entry", count_of(topic->first.entry), "end_entry",
                     count_of(topic->end.entry), "first_offset", count_of(topic->first.offset),
                     "end_offset", count_of(topic->end.offset), "compacted_until",
                     count_of(topic->compaction ? topic->compaction->horizon : 0));
}

static void add_totals(json_t **stats, const struct topic *part)
{
    add_count(stats, "records_in", part->in.records);
    add_count(stats, "bytes_in", part->in.bytes);
    add_count(stats, "records_out", part->out.records);
    add_count(stats, "bytes_out", part->out.bytes);
    add_count(stats, "entries", part->end.entry - part->first.entry);
    add_count(stats, "stored_bytes", topic_stored_bytes(part));
    add_count(stats, "backlog_bytes", topic_backlog_bytes(part));
}

json_t *topic_stats(struct topic *topic, bool per_partition)
{
    json_t *stats = json_pack("{ss so so sb sb sb}", "name", topic->name, "id", count_of(topic->id),
                              "partitions", count_of(topic->partition_count), "system",
                              topic->rule != NULL, "terminated", topic->terminated, "deduplication",
                              topic_policy(topic, POLICY_DEDUPLICATION) != 0);
    json_t *producers = json_array();
    for (uint32_t i = 0; i < topic_part_count(topic); i++) {
        add_totals(&stats, topic_part(topic, i));
        add_producers(&producers, topic_part(topic, i));
    }
    if (!topic->partition_count)
        object_extend(&stats, topic_extent(topic));
    object_set(&stats, "producers", producers);
    object_set(&stats, "subscriptions", subscription_stats(topic));

    if (per_partition) {
        json_t *parts = json_array();
        for (uint32_t i = 0; i < topic->partition_count; i++)
            list_add(&parts, topic_stats(topic->partitions[i], false));
        object_set(&stats, "per_partition", parts);
    }
    return stats;
}
