/* Carrying the plugin's memory across a reload. */
#ifndef MQTT_HANDOVER_H
#define MQTT_HANDOVER_H

#include "mqtt.h"

enum { HANDOVER_VERSION = 1 };

plr_status handover_save(void *state, plr_writer *out);
plr_status handover_restore(void *state, uint32_t version, plr_bytes saved);

#endif
