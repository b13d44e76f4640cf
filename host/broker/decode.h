/* Turning an entry into plain records, through its format's decoder. */
#ifndef BROKER_DECODE_H
#define BROKER_DECODE_H

#include "broker/topic.h"

/* The entry decoded last, since a paused consumer or the next subscription often wants it again. */
struct decoded {
    plr_writer out;
    size_t max_bytes;
    bool too_large;
    uint64_t topic, entry; /* topic 0 if `out` holds nothing */
    int64_t next_log_at;
};

/* Whether a reader of `format` needs `entry` decoded. */
static inline bool decode_is_needed(const plr_entry *entry, uint32_t format)
{
    return format && entry->format != format && entry->format != PLR_FORMAT_PLAIN;
}

/* Gives `entry` with plain bytes, which last until the next call.
 * PLR_E_AGAIN if it may work later; PLR_E_INVALID, counted and logged, if it is refused. */
plr_status decode_entry(const struct topic *topic, const plr_entry *entry, plr_entry *plain,
                        plr_error *error);

/* Whether `bytes` is exactly that many plain records. */
bool plain_is_well_formed(plr_bytes bytes, uint32_t records);

/* Frees what the last call kept. */
void decode_rest(struct broker *broker);

#endif
