/* What a client's packets do. Each gives false if no more input should be handled, and the packet
 * is then left unused. */
#ifndef MQTT_PACKETS_H
#define MQTT_PACKETS_H

#include "client.h"

bool on_connect(struct client *client, struct frame *frame);
bool on_disconnect(struct client *client, struct frame *frame);

bool on_publish(struct client *client, struct frame *frame);
bool on_pubrel(struct client *client, uint16_t id);

/* SUBSCRIBE or UNSUBSCRIBE. */
bool on_filters(struct client *client, struct frame *frame);

extern const plr_conn_events packet_events;

#endif
