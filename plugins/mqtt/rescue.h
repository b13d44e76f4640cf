/* A QoS 2 message that a group has handed to a session exists only as that session's parcel. The
 * two changes are written together, but after a failed write the host tries only the group's
 * acknowledgement again. So such parcels are put again from here, until they are stored. */
#ifndef MQTT_RESCUE_H
#define MQTT_RESCUE_H

#include "session.h"

/* For a session whose client has just gone, and with it any news of failed writes. */
void rescue_session(struct session *session);

/* The same for every session. */
void rescue_all(struct mqtt *mqtt);

/* An append of `mqtt->rescuer` has failed. */
void rescue_on_failure(struct mqtt *mqtt);

void rescue_on_timer(struct mqtt *mqtt);

#endif
