/* Moving a subscription's entries to its consumers.
 *
 * A consumer's callback may acknowledge, close, seek or unsubscribe. So each delivery is recorded
 * before the callback and taken back if it is refused, and nothing is freed but from the agenda. */
#ifndef BROKER_DISPATCH_H
#define BROKER_DISPATCH_H

#include "broker/sharing.h"

/* The subscription's chore: delivers what it can. */
void dispatch_run(struct subscription *subscription);
void dispatch_free(struct subscription *subscription);

/* Each of these has it run soon, where that can help. */
void dispatch_wake_topic(struct topic *topic);
void dispatch_reconsider(struct subscription *subscription);
void dispatch_consumers_changed(struct subscription *subscription);
void dispatch_acked(struct subscription *subscription, uint64_t first, uint64_t end);

/* Forgets what was delivered, to go on from the cursor. */
void dispatch_restart(struct subscription *subscription);

/* On the shared types, for delivery to any consumer. `count` makes it a redelivery. */
void dispatch_take_back(struct consumer *consumer, bool count);
void dispatch_take_back_entry(struct consumer *consumer, uint64_t entry);

#endif
