/* A topic's entries for a reader that moves forward: from memory while it keeps up, and otherwise
 * from the store, a page at a time. */
#ifndef BROKER_FEED_H
#define BROKER_FEED_H

#include "broker/fetch.h"

/* All zeros is one that holds nothing. */
struct feed {
    struct fetch *page;
    struct chore *chore; /* waits for it */
    size_t at;           /* where the last entry was found */
};

struct feed_step {
    const plr_stored_entry *stored; /* the entry that was asked for, if it is at hand */
    uint64_t gap_end;               /* or else, unless zero, no entry before this one is kept */
};

/* With neither an entry nor a gap, a page is on its way and `chore` runs when it is there.
 * The entry lasts until the next call on the feed. `entry` must be before the topic's end. */
plr_status feed_get(struct feed *feed, struct topic *topic, uint64_t entry, struct chore *chore,
                    struct feed_step *step, plr_error *error);

/* Lets go of the page if it ends at or before `next`, or if the broker has read too far ahead. */
void feed_rest(struct feed *feed, uint64_t next);
void feed_free(struct feed *feed);

#endif
