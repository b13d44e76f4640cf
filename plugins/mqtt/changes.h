/* Following the host's topics and namespaces as they come, change and go. */
#ifndef MQTT_CHANGES_H
#define MQTT_CHANGES_H

#include "mqtt.h"

extern const plr_topic_events change_events;

/* Takes up the stored sessions, and catches up with what happened while the plugin was away. */
void changes_recover(struct mqtt *mqtt);

#endif
