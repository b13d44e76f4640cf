/* An ordered map of byte strings: the memory of keyed state. */
#ifndef BROKER_SKIPLIST_H
#define BROKER_SKIPLIST_H

#include <plerion/base.h>

enum { SKIPLIST_LEVELS = 12 };

struct cell {
    plr_bytes key;
    plr_bytes stored;       /* from malloc; null if the store has no value */
    plr_bytes pending;      /* in the journal's memory, while `pending_until` is set */
    uint64_t pending_until; /* one past the id of the key's last entry in flight */
    struct cell *next[];    /* next[0] is the following key */
};

/* All zeros is an empty one. */
struct skiplist {
    struct cell *heads[SKIPLIST_LEVELS];
    uint64_t inserted;
};

/* The first cell whose key is not less than `key`, or NULL. */
struct cell *skiplist_seek(struct skiplist *list, plr_bytes key);
struct cell *skiplist_find(struct skiplist *list, plr_bytes key);
/* Finds the cell, or adds one with no values. NULL if out of memory. */
struct cell *skiplist_insert(struct skiplist *list, plr_bytes key);
void skiplist_remove(struct skiplist *list, struct cell *cell);
void skiplist_clear(struct skiplist *list);

#endif
