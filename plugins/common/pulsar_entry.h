/* Pulsar's entries, and their translation to and from plain records. These calls keep no state, so
 * they may be used on any thread.
 *
 * An entry is stored as it follows a MESSAGE command: the bytes 0e 01, a u32 CRC-32C of the rest,
 * a u32 length of the metadata, the metadata, and the payload. A batch's payload is, for each
 * message, a u32 length, a PulsarMember and its bytes; the whole may be compressed, then
 * encrypted. */
#ifndef PLUGINS_COMMON_PULSAR_ENTRY_H
#define PLUGINS_COMMON_PULSAR_ENTRY_H

#include "pulsar_wire.h"

#include <plerion/entries.h>

#define PULSAR_FORMAT PLR_FORMAT('P', 'U', 'L', 'S')

/* The most messages in a batch: more than fit in a message of the default size. */
#define PULSAR_BATCH_MAX (1 << 20)

struct pulsar_entry {
    PulsarMetadata *metadata; /* in an arena; may be changed before pulsar_entry_write */
    plr_bytes payload;
};

/* Whether `bytes` starts with a checksum, which a SEND may leave out. */
bool pulsar_entry_has_checksum(plr_bytes bytes);

/* False only if there is a checksum and it is wrong. */
bool pulsar_entry_is_intact(plr_bytes bytes);

/* The payload points into `bytes`. The checksum is not looked at. PLR_E_INVALID or
 * PLR_E_NO_MEMORY. */
plr_status pulsar_entry_read(struct pulsar_arena *arena, plr_bytes bytes,
                             struct pulsar_entry *entry, plr_error *error);

/* Writes it with a fresh checksum. */
void pulsar_entry_write(plr_writer *out, const struct pulsar_entry *entry);

/* The same but for the payload, which the caller sends after it. */
void pulsar_entry_write_head(plr_writer *out, const struct pulsar_entry *entry);

static inline bool pulsar_entry_is_chunk(const struct pulsar_entry *entry)
{
    return entry->metadata->chunk_count > 1;
}

/* Replaces a compressed payload by what it holds, which is put in `space`, a writer on the heap.
 * PLR_E_UNSUPPORTED for an encrypted entry or a chunk, PLR_E_LIMIT past `limit` bytes,
 * PLR_E_INVALID or PLR_E_NO_MEMORY. */
plr_status pulsar_entry_decompress(struct pulsar_entry *entry, size_t limit, plr_writer *space,
                                   plr_error *error);

/* The key that routes it on a Key_Shared subscription, or null bytes. It may be put in `arena`. */
plr_status pulsar_entry_key(struct pulsar_arena *arena, const struct pulsar_entry *entry,
                            plr_bytes *key, plr_error *error);

/* The decoder of PULSAR_FORMAT, as plr_entry_events describes it. */
plr_status pulsar_entry_decode(const plr_entry *entry, size_t max_bytes, plr_writer *out,
                               plr_error *error);

/* Makes a Pulsar entry, a batch unless it is of one record, from one in the plain format. The
 * result points into `plain`, `arena` and `space`, a writer on the heap that is emptied first.
 * A payload over `max_payload` bytes is compressed; PLR_E_LIMIT if that is not enough. */
plr_status pulsar_entry_from_plain(struct pulsar_arena *arena, const plr_entry *plain,
                                   size_t max_payload, plr_writer *space,
                                   struct pulsar_entry *entry, plr_error *error);

#endif
