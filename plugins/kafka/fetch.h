/* Fetch, with long polling.
 *
 * An attempt walks the partitions in order, reading those that have something new, one at a time so
 * that the byte limits hold exactly. If it gathers too little, the fetch parks, and makes another
 * attempt when one of its partitions grows or its time is up. */
#ifndef KAFKA_FETCH_H
#define KAFKA_FETCH_H

#include "handler.h"
#include "wire.h"

struct client;

/* It holds no pointers, so it crosses a reload as it is. */
struct fetch {
    struct array topics;
    int64_t min_bytes, max_bytes, max_wait_ms;
    plr_timer timer;
    plr_timer rest;          /* until the next attempt, after one that found some records */
    int64_t gathered;        /* bytes of records, in this attempt */
    int64_t partition_bytes; /* the limit of the read in flight */
    bool parked;
    bool due;     /* to be answered after this attempt, however little it gathers */
    bool stirred; /* a partition changed during this attempt */
};

/* Something changed that a fetch of this client's may be waiting for. It need not have one. */
void fetch_wake(struct client *client);

void fetch_on_timer(struct client *client);
void fetch_on_rested(struct client *client);

#endif
