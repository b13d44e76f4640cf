#include "broker/producer.h"

#include "broker/decode.h"
#include "broker/journal.h"
#include "broker/keyed.h"

#include <inttypes.h>

enum { MAX_KEY_BYTES = 65535, MAX_ORIGIN_BYTES = 255 };

static void destroy(struct producer *producer)
{
    chore_remove(&producer->chore);
    free(producer->name);
    free(producer->details);
    free(producer);
}

/* Tells of its turn; or ends it, once its appends have been reported. */
static void run(struct chore *chore)
{
    struct producer *producer = CONTAINER_OF(chore, struct producer, chore);
    plr_notice notice = {.size = sizeof notice, .kind = PLR_NOTICE_ACTIVE, .reason = ""};
    if (producer->events && !producer->evicted) {
        producer->events->notice(producer->user, &notice);
        return;
    }
    if (producer->in_flight)
        return;
    if (producer->events) {
        notice =
            (plr_notice){sizeof notice, PLR_NOTICE_CLOSED, producer->failure, producer->reason};
        producer->events->notice(producer->user, &notice);
    }
    destroy(producer);
}

/* Producers are listed oldest first, so one that holds the topic alone is the first. */
static bool is_held_exclusively(const struct topic *topic)
{
    return topic->producers && topic->producers->mode != PLR_PRODUCE_SHARED;
}

static void take_topic(struct producer *producer)
{
    struct topic *topic = producer->topic;
    producer->waiting = false;
    if (producer->epoch && producer->epoch == topic->epoch)
        return;
    producer->epoch = ++topic->epoch;
    topic_store(topic);
}

static void detach(struct producer *producer)
{
    struct topic *topic = producer->topic;
    if (!topic)
        return;
    DL_DELETE(topic->producers, producer);
    producer->topic = NULL;
    topic->last_used_at = clock_now(producer->broker->clock);
}

static void detach_and_pass_on(struct producer *producer)
{
    struct topic *topic = producer->topic;
    detach(producer);
    if (topic && topic->producers && topic->producers->waiting) {
        take_topic(topic->producers);
        agenda_add(producer->broker, &topic->producers->chore);
    }
}

void producer_evict(struct producer *producer, plr_status cause, const char *reason)
{
    detach_and_pass_on(producer);
    producer->evicted = true;
    producer->failure = cause;
    producer->reason = reason;
    agenda_add(producer->broker, &producer->chore);
}

void producers_evict(struct topic *topic, plr_status cause, const char *reason)
{
    /* Newest first, so that none that waits is given the topic on the way. */
    while (topic->producers)
        producer_evict(topic->producers->prev, cause, reason);
}

void producer_close(struct producer *producer)
{
    detach_and_pass_on(producer);
    producer->events = NULL;
    agenda_add(producer->broker, &producer->chore);
}

void producer_fail(struct producer *producer, plr_status cause)
{
    if (producer->failure != PLR_OK)
        return;
    producer->failure = cause;
    producer->reason = "an earlier append of this producer could not be stored";
}

void producer_report(const struct batch_item *item, plr_status status, const char *reason)
{
    struct producer *producer = item->producer;
    if (producer->events && (status != PLR_OK || !item->quiet)) {
        plr_append_result result = {.size = sizeof result,
                                    .status = status,
                                    .reason = reason,
                                    .tag = item->tag,
                                    .tag2 = item->tag2};
        if (item->stored && status == PLR_OK) {
            result.topic.id = item->topic->id;
            result.entry = item->stored->entry.id;
            result.offset = item->stored->entry.offset;
            result.appended_at = item->stored->entry.appended_at;
        }
        producer->events->appended(producer->user, &result);
    }
    if (!--producer->in_flight && (!producer->events || producer->evicted))
        agenda_add(producer->broker, &producer->chore);
}

plr_status producer_check_access(const struct producer *producer, const struct topic *topic,
                                 plr_error *error)
{
    return (producer->replicator ? access_check_replicator : access_check_topic)(
        producer->actor, PLR_ACTION_PRODUCE, topic, error);
}

static plr_status check_writable(const struct topic *topic, plr_error *error)
{
    if (topic->terminated)
        return plr_fail(error, PLR_E_TERMINATED, "%s is terminated", topic->name);
    if (topic->quota != PLR_OK)
        return plr_fail(error, topic->quota, "the backlog of %s is over its quota", topic->name);
    return PLR_OK;
}

static plr_status check_company(const struct topic *topic, const plr_producer_options *options,
                                plr_error *error)
{
    if (options->epoch && options->epoch < topic->epoch && options->mode != PLR_PRODUCE_SHARED)
        return plr_fail(error, PLR_E_FENCED, "another producer has since held %s", topic->name);
    if (options->mode == PLR_PRODUCE_FENCE)
        return PLR_OK;

    int64_t count = 0;
    const struct producer *other;
    DL_FOREACH (topic->producers, other) {
        if (options->mode == PLR_PRODUCE_EXCLUSIVE)
            return plr_fail(error, PLR_E_FENCED, "%s already has a producer", topic->name);
        if (options->mode == PLR_PRODUCE_SHARED && other->mode != PLR_PRODUCE_SHARED)
            return plr_fail(error, PLR_E_BUSY, "%s has an exclusive producer", topic->name);
        if (options->name.len && plr_bytes_equal(options->name, plr_bytes_of(other->name)))
            return plr_fail(error, PLR_E_BUSY, "%s already has a producer named %s", topic->name,
                            other->name);
        count += !other->replicator;
    }
    int64_t limit = topic_policy(topic, POLICY_MAX_PRODUCERS);
    if (!options->replicator && limit != POLICY_UNLIMITED && count >= limit)
        return plr_fail(error, PLR_E_LIMIT, "%s may have %" PRId64 " producers", topic->name,
                        limit);
    return PLR_OK;
}

static plr_status admit(const struct producer *draft, const plr_producer_options *options,
                        struct topic **topic, plr_error *error)
{
    if ((unsigned)options->mode > PLR_PRODUCE_FENCE)
        return plr_fail(error, PLR_E_INVALID, "there is no producer mode %d", options->mode);
    if (!options->topic.id) {
        if (options->mode != PLR_PRODUCE_SHARED || options->name.len || options->epoch ||
            options->replicator)
            return plr_fail(error, PLR_E_INVALID, "those options need a producer with a topic");
        return PLR_OK;
    }
    PLR_TRY(label_check(options->name, "a producer's name", error));
    PLR_TRY(topic_require_log(draft->broker, options->topic, topic, error));
    PLR_TRY(producer_check_access(draft, *topic, error));
    PLR_TRY(check_writable(*topic, error));
    return check_company(*topic, options, error);
}

static void attach(struct producer *producer, struct topic *topic)
{
    if (producer->mode == PLR_PRODUCE_FENCE)
        producers_evict(topic, PLR_E_FENCED, "another producer took the topic");
    producer->topic = topic;
    producer->waiting = producer->mode == PLR_PRODUCE_WAIT && topic->producers;
    DL_APPEND(topic->producers, producer);
    if (producer->mode != PLR_PRODUCE_SHARED && !producer->waiting)
        take_topic(producer);
}

plr_status producer_open(struct broker *broker, const struct actor *actor,
                         const plr_producer_options *options, const struct producer_events *events,
                         void *user, struct producer **opened, plr_error *error)
{
    struct producer draft = {.broker = broker,
                             .actor = actor,
                             .events = events,
                             .user = user,
                             .mode = options->mode,
                             .replicator = options->replicator,
                             .epoch = options->mode == PLR_PRODUCE_SHARED ? 0 : options->epoch,
                             .opened_at = clock_now(broker->clock),
                             .chore.run = run};
    struct topic *topic = NULL;
    PLR_TRY(admit(&draft, options, &topic, error));

    struct producer *producer = malloc(sizeof *producer);
    draft.name = options->name.len ? plr_bytes_copy(options->name) : NULL;
    if (!producer || (options->name.len && !draft.name)) {
        free(producer);
        free(draft.name);
        return plr_fail_memory(error);
    }
    *producer = draft;
    if (topic)
        attach(producer, topic);
    *opened = producer;
    return PLR_OK;
}

static plr_status check_entry(const struct broker *broker, const plr_entry *entry, plr_error *error)
{
    if (entry->bytes.len > (size_t)broker->limits.entry_bytes)
        return plr_fail(error, PLR_E_LIMIT, "an entry of %zu bytes is over the limit of %" PRId64,
                        entry->bytes.len, broker->limits.entry_bytes);
    if (entry->key.len > MAX_KEY_BYTES || entry->origin.len > MAX_ORIGIN_BYTES)
        return plr_fail(error, PLR_E_LIMIT, "an entry's key may have %d bytes, and its origin %d",
                        MAX_KEY_BYTES, MAX_ORIGIN_BYTES);
    if (!entry->format || !entry->records || entry->flags & ~(uint32_t)PLR_ENTRY_KEEP_TOGETHER)
        return plr_fail(error, PLR_E_INVALID, "an entry needs a format, records and known flags");
    if (entry->time < 0 || entry->deliver_at < 0 || entry->expires_at < 0)
        return plr_fail(error, PLR_E_INVALID, "an entry's times must not be negative");
    if (entry->format == PLR_FORMAT_PLAIN && !plain_is_well_formed(entry->bytes, entry->records))
        return plr_fail(error, PLR_E_INVALID, "the entry is not %" PRIu32 " plain records",
                        entry->records);
    return PLR_OK;
}

static plr_status find_target(const struct producer *producer, plr_topic named,
                              struct topic **topic, plr_error *error)
{
    *topic = producer->topic;
    if (*topic) {
        if (named.id && named.id != (*topic)->id)
            return plr_fail(error, PLR_E_INVALID, "the producer is attached to another topic");
        if (producer->waiting)
            return plr_fail(error, PLR_E_FENCED, "the producer still waits for its topic");
    } else {
        PLR_TRY(topic_require_log(producer->broker, named, topic, error));
        PLR_TRY(producer_check_access(producer, *topic, error));
        if (is_held_exclusively(*topic))
            return plr_fail(error, PLR_E_FENCED, "%s has an exclusive producer", (*topic)->name);
    }
    return check_writable(*topic, error);
}

plr_status producer_append(struct producer *producer, const plr_append *append, plr_error *error)
{
    struct broker *broker = producer->broker;
    const plr_entry *entry = append->entry;
    if (producer->failure != PLR_OK)
        return plr_fail(error, producer->failure, "%s", producer->reason);

    struct batch_item item = {
        .producer = producer, .tag = append->tag, .tag2 = append->tag2, .quiet = append->quiet};
    size_t bytes = 0;
    if (entry) {
        PLR_TRY(find_target(producer, append->topic, &item.topic, error));
        PLR_TRY(check_entry(broker, entry, error));
        bytes = journal_entry_bytes(entry);
    }
    /* Keyed state is the plugin's own, even where it rides on a client's append. */
    struct actor plugin = {.plugin = producer->actor->plugin};
    PLR_TRY(keyed_prepare(broker, &plugin, append->changes, append->change_count, &bytes, error));
    PLR_TRY(journal_reserve(broker, append->change_count + 1, bytes, error));

    keyed_write(broker, append->changes, append->change_count);
    journal_add_entry(broker, &item, entry);
    producer->in_flight++;
    if (entry) {
        producer->traffic.records += entry->records;
        producer->traffic.bytes += entry->bytes.len;
    } else {
        journal_save_now(broker);
    }
    return PLR_OK;
}

void producer_describe(const struct producer *producer, plr_producer_info *info)
{
    *info = (plr_producer_info){.size = sizeof *info,
                                .active = !producer->waiting && !producer->evicted,
                                .topic.id = producer->topic ? producer->topic->id : 0,
                                .epoch = producer->epoch};
}
