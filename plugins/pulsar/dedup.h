/* Recognising repeated sends. */
#ifndef PULSAR_DEDUP_H
#define PULSAR_DEDUP_H

#include "maps.h"

/* How far a sender has got. A sequence id is an `entry` in ledger 0. */
struct position {
    int64_t ledger, entry;
    /* When a sequence id was stored; or the latest publish time up to a source position. */
    int64_t time;
};

/* What an append must carry for its repeats to be recognised. `change` points into this struct
 * and the handler's key. */
struct dedup_mark {
    plr_keyed_change change;
    uint8_t value[1 + 3 * sizeof(int64_t)];
};

/* Where a replicated entry lies at its source. False if it does not say. */
bool dedup_source_position(const PulsarMetadata *metadata, struct position *position);

/* Both give PLR_E_EXISTS for a repeat. Otherwise they fill `mark`, if the entry needs one. */
plr_status dedup_by_source(struct producer *producer, struct position source,
                           struct dedup_mark *mark);
plr_status dedup_by_sequence(struct producer *producer, const PulsarSend *send,
                             const struct pulsar_entry *entry, struct dedup_mark *mark);

/* The highest sequence id stored under the producer's name, or NONE. */
int64_t dedup_last_sequence(struct producer *producer);

/* Deletes the positions that are no longer needed: of one topic, or with none, of all in `ns`. */
void dedup_sweep(struct handler *handler, plr_bytes ns, plr_topic topic);

/* Deletes the source positions of a replicator's name, under every role. PLR_E_NOT_FOUND if the
 * topic has none. */
plr_status dedup_forget_source(struct handler *handler, plr_bytes topic, const char *producer);

#endif
