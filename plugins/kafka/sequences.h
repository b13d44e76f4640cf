/* Idempotence: producer ids, and what each producer last wrote to each partition.
 *
 * Both are keyed state on PRODUCERS_TOPIC; docs/kafka.md has the formats. A partition's state is
 * stored in the same append as the batch, so no crash can part them. */
#ifndef KAFKA_SEQUENCES_H
#define KAFKA_SEQUENCES_H

#include "batch.h"
#include "handler.h"

struct verdict {
    bool repeat;
    bool midstream;          /* nothing is known of the producer, and it is not at its start */
    uint64_t offset;         /* of the batch, or of its first copy */
    plr_keyed_change change; /* to append with a new batch; it borrows the scratch space */
};

/* Judges a batch of an idempotent producer, which is about to be appended to `partition`. */
enum error_code sequences_judge(struct handler *handler, const plr_topic_info *partition,
                                const struct batch *batch, struct verdict *verdict);

/* Takes the next producer id. It is spent once `change`, in the scratch space, is stored. */
bool sequences_take_id(struct handler *handler, int64_t *id, plr_keyed_change *change);

/* Forgets the silent producers and the deleted partitions of a namespace. */
void sequences_sweep(struct handler *handler, plr_bytes ns);

#endif
