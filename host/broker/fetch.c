#include "broker/fetch.h"

#include "broker/inbox.h"

enum { MAX_READS_IN_FLIGHT = 16 };

plr_store_mark mark_before(const plr_stored_entry *stored)
{
    return (plr_store_mark){.entry = stored->entry.id,
                            .offset = stored->entry.offset,
                            .position = stored->position,
                            .appended_at = stored->entry.appended_at};
}

static void destroy(struct fetch *fetch)
{
    struct broker *broker = topic_broker(fetch->topic);
    if (fetch->finished && fetch->request.outcome.status == PLR_OK)
        broker->store.ops->release(broker->store.data, &fetch->request);
    broker->inbox->fetched_bytes -= fetch->bytes;
    topic_release(fetch->topic);
    free(fetch);
}

/* The store may be ahead of the broker by a write whose end has not been seen yet. */
static void take_entries(struct fetch *fetch)
{
    const plr_store_read *request = &fetch->request;
    fetch->entries = request->entries;
    while (fetch->count < request->count &&
           request->entries[fetch->count]->entry.id < fetch->end.entry)
        fetch->bytes +=
            sizeof(plr_stored_entry) + request->entries[fetch->count++]->entry.bytes.len;
    if (fetch->count)
        fetch->end = mark_after(fetch->entries[fetch->count - 1]);
}

static void finish(struct chore *chore)
{
    struct fetch *fetch = CONTAINER_OF(chore, struct fetch, chore);
    struct inbox *inbox = topic_broker(fetch->topic)->inbox;
    inbox->reading--;
    chore_run_first(&inbox->queued_reads);

    fetch->finished = true;
    if (fetch->request.outcome.status == PLR_OK)
        take_entries(fetch);
    inbox->fetched_bytes += fetch->bytes;
    if (fetch->done)
        fetch->done(fetch->user);
    else
        destroy(fetch);
}

static void on_store_done(plr_store_read *request)
{
    struct fetch *fetch = CONTAINER_OF(request, struct fetch, request);
    inbox_post(topic_broker(fetch->topic)->inbox, &fetch->chore);
}

static void submit(struct chore *chore)
{
    struct fetch *fetch = CONTAINER_OF(chore, struct fetch, chore);
    struct broker *broker = topic_broker(fetch->topic);
    broker->inbox->reading++;
    broker->inbox->expected++;
    fetch->end = fetch->topic->end;
    fetch->chore.run = finish;
    broker->store.ops->read(broker->store.data, &fetch->request);
}

struct fetch *fetch_start(struct topic *topic, struct fetch_query query, void (*done)(void *user),
                          void *user)
{
    struct fetch *fetch = malloc(sizeof *fetch);
    if (!fetch)
        return NULL;
    *fetch = (struct fetch){.request = {.size = sizeof fetch->request,
                                        .by = query.by,
                                        .topic = topic->id,
                                        .from = query.from,
                                        .max_entries = query.max_entries,
                                        .max_bytes = query.max_bytes,
                                        .done = on_store_done},
                            .chore.run = submit,
                            .topic = topic_hold(topic),
                            .done = done,
                            .user = user};

    struct inbox *inbox = topic_broker(topic)->inbox;
    if (inbox->reading < MAX_READS_IN_FLIGHT)
        submit(&fetch->chore);
    else
        chore_add(&inbox->queued_reads, &fetch->chore);
    return fetch;
}

struct fetch *fetch_page(struct topic *topic, uint64_t from, void (*done)(void *user), void *user)
{
    struct fetch_query query = {PLR_STORE_BY_ENTRY, from, FETCH_PAGE_ENTRIES, FETCH_PAGE_BYTES};
    return fetch_start(topic, query, done, user);
}

void fetch_free(struct fetch *fetch)
{
    if (!fetch)
        return;
    bool queued = fetch->chore.list != NULL;
    if (queued)
        chore_remove(&fetch->chore);
    if (queued || fetch->finished)
        destroy(fetch);
    else
        fetch->done = NULL;
}
