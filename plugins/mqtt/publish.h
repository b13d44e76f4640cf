/* Messages on their way in: from a PUBLISH or a will to an append. */
#ifndef MQTT_PUBLISH_H
#define MQTT_PUBLISH_H

#include "names.h"
#include "session.h"

/* An append and what it points to, some of which is in the shared buffers. */
struct publication {
    plr_append append;
    plr_entry entry;
    plr_keyed_change changes[2]; /* a retained message, and a QoS 2 packet id */
};

/* Finds or creates the host topic. Of a partitioned one, a `token` always gets the same part. */
plr_status publish_find_target(struct mqtt *mqtt, plr_conn client, const struct address *address,
                               uint64_t token, plr_topic *target);

/* Makes a quiet append of `message`, which retains it too if it asks for that. */
plr_status publication_prepare(struct session *session, const struct message *message,
                               plr_topic target, struct publication *publication);

/* Tells a client that resumes a session which of its QoS 2 messages are stored already. */
plr_status publish_resume(struct client *client);

#endif
