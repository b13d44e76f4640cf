/* The changes that the log holds after the last checkpoint, in memory.
 *
 * Changes are staged before their frame is synced, which may fail, and published after, which
 * cannot. A published change never moves, so a history can be followed without a lock. */
#ifndef STORE_TAIL_H
#define STORE_TAIL_H

#include "base/hash.h"
#include "store/db.h"
#include "store/record.h"

struct tail_change {
    struct tail_change *earlier; /* in its history; while staged, the next one staged */
    struct history *history;
    struct change change;
};

/* The changes to one row of TABLE_META, TABLE_CURSORS or TABLE_TOPICS. */
struct history {
    UT_hash_handle hh;
    struct tail_change *newest; /* NULL if none was published */
    uint8_t key[];              /* the table, the topic and the item's key, in sorting order */
};

/* All zeros is an empty one. */
struct tail {
    struct history *histories;
    struct tail_change *staged, *last_staged;
    struct block *blocks;
    size_t memory;   /* bytes in use */
    size_t removals; /* staged so far; each costs reads of its topic a little */
};

/* What a topic's histories come to. */
struct digest {
    bool dropped;
    const plr_store_mark *first; /* of the last trim, or NULL */
    const struct extent **extents;
    size_t extent_count;
    struct id_range *removed; /* in order, and apart */
    size_t removed_count;
    plr_writer extent_space, removed_space;
};

static inline enum table history_table(const struct history *history)
{
    return history->key[0];
}

void tail_free(struct tail *tail);

/* Copies `change` and its item. False if out of memory. */
bool tail_stage(struct tail *tail, const struct change *change);
void tail_publish(struct tail *tail);
void tail_unstage(struct tail *tail);

/* The newest change to a row, or NULL. `key` is at most 64 bytes. */
const struct tail_change *tail_find(const struct tail *tail, enum table table, uint64_t topic,
                                    plr_bytes key);
/* The histories in the order of their rows, ending in NULL, for the caller to free. */
struct history **tail_sorted(const struct tail *tail);

/* Sums up one topic's `newer` and `older` histories; either may be NULL. `digest` starts as zeros,
 * may be used again, and borrows from the tails. False if out of memory. */
bool digest_build(struct digest *digest, const struct tail_change *newer,
                  const struct tail_change *older);
void digest_free(struct digest *digest);
/* The first removed range that ends after `id`, or NULL. */
const struct id_range *digest_removed_from(const struct digest *digest, uint64_t id);
/* Clears the removed entries from `extent`. */
void digest_clip(const struct digest *digest, struct extent *extent);

#endif
