#include "broker/skiplist.h"

#include <stdlib.h>

static bool is_less(plr_bytes a, plr_bytes b)
{
    size_t shared = a.len < b.len ? a.len : b.len;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order < 0 : a.len < b.len;
}

/* Finds, on each level, the link to the first cell that is not less than `key`. */
static struct cell *descend(struct skiplist *list, plr_bytes key, struct cell **links[])
{
    struct cell **row = list->heads;
    for (int level = SKIPLIST_LEVELS - 1; level >= 0; level--) {
        while (row[level] && is_less(row[level]->key, key))
            row = row[level]->next;
        links[level] = &row[level];
    }
    return row[0];
}

/* One cell in four rises a level. Heights come from a mixed counter, so keys cannot steer them. */
static int next_height(struct skiplist *list)
{
    uint64_t bits = ++list->inserted * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 32) * UINT64_C(0xd6e8feb86659fd93) >> 32;
    int height = 1;
    for (; height < SKIPLIST_LEVELS && bits % 4 == 0; bits /= 4)
        height++;
    return height;
}

struct cell *skiplist_seek(struct skiplist *list, plr_bytes key)
{
    struct cell **links[SKIPLIST_LEVELS];
    return descend(list, key, links);
}

struct cell *skiplist_find(struct skiplist *list, plr_bytes key)
{
    struct cell *cell = skiplist_seek(list, key);
    return cell && plr_bytes_equal(cell->key, key) ? cell : NULL;
}

struct cell *skiplist_insert(struct skiplist *list, plr_bytes key)
{
    struct cell **links[SKIPLIST_LEVELS];
    struct cell *cell = descend(list, key, links);
    if (cell && plr_bytes_equal(cell->key, key))
        return cell;

    int height = next_height(list);
    cell = calloc(1, sizeof *cell + (size_t)height * sizeof cell->next[0] + key.len);
    if (!cell)
        return NULL;
    cell->key = plr_bytes_at(memcpy(&cell->next[height], key.data, key.len), key.len);
    for (int level = 0; level < height; level++) {
        cell->next[level] = *links[level];
        *links[level] = cell;
    }
    return cell;
}

static void free_cell(struct cell *cell)
{
    free((void *)cell->stored.data);
    free(cell);
}

void skiplist_remove(struct skiplist *list, struct cell *cell)
{
    struct cell **links[SKIPLIST_LEVELS];
    descend(list, cell->key, links);
    for (int level = 0; level < SKIPLIST_LEVELS && *links[level] == cell; level++)
        *links[level] = cell->next[level];
    free_cell(cell);
}

void skiplist_clear(struct skiplist *list)
{
    for (struct cell *cell = list->heads[0], *next; cell; cell = next) {
        next = cell->next[0];
        free_cell(cell);
    }
    *list = (struct skiplist){0};
}
