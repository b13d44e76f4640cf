/* The threads that serve reads: each plans which runs it needs, from the checkpoint and the tails
 * together, and then fetches them. */
#include "store/entry.h"
#include "store/state.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    PLAN_MAX_EXTENTS = 1024,
    PLAN_MAX_LEN = 4 << 20,
    GAP_MAX_LEN = 4 << 10, /* cheaper to read through than to make another call */
    MAX_VECTORS = 256,
    LOG_EVERY_MS = 60000,
};

struct plan {
    const plr_store_read *read;
    struct digest digest;
    uint64_t next_id; /* the extents before it have been considered */
    struct extent *extents;
    size_t count;
    size_t entries; /* that the extents keep */
    size_t weight;  /* of those entries */
    size_t len;     /* of the extents' records */
};

/* One allocation, which starts with `list`. */
struct result {
    const plr_store_read *read;
    const plr_stored_entry **list;
    plr_stored_entry *entries;
    uint8_t *records;
    size_t count, bytes;
    bool full;
};

static bool plan_is_full(const struct plan *plan)
{
    return plan->count &&
           (plan->count == PLAN_MAX_EXTENTS || plan->len >= PLAN_MAX_LEN ||
            plan->entries >= plan->read->max_entries || plan->weight >= plan->read->max_bytes);
}

static void consider(struct plan *plan, struct extent extent)
{
    if (extent.end.entry <= plan->next_id || plan_is_full(plan))
        return;
    extent_remove(&extent, (struct id_range){0, plan->next_id});
    digest_clip(&plan->digest, &extent);
    plan->next_id = extent.end.entry;
    if (!extent.live || !extent_reaches(&extent, plan->read->by, plan->read->from))
        return;
    plan->extents[plan->count++] = extent;
    plan->entries += extent_count(&extent);
    plan->weight += (size_t)extent_weight(&extent);
    plan->len += extent.len;
}

static void skip_removed(struct plan *plan)
{
    const struct id_range *range = digest_removed_from(&plan->digest, plan->next_id);
    if (range && range->first <= plan->next_id)
        plan->next_id = range->end;
}

static void make_plan(struct plan *plan, struct db *db)
{
    plan->count = plan->entries = plan->weight = plan->len = 0;
    struct chunk chunk;
    for (uint64_t id = 0; !plan_is_full(plan); id = chunk.bound) {
        skip_removed(plan);
        if (!chunk_find(db, plan->read->topic, id > plan->next_id ? id : plan->next_id, &chunk))
            break;
        for (size_t i = 0; i < chunk.count; i++)
            consider(plan, chunk.extents[i]);
    }
    for (size_t i = 0; i < plan->digest.extent_count && !plan_is_full(plan); i++)
        consider(plan, *plan->digest.extents[i]);
}

static void collect(void *context, const plr_stored_entry *stored)
{
    struct result *result = context;
    const plr_store_read *read = result->read;
    result->full |= !read_has_room(read, result->count, result->bytes, stored->entry.bytes.len);
    if (result->full || entry_key(stored, read->by) < read->from)
        return;
    result->entries[result->count] = *stored;
    result->list[result->count] = &result->entries[result->count];
    result->count++;
    result->bytes += stored->entry.bytes.len;
}

/* Reads the records of as many of `extents` as lie close together, and returns how many that was;
 * or zero, with errno set. Bytes past the end of the file read as zeros. */
static size_t read_neighbours(int fd, const struct extent *extents, size_t count, uint8_t *space)
{
    uint8_t gap[GAP_MAX_LEN];
    struct iovec vectors[MAX_VECTORS] = {{space, extents[0].len}};
    size_t used = 1, taken = 1;
    for (; taken < count && used + 2 <= MAX_VECTORS; taken++) {
        const struct extent *last = &extents[taken - 1], *next = &extents[taken];
        uint64_t distance = next->address - (last->address + last->len);
        if (distance > sizeof gap)
            break;
        space += last->len;
        if (distance) {
            vectors[used++] = (struct iovec){gap, distance};
            vectors[used++] = (struct iovec){space, 0};
        }
        vectors[used - 1].iov_len += next->len;
    }
    ssize_t len = preadv(fd, vectors, (int)used, address_offset(extents[0].address));
    if (len < 0)
        return 0;
    for (size_t i = 0, left = (size_t)len; i < used; i++) {
        size_t filled = left < vectors[i].iov_len ? left : vectors[i].iov_len;
        memset((uint8_t *)vectors[i].iov_base + filled, 0, vectors[i].iov_len - filled);
        left -= filled;
    }
    return taken;
}

/* Collects the entries of the extents from `*next` on that are in the same segment. */
static plr_status fetch_segment(const struct folder *folder, int fd, const struct plan *plan,
                                size_t *next, struct result *result, plr_error *error)
{
    uint32_t segment = address_segment(plan->extents[*next].address);
    for (size_t loaded = 0; *next < plan->count && !result->full; ++*next, loaded--) {
        const struct extent *extent = &plan->extents[*next];
        if (address_segment(extent->address) != segment)
            break;
        if (!loaded)
            loaded = read_neighbours(fd, extent, plan->count - *next, result->records);
        if (!loaded)
            return folder_fail(folder, "read", segment_name(segment).text, error);
        plr_bytes record = plr_bytes_at(result->records, extent->len);
        if (!extent_visit(extent, plan->read->topic, record, collect, result))
            return plr_fail(error, PLR_E_DAMAGED,
                            "entries %" PRIu64 " to %" PRIu64 " are damaged, at byte %" PRIu32
                            " of %s; `plerion verify` lists the affected topics",
                            extent->first, extent->end.entry - 1, address_offset(extent->address),
                            segment_name(segment).text);
        result->records += extent->len;
    }
    return PLR_OK;
}

/* Entries before a failure are given; the next read meets the failure first. */
static plr_status fetch(const struct folder *folder, const struct plan *plan, plr_store_read *read,
                        plr_error *error)
{
    struct result result = {.read = read};
    result.list =
        malloc(plan->entries * (sizeof *result.list + sizeof *result.entries) + plan->len);
    if (!result.list)
        return plr_fail_memory(error);
    result.entries = (plr_stored_entry *)(result.list + plan->entries);
    result.records = (uint8_t *)(result.entries + plan->entries);

    plr_status status = PLR_OK;
    for (size_t next = 0; status == PLR_OK && next < plan->count && !result.full;) {
        int fd;
        status = segment_open(folder, address_segment(plan->extents[next].address), O_RDONLY, &fd,
                              error);
        if (status != PLR_OK)
            break;
        status = fetch_segment(folder, fd, plan, &next, &result, error);
        close(fd);
    }
    if (!result.count) {
        free(result.list);
        return status;
    }
    read->entries = result.list;
    read->count = result.count;
    return PLR_OK;
}

static plr_status find_entries(struct reader *reader, struct plan *plan, plr_store_read *read,
                               plr_error *error)
{
    /* The snapshot is fixed first, so that the tails hold all that came after it. */
    struct disk *disk = reader->disk;
    db_get_checkpoint(reader->db, NULL);
    pthread_mutex_lock(&disk->lock);
    const struct tail_change *newer =
        tail_find(&disk->tail, TABLE_TOPICS, read->topic, PLR_NULL_BYTES);
    const struct tail_change *older =
        tail_find(&disk->frozen, TABLE_TOPICS, read->topic, PLR_NULL_BYTES);
    pthread_mutex_unlock(&disk->lock);
    if (!plan->extents || !digest_build(&plan->digest, newer, older))
        return plr_fail_memory(error);

    /* An extent's end is only a bound on its kept entries, so a plan may hold no match. */
    plan->next_id = index_search(reader->db, read);
    while (!read->count) {
        make_plan(plan, reader->db);
        if (!plan->count || !db_ok(reader->db))
            break;
        PLR_TRY(fetch(&disk->folder, plan, read, error));
    }
    return PLR_OK;
}

static plr_status serve(struct reader *reader, plr_store_read *read, plr_error *error)
{
    struct disk *disk = reader->disk;
    if (!reader->db)
        PLR_TRY(db_open(&disk->folder, DB_READ, &reader->db, error));
    struct plan plan = {.read = read, .extents = malloc(PLAN_MAX_EXTENTS * sizeof *plan.extents)};

    pthread_rwlock_rdlock(&disk->view);
    db_begin(reader->db);
    plr_status status = find_entries(reader, &plan, read, error);
    plr_status index_status = db_end(reader->db, false, error);
    pthread_rwlock_unlock(&disk->view);

    digest_free(&plan.digest);
    free(plan.extents);
    return index_status != PLR_OK ? index_status : status;
}

/* The host tries a failed read again and again. */
static void log_failure(struct disk *disk, const plr_error *failure)
{
    int64_t now = steady_ms();
    pthread_mutex_lock(&disk->lock);
    bool due = now >= disk->reads_quiet_until;
    if (due)
        disk->reads_quiet_until = now + LOG_EVERY_MS;
    pthread_mutex_unlock(&disk->lock);
    if (due)
        log_line(disk->logger, PLR_LOG_ERROR, LOG_SOURCE, "a read failed: %s", failure->reason);
}

static plr_store_read *await_read(struct disk *disk)
{
    pthread_mutex_lock(&disk->lock);
    while (!disk->reads && !disk->closing)
        pthread_cond_wait(&disk->wake_readers, &disk->lock);
    plr_store_read *read = disk->reads;
    if (read)
        disk->reads = read->store_data;
    pthread_mutex_unlock(&disk->lock);
    return read;
}

void *reader_run(void *context)
{
    struct reader *reader = context;
    for (plr_store_read *read; (read = await_read(reader->disk));) {
        plr_error error;
        read->entries = NULL;
        read->count = 0;
        if (serve(reader, read, &error) != PLR_OK) {
            log_failure(reader->disk, &error);
            read->outcome = error;
        }
        read->done(read);
    }
    db_close(reader->db);
    return NULL;
}
