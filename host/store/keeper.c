/* The thread that moves the tail into the checkpoint, and then takes back space. */
#include "store/reclaim.h"

enum { TAIL_MAX_MEMORY = 16 << 20, TAIL_MAX_REMOVALS = 4096 };

size_t keeper_pressure(const struct disk *disk)
{
    size_t memory = disk->tail.memory / TAIL_MAX_MEMORY;
    size_t log = disk->tail_log_size / (uint64_t)disk->options.checkpoint_size;
    return memory > log ? memory : log;
}

/* After a failure, only the timer brings another attempt. */
static bool is_urgent(const struct disk *disk)
{
    return disk->checkpoint_failure.status == PLR_OK &&
           (keeper_pressure(disk) || disk->tail.removals >= TAIL_MAX_REMOVALS);
}

void keeper_schedule(struct disk *disk)
{
    if (!disk->checkpoint_due)
        disk->checkpoint_due = steady_ms() + disk->options.checkpoint_interval_ms;
    else if (!is_urgent(disk))
        return;
    pthread_cond_signal(&disk->wake_keeper);
}

/* Between frames, so that the frozen tail is exactly the synced log up to `frozen_end`. */
static void freeze(struct disk *disk)
{
    pthread_mutex_lock(&disk->appending);
    pthread_mutex_lock(&disk->lock);
    disk->frozen = disk->tail;
    disk->frozen_end = log_end(&disk->log);
    disk->is_frozen = true;
    disk->tail = (struct tail){0};
    disk->tail_log_size = 0;
    pthread_cond_signal(&disk->wake_writer);
    pthread_mutex_unlock(&disk->lock);
    pthread_mutex_unlock(&disk->appending);
}

static void discard_frozen(struct disk *disk)
{
    struct tail frozen = disk->frozen;
    pthread_rwlock_wrlock(&disk->view);
    disk->frozen = (struct tail){0};
    pthread_rwlock_unlock(&disk->view);
    disk->is_frozen = false;
    tail_free(&frozen);
}

static void note_segment_sizes(struct disk *disk)
{
    uint32_t first = address_segment(disk->checkpoint), last = address_segment(disk->frozen_end);
    for (uint64_t segment = first ? first : 1; segment <= last; segment++) {
        struct segment_use use = segment_use_get(disk->db, (uint32_t)segment);
        use.size = segment == last ? address_offset(disk->frozen_end)
                                   : segment_size(&disk->folder, (uint32_t)segment);
        segment_use_put(disk->db, (uint32_t)segment, use);
    }
}

static plr_status commit_frozen(struct disk *disk, plr_error *error)
{
    if (disk->frozen_end != disk->checkpoint) {
        plr_writer *moves = disk->rewrite ? &disk->rewrite->moves : &(plr_writer){0};
        db_begin(disk->db);
        index_apply(disk->db, (const struct move *)moves->data, moves->len / sizeof(struct move),
                    &disk->frozen);
        note_segment_sizes(disk);
        db_put_checkpoint(disk->db, disk->folder.identity, disk->frozen_end);
        PLR_TRY(db_end(disk->db, true, error));
        plr_writer_reset(moves);
        disk->checkpoint = disk->frozen_end;
    }
    discard_frozen(disk);
    return PLR_OK;
}

plr_status keeper_checkpoint(struct disk *disk, plr_error *error)
{
    if (disk->is_frozen)
        PLR_TRY(commit_frozen(disk, error));
    freeze(disk);
    return commit_frozen(disk, error);
}

static void report_checkpoint(struct disk *disk, const plr_error *outcome)
{
    if (outcome->status != PLR_OK && disk->checkpoint_failure.status == PLR_OK)
        log_line(disk->logger, PLR_LOG_ERROR, LOG_SOURCE, "checkpoints are failing: %s",
                 outcome->reason);
    else if (outcome->status == PLR_OK && disk->checkpoint_failure.status != PLR_OK)
        log_line(disk->logger, PLR_LOG_INFO, LOG_SOURCE, "checkpoints work again");
    pthread_mutex_lock(&disk->lock);
    disk->checkpoint_failure = *outcome;
    pthread_cond_signal(&disk->wake_writer);
    pthread_mutex_unlock(&disk->lock);
}

/* A copy that fails must not hold up the checkpoint, which may be what frees space for it. */
static plr_status work(struct disk *disk, bool busy, bool *more, plr_error *error)
{
    plr_status copied = disk->rewrite ? reclaim_copy(disk, error) : PLR_OK;
    if (copied != PLR_OK)
        reclaim_stop(disk);
    plr_error outcome = {0};
    keeper_checkpoint(disk, &outcome);
    report_checkpoint(disk, &outcome);
    if (outcome.status != PLR_OK)
        return plr_fail(error, outcome.status, "%s", outcome.reason);
    PLR_TRY(reclaim_space(disk, busy, more, error));
    return copied;
}

/* False once the store is closing. `*busy` is whether the tail filled before its time. */
static bool await_work(struct disk *disk, bool more, bool *busy)
{
    pthread_mutex_lock(&disk->lock);
    while (!disk->closing && !more) {
        int64_t due = disk->loaded ? disk->checkpoint_due : 0;
        *busy = steady_ms() < due;
        if (!due)
            pthread_cond_wait(&disk->wake_keeper, &disk->lock);
        else if (*busy && !is_urgent(disk))
            pthread_cond_clockwait(&disk->wake_keeper, &disk->lock, CLOCK_MONOTONIC,
                                   &(struct timespec){due / 1000, due % 1000 * 1000000});
        else
            break;
    }
    bool open = !disk->closing;
    if (!more)
        disk->checkpoint_due = 0;
    pthread_mutex_unlock(&disk->lock);
    return open;
}

void *keeper_run(void *context)
{
    struct disk *disk = context;
    bool more = false, busy = false, failing = false;
    while (await_work(disk, more, &busy)) {
        plr_error error;
        bool failed = work(disk, busy, &more, &error) != PLR_OK;
        if (failed && !failing && disk->checkpoint_failure.status == PLR_OK)
            log_line(disk->logger, PLR_LOG_WARNING, LOG_SOURCE, "cannot take back space: %s",
                     error.reason);
        failing = failed;
        if (failed) {
            reclaim_stop(disk);
            more = false;
        }
        if (failed || busy) {
            pthread_mutex_lock(&disk->lock);
            keeper_schedule(disk);
            pthread_mutex_unlock(&disk->lock);
        } else if (!more) {
            db_shrink(disk->db);
        }
    }
    reclaim_stop(disk);
    return NULL;
}
