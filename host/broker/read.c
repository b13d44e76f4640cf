#include "broker/read.h"

#include "broker/decode.h"
#include "broker/fetch.h"
#include "broker/recent.h"

enum { MAX_ENTRIES = 16384, MAX_BYTES = 8 * 1024 * 1024 };

struct read {
    struct chore chore;
    struct topic *topic;
    plr_read options;
    uint64_t from_time; /* no earlier entry starts the result */
    bool searching;     /* past entries that it cannot give, and so by whole pages */
    struct fetch *fetch;
    void (*done)(void *user, const plr_read_result *result);
    void *user;
};

/* A result in the making. */
struct haul {
    plr_writer entries; /* an array of pointers */
    plr_writer owned;   /* those of them that are decoded copies */
    size_t count, bytes;
    plr_store_mark next;
    plr_error failure;
};

static void free_haul(struct haul *haul)
{
    void **owned = (void **)haul->owned.data;
    for (size_t i = 0; i < haul->owned.len / sizeof *owned; i++)
        free(owned[i]);
    plr_writer_free(&haul->owned);
    plr_writer_free(&haul->entries);
}

void read_cancel(struct read *read)
{
    chore_remove(&read->chore);
    fetch_free(read->fetch);
    topic_release(read->topic);
    free(read);
}

static const plr_entry *keep_decoded(struct haul *haul, const plr_entry *plain)
{
    plr_entry *copy = malloc(sizeof *copy + plain->bytes.len);
    if (copy)
        plr_write_bytes(&haul->owned, plr_bytes_at(&copy, sizeof copy));
    if (!copy || haul->owned.failed) {
        free(copy);
        return NULL;
    }
    *copy = *plain;
    copy->bytes.data = memcpy(copy + 1, plain->bytes.data, plain->bytes.len);
    return copy;
}

/* False if the haul ends before this entry. */
static bool add(struct read *read, struct haul *haul, const plr_stored_entry *stored)
{
    const plr_entry *entry = &stored->entry;
    if (haul->count == read->options.max_entries ||
        (haul->count && haul->bytes + entry->bytes.len > read->options.max_bytes))
        return false;

    /* The store goes by peak times, and the entry that set one may have been removed. */
    if (!haul->count && (uint64_t)entry->time < read->from_time) {
        haul->next = mark_after(stored);
        return true;
    }

    if (decode_is_needed(entry, read->options.format)) {
        plr_entry plain;
        plr_error error;
        plr_status status = decode_entry(read->topic, entry, &plain, &error);
        if (status == PLR_E_AGAIN) {
            haul->failure = error;
            return false;
        }
        if (status != PLR_OK) {
            haul->next = mark_after(stored);
            return true;
        }
        entry = keep_decoded(haul, &plain);
    }

    if (entry)
        plr_write_bytes(&haul->entries, plr_bytes_at(&entry, sizeof entry));
    if (!entry || haul->entries.failed) {
        plr_fail_memory(&haul->failure);
        return false;
    }
    haul->count++;
    haul->bytes += entry->bytes.len;
    haul->next = mark_after(stored);
    return true;
}

static void finish(struct read *read, struct haul *haul)
{
    plr_status status = haul->count ? PLR_OK : haul->failure.status;
    plr_read_result result = {.size = sizeof result,
                              .status = status,
                              .reason = status == PLR_OK ? "" : haul->failure.reason,
                              .topic = read->options.topic,
                              .client = read->options.client,
                              .tag = read->options.tag,
                              .entries = (const plr_entry *const *)haul->entries.data,
                              .count = haul->count,
                              .next_entry = haul->next.entry,
                              .next_offset = haul->next.offset};
    read->topic->out.bytes += haul->bytes;
    for (size_t i = 0; i < result.count; i++)
        read->topic->out.records += result.entries[i]->records;
    read->done(read->user, &result);
    free_haul(haul);
    read_cancel(read);
}

/* An empty result means the topic's end, so after entries that were all passed over it reads on. */
static void finish_or_go_on(struct read *read, struct haul *haul)
{
    if (haul->count || haul->failure.status != PLR_OK ||
        haul->next.entry >= read->topic->end.entry) {
        finish(read, haul);
        return;
    }
    read->options.by = PLR_READ_BY_ENTRY;
    read->options.from = haul->next.entry;
    read->searching = true;
    fetch_free(read->fetch);
    read->fetch = NULL;
    free_haul(haul);
    agenda_add_next_turn(topic_broker(read->topic), &read->chore);
}

static void take_fetched(struct read *read, struct haul *haul)
{
    const struct fetch *fetch = read->fetch;
    haul->failure = fetch->request.outcome;
    if (haul->failure.status != PLR_OK)
        return;
    haul->next = fetch->count ? mark_before(fetch->entries[0]) : fetch->end;
    for (size_t i = 0; i < fetch->count && add(read, haul, fetch->entries[i]); i++)
        continue;
}

static bool is_past_end(const struct read *read)
{
    const plr_store_mark *end = &read->topic->end;
    uint64_t from = read->options.from;
    switch (read->options.by) {
    case PLR_READ_BY_ENTRY:
        return from >= end->entry;
    case PLR_READ_BY_OFFSET:
        return from >= end->offset;
    default:
        return from > (uint64_t)end->peak_time;
    }
}

/* False if the read starts before the topic's recent entries. */
static bool take_recent(struct read *read, struct haul *haul)
{
    const struct topic *topic = read->topic;
    uint64_t id = read->options.from;
    if (read->options.by == PLR_READ_BY_TIME ||
        (read->options.by == PLR_READ_BY_OFFSET && !recent_find_offset(topic, id, &id)))
        return false;
    const plr_stored_entry *stored = id >= topic->first.entry ? recent_get(topic, id) : NULL;
    if (!stored)
        return false;
    haul->next = mark_before(stored);
    while (stored && add(read, haul, stored))
        stored = recent_get(topic, ++id);
    return true;
}

static void on_fetched(void *user)
{
    struct read *read = user;
    agenda_add(topic_broker(read->topic), &read->chore);
}

static bool start_fetch(struct read *read)
{
    static const plr_store_key keys[] = {[PLR_READ_BY_ENTRY] = PLR_STORE_BY_ENTRY,
                                         [PLR_READ_BY_OFFSET] = PLR_STORE_BY_OFFSET,
                                         [PLR_READ_BY_TIME] = PLR_STORE_BY_PEAK_TIME};
    const plr_read *options = &read->options;
    struct fetch_query query = {keys[options->by], options->from, options->max_entries,
                                options->max_bytes};
    read->fetch = read->searching ? fetch_page(read->topic, options->from, on_fetched, read)
                                  : fetch_start(read->topic, query, on_fetched, read);
    return read->fetch != NULL;
}

static void run(struct chore *chore)
{
    struct read *read = CONTAINER_OF(chore, struct read, chore);
    struct haul haul = {.next = read->topic->end};
    if (read->topic->deleted) {
        plr_fail(&haul.failure, PLR_E_NOT_FOUND, "topic %s was deleted", read->topic->name);
    } else if (read->fetch) {
        take_fetched(read, &haul);
    } else if (!is_past_end(read) && !take_recent(read, &haul)) {
        if (start_fetch(read))
            return;
        plr_fail_memory(&haul.failure);
    }
    finish_or_go_on(read, &haul);
}

plr_status read_start(struct broker *broker, const struct actor *actor, const plr_read *options,
                      void (*done)(void *user, const plr_read_result *result), void *user,
                      struct read **started, plr_error *error)
{
    struct topic *topic;
    PLR_TRY(topic_require_log(broker, options->topic, &topic, error));
    if (actor)
        PLR_TRY(access_check_topic(actor, PLR_ACTION_CONSUME, topic, error));
    if (!topic->persistent)
        return plr_fail(error, PLR_E_UNSUPPORTED, "%s keeps no entries to read", topic->name);
    if ((unsigned)options->by > PLR_READ_BY_TIME)
        return plr_fail(error, PLR_E_INVALID, "a read is by entry, offset or time");

    struct read *read = malloc(sizeof *read);
    if (!read)
        return plr_fail_memory(error);
    *read = (struct read){.chore.run = run,
                          .topic = topic_hold(topic),
                          .options = *options,
                          .from_time = options->by == PLR_READ_BY_TIME ? options->from : 0,
                          .done = done,
                          .user = user};
    if (!options->max_entries || options->max_entries > MAX_ENTRIES)
        read->options.max_entries = MAX_ENTRIES;
    if (options->max_bytes > MAX_BYTES)
        read->options.max_bytes = MAX_BYTES;

    topic->last_used_at = clock_now(broker->clock);
    agenda_add_next_turn(broker, &read->chore);
    if (started)
        *started = read;
    return PLR_OK;
}
