/* Reads from the store. Only a few are in flight at once; the rest queue. */
#ifndef BROKER_FETCH_H
#define BROKER_FETCH_H

#include "broker/agenda.h"
#include "broker/topic.h"
#include "store/entry.h"

enum { FETCH_PAGE_ENTRIES = 2048, FETCH_PAGE_BYTES = 512 * 1024 };

struct fetch_query {
    plr_store_key by;
    uint64_t from;
    size_t max_entries, max_bytes;
};

struct fetch {
    plr_store_read request;
    struct chore chore;
    struct topic *topic;
    void (*done)(void *user); /* NULL once abandoned */
    void *user;
    bool finished;
    size_t bytes;

    /* Once finished: the entries that the broker knew of when it asked, and where they end. */
    const plr_stored_entry *const *entries;
    size_t count;
    plr_store_mark end;
};

/* NULL if out of memory. `done` runs in a later turn, even if the topic is deleted meanwhile;
 * `request.outcome` then tells how it went. */
struct fetch *fetch_start(struct topic *topic, struct fetch_query query, void (*done)(void *user),
                          void *user);

/* A page of entries from id `from`. */
struct fetch *fetch_page(struct topic *topic, uint64_t from, void (*done)(void *user), void *user);

/* Finished or not; `done` does not run afterwards. NULL is allowed. */
void fetch_free(struct fetch *fetch);

/* The place just before an entry, as mark_after gives the one after. */
plr_store_mark mark_before(const plr_stored_entry *stored);

#endif
