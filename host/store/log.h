/* Appending to the log. A frame holds the records of one write, and counts only if it is whole. */
#ifndef STORE_LOG_H
#define STORE_LOG_H

#include "store/folder.h"
#include "store/record.h"

#define SEGMENT_MAGIC UINT64_C(0x504c52204c4f470a) /* "PLR LOG\n" */

enum { SEGMENT_HEADER_LEN = 32, FRAME_HEADER_LEN = 16, FRAME_MAX_LEN = 1 << 30 };

/* For one thread at a time. Starts as zeros but for `folder`, `segment_size`, and -1 in `fd`. */
struct log {
    const struct folder *folder;
    uint64_t segment_size;
    int fd;
    uint32_t segment;
    uint64_t end;      /* of the segment's synced frames */
    uint64_t zeroed;   /* the end of the zeros that were written ahead */
    bool unsettled;    /* a failed frame may lie after `end` */
    bool closed;       /* the segment takes no more frames */
    plr_writer buffer; /* records go here, between log_begin and log_commit */
    uint64_t spilled;  /* how much of the open frame has left `buffer` */
};

/* The end of what is synced. */
static inline uint64_t log_end(const struct log *log)
{
    return address_of(log->segment, log->end);
}

/* Where the next byte put into `buffer` will be. */
static inline uint64_t log_next_address(const struct log *log)
{
    return log_end(log) + log->spilled + log->buffer.len;
}

uint32_t frame_checksum(uint64_t address, uint32_t len);

/* Goes on at `end`, cutting off what follows. The bytes from `last_frame` up to there are made
 * durable, as the last host may have died before it could do so. */
plr_status log_resume(struct log *log, uint64_t last_frame, uint64_t end, plr_error *error);
/* Starts the next segment. */
plr_status log_roll(struct log *log, plr_error *error);
void log_close(struct log *log);

plr_status log_begin(struct log *log, plr_error *error);
/* Call it after each record, to keep `buffer` small. */
plr_status log_spill(struct log *log, plr_error *error);
/* Writes the rest of the frame, and syncs it. */
plr_status log_commit(struct log *log, plr_error *error);
/* Takes back the open frame, after any failure. */
void log_abandon(struct log *log);

#endif
