/* What a shared or key-shared subscription knows of the entries that it has read and that are not
 * acknowledged: who holds each, which wait, and whose turn it is. */
#ifndef BROKER_SHARING_H
#define BROKER_SHARING_H

#include "broker/feed.h"
#include "broker/subscription.h"

/* Past these, a consumer gets no more, and the subscription reads no further. */
enum { MAX_HELD = 50000, MAX_READY = 10000, MAX_DELAYED = 250000 };

enum pending_state { PENDING_DONE, PENDING_READY, PENDING_DELAYED, PENDING_HELD };

struct pending {
    uint64_t entry;
    union {
        struct consumer *consumer; /* HELD */
        int64_t due;               /* DELAYED */
    };
    uint32_t redeliveries;
    uint16_t slot;
    bool sticky; /* it must go to whoever holds its slot's other entries */
    uint8_t state;
};

struct sharing {
    struct pending *items; /* in order of entry; those before `head` are DONE */
    size_t head, count, capacity;
    size_t in_state[PENDING_HELD + 1]; /* from `head` on */
    uint64_t replay_from;              /* no READY entry before it can go now */
    uint64_t first_ready;              /* no entry before it is READY */
    int64_t next_due;                  /* no DELAYED entry is due before */
    struct holder *holders;            /* of sticky slots */
    struct consumer *last_served;
    int32_t top_priority;
    struct feed replays;
};

void sharing_free(struct sharing *sharing);
/* Forgets every entry. */
void sharing_clear(struct sharing *sharing);
void sharing_consumers_changed(struct sharing *sharing, const struct subscription *subscription);

/* The pointers below last until the next sharing_add. */

/* Adds an entry later than all others, as READY or, with `due`, DELAYED. NULL if out of memory. */
struct pending *sharing_add(struct sharing *sharing, struct pending item, int64_t due);
/* NULL unless it is there, and not DONE. */
struct pending *sharing_find(struct sharing *sharing, uint64_t entry);

/* Who may have a READY entry now, or NULL. */
struct consumer *sharing_route(struct sharing *sharing, const struct subscription *subscription,
                               const struct pending *item);
/* The first READY entry that somebody may have now, or NULL. */
struct pending *sharing_next(struct sharing *sharing, const struct subscription *subscription,
                             struct consumer **consumer);

/* False if out of memory. */
bool sharing_hold(struct sharing *sharing, struct pending *item, struct consumer *consumer);
/* Makes a HELD entry READY; or all of a consumer's. */
void sharing_release(struct sharing *sharing, struct pending *item);
void sharing_release_all(struct sharing *sharing, const struct consumer *consumer, bool count);
/* Returns whether that may have unblocked delivery. */
bool sharing_acked(struct sharing *sharing, uint64_t first, uint64_t end);
/* Makes READY what was DELAYED until `now`. */
void sharing_ripen(struct sharing *sharing, int64_t now);

/* Something changed that may let READY entries go. */
static inline void sharing_reconsider(struct sharing *sharing)
{
    sharing->replay_from = 0;
}

static inline bool consumer_has_room(const struct consumer *consumer)
{
    return !consumer->paused && consumer->held < MAX_HELD &&
           (consumer->permits > 0 || consumer->flags & PLR_CONSUME_UNMETERED);
}

#endif
