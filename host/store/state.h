/* What the disk store's threads share: one writer, a few readers, and the keeper, which makes
 * checkpoints and takes back space. Locks are taken in the order of their fields. */
#ifndef STORE_STATE_H
#define STORE_STATE_H

#include "base/clock.h"
#include "base/log.h"
#include "store/index.h"
#include "store/log.h"

#include <pthread.h>

#define LOG_SOURCE "store"

enum { READER_COUNT = 2 };

struct disk_options {
    int64_t segment_size;
    int64_t reserve; /* of free space; negative until it is worked out from the disk's size */
    int64_t checkpoint_interval_ms;
    int64_t checkpoint_size; /* of log */
    bool discard_damaged_tail;
};

struct reader {
    struct disk *disk;
    struct db *db; /* opened on first use */
};

struct disk {
    struct disk_options options;
    const struct logger *logger;
    struct folder folder;
    pthread_t threads[READER_COUNT + 2];
    size_t thread_count;
    struct reader readers[READER_COUNT];

    /* The keeper's. */
    struct db *db;
    uint64_t checkpoint; /* the address that `db` covers */
    uint64_t frozen_end; /* the address that `frozen` covers */
    bool is_frozen;
    struct rewrite *rewrite;

    /* Held shared for a whole read. The keeper takes it to let go of `frozen`, after which no
     * read can rely on what the checkpoint before it named. */
    pthread_rwlock_t view;

    /* Held while a frame is open. */
    pthread_mutex_t appending;
    struct log log;

    /* Guards the rest, and is never held across disk work. */
    pthread_mutex_t lock;
    pthread_cond_t wake_writer, wake_readers, wake_keeper;
    struct tail tail;
    struct tail frozen;     /* the tail before it, while a checkpoint of that is unfinished */
    uint64_t tail_log_size; /* the bytes of log that `tail` stands for */
    int64_t checkpoint_due; /* on the steady clock; zero if nothing waits */
    plr_error checkpoint_failure;
    plr_store_write *write;
    plr_store_read *reads, *last_read; /* waiting, linked through `store_data` */
    int64_t reads_quiet_until;         /* no failed read is logged before then */
    bool loaded, closing;
};

static inline int64_t steady_ms(void)
{
    return clock_steady(&(struct clock){0});
}

/* The threads' bodies. Each returns once `closing` is set. */
void *writer_run(void *disk);
void *reader_run(void *context); /* a struct reader */
void *keeper_run(void *context); /* a struct disk */

/* With `lock` held: how full the tail is, where 1 calls for a checkpoint. */
size_t keeper_pressure(const struct disk *disk);
/* With `lock` held: sees that a checkpoint comes in time. */
void keeper_schedule(struct disk *disk);
/* On the keeper's thread, or while it is not running. */
plr_status keeper_checkpoint(struct disk *disk, plr_error *error);

#endif
