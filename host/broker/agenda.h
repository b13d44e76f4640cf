/* Work put off until the broker's turn, so that no callback runs inside a caller's call. */
#ifndef BROKER_AGENDA_H
#define BROKER_AGENDA_H

#include "broker/broker.h"

/* Part of the object that it works on, so scheduling cannot fail. Starts as zeros and `run`. */
struct chore {
    struct chore *prev, *next;
    struct chore **list; /* where it waits; NULL if nowhere */
    void (*run)(struct chore *chore);
};

struct agenda {
    struct chore *now;
    struct chore *at_tick; /* every few milliseconds, while it has any */
    int64_t next_tick;
};

/* Each does nothing if the chore is already due as soon or sooner. */
void agenda_add(struct broker *broker, struct chore *chore);
void agenda_add_at_tick(struct broker *broker, struct chore *chore);
void agenda_remove(struct chore *chore);

/* Runs the chores that are due now, and those that they add. False if it stopped, to let the loop
 * go round, with some left. */
bool agenda_run(struct broker *broker);

/* Tells the `changed` hook, in order with other changes. `topic` may be NULL. */
void agenda_announce(struct broker *broker, plr_change_kind kind, const struct topic *topic,
                     const char *name);

#endif
