#include "seen.h"

#include <search.h>
#include <stdlib.h>

struct key {
    size_t len;
    uint8_t bytes[];
};

static int compare(const void *first, const void *second)
{
    const struct key *a = first, *b = second;
    if (a->len != b->len)
        return a->len < b->len ? -1 : 1;
    return memcmp(a->bytes, b->bytes, a->len);
}

/* A tree, because clients choose the keys, and could make them collide in a hash table. */
bool seen_first(struct seen *seen, struct client *client, plr_bytes key)
{
    struct key *copy = malloc(sizeof *copy + key.len), **found = NULL;
    if (copy) {
        copy->len = key.len;
        memcpy(copy->bytes, key.data, key.len);
        found = tsearch(copy, &seen->tree, compare);
    }
    if (found && *found == copy)
        return true;
    client->out.failed |= !found;
    free(copy);
    return false;
}

void seen_free(struct seen *seen)
{
    tdestroy(seen->tree, free);
}
