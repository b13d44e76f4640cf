/* Brings finished store requests from the store's threads to the broker's. */
#ifndef BROKER_INBOX_H
#define BROKER_INBOX_H

#include "broker/agenda.h"

#include <pthread.h>

struct inbox {
    pthread_mutex_t lock; /* guards `finished` and `wake` */
    pthread_cond_t filled;
    struct chore *finished;
    void (*wake)(void *context);
    void *wake_context;

    size_t expected; /* requests that the store has and the broker has not seen the end of */
    size_t reading;  /* how many of those are reads */
    struct chore *queued_reads;
    size_t fetched_bytes; /* read, and not yet released */
};

void inbox_init(struct inbox *inbox);
void inbox_destroy(struct inbox *inbox);
void inbox_set_wake(struct inbox *inbox, void (*wake)(void *context), void *context);

/* For a request counted in `expected`. [any thread] */
void inbox_post(struct inbox *inbox, struct chore *chore);

/* Runs what has been posted. With `wait`, it first blocks until there is something, if anything is
 * expected. */
void inbox_drain(struct inbox *inbox, bool wait);

#endif
