#include "store/reclaim.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    SLICE_MAX_LEN = 1 << 20, /* writes wait while a slice is synced */
    SLICE_MAX_RECORDS = 16 << 10,
    YOUNG_SEGMENTS = 4,
    ROLL_MIN_WASTE = 256 << 10,
    MAX_DEAD = 64, /* deleted in one round */
};

struct copy {
    plr_writer records;
    struct run run;
};

struct survey {
    uint32_t dead[MAX_DEAD];
    size_t dead_count;
    uint32_t sparsest; /* or zero */
    double sparsest_share;
    bool roll;
};

static void copy_entry(void *context, const plr_stored_entry *stored)
{
    struct copy *copy = context;
    run_write(&copy->run, &copy->records, stored);
}

/* The move's address is relative to the slice until that is appended. */
static void copy_run(struct rewrite *rewrite, const struct extent *extent, struct copy *copy)
{
    struct move move = {.topic = rewrite->scan.change.topic, .to = *extent};
    size_t start = record_begin(&copy->records, RECORD_COPY, move.topic);
    copy->run = (struct run){0};
    if (!extent_visit(extent, move.topic, rewrite->scan.record, copy_entry, copy)) {
        copy->records.len = start;
        return;
    }
    record_end(&copy->records, start);
    move.to.address = start;
    move.to.len = (uint32_t)(copy->records.len - start);
    move.to.stored = extent_count(extent);
    plr_write_bytes(&rewrite->moves, plr_bytes_at(&move, sizeof move));
}

static plr_status gather_slice(struct disk *disk, struct copy *copy, plr_error *error)
{
    struct rewrite *rewrite = disk->rewrite;
    enum scan_step step = SCAN_RECORD;
    db_begin(disk->db);
    for (size_t i = 0; i < SLICE_MAX_RECORDS && copy->records.len < SLICE_MAX_LEN; i++) {
        struct extent extent;
        step = scan_next(&rewrite->scan);
        if (step == SCAN_END || step == SCAN_FAILED)
            break;
        if (step == SCAN_RECORD && index_names(disk->db, &rewrite->scan.change, &extent))
            copy_run(rewrite, &extent, copy);
    }
    PLR_TRY(db_end(disk->db, false, error));
    if (step == SCAN_FAILED)
        return plr_fail(error, rewrite->scan.failure.status, "%s", rewrite->scan.failure.reason);
    rewrite->scanned = step == SCAN_END;
    return copy->records.failed || rewrite->moves.failed ? plr_fail_memory(error) : PLR_OK;
}

static plr_status append_slice(struct log *log, plr_bytes records, plr_writer *moves,
                               plr_error *error)
{
    PLR_TRY(log_begin(log, error));
    for (size_t at = 0; at < moves->len; at += sizeof(struct move))
        ((struct move *)(moves->data + at))->to.address += log_next_address(log);
    plr_write_bytes(&log->buffer, records);
    return log_commit(log, error);
}

plr_status reclaim_copy(struct disk *disk, plr_error *error)
{
    struct copy copy = {0};
    plr_status status = gather_slice(disk, &copy, error);
    if (status == PLR_OK && copy.records.len) {
        pthread_mutex_lock(&disk->appending);
        status =
            append_slice(&disk->log, plr_writer_bytes(&copy.records), &disk->rewrite->moves, error);
        if (status != PLR_OK)
            log_abandon(&disk->log);
        pthread_mutex_unlock(&disk->appending);
    }
    plr_writer_free(&copy.records);
    return status;
}

void reclaim_stop(struct disk *disk)
{
    if (!disk->rewrite)
        return;
    scan_close(&disk->rewrite->scan);
    plr_writer_free(&disk->rewrite->moves);
    free(disk->rewrite);
    disk->rewrite = NULL;
}

static plr_status start_rewrite(struct disk *disk, uint32_t segment, plr_error *error)
{
    disk->rewrite = calloc(1, sizeof *disk->rewrite);
    if (!disk->rewrite)
        return plr_fail_memory(error);
    plr_status status = scan_open(&disk->rewrite->scan, &disk->folder, segment, 0, error);
    return status == PLR_E_DAMAGED ? PLR_OK : status;
}

/* Whatever is still live could not be read. It stays where it is, for reads to report. */
static plr_status finish_rewrite(struct disk *disk, plr_error *error)
{
    uint32_t segment = disk->rewrite->scan.segment;
    reclaim_stop(disk);
    db_begin(disk->db);
    struct segment_use use = segment_use_get(disk->db, segment);
    if (use.live) {
        log_line(disk->logger, PLR_LOG_ERROR, LOG_SOURCE,
                 "%s holds damaged entries; `plerion verify` lists the affected topics",
                 segment_name(segment).text);
        use.immovable = use.live;
        segment_use_put(disk->db, segment, use);
    }
    return db_end(disk->db, true, error);
}

static void survey_segment(const struct disk *disk, uint32_t segment, struct segment_use use,
                           bool busy, struct survey *survey)
{
    uint32_t newest = address_segment(disk->checkpoint);
    double share = (double)use.live / (double)(use.size + 1);
    if (segment == newest) {
        uint64_t waste = use.size - use.live;
        survey->roll =
            !busy && share < 0.5 &&
            (waste >= ROLL_MIN_WASTE || waste >= (uint64_t)disk->options.segment_size / 4);
    } else if (!use.live) {
        if (survey->dead_count < MAX_DEAD)
            survey->dead[survey->dead_count++] = segment;
    } else if (share < survey->sparsest_share && use.live != use.immovable &&
               (!busy || newest - segment > YOUNG_SEGMENTS)) {
        survey->sparsest = segment;
        survey->sparsest_share = share;
    }
}

/* A segment's row outlives its file, so that a crash in between leaves no file behind for ever. */
static plr_status delete_segments(struct disk *disk, const struct survey *survey, plr_error *error)
{
    /* The checkpoint may rest on commits that an earlier host failed to sync. On a disk too full
     * for this, deleting is still the only way forward. */
    db_flush(disk->db, NULL);
    for (size_t i = 0; i < survey->dead_count; i++) {
        struct segment_name name = segment_name(survey->dead[i]);
        if (unlinkat(disk->folder.fd, name.text, 0) != 0 && errno != ENOENT)
            return folder_fail(&disk->folder, "delete", name.text, error);
    }
    PLR_TRY(folder_sync(&disk->folder, error));
    db_begin(disk->db);
    for (size_t i = 0; i < survey->dead_count; i++)
        db_delete_all(disk->db, TABLE_SEGMENTS, survey->dead[i]);
    return db_end(disk->db, true, error);
}

/* On a quiet host the newest segment would never fill, and so never be reclaimed. */
static plr_status roll_early(struct disk *disk, plr_error *error)
{
    plr_status status = PLR_OK;
    pthread_mutex_lock(&disk->appending);
    if (disk->log.segment == address_segment(disk->checkpoint))
        status = log_roll(&disk->log, error);
    pthread_mutex_unlock(&disk->appending);
    return status;
}

plr_status reclaim_space(struct disk *disk, bool busy, bool *more, plr_error *error)
{
    if (disk->rewrite && disk->rewrite->scanned)
        PLR_TRY(finish_rewrite(disk, error));

    struct survey survey = {.sparsest_share = 0.5};
    struct row row;
    db_begin(disk->db);
    while (db_next(disk->db, TABLE_SEGMENTS, &row))
        survey_segment(disk, (uint32_t)row.id, segment_use_read(disk->db, &row), busy, &survey);
    PLR_TRY(db_end(disk->db, false, error));

    if (survey.dead_count)
        PLR_TRY(delete_segments(disk, &survey, error));
    if (survey.roll)
        PLR_TRY(roll_early(disk, error));
    if (survey.sparsest && !disk->rewrite)
        PLR_TRY(start_rewrite(disk, survey.sparsest, error));
    *more = disk->rewrite || survey.roll || survey.dead_count == MAX_DEAD;
    return PLR_OK;
}
