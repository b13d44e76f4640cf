#include "broker/compaction.h"

#include "broker/decode.h"
#include "broker/fetch.h"
#include "broker/journal.h"
#include "broker/subscription.h"

/* Below SMALL_BYTES a pass costs so little that any change is reason enough. */
enum { STORED_VERSION = 1, SMALL_BYTES = 64 * 1024 };

#define WHOLE_ENTRY UINT32_MAX

static const uint8_t stored_key = CURSOR_OF_COMPACTION;

/* A record that is kept, or a whole entry. */
struct survivor {
    uint64_t entry;
    uint32_t record, records;
    size_t entry_bytes;
};

struct latest {
    UT_hash_handle hh;
    struct survivor at;
    struct survivor plain_at; /* the newest in the plain format, if `records` is not zero */
    bool deletes;
    bool in_batch; /* an older record of the key shares an entry, and so may outlast this pass */
    uint8_t key[];
};

struct compaction_pass {
    struct fetch *page;
    plr_store_mark end;
    struct latest *keys;
    plr_writer survivors; /* an array */
};

static void end_pass(struct compaction *compaction)
{
    struct compaction_pass *pass = compaction->running;
    if (!pass)
        return;
    struct latest *latest = pass->keys, *next;
    HASH_CLEAR(hh, pass->keys);
    for (; latest; latest = next) {
        next = latest->hh.next;
        free(latest);
    }
    fetch_free(pass->page);
    plr_writer_free(&pass->survivors);
    free(pass);
    compaction->running = NULL;
}

void compaction_free(struct topic *topic)
{
    struct compaction *compaction = topic->compaction;
    if (!compaction)
        return;
    end_pass(compaction);
    cursor_reset(&compaction->superseded, 0);
    cursor_reset(&compaction->spent, 0);
    free(compaction->last_failure);
    free(compaction);
    topic->compaction = NULL;
}

void compaction_forget(struct topic *topic)
{
    if (topic->compaction)
        journal_add_cursor(topic, plr_bytes_at(&stored_key, 1), NULL);
    compaction_free(topic);
}

/* A version byte; varints of the horizon, its position and the live bytes; and both cursors. */
static void store(const struct topic *topic)
{
    const struct compaction *compaction = topic->compaction;
    plr_writer value = {0};
    plr_write_u8(&value, STORED_VERSION);
    plr_write_varint(&value, compaction->horizon);
    plr_write_varint(&value, compaction->horizon_position);
    plr_write_varint(&value, compaction->live_bytes);
    cursor_write(&compaction->superseded, &value);
    cursor_write(&compaction->spent, &value);
    journal_add_cursor(topic, plr_bytes_at(&stored_key, 1), &value);
    plr_writer_free(&value);
}

plr_status compaction_load(struct topic *topic, plr_bytes stored, plr_error *error)
{
    struct compaction *compaction = topic->compaction = calloc(1, sizeof *compaction);
    if (!compaction)
        return plr_fail_memory(error);
    plr_reader in = plr_reader_of(stored);
    uint8_t version = plr_read_u8(&in);
    compaction->horizon = plr_read_varint(&in);
    compaction->horizon_position = plr_read_varint(&in);
    compaction->live_bytes = plr_read_varint(&in);
    if (version != STORED_VERSION || !cursor_read(&compaction->superseded, &in) ||
        !cursor_read(&compaction->spent, &in))
        return plr_fail(error, PLR_E_DAMAGED, "cannot load the compaction of %s", topic->name);
    return PLR_OK;
}

static void erase(const struct topic *topic, uint64_t first, uint64_t end, uint64_t limit)
{
    plr_store_record record = {.action = PLR_STORE_ERASE,
                               .topic = topic->id,
                               .as.range = {first, end < limit ? end : limit}};
    if (first < record.as.range.end && end > topic->compaction->erased_until)
        journal_add_record(topic_broker(topic), record);
}

void compaction_erase_before(struct topic *topic, uint64_t entry)
{
    struct compaction *compaction = topic->compaction;
    if (entry > compaction->horizon)
        entry = compaction->horizon;
    if (entry <= compaction->erased_until)
        return;

    /* All in one write, so that no deletion goes before the value that it hides. */
    const struct cursor *spent = &compaction->spent;
    erase(topic, topic->first.entry, spent->floor, entry);
    for (size_t i = 0; i < spent->count && spent->spans[i].first < entry; i++)
        if (!spent->spans[i].wanted)
            erase(topic, spent->spans[i].first, spent->spans[i].end, entry);
    compaction->erased_until = entry;
}

void compaction_find_end(const struct topic *topic, uint64_t *entry, uint32_t *record)
{
    if (!topic->compaction || topic->compaction->horizon < *entry)
        return;
    const struct cursor *superseded = &topic->compaction->superseded;
    const struct cursor_span *last =
        superseded->count ? &superseded->spans[superseded->count - 1] : NULL;
    if (last && !last->wanted && last->end == *entry)
        *entry = last->first;
    if (*entry <= superseded->floor) {
        *entry = 0;
        return;
    }
    plr_bytes left = cursor_wanted(superseded, *entry - 1);
    for (*record = (uint32_t)left.len * 8; *record && !record_set_has(left, *record - 1);)
        --*record;
}

static void keep(struct compaction_pass *pass, struct survivor survivor)
{
    plr_write_bytes(&pass->survivors, plr_bytes_at(&survivor, sizeof survivor));
}

static bool note_key(struct compaction_pass *pass, const plr_record *record, struct survivor at,
                     bool plain)
{
    struct latest *latest;
    HASH_FIND(hh, pass->keys, record->key.data, record->key.len, latest);
    if (latest) {
        latest->in_batch |= latest->at.records > 1;
    } else {
        latest = calloc(1, sizeof *latest + record->key.len);
        if (!latest)
            return false;
        memcpy(latest->key, record->key.data, record->key.len);
        HASH_ADD_KEYPTR(hh, pass->keys, latest->key, record->key.len, latest);
        if (!HASH_ADDED(latest, hh)) {
            free(latest);
            return false;
        }
    }
    latest->at = at;
    if (plain)
        latest->plain_at = at;
    latest->deletes = !record->value.data;
    return true;
}

static plr_status examine(struct topic *topic, const plr_entry *entry, plr_error *error)
{
    struct compaction_pass *pass = topic->compaction->running;
    if (cursor_is_acked(&topic->compaction->spent, entry->id))
        return PLR_OK;

    struct survivor at = {entry->id, WHOLE_ENTRY, entry->records, entry->bytes.len};
    plr_entry plain = *entry;
    bool is_plain = entry->format == PLR_FORMAT_PLAIN;
    plr_status status = is_plain ? PLR_OK : decode_entry(topic, entry, &plain, error);
    if (status == PLR_E_INVALID) {
        keep(pass, at);
        return PLR_OK;
    }
    PLR_TRY(status);

    /* Superseded records count too: each is stored for as long as its entry. */
    plr_reader in = plr_reader_of(plain.bytes);
    plr_record record;
    for (at.record = 0; plr_plain_read(&in, &record); at.record++) {
        if (!record.key.data)
            keep(pass, at);
        else if (!note_key(pass, &record, at, is_plain))
            return plr_fail_memory(error);
    }
    return PLR_OK;
}

static int in_order(const void *left, const void *right)
{
    const struct survivor *a = left, *b = right;
    if (a->entry != b->entry)
        return a->entry < b->entry ? -1 : 1;
    return (a->record > b->record) - (a->record < b->record);
}

/* Supersedes the records of one entry that are not among its `count` survivors. */
static bool supersede_rest(struct cursor *superseded, const struct survivor *survivors,
                           size_t count)
{
    if (survivors->record == WHOLE_ENTRY || count == survivors->records)
        return true;
    size_t len = survivors[count - 1].record / 8 + 1;
    uint8_t *set = calloc(len, 1);
    for (size_t i = 0; set && i < count; i++)
        set[survivors[i].record / 8] |= 1u << survivors[i].record % 8;
    bool done = set && cursor_ack_records(superseded, survivors->entry, plr_bytes_at(set, len));
    free(set);
    return done;
}

static bool supersede_all_but(struct cursor *superseded, struct compaction_pass *pass,
                              uint64_t *live_bytes)
{
    if (pass->survivors.failed)
        return false;
    struct survivor *survivors = (struct survivor *)pass->survivors.data;
    size_t count = pass->survivors.len / sizeof *survivors;
    if (count)
        qsort(survivors, count, sizeof *survivors, in_order);

    uint64_t passed = 0;
    *live_bytes = 0;
    for (size_t i = 0, end = 0; i < count; i = end) {
        while (end < count && survivors[end].entry == survivors[i].entry)
            end++;
        if (!cursor_ack_range(superseded, passed, survivors[i].entry) ||
            !supersede_rest(superseded, &survivors[i], end - i))
            return false;
        passed = survivors[i].entry + 1;
        *live_bytes += survivors[i].entry_bytes;
    }
    return cursor_ack_range(superseded, passed, pass->end.entry);
}

static uint64_t first_unread(const struct topic *topic)
{
    uint64_t first = UINT64_MAX;
    for (const struct subscription *each = topic->subscriptions; each; each = each->next)
        if (each->cursor.floor < first)
            first = each->cursor.floor;
    return first;
}

/* Keyed state is read from plain records alone, so other formats cannot replace those. */
static bool covers_keyed_state(const struct topic *topic, const struct latest *latest)
{
    return topic_is_compacted(topic) && latest->plain_at.records &&
           latest->plain_at.entry != latest->at.entry;
}

/* Whether the compacted view has the key's newest record. Where others are erased at once, a
 * subscription that has read a value must still learn of its deletion. */
static bool is_shown(const struct topic *topic, const struct latest *latest, uint64_t unread)
{
    return !latest->deletes || covers_keyed_state(topic, latest) ||
           (topic_is_compacted(topic) && latest->at.entry >= unread);
}

/* False if out of memory. */
static bool judge(const struct topic *topic, struct cursor *superseded, struct cursor *spent,
                  uint64_t *live_bytes)
{
    struct compaction_pass *pass = topic->compaction->running;
    uint64_t unread = first_unread(topic);
    for (const struct latest *latest = pass->keys; latest; latest = latest->hh.next) {
        if (is_shown(topic, latest, unread))
            keep(pass, latest->at);
        if (covers_keyed_state(topic, latest))
            keep(pass, latest->plain_at);
    }
    if (!supersede_all_but(superseded, pass, live_bytes))
        return false;

    for (const struct latest *latest = pass->keys; latest; latest = latest->hh.next)
        if (latest->in_batch && !is_shown(topic, latest, unread))
            keep(pass, latest->at);
    return supersede_all_but(spent, pass, live_bytes);
}

static plr_status conclude(struct topic *topic, plr_error *error)
{
    struct compaction *compaction = topic->compaction;
    const struct compaction_pass *pass = compaction->running;
    struct cursor superseded = {0}, spent = {0};
    uint64_t live_bytes;
    if (!judge(topic, &superseded, &spent, &live_bytes)) {
        cursor_reset(&superseded, 0);
        cursor_reset(&spent, 0);
        return plr_fail_memory(error);
    }
    cursor_reset(&compaction->superseded, 0);
    cursor_reset(&compaction->spent, 0);
    compaction->superseded = superseded;
    compaction->spent = spent;
    compaction->horizon = pass->end.entry;
    compaction->horizon_position = pass->end.position;
    compaction->live_bytes = live_bytes;
    compaction->erased_until = 0;
    store(topic);
    if (topic_is_compacted(topic))
        compaction_erase_before(topic, compaction->horizon);
    return PLR_OK;
}

static void on_page(void *user);

static void finish(struct topic *topic, plr_status status, const plr_error *error)
{
    struct compaction *compaction = topic->compaction;
    end_pass(compaction);
    free(compaction->last_failure);
    compaction->last_failure = status == PLR_OK ? NULL : strdup(error->reason);
}

static void go_on(struct topic *topic, uint64_t from)
{
    struct compaction_pass *pass = topic->compaction->running;
    plr_error error;
    from = cursor_next_unacked(&topic->compaction->spent, from);
    fetch_free(pass->page);
    pass->page = NULL;
    if (from >= pass->end.entry)
        finish(topic, conclude(topic, &error), &error);
    else if (!(pass->page = fetch_page(topic, from, on_page, topic)))
        finish(topic, plr_fail_memory(&error), &error);
}

static void on_page(void *user)
{
    struct topic *topic = user;
    const struct compaction_pass *pass = topic->compaction->running;
    const struct fetch *page = pass->page;
    plr_error error = page->request.outcome;
    plr_status status = error.status;
    for (size_t i = 0; status == PLR_OK && i < page->count; i++)
        if (page->entries[i]->entry.id < pass->end.entry)
            status = examine(topic, &page->entries[i]->entry, &error);
    if (status == PLR_OK)
        go_on(topic, page->end.entry);
    else
        finish(topic, status, &error);
}

plr_status compaction_start(struct topic *topic, plr_error *error)
{
    if (topic->partition_count || !topic->persistent)
        return plr_fail(error, PLR_E_UNSUPPORTED, "%s keeps no entries to compact", topic->name);
    if (topic->rule && !topic_is_compacted(topic))
        return plr_fail(error, PLR_E_DENIED, "%s is a system topic whose rule does not compact it",
                        topic->name);
    if (topic->compaction && topic->compaction->running)
        return plr_fail(error, PLR_E_BUSY, "%s is being compacted", topic->name);
    if (!topic->compaction && !(topic->compaction = calloc(1, sizeof *topic->compaction)))
        return plr_fail_memory(error);
    struct compaction_pass *pass = topic->compaction->running = calloc(1, sizeof *pass);
    if (!pass)
        return plr_fail_memory(error);
    pass->end = topic->end;
    go_on(topic, topic->first.entry);
    return PLR_OK;
}

bool compaction_is_due(const struct topic *topic)
{
    const struct compaction *compaction = topic->compaction;
    uint64_t horizon = compaction ? compaction->horizon : topic->first.entry;
    if (horizon >= topic->end.entry || (compaction && compaction->running))
        return false;

    uint64_t fresh =
        topic->end.position - (compaction ? compaction->horizon_position : topic->first.position);
    uint64_t live = compaction ? compaction->live_bytes : 0;
    if (topic_is_compacted(topic))
        return fresh >= live || live < SMALL_BYTES;
    int64_t threshold = topic_policy(topic, POLICY_COMPACTION_BYTES);
    return threshold != POLICY_UNLIMITED && fresh >= (uint64_t)threshold;
}

uint64_t topic_stored_bytes(const struct topic *topic)
{
    const struct compaction *compaction = topic->compaction;
    uint64_t bytes = topic->end.position - topic->first.position;
    if (!compaction ||
        (compaction->erased_until < compaction->horizon && !topic_is_compacted(topic)))
        return bytes;
    uint64_t left = compaction->live_bytes + topic->end.position - compaction->horizon_position;
    return left < bytes ? left : bytes;
}
