/* A group's stored record on OFFSETS_TOPIC: its generation, and its members as of its last
 * rebalance, so that a restart causes no new one. docs/kafka.md has the format.
 *
 * Nothing waits for a record to be durable. Losing one costs a rebalance, and groups go on working
 * when the disk is full. */
#ifndef KAFKA_ROSTER_H
#define KAFKA_ROSTER_H

#include "group.h"

struct roster {
    int64_t stored_at;
    int32_t generation;
    plr_bytes protocol_type, protocol;
    plr_reader members;
};

/* The roster is borrowed until it is next stored. */
typedef void (*roster_visitor)(void *context, plr_bytes id, const struct roster *roster);

bool roster_find(struct handler *handler, plr_bytes ns, plr_bytes id, struct roster *roster);
void roster_each(struct handler *handler, plr_bytes ns, roster_visitor visit, void *context);

/* As group_create, going on from the stored generation. */
struct group *roster_open(struct handler *handler, plr_bytes ns, plr_bytes id,
                          plr_bytes protocol_type);

void roster_store(const struct group *group);

/* Gives a record to a group that commits offsets with no members. */
void roster_ensure(struct handler *handler, plr_bytes ns, plr_bytes id);

plr_status roster_delete(struct handler *handler, plr_bytes ns, plr_bytes id);

/* Brings back the namespace's groups that had members when the handler last ran. */
void roster_revive(struct handler *handler, plr_bytes ns);

#endif
