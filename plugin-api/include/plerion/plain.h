/* The plain format, in which protocols exchange records. Part of the helper library.
 *
 * An entry is its records, one after another. In the terms of bytes.h, a record is:
 *
 *     varint time, blob key, blob value, blob headers
 *
 * where `headers` holds a blob name and a blob value for each header, in order. */
#ifndef PLERION_PLAIN_H
#define PLERION_PLAIN_H

#include <plerion/bytes.h>

PLR_BEGIN_DECLS

typedef struct plr_record {
    plr_bytes key;     /* null if it has none */
    plr_bytes value;   /* null deletes the key, where a topic is compacted */
    plr_bytes headers; /* see plr_header_write and plr_header_read */
    int64_t time;      /* milliseconds since the Unix epoch; zero if unknown */
} plr_record;

void plr_plain_write(plr_writer *out, const plr_record *record);

/* Takes the next record, whose parts point into the input. False at the end, and on malformed
 * input, which also sets `in->failed`. */
bool plr_plain_read(plr_reader *in, plr_record *record);

/* Names may repeat, and a value may be null. */
void plr_header_write(plr_writer *headers, plr_bytes name, plr_bytes value);

/* As plr_plain_read, on a reader of a record's `headers`. */
bool plr_header_read(plr_reader *headers, plr_bytes *name, plr_bytes *value);

PLR_END_DECLS

#endif
