/* What both stores work out from an entry. */
#ifndef STORE_ENTRY_H
#define STORE_ENTRY_H

#include <plerion/store.h>

/* The place just after `stored`. */
static inline plr_store_mark mark_after(const plr_stored_entry *stored)
{
    return (plr_store_mark){
        .entry = stored->entry.id + 1,
        .offset = stored->entry.offset + stored->entry.records,
        .position = stored->position + stored->entry.bytes.len,
        .appended_at = stored->entry.appended_at,
        .peak_time = stored->peak_time,
    };
}

static inline uint64_t time_key(int64_t time)
{
    return time < 0 ? 0 : (uint64_t)time;
}

/* What a read compares with its `from`. It never falls from one entry of a topic to the next. */
static inline uint64_t entry_key(const plr_stored_entry *stored, plr_store_key by)
{
    switch (by) {
    case PLR_STORE_BY_OFFSET:
        return stored->entry.offset + stored->entry.records - 1;
    case PLR_STORE_BY_PEAK_TIME:
        return time_key(stored->peak_time);
    case PLR_STORE_BY_APPENDED_AT:
        return time_key(stored->entry.appended_at);
    case PLR_STORE_BY_POSITION:
        return stored->position;
    default:
        return stored->entry.id;
    }
}

/* Whether a read that has `count` entries of `bytes` in all can take another of `len`. */
static inline bool read_has_room(const plr_store_read *read, size_t count, size_t bytes, size_t len)
{
    return !count || (count < read->max_entries && bytes + len <= read->max_bytes);
}

#endif
