/* Retained messages: the keyed state `__mqtt_retained` of their topic's namespace, where a key is
 * a space and an MQTT topic, and a value is a message.
 *
 * A subscription that is owed them notes the matching keys when its turn comes, and reads each
 * value only as its client has room. */
#ifndef MQTT_RETAINED_H
#define MQTT_RETAINED_H

#include "subscription.h"

/* Prepares the change that retains `stored`, or if that is null clears the topic's. Its key is in
 * the shared key buffer. */
plr_status retained_change(struct mqtt *mqtt, const struct address *topic, plr_bytes stored,
                           plr_keyed_change *change);

/* Puts the subscription in its session's `replays`, to start from the first message. */
void retained_request(struct subscription *subscription);
void retained_cancel(struct subscription *subscription);

/* Takes one step of a replay, and ends it after the last. The topic of `message` is in full, or is
 * null if the step gave none. It is borrowed until the next step. */
plr_status retained_take(struct subscription *subscription, struct message *message);

#endif
