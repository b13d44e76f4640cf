/* Rebuilding the broker from its store.
 *
 * Metadata is JSON under "KIND/NAME". The store gives it in byte order, which the kinds' names are
 * chosen to suit: the format's version comes first, and a topic after its namespace and rules. */
#ifndef BROKER_LOAD_H
#define BROKER_LOAD_H

#include "broker/broker.h"

/* On an empty store, creates what a first start has. */
plr_status broker_load(struct broker *broker, plr_error *error);

#endif
