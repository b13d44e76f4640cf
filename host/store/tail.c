#include "store/tail.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { BLOCK_LEN = 1 << 20, KEY_PREFIX_LEN = 9, SHORT_KEY_LEN = 64 };

/* Mapped, so that a checkpoint gives the memory back to the system and not to malloc. */
struct block {
    struct block *next;
    size_t len, used;
};

static void *allocate(struct tail *tail, size_t len)
{
    len = (len + 7) & ~(size_t)7;
    struct block *block = tail->blocks;
    if (!block || len > block->len - block->used) {
        size_t block_len = len + sizeof *block > BLOCK_LEN ? len + sizeof *block : BLOCK_LEN;
        block = mmap(NULL, block_len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED)
            return NULL;
        *block = (struct block){.next = tail->blocks, .len = block_len, .used = sizeof *block};
        tail->blocks = block;
    }
    tail->memory += len;
    block->used += len;
    return (uint8_t *)block + block->used - len;
}

void tail_free(struct tail *tail)
{
    HASH_CLEAR(hh, tail->histories);
    struct block *block, *next;
    LL_FOREACH_SAFE (tail->blocks, block, next)
        munmap(block, block->len);
    *tail = (struct tail){0};
}

/* Leaves the row's key in `space`. */
static struct history *find_history(const struct tail *tail, uint8_t *space, enum table table,
                                    uint64_t topic, plr_bytes key)
{
    space[0] = table;
    plr_patch_number(&(plr_writer){.data = space}, 1, 8, topic);
    if (key.len)
        memcpy(space + KEY_PREFIX_LEN, key.data, key.len);
    struct history *history;
    HASH_FIND(hh, tail->histories, space, KEY_PREFIX_LEN + key.len, history);
    return history;
}

static struct history *ensure_history(struct tail *tail, enum table table, uint64_t topic,
                                      plr_bytes key)
{
    uint8_t short_key[KEY_PREFIX_LEN + SHORT_KEY_LEN];
    size_t len = KEY_PREFIX_LEN + key.len;
    uint8_t *space = len <= sizeof short_key ? short_key : allocate(tail, len);
    if (!space)
        return NULL;
    struct history *history = find_history(tail, space, table, topic, key);
    if (history)
        return history;
    history = allocate(tail, sizeof *history + len);
    if (!history)
        return NULL;
    memcpy(history->key, space, len);
    HASH_ADD(hh, tail->histories, key, len, history);
    return HASH_ADDED(history, hh) ? history : NULL;
}

bool tail_stage(struct tail *tail, const struct change *change)
{
    enum table table = change->kind == RECORD_META     ? TABLE_META
                       : change->kind == RECORD_CURSOR ? TABLE_CURSORS
                                                       : TABLE_TOPICS;
    plr_bytes key = table == TABLE_TOPICS ? PLR_NULL_BYTES : change->as.item.key;
    plr_bytes value = table == TABLE_TOPICS ? PLR_NULL_BYTES : change->as.item.value;
    struct history *history = ensure_history(tail, table, change->topic, key);
    struct tail_change *staged = history ? allocate(tail, sizeof *staged + value.len) : NULL;
    if (!staged)
        return false;

    *staged = (struct tail_change){.history = history, .change = *change};
    if (table != TABLE_TOPICS)
        staged->change.as.item.key.data = history->key + KEY_PREFIX_LEN;
    if (value.data)
        staged->change.as.item.value.data = memcpy(staged + 1, value.data, value.len);
    tail->removals += change->kind == RECORD_ERASE;
    *(tail->staged ? &tail->last_staged->earlier : &tail->staged) = staged;
    tail->last_staged = staged;
    return true;
}

void tail_publish(struct tail *tail)
{
    while (tail->staged) {
        struct tail_change *change = tail->staged;
        tail->staged = change->earlier;
        change->earlier = change->history->newest;
        change->history->newest = change;
    }
}

void tail_unstage(struct tail *tail)
{
    tail->staged = NULL;
}

const struct tail_change *tail_find(const struct tail *tail, enum table table, uint64_t topic,
                                    plr_bytes key)
{
    uint8_t space[KEY_PREFIX_LEN + SHORT_KEY_LEN];
    const struct history *history = find_history(tail, space, table, topic, key);
    return history ? history->newest : NULL;
}

static int compare_histories(const void *left, const void *right)
{
    const struct history *a = *(struct history *const *)left, *b = *(struct history *const *)right;
    return memcmp(a->key, b->key, a->hh.keylen < b->hh.keylen ? a->hh.keylen : b->hh.keylen);
}

struct history **tail_sorted(const struct tail *tail)
{
    struct history **sorted = calloc(HASH_COUNT(tail->histories) + 1, sizeof *sorted);
    if (!sorted)
        return NULL;
    size_t count = 0;
    for (struct history *history = tail->histories; history; history = history->hh.next)
        if (history->newest)
            sorted[count++] = history;
    qsort(sorted, count, sizeof *sorted, compare_histories);
    return sorted;
}

/* Changes come newest first. `*limit` is the first id appended after this one, which it must
 * leave alone. */
static void digest_change(struct digest *digest, const struct change *change, uint64_t *limit)
{
    if (change->kind == RECORD_RUN) {
        const struct extent *extent = &change->as.extent;
        plr_write_bytes(&digest->extent_space, plr_bytes_at(&extent, sizeof extent));
        *limit = extent->first;
        return;
    }
    struct id_range range = {0, UINT64_MAX};
    if (change->kind == RECORD_ERASE) {
        range = change->as.range;
    } else if (change->kind == RECORD_TRIM) {
        range.end = change->as.first.entry;
        digest->first = digest->first ? digest->first : &change->as.first;
    } else {
        digest->dropped = true;
    }
    range.end = range.end < *limit ? range.end : *limit;
    if (range.first < range.end)
        plr_write_bytes(&digest->removed_space, plr_bytes_at(&range, sizeof range));
}

static int compare_ranges(const void *left, const void *right)
{
    const struct id_range *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

static size_t merge_ranges(struct id_range *ranges, size_t count)
{
    if (!count)
        return 0;
    qsort(ranges, count, sizeof *ranges, compare_ranges);
    struct id_range *last = ranges;
    for (size_t i = 1; i < count; i++) {
        if (ranges[i].first > last->end)
            *++last = ranges[i];
        else if (ranges[i].end > last->end)
            last->end = ranges[i].end;
    }
    return (size_t)(last - ranges) + 1;
}

bool digest_build(struct digest *digest, const struct tail_change *newer,
                  const struct tail_change *older)
{
    digest->dropped = false;
    digest->first = NULL;
    plr_writer_reset(&digest->extent_space);
    plr_writer_reset(&digest->removed_space);
    uint64_t limit = UINT64_MAX;
    for (; newer; newer = newer->earlier)
        digest_change(digest, &newer->change, &limit);
    for (; older; older = older->earlier)
        digest_change(digest, &older->change, &limit);

    const struct extent **extents = (const struct extent **)digest->extent_space.data;
    size_t count = digest->extent_space.len / sizeof *extents;
    for (size_t i = 0; i < count / 2; i++) {
        const struct extent *newest = extents[i];
        extents[i] = extents[count - 1 - i];
        extents[count - 1 - i] = newest;
    }
    digest->extents = extents;
    digest->extent_count = count;
    digest->removed = (struct id_range *)digest->removed_space.data;
    digest->removed_count =
        merge_ranges(digest->removed, digest->removed_space.len / sizeof *digest->removed);
    return !digest->extent_space.failed && !digest->removed_space.failed;
}

void digest_free(struct digest *digest)
{
    plr_writer_free(&digest->extent_space);
    plr_writer_free(&digest->removed_space);
}

const struct id_range *digest_removed_from(const struct digest *digest, uint64_t id)
{
    size_t low = 0, high = digest->removed_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (digest->removed[middle].end <= id)
            low = middle + 1;
        else
            high = middle;
    }
    return low < digest->removed_count ? &digest->removed[low] : NULL;
}

void digest_clip(const struct digest *digest, struct extent *extent)
{
    for (const struct id_range *range = digest_removed_from(digest, extent->first);
         range && range->first < extent->end.entry; range = digest_removed_from(digest, range->end))
        extent_remove(extent, *range);
}
