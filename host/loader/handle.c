#include "loader/handle.h"

#include <stdlib.h>

enum { FIRST_SLOTS = 64 };

static plr_status add_free_slot(struct loader *loader, plr_error *error)
{
    if (loader->slot_count > HANDLE_INDEX_MASK)
        return plr_fail(error, PLR_E_LIMIT, "the host has %zu handles open, which is its limit",
                        loader->slot_count);
    if (loader->slot_count == loader->slot_capacity) {
        size_t capacity = loader->slot_capacity ? 2 * loader->slot_capacity : FIRST_SLOTS;
        struct slot *slots = reallocarray(loader->slots, capacity, sizeof *slots);
        if (!slots)
            return plr_fail_memory(error);
        loader->slots = slots;
        loader->slot_capacity = capacity;
    }
    loader->slots[loader->slot_count] = (struct slot){.id = loader->slot_count};
    loader->first_free_slot = ++loader->slot_count;
    return PLR_OK;
}

void *handle_new(struct generation *generation, const struct handle_kind *kind,
                 struct handle **list, void *data)
{
    struct loader *loader = generation->loader;
    if (!loader->first_free_slot && add_free_slot(loader, &generation->error) != PLR_OK)
        return NULL;
    struct handle *handle = calloc(1, kind->size);
    if (!handle) {
        plr_fail_memory(&generation->error);
        return NULL;
    }

    struct slot *slot = &loader->slots[loader->first_free_slot - 1];
    loader->first_free_slot = slot->next_free;
    slot->id += HANDLE_INDEX_MASK + 1;
    slot->handle = handle;

    handle->id = slot->id;
    handle->kind = kind;
    handle->plugin = generation->plugin;
    handle->data[generation->side] = data;
    handle->list = list ? list : &handle->plugin->handles;
    DL_APPEND(*handle->list, handle);
    handle->plugin->tallies[kind->tally]++;
    return handle;
}

void handle_move(struct handle *handle, struct handle **list)
{
    DL_DELETE(*handle->list, handle);
    DL_APPEND(*list, handle);
    handle->list = list;
}

void handle_free(struct handle *handle)
{
    struct loader *loader = handle->plugin->loader;
    size_t index = handle->id & HANDLE_INDEX_MASK;
    loader->slots[index].handle = NULL;
    /* A place that has given out all its ids is never used again. */
    if ((handle->id | HANDLE_INDEX_MASK) != UINT64_MAX) {
        loader->slots[index].next_free = loader->first_free_slot;
        loader->first_free_slot = index + 1;
    }
    handle->plugin->tallies[handle->kind->tally]--;
    DL_DELETE(*handle->list, handle);
    free(handle);
}

void handle_close(struct handle *handle)
{
    handle->kind->end(handle);
    handle_free(handle);
}

void handles_close(struct handle **list)
{
    while (*list)
        handle_close(*list);
}

void handles_close_plugin(struct plugin *plugin, const struct handle_kind *spared)
{
    struct handle *handle, *next;
    DL_FOREACH_SAFE (plugin->handles, handle, next)
        if (handle->kind != spared)
            handle_close(handle);
}

void handles_clear_data(const struct generation *candidate)
{
    const struct loader *loader = candidate->loader;
    for (size_t i = 0; i < loader->slot_count; i++) {
        struct handle *handle = loader->slots[i].handle;
        if (handle && handle->plugin == candidate->plugin)
            handle->data[candidate->side] = NULL;
    }
}
