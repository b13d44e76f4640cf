/* Which connections to wake when a partition changes.
 *
 * A connection stays listed until then, even after its fetch has been answered: a needless wake
 * is harmless, and polling an idle partition again costs no allocation. */
#ifndef KAFKA_WATCHES_H
#define KAFKA_WATCHES_H

#include "client.h"

/* Does nothing if out of memory. */
void watches_add(struct client *client, plr_topic partition);

void watches_on_change(struct handler *handler, const plr_change *change);

/* Frees the watches that no open connection is listed in. */
void watches_sweep(struct handler *handler);

void watches_free(struct handler *handler);

#endif
