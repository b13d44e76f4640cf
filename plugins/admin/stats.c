/* Routes for a topic's statistics. */
#include "pulsar_wire.h"
#include "router.h"

/* The host counts, and keeps no history. So a client's rate is its mean since it connected, and
 * any other is the sum of its clients'. */
struct rate {
    double messages, bytes;
};

static struct rate rate_of(const json_t *client, int64_t now)
{
    int64_t ms = now - number_at(client, "opened_at");
    double seconds = ms < 1000 ? 1 : (double)ms / 1000;
    return (struct rate){(double)number_at(client, "records") / seconds,
                         (double)number_at(client, "bytes") / seconds};
}

static void add_rates(struct rate *sum, const json_t *clients, int64_t now)
{
    for (size_t i = 0; i < json_array_size(clients); i++) {
        struct rate rate = rate_of(json_array_get(clients, i), now);
        sum->messages += rate.messages;
        sum->bytes += rate.bytes;
    }
}

static json_t *rate_in(struct rate rate)
{
    return json_pack("{sf sf sf}", "msgRateIn", rate.messages, "msgThroughputIn", rate.bytes,
                     "averageMsgSize", rate.messages > 0 ? rate.bytes / rate.messages : 0.0);
}

static json_t *rate_out(struct rate rate)
{
    return json_pack("{sf sf}", "msgRateOut", rate.messages, "msgThroughputOut", rate.bytes);
}

/* Clients */

static json_t *client_stats(const json_t *client, const struct word *keys)
{
    static const struct word detail_keys[] = {
        {"client_version", "clientVersion"}, {"metadata", "metadata"}, {0}};
    json_t *stats = renamed(client, keys);
    object_extend(&stats, renamed(json_object_get(client, "details"), detail_keys));
    object_set(&stats, "connectedSince", time_of(number_at(client, "opened_at")));
    return stats;
}

static json_t *publisher_stats(const json_t *producer, int64_t now)
{
    static const struct word keys[] = {{"name", "producerName"}, {"address", "address"}, {0}};
    static const struct word modes[] = {
        {"shared", "Shared"},
        {"exclusive", "Exclusive"},
        {"wait", "WaitForExclusive"},
        {"fence", "ExclusiveWithFencing"},
        {0},
    };
    json_t *stats = client_stats(producer, keys);
    object_extend(&stats, json_pack("{sI ss}", "producerId",
                                    number_at(json_object_get(producer, "details"), "id"),
                                    "accessMode", their_word(modes, text_at(producer, "mode"))));
    object_extend(&stats, rate_in(rate_of(producer, now)));
    return stats;
}

static json_t *consumer_stats(const json_t *consumer, int64_t now)
{
    static const struct word keys[] = {
        {"name", "consumerName"},
        {"address", "address"},
        {"permits", "availablePermits"},
        {"unacked", "unackedMessages"},
        {"records", "msgOutCounter"},
        {"bytes", "bytesOutCounter"},
        {0},
    };
    json_t *stats = client_stats(consumer, keys);
    object_extend(&stats, rate_out(rate_of(consumer, now)));
    return stats;
}

/* Subscriptions */

static void add_consumers(json_t **stats, const json_t *subscription, int64_t now)
{
    bool has_turns =
        text_is(subscription, "type", "exclusive") || text_is(subscription, "type", "failover");
    json_t *rows = json_array(), *consumers = json_object_get(subscription, "consumers"), *consumer;
    size_t index;
    json_array_foreach (consumers, index, consumer) {
        list_add(&rows, consumer_stats(consumer, now));
        if (has_turns && flag_at(consumer, "active"))
            object_set(stats, "activeConsumerName", json_incref(json_object_get(consumer, "name")));
        json_t *properties =
            json_object_get(json_object_get(consumer, "details"), "subscription_properties");
        if (!is_blank(properties))
            object_set(stats, "subscriptionProperties", json_incref(properties));
    }
    object_set(stats, "consumers", rows);

    struct rate rate = {0};
    add_rates(&rate, consumers, now);
    object_extend(stats, rate_out(rate));
}

static json_t *subscription_stats(const json_t *subscription, int64_t now)
{
    static const struct word keys[] = {
        {"backlog", "msgBacklog"},
        {"delayed", "msgDelayed"},
        {"unacked", "unackedMessages"},
        {"records_out", "msgOutCounter"},
        {"bytes_out", "bytesOutCounter"},
        {"durable", "isDurable"}, /* Go reads this one, and Java the next */
        {"durable", "durable"},
        {0},
    };
    static const struct word types[] = {
        {"exclusive", "Exclusive"},
        {"shared", "Shared"},
        {"failover", "Failover"},
        {"key-shared", "Key_Shared"},
        {0},
    };
    const char *type = their_word(types, text_at(subscription, "type"));
    json_t *stats = renamed(subscription, keys);
    object_extend(
        &stats, json_pack("{ss sI}", "type", type ? type : "None", "msgBacklogNoDelayed",
                          number_at(subscription, "backlog") - number_at(subscription, "delayed")));
    add_consumers(&stats, subscription, now);
    return stats;
}

/* The cluster that a subscription is the replicator's cursor for, or NULL. */
static const char *remote_of(const json_t *subscription)
{
    const char *name = text_at(subscription, "name");
    bool is_link = text_at(subscription, "private_to") &&
                   plr_bytes_start_with(plr_bytes_of(name), plr_bytes_of(PULSAR_REPLICATOR_PREFIX));
    return is_link ? name + strlen(PULSAR_REPLICATOR_PREFIX) : NULL;
}

static json_t *link_stats(const json_t *subscription, int64_t now)
{
    const json_t *consumers = json_object_get(subscription, "consumers");
    const json_t *details = json_object_get(json_array_get(consumers, 0), "details");
    struct rate rate = {0};
    add_rates(&rate, consumers, now);
    json_t *stats = json_pack("{sb sI}", "connected", text_is(details, "state", "connected"),
                              "replicationBacklog", number_at(subscription, "backlog"));
    object_extend(&stats, rate_out(rate));
    return stats;
}

/* Topics */

static void add_subscriptions(json_t **stats, const json_t *topic, int64_t now)
{
    json_t *subscriptions = json_object(), *links = json_object(), *row;
    struct rate rate = {0};
    size_t index;
    json_array_foreach (json_object_get(topic, "subscriptions"), index, row) {
        if (remote_of(row)) {
            object_set(&links, remote_of(row), link_stats(row, now));
            continue;
        }
        object_set(&subscriptions, text_at(row, "name"), subscription_stats(row, now));
        add_rates(&rate, json_object_get(row, "consumers"), now);
    }
    object_set(stats, "subscriptions", subscriptions);
    object_set(stats, "replication", links);
    object_extend(stats, rate_out(rate));
}

static json_t *topic_stats(const json_t *topic, int64_t now)
{
    static const struct word keys[] = {
        {"records_in", "msgInCounter"},
        {"bytes_in", "bytesInCounter"},
        {"records_out", "msgOutCounter"},
        {"bytes_out", "bytesOutCounter"},
        {"stored_bytes", "storageSize"},
        {"backlog_bytes", "backlogSize"},
        {0},
    };
    json_t *stats = renamed(topic, keys), *producers = json_object_get(topic, "producers");
    object_set(&stats, "deduplicationStatus",
               json_string(flag_at(topic, "deduplication") ? "Enabled" : "Disabled"));

    json_t *publishers = json_array(), *producer;
    size_t index;
    json_array_foreach (producers, index, producer)
        if (flag_at(producer, "active") && !flag_at(producer, "replicator"))
            list_add(&publishers, publisher_stats(producer, now));
    object_set(&stats, "publishers", publishers);

    struct rate rate = {0};
    add_rates(&rate, producers, now);
    object_extend(&stats, rate_in(rate));
    add_subscriptions(&stats, topic, now);
    return stats;
}

/* What Pulsar calls internal: the log and the cursors on it. The ledger is the topic. */

static json_t *position(json_int_t ledger, json_int_t entry)
{
    return json_sprintf("%lld:%lld", ledger, entry);
}

static json_t *acked_ranges(json_int_t ledger, const json_t *ranges)
{
    plr_writer text = {0};
    plr_write_text(&text, "[");
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        const json_t *range = json_array_get(ranges, i);
        plr_write_text(&text, "%s(%lld:%lld..%lld:%lld]", i ? "," : "", ledger,
                       json_integer_value(json_array_get(range, 0)) - 1, ledger,
                       json_integer_value(json_array_get(range, 1)) - 1);
    }
    plr_write_text(&text, "]");
    json_t *string = text.failed ? NULL : text_of(plr_writer_bytes(&text));
    plr_writer_free(&text);
    return string;
}

static json_t *cursor_stats(const json_t *topic, const json_t *subscription)
{
    const json_t *cursor = json_object_get(subscription, "cursor");
    json_int_t ledger = number_at(topic, "id");
    return json_pack(
        "{so so so sI}", "markDeletePosition",
        position(ledger, number_at(cursor, "first_unacked") - 1), "readPosition",
        position(ledger, number_at(cursor, "read_position")), "individuallyDeletedMessages",
        acked_ranges(ledger, json_object_get(cursor, "acked_ranges")), "messagesConsumedCounter",
        number_at(topic, "end_entry") - number_at(subscription, "backlog"));
}

static json_t *internal_stats(const json_t *topic, int64_t now)
{
    (void)now;
    json_t *cursors = json_object(), *subscription;
    size_t index;
    json_array_foreach (json_object_get(topic, "subscriptions"), index, subscription)
        object_set(&cursors, text_at(subscription, "name"), cursor_stats(topic, subscription));

    json_int_t ledger = number_at(topic, "id"), end = number_at(topic, "end_entry");
    json_int_t entries = number_at(topic, "entries"), size = number_at(topic, "stored_bytes");
    /* clang-format off */
    return json_pack("{sI sI sI so ss s[{sI sI sI}] s{sI} so}",
                     "entriesAddedCounter", end,
                     "numberOfEntries", entries,
                     "totalSize", size,
                     "lastConfirmedEntry", position(ledger, end - 1),
                     "state", flag_at(topic, "terminated") ? "Terminated" : "LedgerOpened",
                     "ledgers", "ledgerId", ledger, "entries", entries, "size", size,
                     "compactedLedger", "ledgerId", number_at(topic, "compacted_until") ? ledger : -1,
                     "cursors", cursors);
    /* clang-format on */
}

/* The routes */

typedef json_t *(*stats_maker)(const json_t *topic, int64_t now);

static plr_status ask_stats(struct call *call, bool partitioned, bool per_partition, json_t **topic)
{
    PLR_TRY(call_ask(call, "topic.stats", topic, "{sb}", "per_partition", per_partition));
    if (partitioned == (number_at(*topic, "partitions") > 0))
        return PLR_OK;
    return call_refuse(call, 404, "%s is %s partitioned topic", text_at(*topic, "name"),
                       partitioned ? "not a" : "a");
}

static plr_status show_plain(struct call *call, stats_maker make)
{
    json_t *topic;
    PLR_TRY(ask_stats(call, false, false, &topic));
    return call_reply(call, make(topic, call->host->tasks->now(call->host)));
}

static json_t *partitions_of(const json_t *topic, stats_maker make, int64_t now)
{
    json_t *parts = json_object(), *part;
    size_t index;
    json_array_foreach (json_object_get(topic, "per_partition"), index, part)
        object_set(&parts, text_at(part, "name"), make(part, now));
    return json_pack("{s{sI} so}", "metadata", "partitions", number_at(topic, "partitions"),
                     "partitions", parts);
}

static plr_status show_stats(struct call *call)
{
    return show_plain(call, topic_stats);
}

static plr_status show_internals(struct call *call)
{
    return show_plain(call, internal_stats);
}

static plr_status show_partitioned_stats(struct call *call)
{
    bool per_partition = !call_query(call, "perPartition") || call_flag(call, "perPartition");
    json_t *topic;
    PLR_TRY(ask_stats(call, true, per_partition, &topic));
    int64_t now = call->host->tasks->now(call->host);
    json_t *stats = topic_stats(topic, now);
    object_extend(&stats, partitions_of(topic, topic_stats, now));
    return call_reply(call, stats);
}

static plr_status show_partitioned_internals(struct call *call)
{
    json_t *topic;
    PLR_TRY(ask_stats(call, true, true, &topic));
    return call_reply(call, partitions_of(topic, internal_stats, 0));
}

const struct route stats_routes[] = {
    {"GET", AT_TOPIC, "/stats", .handle = show_stats},
    {"GET", AT_TOPIC, "/internalStats", .handle = show_internals},
    {"GET", AT_TOPIC, "/partitioned-stats", .handle = show_partitioned_stats},
    {"GET", AT_TOPIC, "/partitioned-internalStats", .handle = show_partitioned_internals},
    {0},
};
