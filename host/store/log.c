#include "store/log.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#define DRAFT_FILE "segment.new"

enum {
    SPILL_LEN = 256 << 10,
    KEPT_BUFFER_LEN = 4 * SPILL_LEN,
    SMALL_FRAME_LEN = 96 << 10,
    ZERO_AHEAD_LEN = 256 << 10,
    ZERO_AHEAD_FRAMES = 16,
};

static plr_status fail(const struct log *log, const char *verb, plr_error *error)
{
    return folder_fail(log->folder, verb, segment_name(log->segment).text, error);
}

uint32_t frame_checksum(uint64_t address, uint32_t len)
{
    uint8_t bytes[12];
    plr_writer out = {.data = bytes, .capacity = sizeof bytes};
    plr_write_u64(&out, address);
    plr_write_u32(&out, len);
    return checksum(0, plr_writer_bytes(&out));
}

/* After a failed sync the kernel may keep pages that the disk never got. Truncating drops them,
 * and no frame is written in their place until that is durable. */
static plr_status settle(struct log *log, plr_error *error)
{
    if (!log->unsettled)
        return PLR_OK;
    if (ftruncate(log->fd, (off_t)log->end) != 0 || fdatasync(log->fd) != 0)
        return fail(log, "repair the end of", error);
    log->zeroed = log->end;
    log->unsettled = false;
    return PLR_OK;
}

/* A sync alone would skip pages whose earlier sync failed, since they count as clean. */
static bool write_again(int fd, uint64_t from, uint64_t end)
{
    uint8_t bytes[16 << 10];
    while (from < end) {
        size_t wanted = end - from < sizeof bytes ? end - from : sizeof bytes;
        ssize_t len = pread(fd, bytes, wanted, (off_t)from);
        if (len <= 0 || !file_write(fd, plr_bytes_at(bytes, (size_t)len), from))
            return false;
        from += (size_t)len;
    }
    return true;
}

plr_status log_resume(struct log *log, uint64_t last_frame, uint64_t end, plr_error *error)
{
    log->segment = address_segment(end);
    log->end = address_offset(end);
    if (!log->segment)
        return PLR_OK;
    PLR_TRY(segment_open(log->folder, log->segment, O_RDWR, &log->fd, error));
    if (!write_again(log->fd, address_offset(last_frame), log->end))
        return fail(log, "write", error);
    log->unsettled = true;
    PLR_TRY(settle(log, error));
    return folder_sync(log->folder, error);
}

/* Only saves space: a reader takes zeros for the end. */
static void drop_zeros(struct log *log)
{
    if (log->zeroed > log->end && ftruncate(log->fd, (off_t)log->end) == 0)
        log->zeroed = log->end;
}

static plr_status create_segment(const struct log *log, int fd, plr_error *error)
{
    uint8_t header[SEGMENT_HEADER_LEN];
    plr_writer out = {.data = header, .capacity = sizeof header};
    plr_write_u64(&out, SEGMENT_MAGIC);
    plr_write_u32(&out, STORE_FORMAT_VERSION);
    plr_write_u64(&out, log->folder->identity);
    plr_write_u64(&out, log_end(log));
    plr_write_u32(&out, checksum(0, plr_writer_bytes(&out)));

    struct segment_name name = segment_name(log->segment + 1);
    if (!file_write(fd, plr_writer_bytes(&out), 0))
        return folder_fail(log->folder, "create", name.text, error);
    return folder_publish(log->folder, fd, DRAFT_FILE, name.text, error);
}

plr_status log_roll(struct log *log, plr_error *error)
{
    PLR_TRY(settle(log, error));
    drop_zeros(log);
    /* Even a failed attempt may leave a successor that says where this segment ends. */
    log->closed = true;

    int fd = openat(log->folder->fd, DRAFT_FILE, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return folder_fail(log->folder, "create", DRAFT_FILE, error);
    plr_status status = create_segment(log, fd, error);
    if (status != PLR_OK) {
        close(fd);
        return status;
    }
    if (log->fd >= 0)
        close(log->fd);
    log->fd = fd;
    log->segment++;
    log->end = log->zeroed = SEGMENT_HEADER_LEN;
    log->closed = false;
    return PLR_OK;
}

void log_close(struct log *log)
{
    if (log->fd >= 0) {
        settle(log, NULL);
        drop_zeros(log);
        close(log->fd);
    }
    plr_writer_free(&log->buffer);
}

plr_status log_begin(struct log *log, plr_error *error)
{
    PLR_TRY(settle(log, error));
    if (log->fd < 0 || log->closed || log->end >= log->segment_size)
        PLR_TRY(log_roll(log, error));
    log->spilled = 0;
    plr_writer_reset(&log->buffer);
    plr_write_u64(&log->buffer, log->folder->identity);
    plr_write_u64(&log->buffer, 0);
    return PLR_OK;
}

static plr_status write_buffer(struct log *log, plr_error *error)
{
    if (log->buffer.failed)
        return plr_fail_memory(error);
    if (log->spilled + log->buffer.len > FRAME_MAX_LEN)
        return plr_fail(error, PLR_E_LIMIT, "a write may hold at most 1 GiB");
    log->unsettled = true;
    if (!file_write(log->fd, plr_writer_bytes(&log->buffer), log->end + log->spilled))
        return fail(log, "write", error);
    log->spilled += log->buffer.len;
    log->buffer.len = 0;
    return PLR_OK;
}

plr_status log_spill(struct log *log, plr_error *error)
{
    size_t len = log->buffer.len;
    if (len < SPILL_LEN && !log->buffer.failed)
        return PLR_OK;
    PLR_TRY(write_buffer(log, error));
    /* Lets the disk work while the rest is encoded. A failure shows in the sync. */
    sync_file_range(log->fd, (off_t)(log->end + log->spilled - len), (off_t)len,
                    SYNC_FILE_RANGE_WRITE);
    return PLR_OK;
}

/* A sync within blocks that are already written needs no commit of the file system's journal.
 * That is worth writing them twice only where frames are small. */
static void zero_ahead(struct log *log, uint64_t frame_end)
{
    static const uint8_t zeros[64 << 10];
    if (frame_end <= log->zeroed)
        return;
    log->zeroed = frame_end;
    uint64_t len = frame_end - log->end;
    if (len > SMALL_FRAME_LEN)
        return;
    uint64_t goal = frame_end + ZERO_AHEAD_LEN + ZERO_AHEAD_FRAMES * len;
    goal = MIN(goal, log->segment_size);
    while (log->zeroed < goal) {
        size_t step = MIN(goal - log->zeroed, sizeof zeros);
        if (!file_write(log->fd, plr_bytes_at(zeros, step), log->zeroed))
            return;
        log->zeroed += step;
    }
}

plr_status log_commit(struct log *log, plr_error *error)
{
    uint32_t len = (uint32_t)(log->spilled + log->buffer.len);
    uint64_t seal = (uint64_t)len << 32 | frame_checksum(log_end(log), len);
    bool header_spilled = log->spilled > 0;
    if (!header_spilled)
        plr_patch_number(&log->buffer, 8, 8, seal);
    PLR_TRY(write_buffer(log, error));
    if (header_spilled) {
        plr_write_u64(&log->buffer, seal);
        if (!file_write(log->fd, plr_writer_bytes(&log->buffer), log->end + 8))
            return fail(log, "write", error);
    }
    zero_ahead(log, log->end + len);
    if (fdatasync(log->fd) != 0)
        return fail(log, "sync", error);

    log->end += len;
    log->unsettled = false;
    if (log->buffer.capacity > KEPT_BUFFER_LEN)
        plr_writer_free(&log->buffer);
    return PLR_OK;
}

void log_abandon(struct log *log)
{
    plr_writer_free(&log->buffer);
    settle(log, NULL);
}
