#include "broker/journal.h"

#include "broker/dispatch.h"
#include "broker/fetch.h"
#include "broker/inbox.h"
#include "broker/keyed.h"
#include "broker/producer.h"
#include "broker/recent.h"
#include "broker/subscription.h"

enum { SAVE_MS = 100, RETRY_MS = 200, KEEP_WRITTEN_MS = 1000 };

static const char BROKEN[] = "the host ran out of memory while recording a change; restart it";

plr_status journal_reserve(struct broker *broker, size_t count, size_t bytes, plr_error *error)
{
    struct journal *journal = broker->journal;
    if (!journal->open) {
        journal->open = batch_new(broker);
        journal->now = clock_now(broker->clock);
    }
    if (!journal->open || !batch_reserve(journal->open, count, bytes))
        return plr_fail_memory(error);
    return PLR_OK;
}

static const plr_stored_entry *store_entry(struct journal *journal, struct topic *topic,
                                           const plr_entry *entry)
{
    struct batch *batch = journal->open;
    plr_store_mark tail = topic->tail;
    int64_t now = journal->now > tail.appended_at ? journal->now : tail.appended_at;

    plr_stored_entry *stored = batch_take(batch, sizeof *stored);
    stored->entry = *entry;
    stored->entry.size = sizeof stored->entry;
    stored->entry.bytes = batch_copy(batch, entry->bytes);
    stored->entry.key = batch_copy(batch, entry->key);
    stored->entry.origin = batch_copy(batch, entry->origin);
    stored->entry.time = entry->time ? entry->time : now;
    stored->entry.id = tail.entry;
    stored->entry.offset = tail.offset;
    stored->entry.appended_at = now;
    stored->position = tail.position;
    stored->peak_time = stored->entry.time > tail.peak_time ? stored->entry.time : tail.peak_time;

    topic->tail = mark_after(stored);
    topic->last_used_at = now;
    if (topic->persistent) {
        batch->stores_entries = true;
        batch->stores_messages |= !topic->map;
        batch_add_record(batch, &(plr_store_record){PLR_STORE_ENTRY, topic->id, {stored}});
    }
    return stored;
}

const plr_stored_entry *journal_add_entry(struct broker *broker, struct batch_item *item,
                                          const plr_entry *entry)
{
    if (entry)
        item->stored = store_entry(broker->journal, topic_hold(item->topic), entry);
    batch_add_item(broker->journal->open, item);
    return item->stored;
}

void journal_break(struct broker *broker)
{
    if (!broker->journal->broken)
        log_line(broker->logger, PLR_LOG_ERROR, "broker", "%s", BROKEN);
    broker->journal->broken = true;
}

void journal_add_record(struct broker *broker, plr_store_record record)
{
    bool is_item = record.action == PLR_STORE_CURSOR || record.action == PLR_STORE_META;
    size_t bytes = is_item ? record.as.item.key.len + record.as.item.value.len : 0;
    if (journal_reserve(broker, 1, bytes, NULL) != PLR_OK) {
        journal_break(broker);
        return;
    }
    struct batch *batch = broker->journal->open;
    if (is_item) {
        record.as.item.key = batch_copy(batch, record.as.item.key);
        record.as.item.value = batch_copy(batch, record.as.item.value);
    }
    batch_add_record(batch, &record);
}

void journal_add_cursor(const struct topic *topic, plr_bytes key, const plr_writer *value)
{
    plr_store_record record = {.action = PLR_STORE_CURSOR,
                               .topic = topic->id,
                               .as.item = {key, value ? plr_writer_bytes(value) : PLR_NULL_BYTES}};
    if (value && value->failed)
        journal_break(topic_broker(topic));
    else
        journal_add_record(topic_broker(topic), record);
}

void journal_save_soon(struct broker *broker, struct chore *save)
{
    struct journal *journal = broker->journal;
    if (!journal->unsaved)
        journal->save_at = clock_steady(broker->clock) + SAVE_MS;
    chore_add(&journal->unsaved, save);
}

void journal_save_now(struct broker *broker)
{
    broker->journal->save_at = 0;
}

static void save_cursors(struct journal *journal, int64_t steady)
{
    if (steady >= journal->save_at)
        while (chore_run_first(&journal->unsaved))
            continue;
}

static void release_waiters(struct batch *batch, plr_status status, const char *reason)
{
    struct batch_waiter *waiter, *next;
    DL_FOREACH_SAFE (batch->waiters, waiter, next) {
        waiter->done(waiter->context, status, reason);
        free(waiter);
    }
    batch->waiters = NULL;
}

static void show_entry(struct topic *topic, const plr_stored_entry *stored)
{
    topic->end = mark_after(stored);
    topic->in.records += stored->entry.records;
    topic->in.bytes += stored->entry.bytes.len;
    if (!topic->persistent)
        topic->first = topic->end;
    if (topic->map)
        keyed_entry_stored(topic, &stored->entry);
    recent_add(topic, stored);
}

static void wake_readers(struct topic *topic)
{
    if (topic->watchers)
        agenda_announce_topic(topic, PLR_TOPIC_GREW);
    dispatch_wake_topic(topic);
    agenda_run(topic_broker(topic));
}

static void commit(struct batch *batch)
{
    struct broker *broker = batch->broker;
    agenda_run(broker);

    /* Delivering after each run of one topic's entries keeps the order across topics too. */
    size_t count;
    const struct batch_item *items = batch_items(batch, &count);
    for (size_t i = 0; i < count; i++) {
        struct topic *topic = items[i].topic;
        if (topic)
            show_entry(topic, items[i].stored);
        if (items[i].producer)
            producer_report(&items[i], PLR_OK, "");
        if (topic && (i + 1 == count || items[i + 1].topic != topic))
            wake_readers(topic);
    }
    release_waiters(batch, PLR_OK, "");

    if (!batch->stores_entries) {
        batch_free(batch);
        return;
    }
    plr_writer_free(&batch->records);
    batch->ended_at = clock_steady(broker->clock);
    broker->journal->written_bytes += batch_memory(batch);
    DL_APPEND(broker->journal->written, batch);
}

/* Takes back the batch's entries, and moves its other records to the open batch. */
static void undo(struct batch *batch, plr_status status)
{
    size_t count;
    const struct batch_item *items = batch_items(batch, &count);
    for (size_t i = 0; i < count; i++) {
        struct topic *topic = items[i].topic;
        if (topic && topic->tail.entry != topic->end.entry) {
            topic->tail = topic->end;
            subscriptions_clamp(topic);
        }
        if (topic && topic->map)
            keyed_entry_failed(topic, &items[i].stored->entry);
        if (items[i].producer)
            producer_fail(items[i].producer, status);
    }

    const plr_store_record *records = batch_records(batch, &count);
    for (size_t i = 0; i < count; i++)
        if (records[i].action != PLR_STORE_ENTRY)
            journal_add_record(batch->broker, records[i]);
}

static void report_failure(struct batch *batch, const plr_error *failure)
{
    size_t count;
    const struct batch_item *items = batch_items(batch, &count);
    for (size_t i = 0; i < count; i++)
        if (items[i].producer)
            producer_report(&items[i], failure->status, failure->reason);
    release_waiters(batch, failure->status, failure->reason);
    batch_free(batch);
}

static void start_write(struct broker *broker);

/* A store that refused entries may well take the rest: for want of space, say. */
static void retry_without_entries(struct batch *failed, struct batch *gathered)
{
    struct batch *retry = failed->broker->journal->open;
    DL_CONCAT(retry->waiters, failed->waiters);
    failed->waiters = NULL;
    if (gathered) {
        DL_CONCAT(retry->waiters, gathered->waiters);
        gathered->waiters = NULL;
    }
    /* Waiters rely on these, and a cursor that was moved here may be past its topic's end. */
    save_cursors(failed->broker->journal, INT64_MAX);
    start_write(failed->broker);
}

static void roll_back(struct batch *failed)
{
    struct broker *broker = failed->broker;
    struct journal *journal = broker->journal;
    plr_error failure = failed->write.outcome;
    if (!journal->failing)
        log_line(broker->logger, PLR_LOG_ERROR, "broker", "writes are failing: %s", failure.reason);
    journal->failing = true;
    journal->retry_at = clock_steady(broker->clock) + RETRY_MS;
    broker->counters.failed_writes++;

    struct batch *gathered = journal->open;
    journal->open = NULL;
    undo(failed, failure.status);
    if (gathered)
        undo(gathered, failure.status);
    if (failed->stores_entries && journal->open)
        retry_without_entries(failed, gathered);

    report_failure(failed, &failure);
    if (gathered)
        report_failure(gathered, &failure);
}

static bool has_waiting(const struct batch *batch)
{
    return batch->items.len || batch->waiters;
}

static void finish_write(struct chore *chore)
{
    struct batch *batch = CONTAINER_OF(chore, struct batch, chore);
    struct broker *broker = batch->broker;
    struct journal *journal = broker->journal;
    journal->writing = NULL;
    if (batch->write.outcome.status != PLR_OK) {
        roll_back(batch);
        return;
    }

    if (journal->failing && batch->stores_messages) {
        log_line(broker->logger, PLR_LOG_INFO, "broker", "writes work again");
        journal->failing = false;
    }
    journal->retry_at = 0;

    /* The store works on the next write while this one's results go out. */
    if (journal->open && journal->open->records.len) {
        save_cursors(journal, clock_steady(broker->clock));
        start_write(broker);
    }
    commit(batch);
}

static void on_store_done(plr_store_write *write)
{
    struct batch *batch = CONTAINER_OF(write, struct batch, write);
    inbox_post(batch->broker->inbox, &batch->chore);
}

static void start_write(struct broker *broker)
{
    struct journal *journal = broker->journal;
    struct batch *batch = journal->open;
    journal->open = NULL;
    journal->writing = batch;
    batch->chore.run = finish_write;
    batch->write.size = sizeof batch->write;
    batch->write.records = batch_records(batch, &batch->write.count);
    batch->write.done = on_store_done;
    batch->write.keyed_only = !batch->stores_messages;

    if (!journal->broken && !batch->write.count) {
        journal->writing = NULL;
        commit(batch);
        return;
    }
    broker->inbox->expected++;
    broker->counters.writes++;
    if (journal->broken) {
        plr_fail(&batch->write.outcome, PLR_E_NO_MEMORY, "%s", BROKEN);
        on_store_done(&batch->write);
    } else {
        broker->store.ops->write(broker->store.data, &batch->write);
    }
}

static void drop_oldest_written(struct journal *journal)
{
    struct batch *batch = journal->written;
    DL_DELETE(journal->written, batch);
    journal->written_bytes -= batch_memory(batch);
    batch_free(batch);
}

void journal_turn(struct broker *broker, int64_t steady)
{
    struct journal *journal = broker->journal;
    while (journal->written && (journal->written_bytes > (size_t)broker->limits.cache_bytes ||
                                steady >= journal->written->ended_at + KEEP_WRITTEN_MS))
        drop_oldest_written(journal);

    if (journal->writing)
        return;
    save_cursors(journal, steady);
    if (journal->open && (has_waiting(journal->open) || steady >= journal->retry_at))
        start_write(broker);
}

int64_t journal_next_due(const struct broker *broker)
{
    const struct journal *journal = broker->journal;
    int64_t due = journal->written ? journal->written->ended_at + KEEP_WRITTEN_MS : INT64_MAX;
    if (journal->writing)
        return due;
    if (journal->unsaved && journal->save_at < due)
        due = journal->save_at;
    if (journal->open && journal->retry_at < due)
        due = journal->retry_at;
    return journal->open && has_waiting(journal->open) ? 0 : due;
}

void journal_discard(struct broker *broker)
{
    if (broker->journal->open)
        batch_free(broker->journal->open);
    broker->journal->open = NULL;
}

void journal_close(struct broker *broker)
{
    struct journal *journal = broker->journal;
    uint64_t failed_before = broker->counters.failed_writes;
    for (;;) {
        while (journal->writing)
            inbox_drain(broker->inbox, true);
        save_cursors(journal, INT64_MAX);
        if (!journal->open || broker->counters.failed_writes > failed_before + 1)
            break;
        start_write(broker);
    }

    if (journal->open) {
        plr_error failure;
        plr_fail(&failure, PLR_E_IO, "the host stopped with changes that it could not store");
        log_line(broker->logger, PLR_LOG_ERROR, "broker", "%s", failure.reason);
        struct batch *abandoned = journal->open;
        journal->open = NULL;
        report_failure(abandoned, &failure);
    }
    while (journal->written)
        drop_oldest_written(journal);
}

bool broker_is_congested(const struct broker *broker)
{
    const struct batch *open = broker->journal->open;
    return open && has_waiting(open) && batch_memory(open) > (size_t)broker->limits.unsynced_bytes;
}

plr_status broker_when_durable(struct broker *broker,
                               void (*done)(void *context, plr_status status, const char *reason),
                               void *context, plr_error *error)
{
    PLR_TRY(journal_reserve(broker, 0, 0, error));
    struct batch_waiter *waiter = malloc(sizeof *waiter);
    if (!waiter)
        return plr_fail_memory(error);
    *waiter = (struct batch_waiter){.done = done, .context = context};
    DL_APPEND(broker->journal->open->waiters, waiter);
    journal_save_now(broker);
    return PLR_OK;
}

void broker_store_meta(struct broker *broker, const char *kind, const char *name,
                       const json_t *document)
{
    plr_writer key = {0};
    plr_write_text(&key, "%s/%s", kind, name);
    char *value = document ? json_dumps(document, JSON_COMPACT) : NULL;
    if (key.failed || (document && !value))
        journal_break(broker);
    else
        journal_add_record(broker, (plr_store_record){
                                       .action = PLR_STORE_META,
                                       .as.item = {plr_writer_bytes(&key), plr_bytes_of(value)},
                                   });
    free(value);
    plr_writer_free(&key);
}

void broker_store_new_meta(struct broker *broker, const char *kind, const char *name,
                           json_t *document)
{
    if (document)
        broker_store_meta(broker, kind, name, document);
    else
        journal_break(broker);
    json_decref(document);
}
