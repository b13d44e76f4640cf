#include "broker/keyed.h"

#include "broker/fetch.h"
#include "broker/journal.h"
#include "broker/rules.h"
#include "broker/skiplist.h"

#include <plerion/parse.h>

struct keyed_map {
    struct skiplist cells;
    size_t bytes; /* that the stored keys and values take */
    struct fetch *loading;
    plr_status failure; /* it does not hold all that is stored, and so answers nothing */
    plr_writer record;  /* scratch, with room for the largest change prepared */
};

/* A plain record holds a time and three lengths besides its key and value. */
enum { RECORD_OVERHEAD = 40 };

/* About what a key costs in memory besides its own bytes and its value's. */
enum { CELL_OVERHEAD = 128 };

static size_t weight(plr_bytes key, plr_bytes value)
{
    return value.data ? CELL_OVERHEAD + key.len + value.len : 0;
}

static plr_bytes value_of(const struct cell *cell)
{
    return cell->pending_until ? cell->pending : cell->stored;
}

static void remove_if_empty(struct keyed_map *map, struct cell *cell)
{
    if (!cell->pending_until && !cell->stored.data)
        skiplist_remove(&map->cells, cell);
}

static void fail_map(struct topic *topic, plr_status status, const char *reason)
{
    log_line(topic_broker(topic)->logger, PLR_LOG_ERROR, "broker",
             "the keyed state on %s is out of use until the host restarts: %s", topic->name,
             reason);
    topic->map->failure = status;
}

static bool store_record(struct keyed_map *map, const plr_record *record, uint64_t entry)
{
    struct cell *cell = skiplist_insert(&map->cells, record->key);
    char *value = record->value.data ? plr_bytes_copy(record->value) : NULL;
    if (!cell || (record->value.data && !value)) {
        free(value);
        return false;
    }
    map->bytes += weight(cell->key, record->value) - weight(cell->key, cell->stored);
    free((void *)cell->stored.data);
    cell->stored = plr_bytes_at(value, record->value.len);
    if (cell->pending_until == entry + 1)
        cell->pending_until = 0;
    remove_if_empty(map, cell);
    return true;
}

static void apply(struct topic *topic, const plr_entry *entry)
{
    plr_reader in =
        plr_reader_of(entry->format == PLR_FORMAT_PLAIN ? entry->bytes : PLR_NULL_BYTES);
    plr_record record;
    while (topic->map->failure == PLR_OK && plr_plain_read(&in, &record))
        if (record.key.len && !store_record(topic->map, &record, entry->id))
            fail_map(topic, PLR_E_NO_MEMORY, "out of memory");
}

void keyed_entry_stored(struct topic *topic, const plr_entry *entry)
{
    if (!topic->map->loading)
        apply(topic, entry);
}

void keyed_entry_failed(struct topic *topic, const plr_entry *entry)
{
    plr_reader in = plr_reader_of(entry->bytes);
    plr_record record;
    if (entry->format != PLR_FORMAT_PLAIN || !plr_plain_read(&in, &record))
        return;
    struct cell *cell = skiplist_find(&topic->map->cells, record.key);
    if (cell) {
        cell->pending_until = 0;
        remove_if_empty(topic->map, cell);
    }
}

static void on_page(void *user);

static void load_from(struct topic *topic, uint64_t entry)
{
    keyed_stop(topic);
    if (entry >= topic->end.entry)
        return;
    topic->map->loading = fetch_page(topic, entry, on_page, topic);
    if (!topic->map->loading)
        fail_map(topic, PLR_E_NO_MEMORY, "out of memory");
}

static void on_page(void *user)
{
    struct topic *topic = user;
    const struct fetch *page = topic->map->loading;
    const plr_error *outcome = &page->request.outcome;
    if (outcome->status != PLR_OK)
        fail_map(topic, outcome->status, outcome->reason);
    for (size_t i = 0; i < page->count; i++)
        apply(topic, &page->entries[i]->entry);
    load_from(topic, topic->map->failure == PLR_OK ? page->end.entry : UINT64_MAX);
}

void keyed_attach(struct topic *topic)
{
    if (topic->map)
        return;
    topic->map = calloc(1, sizeof *topic->map);
    if (topic->map)
        load_from(topic, topic->first.entry);
}

void keyed_stop(struct topic *topic)
{
    if (!topic->map)
        return;
    fetch_free(topic->map->loading);
    topic->map->loading = NULL;
}

void keyed_free(struct topic *topic)
{
    if (!topic->map)
        return;
    keyed_stop(topic);
    skiplist_clear(&topic->map->cells);
    plr_writer_free(&topic->map->record);
    free(topic->map);
    topic->map = NULL;
}

static plr_status refuse_topic(const char *name, plr_error *error)
{
    return plr_fail(error, PLR_E_INVALID,
                    "%s holds no keyed state: that needs an unpartitioned, compacted system topic",
                    name);
}

static plr_status require_map(struct broker *broker, const struct actor *actor, plr_topic id,
                              plr_action action, struct topic **found, plr_error *error)
{
    PLR_TRY(topic_require(broker, id, found, error));
    struct topic *topic = *found;
    if (!topic_is_compacted(topic))
        return refuse_topic(topic->name, error);
    PLR_TRY(access_check_topic(actor, action, topic, error));

    keyed_attach(topic);
    if (!topic->map)
        return plr_fail_memory(error);
    if (topic->map->failure != PLR_OK)
        return plr_fail(error, topic->map->failure,
                        "the keyed state on %s is out of use: the log says why", topic->name);
    if (topic->map->loading)
        return plr_fail(error, PLR_E_AGAIN, "the keyed state on %s is being read", topic->name);
    return PLR_OK;
}

plr_status keyed_open(struct broker *broker, const struct actor *actor, plr_bytes ns,
                      const char *local, bool create, plr_topic *map, plr_error *error)
{
    struct ns *home;
    PLR_TRY(namespace_find(broker, ns, &home, error));
    char text[PLR_NAME_MAX + 1];
    PLR_TRY(plr_topic_name_join(ns, plr_bytes_of(local), true, text, error));

    plr_topic_name name;
    plr_rule_match rule = {.size = sizeof rule};
    PLR_TRY(plr_topic_name_parse(plr_bytes_of(text), &name, error));
    if (!rules_match(broker, &name, &rule) || rule.storage != PLR_STORAGE_COMPACTED)
        return refuse_topic(text, error);

    struct topic *topic;
    PLR_TRY(
        topic_open(broker, actor, plr_bytes_of(text), create ? PLR_OPEN_CREATE : 0, &topic, error));
    PLR_TRY(require_map(broker, actor, (plr_topic){topic->id}, PLR_ACTION_CONSUME, &topic, error));
    map->id = topic->id;
    return PLR_OK;
}

plr_status keyed_get(struct broker *broker, const struct actor *actor, plr_topic map, plr_bytes key,
                     plr_bytes *value, plr_error *error)
{
    struct topic *topic;
    PLR_TRY(require_map(broker, actor, map, PLR_ACTION_CONSUME, &topic, error));
    const struct cell *cell = skiplist_find(&topic->map->cells, key);
    *value = cell ? value_of(cell) : PLR_NULL_BYTES;
    return PLR_OK;
}

/* Cells are removed only when a write ends, so the walk is safe from a visitor's changes. */
plr_status keyed_each(struct broker *broker, const struct actor *actor, plr_topic map,
                      plr_bytes prefix, plr_keyed_visitor visit, void *context, plr_error *error)
{
    struct topic *topic;
    PLR_TRY(require_map(broker, actor, map, PLR_ACTION_CONSUME, &topic, error));
    for (const struct cell *cell = skiplist_seek(&topic->map->cells, prefix);
         cell && plr_bytes_start_with(cell->key, prefix); cell = cell->next[0])
        if (value_of(cell).data && !visit(context, cell->key, value_of(cell)))
            break;
    return PLR_OK;
}

static plr_status check_change(struct broker *broker, const struct actor *actor,
                               const plr_keyed_change *change, plr_error *error)
{
    struct topic *topic;
    PLR_TRY(require_map(broker, actor, change->map, PLR_ACTION_PRODUCE, &topic, error));
    if (!change->key.len)
        return plr_fail(error, PLR_E_INVALID, "a key must not be empty");
    if (change->key.len > PLR_KEYED_KEY_MAX ||
        change->value.len > (size_t)broker->limits.entry_bytes)
        return plr_fail(error, PLR_E_LIMIT, "a key may have %u bytes, and a value %lld",
                        PLR_KEYED_KEY_MAX, (long long)broker->limits.entry_bytes);

    size_t wanted = weight(change->key, change->value);
    if (topic->map->bytes + wanted <= (size_t)broker->limits.keyed_bytes)
        return PLR_OK;
    const struct cell *cell = skiplist_find(&topic->map->cells, change->key);
    if (wanted <= (cell ? weight(cell->key, value_of(cell)) : 0))
        return PLR_OK;
    return plr_fail(error, PLR_E_LIMIT, "the keyed state on %s has reached host.max_keyed_bytes",
                    topic->name);
}

plr_status keyed_prepare(struct broker *broker, const struct actor *actor,
                         const plr_keyed_change *changes, size_t count, size_t *bytes,
                         plr_error *error)
{
    for (size_t i = 0; i < count; i++)
        PLR_TRY(check_change(broker, actor, &changes[i], error));
    for (const plr_keyed_change *change = changes; count--; change++) {
        struct topic *topic = topic_by_id(broker, change->map.id);
        size_t len = RECORD_OVERHEAD + change->key.len + change->value.len;
        plr_writer_reset(&topic->map->record);
        if (!plr_write_space(&topic->map->record, len) ||
            !skiplist_insert(&topic->map->cells, change->key))
            return plr_fail_memory(error);
        *bytes += sizeof(plr_stored_entry) + len;
    }
    return PLR_OK;
}

static void write_change(struct broker *broker, const plr_keyed_change *change)
{
    struct topic *topic = topic_by_id(broker, change->map.id);
    plr_writer *out = &topic->map->record;
    plr_record record = {.key = change->key, .value = change->value};
    plr_writer_reset(out);
    plr_plain_write(out, &record);

    plr_entry entry = {.format = PLR_FORMAT_PLAIN, .bytes = plr_writer_bytes(out), .records = 1};
    const plr_entry *copy =
        &journal_add_entry(broker, &(struct batch_item){.topic = topic}, &entry)->entry;

    plr_reader in = plr_reader_of(copy->bytes);
    plr_plain_read(&in, &record);
    struct cell *cell = skiplist_find(&topic->map->cells, record.key);
    cell->pending = record.value;
    cell->pending_until = copy->id + 1;
}

void keyed_write(struct broker *broker, const plr_keyed_change *changes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        write_change(broker, &changes[i]);
}

plr_status keyed_put(struct broker *broker, const struct actor *actor,
                     const plr_keyed_change *change, plr_error *error)
{
    size_t bytes = 0;
    PLR_TRY(keyed_prepare(broker, actor, change, 1, &bytes, error));
    PLR_TRY(journal_reserve(broker, 1, bytes, error));
    write_change(broker, change);
    return PLR_OK;
}
