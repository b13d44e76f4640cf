/* The layout of an entry. */
#include "pulsar_entry.h"

#include "codecs.h"
#include "crc32c.h"

enum { CHECKSUM_MAGIC = 0x0e01, CHECKSUM_SIZE = 4, CHECKED_AT = 2 + CHECKSUM_SIZE };

static const codec codecs[] = {
    [PULSAR_METADATA__COMPRESSION__LZ4] = codec_lz4_block,
    [PULSAR_METADATA__COMPRESSION__ZLIB] = codec_inflate,
    [PULSAR_METADATA__COMPRESSION__ZSTD] = codec_zstd,
    [PULSAR_METADATA__COMPRESSION__SNAPPY] = codec_snappy,
};

bool pulsar_entry_has_checksum(plr_bytes bytes)
{
    plr_reader in = plr_reader_of(bytes);
    return plr_read_u16(&in) == CHECKSUM_MAGIC;
}

bool pulsar_entry_is_intact(plr_bytes bytes)
{
    plr_reader in = plr_reader_of(bytes);
    if (plr_read_u16(&in) != CHECKSUM_MAGIC)
        return true;
    uint32_t checksum = plr_read_u32(&in);
    return checksum == crc32c(0, in.rest);
}

plr_status pulsar_entry_read(struct pulsar_arena *arena, plr_bytes bytes,
                             struct pulsar_entry *entry, plr_error *error)
{
    plr_reader in = plr_reader_of(bytes);
    if (pulsar_entry_has_checksum(bytes))
        plr_read_bytes(&in, CHECKED_AT);
    plr_bytes metadata = plr_read_bytes(&in, plr_read_u32(&in));
    if (in.failed)
        return plr_fail(error, PLR_E_INVALID, "a message's metadata is cut short");
    PLR_TRY(pulsar_unpack(arena, &pulsar_metadata__descriptor, metadata, &entry->metadata, error));

    int32_t count = entry->metadata->batch_size;
    if (count < 1 || count > PULSAR_BATCH_MAX)
        return plr_fail(error, PLR_E_INVALID, "a batch claims %d messages, not 1 to %d", count,
                        PULSAR_BATCH_MAX);
    entry->payload = in.rest;
    return PLR_OK;
}

void pulsar_entry_write_head(plr_writer *out, const struct pulsar_entry *entry)
{
    size_t checked = out->len + CHECKED_AT;
    plr_write_u16(out, CHECKSUM_MAGIC);
    plr_write_space(out, CHECKSUM_SIZE);
    pulsar_pack(out, &entry->metadata->base);
    if (out->failed)
        return;
    uint32_t checksum = crc32c(0, plr_bytes_at(out->data + checked, out->len - checked));
    plr_patch_number(out, checked - CHECKSUM_SIZE, CHECKSUM_SIZE, crc32c(checksum, entry->payload));
}

void pulsar_entry_write(plr_writer *out, const struct pulsar_entry *entry)
{
    pulsar_entry_write_head(out, entry);
    plr_write_bytes(out, entry->payload);
}

plr_status pulsar_entry_decompress(struct pulsar_entry *entry, size_t limit, plr_writer *space,
                                   plr_error *error)
{
    PulsarMetadata *metadata = entry->metadata;
    size_t method = metadata->compression, size = metadata->uncompressed_size;
    if (metadata->n_encryption_keys)
        return plr_fail(error, PLR_E_UNSUPPORTED, "the message is encrypted");
    if (pulsar_entry_is_chunk(entry))
        return plr_fail(error, PLR_E_UNSUPPORTED, "the entry is one chunk of a message");
    if (method == PULSAR_METADATA__COMPRESSION__NONE)
        return PLR_OK;
    if (method >= sizeof codecs / sizeof *codecs)
        return plr_fail(error, PLR_E_UNSUPPORTED, "compression %zu is unknown", method);
    if (size > limit)
        return plr_fail(error, PLR_E_LIMIT, "the message holds %zu bytes, past the limit of %zu",
                        size, limit);

    plr_writer_reset(space);
    if (size)
        PLR_TRY(codecs[method](entry->payload, size, space, error));
    if (space->len != size)
        return plr_fail(error, PLR_E_INVALID, "the message holds %zu bytes, but claims %zu",
                        space->len, size);
    entry->payload = plr_writer_bytes(space);
    metadata->compression = PULSAR_METADATA__COMPRESSION__NONE;
    return PLR_OK;
}
