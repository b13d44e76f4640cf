/* The rounds that apply policies: TTL, quotas, retention, compaction and idle deletion.
 * A round visits every topic, a slice at a time, and reads the store only where it must. */
#ifndef BROKER_UPKEEP_H
#define BROKER_UPKEEP_H

#include "broker/topic.h"

struct upkeep {
    int64_t due;          /* of the next slice, on the steady clock */
    struct topic *next;   /* in this round; NULL between rounds */
    struct visit *paused; /* those that wait for the store */
    size_t paused_count;
};

void upkeep_turn(struct broker *broker, int64_t steady);
/* Ends a visit in progress, which went by a rule that no longer holds. */
void upkeep_abandon(struct topic *topic);
/* Before a topic leaves the broker's tables. */
void upkeep_forget(struct topic *topic);
void upkeep_stop(struct broker *broker);

#endif
