#include "broker/recent.h"

enum { FIRST_CAPACITY = 4 };

static struct recent *grown(const struct topic *topic, uint64_t next)
{
    const struct recent *old = topic->recent;
    size_t capacity = old ? old->capacity * 2 : FIRST_CAPACITY;
    struct recent *recent = malloc(sizeof *recent + capacity * sizeof recent->ring[0]);
    if (!recent)
        return NULL;
    *recent = (struct recent){.first = old ? old->first : next, .end = next, .capacity = capacity};
    for (uint64_t id = recent->first; id < next; id++)
        recent->ring[id & (capacity - 1)] = recent_get(topic, id);
    return recent;
}

void recent_add(struct topic *topic, const plr_stored_entry *stored)
{
    struct recent *recent = topic->recent;
    if (!recent || recent->end - recent->first == recent->capacity) {
        recent = grown(topic, stored->entry.id);
        free(topic->recent);
        topic->recent = recent;
    }
    if (recent)
        recent->ring[recent->end++ & (recent->capacity - 1)] = stored;
}

void recent_forget(struct topic *topic, uint64_t entry)
{
    struct recent *recent = topic->recent;
    if (!recent || entry < recent->first)
        return;
    recent->first = entry + 1;
    if (recent->first >= recent->end) {
        free(recent);
        topic->recent = NULL;
    }
}

bool recent_find_offset(const struct topic *topic, uint64_t offset, uint64_t *entry)
{
    const struct recent *recent = topic->recent;
    if (!recent || offset < recent_get(topic, recent->first)->entry.offset)
        return false;
    uint64_t low = recent->first, high = recent->end;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        if (recent_get(topic, middle)->entry.offset <= offset)
            low = middle;
        else
            high = middle;
    }
    *entry = low;
    return true;
}
