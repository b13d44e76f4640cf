/* Record batches (magic 2): checking them, and converting them to and from plain records. */
#ifndef KAFKA_BATCH_H
#define KAFKA_BATCH_H

#include "wire.h"

#include <plerion/entries.h>

/* An entry of this format is one batch, as its producer sent it. */
#define FORMAT_KAFKA PLR_FORMAT('K', 'A', 'F', 'K')

struct batch {
    uint16_t attributes;
    uint32_t count;
    int64_t first_time, max_time;
    int64_t producer_id; /* negative unless the producer is idempotent */
    int16_t producer_epoch;
    int32_t first_sequence;
    plr_bytes records; /* perhaps compressed */
};

/* Gathers plain records with consecutive offsets into batches at the end of `out`. Start it with
 * only `out` set. */
struct batch_builder {
    plr_writer *out;
    size_t at;      /* of the open batch */
    uint32_t count; /* zero if none is open */
    uint64_t first_offset;
    int64_t first_time, max_time;
};

/* Room in which to decompress the batches of one request. */
struct inflation {
    plr_writer *space;
    size_t allowance; /* how many more bytes they may come to */
};

/* Checks what a client sent for one partition, down to each record: one that is malformed would
 * stop every consumer. */
enum error_code batch_check(plr_bytes bytes, struct inflation *inflation, struct batch *batch);

/* The decoder: see plr_entry_events. */
plr_status batch_decode(const plr_entry *entry, size_t max_bytes, plr_writer *out,
                        plr_error *error);

/* Writes a stored batch with its offset, which its checksum does not cover. */
void batch_copy(plr_writer *out, const plr_entry *entry);

/* Writes a batch with no records, which moves a consumer on to `next_offset`. */
void batch_write_gap(plr_writer *out, uint64_t next_offset);

/* The most that batch_add can write for `record`. */
size_t batch_bound(const plr_record *record);

void batch_add(struct batch_builder *builder, uint64_t offset, const plr_record *record);

/* Ends the open batch, if there is one. */
void batch_end(struct batch_builder *builder);

/* Takes the next record of a plain entry. One with no time of its own gets the entry's. */
bool batch_next_plain(const plr_entry *entry, plr_reader *in, plr_record *record);

#endif
