/* Answers to the parked requests of a group's members. Each does nothing if none is parked. */
#ifndef KAFKA_MEMBERSHIP_H
#define KAFKA_MEMBERSHIP_H

#include "group.h"

void answer_join(struct member *member, plr_bytes leader_id);
void answer_sync(struct member *member);
void refuse_parked(struct member *member, enum error_code error);

bool is_parked_in_sync(const struct member *member);

#endif
