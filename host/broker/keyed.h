/* Keyed state, with the contracts of <plerion/keyed.h>. */
#ifndef BROKER_KEYED_H
#define BROKER_KEYED_H

#include "broker/topic.h"

plr_status keyed_open(struct broker *broker, const struct actor *actor, plr_bytes ns,
                      const char *local, bool create, plr_topic *map, plr_error *error);
plr_status keyed_get(struct broker *broker, const struct actor *actor, plr_topic map, plr_bytes key,
                     plr_bytes *value, plr_error *error);
plr_status keyed_each(struct broker *broker, const struct actor *actor, plr_topic map,
                      plr_bytes prefix, plr_keyed_visitor visit, void *context, plr_error *error);
plr_status keyed_put(struct broker *broker, const struct actor *actor,
                     const plr_keyed_change *change, plr_error *error);

/* The rest is for the broker's own use. */

/* Gives a topic that has come under a compacted rule its map, and starts reading its entries. */
void keyed_attach(struct topic *topic);
/* Stops that reading; and frees the map. */
void keyed_stop(struct topic *topic);
void keyed_free(struct topic *topic);

/* Checks changes, and adds the journal room that they need to `*bytes`. Once that is reserved,
 * keyed_write cannot fail. */
plr_status keyed_prepare(struct broker *broker, const struct actor *actor,
                         const plr_keyed_change *changes, size_t count, size_t *bytes,
                         plr_error *error);
void keyed_write(struct broker *broker, const plr_keyed_change *changes, size_t count);

/* The journal's word on each entry of a topic that has a map. */
void keyed_entry_stored(struct topic *topic, const plr_entry *entry);
void keyed_entry_failed(struct topic *topic, const plr_entry *entry);

#endif
