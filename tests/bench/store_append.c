/* Durable appends to the disk store, against plain write and fdatasync of the same bytes.
 * Usage: store_append FOLDER, which must not exist yet, on the disk to be measured. */
#include "store/disk.h"

#include <plerion/helpers.h>

#include <err.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MAX_BATCH = 1000, MAX_BATCH_LEN = 4 << 20 };

struct work {
    size_t entry_len, batch, writes;
};

struct subject {
    plr_store store;
    uint64_t next_id;
    int plain_fd;
};

static uint8_t payload[MAX_BATCH_LEN];
static sem_t written;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void on_written(plr_store_write *write)
{
    if (write->outcome.status != PLR_OK)
        errx(1, "%s", write->outcome.reason);
    sem_post(&written);
}

static void append_to_store(struct subject *subject, const struct work *work)
{
    static plr_stored_entry entries[MAX_BATCH];
    static plr_store_record records[MAX_BATCH];
    for (size_t i = 0; i < work->batch; i++, subject->next_id++) {
        entries[i].entry = (plr_entry){
            .bytes = plr_bytes_at(payload + i * work->entry_len, work->entry_len),
            .records = 1,
            .id = subject->next_id,
            .offset = subject->next_id,
        };
        records[i] = (plr_store_record){PLR_STORE_ENTRY, 1, .as.entry = &entries[i]};
    }
    plr_store_write write = {sizeof write, records, work->batch, .done = on_written};
    subject->store.ops->write(subject->store.data, &write);
    sem_wait(&written);
}

static void append_plainly(struct subject *subject, const struct work *work)
{
    size_t len = work->batch * work->entry_len;
    if (write(subject->plain_fd, payload, len) != (ssize_t)len || fdatasync(subject->plain_fd) != 0)
        err(1, "cannot write");
}

static double entries_per_second(void (*append)(struct subject *, const struct work *),
                                 struct subject *subject, const struct work *work)
{
    double start = now();
    for (size_t i = 0; i < work->writes; i++)
        append(subject, work);
    return (double)(work->writes * work->batch) / (now() - start);
}

int main(int count, char **arguments)
{
    if (count != 2)
        errx(2, "usage: store_append FOLDER");
    if (mkdir(arguments[1], 0700) != 0 || chdir(arguments[1]) != 0)
        err(1, "%s", arguments[1]);
    struct subject subject = {.plain_fd = open("plain", O_WRONLY | O_CREAT, 0600)};
    struct settings *settings = settings_new();
    plr_error error;
    const plr_store_loader nothing_to_load = {.size = sizeof nothing_to_load};
    static const struct logger silent;
    if (disk_store_open("store", settings, &silent, &subject.store, &error) != PLR_OK ||
        subject.store.ops->load(subject.store.data, &nothing_to_load, &error) != PLR_OK)
        errx(1, "%s", error.reason);
    settings_free(settings);

    sem_init(&written, false, 0);
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (uint8_t)random();
    struct work work = {64 << 10, 1, 1000};
    double ours = entries_per_second(append_to_store, &subject, &work);
    printf("{\"store\": %.0f, \"plain\": %.0f}\n", ours,
           entries_per_second(append_plainly, &subject, &work));
    subject.store.ops->close(subject.store.data);
    return 0;
}
