/* Groups that have members, and their rebalancing under Kafka's classic protocol.
 *
 *     JOINING   JoinGroup requests are parked until every member has sent one, or time is up
 *     SYNCING   SyncGroup requests are parked until the leader's brings the assignments
 *     STABLE    until a member comes, goes or changes
 *
 * A group with no members is only its stored record: see roster.h. */
#ifndef KAFKA_GROUP_H
#define KAFKA_GROUP_H

#include "member.h"

/* Each offset's key holds the id, so one request multiplies it by its partitions. */
enum { MAX_GROUP_ID_BYTES = 512 };

/* The values cross reloads. */
enum group_state { GROUP_JOINING = 0, GROUP_SYNCING = 1, GROUP_STABLE = 2 };

struct group {
    UT_hash_handle hh;
    struct handler *handler;
    plr_writer key; /* its namespace, a NUL, and its id */
    plr_writer protocol_type, protocol;
    enum group_state state;
    int32_t generation;
    plr_timer deadline;     /* of JOINING or SYNCING */
    struct member *members; /* the first is the leader */
    size_t size;
};

/* Who a request says that it comes from. */
struct claim {
    plr_bytes group, member_id, instance_id;
    int64_t generation;
};

plr_bytes group_ns(const struct group *group);
plr_bytes group_id(const struct group *group);

struct group *group_find(struct handler *handler, plr_bytes ns, plr_bytes id);

/* A stable group, which must get a member or be freed. NULL if out of memory. */
struct group *group_create(struct handler *handler, plr_bytes ns, plr_bytes id,
                           plr_bytes protocol_type);

/* Frees it and its members, calling no service. */
void group_free(struct group *group);

/* Finds a member by its instance id if that is given, and otherwise by its member id.
 * `group` may be NULL. */
struct member *group_member(const struct group *group, const struct claim *claim);

/* Finds the member, and checks that its ids agree and that the client may act as it. */
enum error_code group_identify(struct client *client, const struct claim *claim,
                               struct member **member);

/* The same, for a claim that must be of the current generation. It counts as a heartbeat. */
enum error_code group_hear_from(struct client *client, const struct claim *claim,
                                struct member **member);

/* The first of `protocols` that all members but `except` offer, or null bytes. */
plr_bytes group_common_protocol(const struct group *group, plr_bytes protocols,
                                const struct member *except);

/* Starts a rebalance if none is under way, and ends its joining if everyone has joined. It may
 * free the group, as may each call below. */
void group_rebalance(struct group *group);

/* The leader has set the assignments. */
void group_settle(struct group *group);

/* A request of the member's that is parked gets `error`. */
void group_remove(struct member *member, enum error_code error);

/* The connection on which the member was parked has closed. */
void group_on_hang_up(struct member *member);

void group_on_session_end(struct member *member);
void group_on_deadline(struct group *group);

void group_save(const struct group *group, plr_writer *out);
plr_status group_restore(struct handler *handler, plr_reader *in);

#endif
