/* The thread that turns each write into one frame of the log. */
#include "store/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/statvfs.h>

enum {
    RUN_MAX_LEN = 32 << 10, /* an entry is read and checked with its whole run */
    STALL_PRESSURE = 3,     /* at which writes wait for the keeper */
};

static uint64_t topic_of(const plr_store_record *record)
{
    return record->action == PLR_STORE_META ? 0 : record->topic;
}

static int compare_records(const void *left, const void *right)
{
    const plr_store_record *a = *(const plr_store_record *const *)left;
    const plr_store_record *b = *(const plr_store_record *const *)right;
    if (topic_of(a) != topic_of(b))
        return topic_of(a) < topic_of(b) ? -1 : 1;
    return (a > b) - (a < b);
}

/* Order matters only within a topic, and a topic's entries are cheaper side by side. The list
 * ends in NULL. */
static const plr_store_record **group_by_topic(const plr_store_write *write)
{
    const plr_store_record **records = malloc((write->count + 1) * sizeof *records);
    if (!records)
        return NULL;
    bool grouped = true;
    for (size_t i = 0; i < write->count; i++) {
        records[i] = &write->records[i];
        grouped &= !i || topic_of(records[i - 1]) <= topic_of(records[i]);
    }
    records[write->count] = NULL;
    if (!grouped)
        qsort(records, write->count, sizeof *records, compare_records);
    return records;
}

static bool extends_run(const struct change *run, size_t len, const plr_store_record *record)
{
    return record && record->action == PLR_STORE_ENTRY && record->topic == run->topic &&
           record->as.entry->entry.id - run->as.extent.first < RUN_MAX_IDS &&
           len + record->as.entry->entry.bytes.len <= RUN_MAX_LEN;
}

/* Returns how many records it took. */
static size_t encode_run(struct log *log, const plr_store_record **records, struct change *change)
{
    *change = (struct change){.kind = RECORD_RUN, .topic = records[0]->topic};
    struct extent *extent = &change->as.extent;
    extent->address = log_next_address(log);

    struct run run = {0};
    size_t start = record_begin(&log->buffer, RECORD_RUN, change->topic);
    do {
        const plr_stored_entry *stored = records[extent->stored]->as.entry;
        run_write(&run, &log->buffer, stored);
        extent_add(extent, stored);
    } while (extends_run(change, log->buffer.len - start, records[extent->stored]));
    record_end(&log->buffer, start);
    extent->len = (uint32_t)(log->buffer.len - start);
    return extent->stored;
}

static size_t encode_other(struct log *log, const plr_store_record *record, struct change *change)
{
    *change = (struct change){.kind = RECORD_DROP, .topic = topic_of(record)};
    if (record->action == PLR_STORE_CURSOR || record->action == PLR_STORE_META) {
        change->kind = record->action == PLR_STORE_META ? RECORD_META : RECORD_CURSOR;
        change->as.item.key = record->as.item.key;
        change->as.item.value = record->as.item.value;
    } else if (record->action == PLR_STORE_TRIM) {
        change->kind = RECORD_TRIM;
        change->as.first = record->as.first;
    } else if (record->action == PLR_STORE_ERASE) {
        change->kind = RECORD_ERASE;
        change->as.range = (struct id_range){record->as.range.first, record->as.range.end};
    }
    change_write(&log->buffer, change);
    return 1;
}

static plr_status write_frame(struct disk *disk, const plr_store_record **records, plr_error *error)
{
    struct log *log = &disk->log;
    PLR_TRY(log_begin(log, error));
    while (*records) {
        struct change change;
        records += (*records)->action == PLR_STORE_ENTRY ? encode_run(log, records, &change)
                                                         : encode_other(log, *records, &change);
        pthread_mutex_lock(&disk->lock);
        bool staged = tail_stage(&disk->tail, &change);
        pthread_mutex_unlock(&disk->lock);
        if (!staged)
            return plr_fail_memory(error);
        PLR_TRY(log_spill(log, error));
    }
    return log_commit(log, error);
}

static plr_status append(struct disk *disk, const plr_store_record **records, plr_error *error)
{
    pthread_mutex_lock(&disk->appending);
    plr_status status = write_frame(disk, records, error);
    if (status != PLR_OK)
        log_abandon(&disk->log);

    pthread_mutex_lock(&disk->lock);
    if (status == PLR_OK) {
        tail_publish(&disk->tail);
        disk->tail_log_size += disk->log.spilled;
    }
    tail_unstage(&disk->tail);
    keeper_schedule(disk);
    pthread_mutex_unlock(&disk->lock);
    pthread_mutex_unlock(&disk->appending);
    return status;
}

static plr_status check_space(const struct disk *disk, uint64_t len, bool keyed_only,
                              plr_error *error)
{
    struct statvfs volume;
    if (fstatvfs(disk->folder.fd, &volume) != 0)
        return folder_fail(&disk->folder, "measure the free space of", "", error);
    uint64_t available = volume.f_bavail * volume.f_frsize;
    uint64_t kept = (uint64_t)disk->options.reserve / (keyed_only ? 2 : 1);
    if (!volume.f_blocks || available >= len + kept)
        return PLR_OK;
    return plr_fail(error, PLR_E_IO,
                    "the disk is nearly full: %" PRIu64
                    " bytes are free, and host.disk_reserve keeps %" PRId64,
                    available, disk->options.reserve);
}

/* Holds a write back while the keeper catches up. Entries are refused if it cannot, or if space is
 * short; other records are how space is freed. */
static plr_status admit(struct disk *disk, const plr_store_write *write, plr_error *error)
{
    uint64_t entry_bytes = 0;
    for (size_t i = 0; i < write->count; i++)
        if (write->records[i].action == PLR_STORE_ENTRY)
            entry_bytes += RECORD_HEADER_LEN + write->records[i].as.entry->entry.bytes.len;

    plr_status status = PLR_OK;
    pthread_mutex_lock(&disk->lock);
    while (keeper_pressure(disk) >= STALL_PRESSURE && disk->checkpoint_failure.status == PLR_OK)
        pthread_cond_wait(&disk->wake_writer, &disk->lock);
    if (keeper_pressure(disk) >= STALL_PRESSURE && entry_bytes)
        status = plr_fail(error, PLR_E_IO, "checkpoints are failing: %s",
                          disk->checkpoint_failure.reason);
    pthread_mutex_unlock(&disk->lock);
    PLR_TRY(status);
    return entry_bytes ? check_space(disk, entry_bytes, write->keyed_only, error) : PLR_OK;
}

static plr_status store_write(struct disk *disk, plr_store_write *write)
{
    if (!write->count)
        return PLR_OK;
    PLR_TRY(admit(disk, write, &write->outcome));
    const plr_store_record **records = group_by_topic(write);
    if (!records)
        return plr_fail_memory(&write->outcome);
    plr_status status = append(disk, records, &write->outcome);
    free(records);
    return status;
}

static plr_store_write *await_write(struct disk *disk)
{
    pthread_mutex_lock(&disk->lock);
    while (!disk->write && !disk->closing)
        pthread_cond_wait(&disk->wake_writer, &disk->lock);
    plr_store_write *write = disk->write;
    disk->write = NULL;
    pthread_mutex_unlock(&disk->lock);
    return write;
}

void *writer_run(void *disk)
{
    for (plr_store_write *write; (write = await_write(disk));) {
        store_write(disk, write);
        write->done(write);
    }
    return NULL;
}
