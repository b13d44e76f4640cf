#include "broker/batch.h"

#include "broker/recent.h"

enum { ALIGNMENT = 8, FIRST_BLOCK = 1024, LARGEST_BLOCK = 96 * 1024 };

struct block {
    struct block *next;
    size_t used, capacity;
    _Alignas(ALIGNMENT) uint8_t data[];
};

struct batch *batch_new(struct broker *broker)
{
    struct batch *batch = calloc(1, sizeof *batch);
    if (batch)
        batch->broker = broker;
    return batch;
}

void batch_free(struct batch *batch)
{
    size_t count;
    struct batch_item *items = batch_items(batch, &count);
    for (size_t i = 0; i < count; i++) {
        if (!items[i].topic)
            continue;
        if (recent_get(items[i].topic, items[i].stored->entry.id) == items[i].stored)
            recent_forget(items[i].topic, items[i].stored->entry.id);
        topic_release(items[i].topic);
    }

    struct block *block, *next;
    LL_FOREACH_SAFE (batch->blocks, block, next)
        free(block);
    plr_writer_free(&batch->records);
    plr_writer_free(&batch->items);
    free(batch);
}

static bool reserve_array(plr_writer *array, size_t bytes)
{
    if (bytes <= array->capacity - array->len || plr_writer_grow(array, bytes))
        return true;
    array->failed = false;
    return false;
}

static bool reserve_block(struct batch *batch, size_t bytes)
{
    if (batch->blocks && bytes <= batch->blocks->capacity - batch->blocks->used)
        return true;

    /* Blocks double, so that a write of one small entry stays small. Large entries get blocks of
     * their own size, as they would leave much of a shared one unused. */
    size_t capacity = batch->bytes < FIRST_BLOCK     ? FIRST_BLOCK
                      : batch->bytes < LARGEST_BLOCK ? batch->bytes
                                                     : LARGEST_BLOCK;
    if (bytes > capacity / 4)
        capacity = bytes;
    struct block *block = malloc(sizeof *block + capacity);
    if (!block)
        return false;
    *block = (struct block){.next = batch->blocks, .capacity = capacity};
    batch->blocks = block;
    batch->bytes += capacity;
    return true;
}

bool batch_reserve(struct batch *batch, size_t count, size_t bytes)
{
    return reserve_array(&batch->records, count * sizeof(plr_store_record)) &&
           reserve_array(&batch->items, count * sizeof(struct batch_item)) &&
           reserve_block(batch, bytes + count * ALIGNMENT);
}

void *batch_take(struct batch *batch, size_t bytes)
{
    struct block *block = batch->blocks;
    size_t at = (block->used + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    block->used = at + bytes;
    return block->data + at;
}

plr_bytes batch_copy(struct batch *batch, plr_bytes bytes)
{
    if (!bytes.data)
        return PLR_NULL_BYTES;
    struct block *block = batch->blocks;
    uint8_t *copy = memcpy(block->data + block->used, bytes.data, bytes.len);
    block->used += bytes.len;
    return plr_bytes_at(copy, bytes.len);
}

void batch_add_record(struct batch *batch, const plr_store_record *record)
{
    plr_write_bytes(&batch->records, plr_bytes_at(record, sizeof *record));
}

void batch_add_item(struct batch *batch, const struct batch_item *item)
{
    plr_write_bytes(&batch->items, plr_bytes_at(item, sizeof *item));
}
