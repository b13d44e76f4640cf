/* Opening and closing the disk store, and handing requests to its threads. */
#include "store/disk.h"

#include "store/replay.h"
#include "store/state.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)

enum { NAMED_TOPICS = 4 };

static plr_status read_options(struct disk_options *options, struct settings *settings,
                               plr_error *error)
{
    *options = (struct disk_options){
        .segment_size = 64 * MIB,
        .reserve = -1,
        .checkpoint_interval_ms = 5000,
        .checkpoint_size = 128 * MIB,
    };
    PLR_TRY(settings_number(settings, "host.segment_size", 4 * KIB, 1024 * MIB,
                            &options->segment_size, error));
    PLR_TRY(settings_number(settings, "host.disk_reserve", 0, INT64_MAX, &options->reserve, error));
    PLR_TRY(settings_number(settings, "host.checkpoint_interval_ms", 1, 3600000,
                            &options->checkpoint_interval_ms, error));
    PLR_TRY(settings_number(settings, "host.checkpoint_size", 4 * KIB, 16384 * MIB,
                            &options->checkpoint_size, error));
    return settings_flag(settings, "host.discard_damaged_tail", &options->discard_damaged_tail,
                         error);
}

static plr_status choose_reserve(struct disk *disk, plr_error *error)
{
    if (disk->options.reserve >= 0)
        return PLR_OK;
    struct statvfs volume;
    if (fstatvfs(disk->folder.fd, &volume) != 0)
        return folder_fail(&disk->folder, "measure the free space of", "", error);
    int64_t tenth = (int64_t)(volume.f_blocks * volume.f_frsize / 10);
    disk->options.reserve = tenth < 256 * MIB ? tenth : 256 * MIB;
    return PLR_OK;
}

/* Adds the topics of the unusable records to `report`. */
static void name_lost_topics(struct disk *disk, const struct replay *replay, plr_error *report)
{
    struct topic_names topics = {0};
    db_begin(disk->db);
    topic_names_add_lost(&topics, replay, disk->db);
    db_end(disk->db, false, NULL);
    for (size_t i = 0; i < topics.count && i < NAMED_TOPICS; i++)
        plr_fail(report, PLR_E_DAMAGED, "%s%s%s", report->reason, i ? ", " : "; it affects ",
                 topics.names[i]);
    if (topics.count > NAMED_TOPICS)
        plr_fail(report, PLR_E_DAMAGED, "%s and %zu more", report->reason,
                 topics.count - NAMED_TOPICS);
    topic_names_free(&topics);
}

/* A checkpoint at the start of a fresh segment leaves the damage behind, as dead bytes. */
static plr_status pass_damage(struct disk *disk, const struct replay *replay, plr_error *error)
{
    plr_error damage;
    plr_fail(&damage, PLR_E_DAMAGED, "the log is damaged at byte %" PRIu32 " of %s: %s",
             address_offset(replay->broken_at),
             segment_name(address_segment(replay->broken_at)).text, replay->problem.reason);
    name_lost_topics(disk, replay, &damage);
    if (!disk->options.discard_damaged_tail)
        return plr_fail(error, PLR_E_DAMAGED,
                        "%s. Run `plerion verify`; then restore a backup, or set "
                        "host.discard_damaged_tail to give up the writes from there on",
                        damage.reason);
    log_line(disk->logger, PLR_LOG_ERROR, LOG_SOURCE, "%s. Discarding the writes from there on",
             damage.reason);
    disk->log.segment = replay->last_segment;
    PLR_TRY(log_roll(&disk->log, error));
    return keeper_checkpoint(disk, error);
}

static void report_torn_end(struct disk *disk, const struct replay *replay)
{
    plr_error report;
    plr_fail(&report, PLR_E_DAMAGED, "cut an unfinished write off %s at byte %" PRIu32,
             segment_name(address_segment(replay->end)).text, address_offset(replay->end));
    name_lost_topics(disk, replay, &report);
    log_line(disk->logger, PLR_LOG_WARNING, LOG_SOURCE, "%s", report.reason);
}

static plr_status resume(struct disk *disk, struct replay *replay, plr_error *error)
{
    disk->checkpoint = replay->checkpoint;
    disk->tail = replay->tail;
    plr_status status = replay->damaged
                            ? pass_damage(disk, replay, error)
                            : log_resume(&disk->log, replay->last_frame, replay->end, error);
    if (status == PLR_OK && replay->broken && !replay->damaged)
        report_torn_end(disk, replay);
    replay->tail = (struct tail){0}; /* only now, as the reports look names up in it */
    return status;
}

static plr_status recover(struct disk *disk, plr_error *error)
{
    struct replay replay;
    plr_status status = replay_log(&replay, &disk->folder, disk->db, error);
    if (status == PLR_OK)
        status = resume(disk, &replay, error);
    replay_free(&replay);
    return status;
}

static plr_status start_thread(struct disk *disk, const char *name, void *(*run)(void *),
                               void *context, plr_error *error)
{
    /* Signals are for the program's own threads, but a crash must still reach its handler. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);

    pthread_t *thread = &disk->threads[disk->thread_count];
    sigset_t before;
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int failure = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return plr_fail(error, PLR_E_NO_MEMORY, "cannot start a thread: %s", strerror(failure));
    pthread_setname_np(*thread, name);
    disk->thread_count++;
    return PLR_OK;
}

static plr_status start(struct disk *disk, const char *dir, plr_error *error)
{
    PLR_TRY(folder_open(&disk->folder, dir, true, error));
    PLR_TRY(choose_reserve(disk, error));
    PLR_TRY(db_create(&disk->folder, error));
    PLR_TRY(db_open(&disk->folder, DB_WRITE, &disk->db, error));
    PLR_TRY(recover(disk, error));

    PLR_TRY(start_thread(disk, "store-writer", writer_run, disk, error));
    for (struct reader *reader = disk->readers; reader < disk->readers + READER_COUNT; reader++) {
        reader->disk = disk;
        PLR_TRY(start_thread(disk, "store-reader", reader_run, reader, error));
    }
    return start_thread(disk, "store-keeper", keeper_run, disk, error);
}

static void stop_threads(struct disk *disk)
{
    pthread_mutex_lock(&disk->lock);
    disk->closing = true;
    pthread_cond_signal(&disk->wake_writer);
    pthread_cond_broadcast(&disk->wake_readers);
    pthread_cond_signal(&disk->wake_keeper);
    pthread_mutex_unlock(&disk->lock);
    while (disk->thread_count)
        pthread_join(disk->threads[--disk->thread_count], NULL);
}

static void free_disk(struct disk *disk)
{
    log_close(&disk->log);
    db_close(disk->db);
    tail_free(&disk->tail);
    tail_free(&disk->frozen);
    folder_close(&disk->folder);
    free(disk);
}

/* The replayed tail is applied only on trial, so that a start needs no sync and no free space. */
static plr_status disk_load(void *data, const plr_store_loader *loader, plr_error *error)
{
    struct disk *disk = data;
    db_begin_trial(disk->db);
    index_apply(disk->db, NULL, 0, &disk->tail);
    plr_status loaded = index_load(disk->db, loader);
    plr_status status = db_end(disk->db, false, loaded == PLR_OK ? error : NULL);
    db_shrink(disk->db);

    pthread_mutex_lock(&disk->lock);
    disk->loaded = true;
    keeper_schedule(disk);
    pthread_mutex_unlock(&disk->lock);
    return loaded != PLR_OK ? loaded : status;
}

static void disk_write(void *data, plr_store_write *write)
{
    struct disk *disk = data;
    pthread_mutex_lock(&disk->lock);
    disk->write = write;
    pthread_mutex_unlock(&disk->lock);
    pthread_cond_signal(&disk->wake_writer);
}

static void disk_read(void *data, plr_store_read *read)
{
    struct disk *disk = data;
    read->store_data = NULL;
    pthread_mutex_lock(&disk->lock);
    if (disk->reads)
        disk->last_read->store_data = read;
    else
        disk->reads = read;
    disk->last_read = read;
    pthread_mutex_unlock(&disk->lock);
    pthread_cond_signal(&disk->wake_readers);
}

static void disk_release(void *data, plr_store_read *read)
{
    (void)data;
    free((void *)read->entries);
}

static void disk_close(void *data)
{
    struct disk *disk = data;
    stop_threads(disk);
    plr_error error;
    if (keeper_checkpoint(disk, &error) != PLR_OK || db_flush(disk->db, &error) != PLR_OK)
        log_line(disk->logger, PLR_LOG_WARNING, LOG_SOURCE,
                 "the last checkpoint failed, so the next start will replay the log: %s",
                 error.reason);
    free_disk(disk);
}

static const plr_store_ops disk_ops = {
    .size = sizeof disk_ops,
    .load = disk_load,
    .write = disk_write,
    .read = disk_read,
    .release = disk_release,
    .close = disk_close,
};

plr_status disk_store_open(const char *dir, struct settings *settings, const struct logger *logger,
                           plr_store *store, plr_error *error)
{
    struct disk_options options;
    PLR_TRY(read_options(&options, settings, error));
    struct disk *disk = malloc(sizeof *disk);
    if (!disk)
        return plr_fail_memory(error);
    *disk = (struct disk){
        .options = options,
        .logger = logger,
        .log = {.folder = &disk->folder, .segment_size = (uint64_t)options.segment_size, .fd = -1},
        .view = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
        .appending = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake_writer = PTHREAD_COND_INITIALIZER,
        .wake_readers = PTHREAD_COND_INITIALIZER,
        .wake_keeper = PTHREAD_COND_INITIALIZER,
    };
    plr_status status = start(disk, dir, error);
    if (status != PLR_OK) {
        stop_threads(disk);
        free_disk(disk);
        return status;
    }
    *store = (plr_store){.ops = &disk_ops, .data = disk};
    return PLR_OK;
}
