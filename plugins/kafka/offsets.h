/* Committed offsets: keyed state on the OFFSETS_TOPIC of the group's namespace. docs/kafka.md has
 * the format. A key holds its partition's id, so a topic that is created again inherits none. */
#ifndef KAFKA_OFFSETS_H
#define KAFKA_OFFSETS_H

#include "handler.h"

struct commit {
    int64_t offset;
    int64_t committed_at;
    int64_t retention_ms; /* negative for the handler's setting */
    plr_bytes metadata;
};

/* Return false to stop. */
typedef bool (*commit_visitor)(void *context, const plr_topic_info *partition,
                               const struct commit *commit);

/* PLR_E_NOT_FOUND if there is none. */
plr_status offsets_get(struct handler *handler, plr_bytes ns, plr_bytes group, plr_topic partition,
                       struct commit *commit);

/* Makes the change that stores a commit. It borrows the scratch space. */
bool offsets_change(struct handler *handler, plr_bytes ns, plr_bytes group, plr_topic partition,
                    const struct commit *commit, plr_keyed_change *change);

/* Visits a group's commits on the partitions that exist, oldest partition first. */
plr_status offsets_each(struct handler *handler, plr_bytes ns, plr_bytes group,
                        commit_visitor visit, void *context);

plr_status offsets_delete(struct handler *handler, plr_bytes ns, plr_bytes group);

/* Deletes the namespace's commits that have expired or lost their partition, and then the groups
 * that have nothing left. */
void offsets_sweep(struct handler *handler, plr_bytes ns);

#endif
