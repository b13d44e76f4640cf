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
    struct chore *news; /* changes to announce: ahead of all else, and in order */
    struct chore *now;
    struct chore *next_turn; /* after the loop has seen to input and output */
    struct chore *at_tick;   /* every few milliseconds, while there are any */
    struct chore *stalled;   /* until agenda_retry_stalled */
    int64_t next_tick;
};

/* Moves `chore` to the end of `list`, unless it is on it already. */
void chore_add(struct chore **list, struct chore *chore);
void chore_remove(struct chore *chore);
/* Runs the first, if there is one. */
bool chore_run_first(struct chore **list);

/* Each does nothing if the chore is already due as soon or sooner. */
void agenda_add(struct broker *broker, struct chore *chore);
void agenda_add_next_turn(struct broker *broker, struct chore *chore);
void agenda_add_at_tick(struct broker *broker, struct chore *chore);

/* For work that cannot go on until something outside it changes, such as a decoder's return. */
void agenda_add_stalled(struct broker *broker, struct chore *chore);
void agenda_retry_stalled(struct broker *broker);

/* Makes due what waited for this turn or this time. */
void agenda_begin_turn(struct broker *broker, int64_t steady);
/* Runs the chores that are due, and those that they make due. */
void agenda_run(struct broker *broker);
/* When it next has work, on the steady clock. */
int64_t agenda_next_due(const struct broker *broker);

/* Tell the `changed` hook, in order with other changes. */
void agenda_announce(struct broker *broker, plr_change_kind kind, const char *name);
void agenda_announce_topic(struct topic *topic, plr_change_kind kind);
/* A topic became a system one, or ceased to be: news for those who ignore system topics too. */
void agenda_announce_handover(struct topic *topic);

#endif
