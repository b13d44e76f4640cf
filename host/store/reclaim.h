/* Taking back space, on the keeper's thread.
 *
 * A sparse segment's live runs are copied to the end of the log, a slice at a time. Each slice is
 * synced, and then a checkpoint names it. A segment goes once a synced checkpoint needs none of it.
 */
#ifndef STORE_RECLAIM_H
#define STORE_RECLAIM_H

#include "store/scan.h"
#include "store/state.h"

struct rewrite {
    struct scan scan;
    bool scanned;     /* to the end of the segment */
    plr_writer moves; /* of struct move: the slice that the next checkpoint must name */
};

/* Copies the next slice of `disk->rewrite`. */
plr_status reclaim_copy(struct disk *disk, plr_error *error);

/* After a checkpoint: deletes dead segments, and starts a rewrite if one is worth it. Sets `*more`
 * if another checkpoint should follow at once. While `busy`, it leaves the newest segments alone,
 * as their entries may be about to go. */
plr_status reclaim_space(struct disk *disk, bool busy, bool *more, plr_error *error);

/* Gives up any rewrite. Copies that no checkpoint names are dead bytes. */
void reclaim_stop(struct disk *disk);

#endif
