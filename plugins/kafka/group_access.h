/* Who may use a group. Grants are on topics, so a group is open to those who may consume every
 * topic that it names. One that names none, as a group that is not of consumers never does, is
 * open to those who may consume from its whole namespace. */
#ifndef KAFKA_GROUP_ACCESS_H
#define KAFKA_GROUP_ACCESS_H

#include "group.h"

/* By the topics that these protocols subscribe to. */
bool may_offer(const struct client *client, plr_bytes protocol_type, plr_bytes protocols);
bool may_act_as(const struct client *client, const struct member *member);
bool may_see_members(const struct client *client, const struct group *group);

/* True if it has none. Whoever added to a group without this would hide it from its owner. */
bool may_see_offsets(const struct client *client, plr_bytes id);

/* By its members and its committed offsets. It need not exist. */
bool may_see_group(const struct client *client, plr_bytes id);

#endif
