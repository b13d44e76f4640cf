/* A topic's newest entries, still in the memory of the writes that stored them, so that consumers
 * who keep up never reach the store. They always run up to the topic's end, with no gaps. */
#ifndef BROKER_RECENT_H
#define BROKER_RECENT_H

#include "broker/topic.h"

struct recent {
    uint64_t first, end; /* ids */
    size_t capacity;     /* a power of two */
    const plr_stored_entry *ring[];
};

/* Out of memory, it forgets the topic's entries instead. */
void recent_add(struct topic *topic, const plr_stored_entry *stored);

/* Forgets `entry` and those before it. */
void recent_forget(struct topic *topic, uint64_t entry);

/* NULL if it is not among them. */
static inline const plr_stored_entry *recent_get(const struct topic *topic, uint64_t entry)
{
    const struct recent *recent = topic->recent;
    if (!recent || entry < recent->first || entry >= recent->end)
        return NULL;
    return recent->ring[entry & (recent->capacity - 1)];
}

/* The id of the entry that holds `offset`; false if it is not among them. */
bool recent_find_offset(const struct topic *topic, uint64_t offset, uint64_t *entry);

#endif
