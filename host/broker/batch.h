/* The memory of one write: its records, the bytes that they point to, and who waits for it. */
#ifndef BROKER_BATCH_H
#define BROKER_BATCH_H

#include "broker/agenda.h"

/* What to do, in order, when the write ends: show an entry, report an append, or both. */
struct batch_item {
    struct topic *topic; /* held; NULL if there is no entry */
    const plr_stored_entry *stored;
    struct producer *producer; /* or NULL */
    uint64_t tag, tag2;
    bool quiet;
};

struct batch_waiter {
    struct batch_waiter *prev, *next;
    void (*done)(void *context, plr_status status, const char *reason);
    void *context;
};

struct batch {
    struct batch *prev, *next;
    struct broker *broker;
    plr_store_write write;
    struct chore chore;
    plr_writer records; /* an array of plr_store_record */
    plr_writer items;   /* an array of struct batch_item */
    struct batch_waiter *waiters;
    struct block *blocks;
    size_t bytes; /* in `blocks` */
    bool stores_entries;
    bool stores_messages; /* entries that are not keyed state */
    int64_t ended_at;
};

/* NULL if out of memory. */
struct batch *batch_new(struct broker *broker);
/* Its entries leave their topics' recent ones. */
void batch_free(struct batch *batch);

/* Makes sure that this many records, items and pieces of `bytes` in all can be added. */
bool batch_reserve(struct batch *batch, size_t count, size_t bytes);

/* These need room from batch_reserve. Memory stays put until the batch is freed. */
void *batch_take(struct batch *batch, size_t bytes);
plr_bytes batch_copy(struct batch *batch, plr_bytes bytes);
void batch_add_record(struct batch *batch, const plr_store_record *record);
void batch_add_item(struct batch *batch, const struct batch_item *item);

static inline plr_store_record *batch_records(const struct batch *batch, size_t *count)
{
    *count = batch->records.len / sizeof(plr_store_record);
    return (plr_store_record *)batch->records.data;
}

static inline struct batch_item *batch_items(const struct batch *batch, size_t *count)
{
    *count = batch->items.len / sizeof(struct batch_item);
    return (struct batch_item *)batch->items.data;
}

static inline size_t batch_memory(const struct batch *batch)
{
    return sizeof *batch + batch->bytes + batch->records.capacity + batch->items.capacity;
}

#endif
