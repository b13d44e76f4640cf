/* Compaction: finding the records that a later one with the same key has superseded.
 *
 * On a compacted system topic they are erased. On any other topic they are only hidden from
 * consumers that ask for the compacted view, and retention spares the rest. */
#ifndef BROKER_COMPACTION_H
#define BROKER_COMPACTION_H

#include "broker/cursor.h"
#include "broker/topic.h"

struct compaction {
    struct cursor superseded; /* as if those records were acknowledged */
    struct cursor spent; /* the same, less deletions that hide a record which is still stored */
    uint64_t horizon;    /* the end of the entries that the last pass covered */
    uint64_t horizon_position;
    uint64_t live_bytes;   /* of the entries that it kept */
    uint64_t erased_until; /* spent entries before this one have been erased */
    struct compaction_pass *running;
    char *last_failure; /* of the latest pass, or NULL */
};

/* Starts a pass. PLR_E_BUSY if one is running; PLR_E_UNSUPPORTED for a partitioned or
 * non-persistent topic. `topic->compaction` is NULL until the first. */
plr_status compaction_start(struct topic *topic, plr_error *error);

/* The bytes that the topic keeps. */
uint64_t topic_stored_bytes(const struct topic *topic);

/* The rest is for the broker's own use. */

/* Whether enough has been written since the last pass. */
bool compaction_is_due(const struct topic *topic);
/* Lowers `*entry` from the topic's end, as plr_consumer_info says of `end_entry` and `end_record`.
 */
void compaction_find_end(const struct topic *topic, uint64_t *entry, uint32_t *record);
/* Erases the spent entries before `entry`. */
void compaction_erase_before(struct topic *topic, uint64_t entry);
plr_status compaction_load(struct topic *topic, plr_bytes stored, plr_error *error);
/* Stops any pass, and frees all. */
void compaction_free(struct topic *topic);
/* The same, and in the store too. */
void compaction_forget(struct topic *topic);

#endif
