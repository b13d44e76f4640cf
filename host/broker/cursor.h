/* Which entries of a topic are acknowledged. */
#ifndef BROKER_CURSOR_H
#define BROKER_CURSOR_H

#include <plerion/helpers.h>

/* Entries from `first` up to `end`: acknowledged; or, for one entry, wanted in part. */
struct cursor_span {
    uint64_t first, end;
    uint8_t *wanted; /* a record set, or NULL if the span is acknowledged whole */
    size_t wanted_len;
};

/* All zeros is a cursor at entry 0. */
struct cursor {
    uint64_t floor;            /* the first entry that is not acknowledged whole */
    uint64_t acked_above;      /* how many later ones are */
    struct cursor_span *spans; /* in order */
    size_t count;
    size_t wanted_bytes; /* of all their record sets */
    size_t capacity;     /* counted from `spans` */
    size_t dropped;      /* unused spans before `spans`, so that dropping the first is cheap */
};

/* Frees its memory, and leaves it at `floor` with nothing later acknowledged. */
void cursor_reset(struct cursor *cursor, uint64_t floor);

/* These two are false if out of memory, changing nothing. */
bool cursor_ack_range(struct cursor *cursor, uint64_t first, uint64_t end);
/* Keeps only the records in `keep`; with none left, the entry is acknowledged. */
bool cursor_ack_records(struct cursor *cursor, uint64_t entry, plr_bytes keep);

void cursor_ack_before(struct cursor *cursor, uint64_t entry);

/* The first entry from `entry` on that is not acknowledged whole. */
uint64_t cursor_next_unacked(const struct cursor *cursor, uint64_t entry);
/* The one that comes after `skipped` such entries. */
uint64_t cursor_nth_unacked(const struct cursor *cursor, uint64_t skipped);
/* How many there are before `end`. */
uint64_t cursor_count_unacked(const struct cursor *cursor, uint64_t end);
/* The records still wanted of a partly acknowledged entry; otherwise empty. */
plr_bytes cursor_wanted(const struct cursor *cursor, uint64_t entry);

static inline bool cursor_is_acked(const struct cursor *cursor, uint64_t entry)
{
    return cursor_next_unacked(cursor, entry) != entry;
}

void cursor_write(const struct cursor *cursor, plr_writer *out);
/* Into a cursor of zeros. False if malformed or out of memory. */
bool cursor_read(struct cursor *cursor, plr_reader *in);

static inline bool record_set_has(plr_bytes set, uint32_t record)
{
    return record / 8 < set.len && set.data[record / 8] >> record % 8 & 1;
}

/* How many of an entry's `records` are in `set`. */
uint32_t record_set_count(plr_bytes set, uint32_t records);
/* Clears the records of `set` that are not in `other`, and returns its length less trailing zeros.
 */
size_t record_set_intersect(uint8_t *set, size_t len, plr_bytes other);

#endif
