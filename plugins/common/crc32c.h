/* CRC-32C (Castagnoli), the checksum of Pulsar frames and Kafka record batches. */
#ifndef PLUGINS_COMMON_CRC32C_H
#define PLUGINS_COMMON_CRC32C_H

#include <plerion/base.h>

#include <isa-l/crc.h>

/* The checksum of what `crc` covers followed by `bytes`, which is under 2 GiB. Start from zero. */
static inline uint32_t crc32c(uint32_t crc, plr_bytes bytes)
{
    return ~crc32_iscsi((unsigned char *)bytes.data, (int)bytes.len, ~crc);
}

#endif
