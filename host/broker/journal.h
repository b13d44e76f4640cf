/* The broker's writes. All that is accepted while one write is in flight goes into the next, which
 * the store applies whole or not at all: that is both the group commit and the atomicity.
 *
 * When a write fails, the entries of both fail, and everything else in them is tried again. */
#ifndef BROKER_JOURNAL_H
#define BROKER_JOURNAL_H

#include "broker/batch.h"

struct journal {
    struct batch *open;    /* gathering; NULL if nothing has been accepted */
    struct batch *writing; /* with the store, or NULL */
    struct batch *written; /* oldest first: kept for their recent entries */
    size_t written_bytes;
    struct chore *unsaved; /* each adds a changed cursor to the open batch */
    int64_t save_at;       /* when those must run, on the steady clock */
    int64_t retry_at;      /* of a failed write that nobody waits for */
    int64_t now;           /* the time of the open batch's entries */
    bool failing;
    bool broken; /* a change could not be recorded, so nothing more may be acknowledged */
};

/* Makes room as batch_reserve does, in the open batch. */
plr_status journal_reserve(struct broker *broker, size_t count, size_t bytes, plr_error *error);

/* The room that journal_add_entry needs. */
static inline size_t journal_entry_bytes(const plr_entry *entry)
{
    return sizeof(plr_stored_entry) + entry->bytes.len + entry->key.len + entry->origin.len;
}

/* Copies `entry`, if any, to the tail of `item->topic`, and queues `item` for the write's end. */
const plr_stored_entry *journal_add_entry(struct broker *broker, struct batch_item *item,
                                          const plr_entry *entry);

/* Copies a record that is not an entry. */
void journal_add_record(struct broker *broker, plr_store_record record);
/* Stores a cursor, or deletes it if `value` is NULL. */
void journal_add_cursor(const struct topic *topic, plr_bytes key, const plr_writer *value);
void journal_break(struct broker *broker);

/* Runs `save` before a write soon; or with journal_save_now, before the next. */
void journal_save_soon(struct broker *broker, struct chore *save);
void journal_save_now(struct broker *broker);

/* Starts a write if there is reason to and none is in flight, and lets go of old ones. */
void journal_turn(struct broker *broker, int64_t steady);
int64_t journal_next_due(const struct broker *broker);

/* Forgets what has been gathered, so that a start that fails leaves the store as it was. */
void journal_discard(struct broker *broker);

/* Writes what is left, trying once, and frees all. */
void journal_close(struct broker *broker);

#endif
