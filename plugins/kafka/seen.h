/* What a request has named so far. Each thing is answered once, or a small request could ask for a
 * vast response. */
#ifndef KAFKA_SEEN_H
#define KAFKA_SEEN_H

#include "client.h"

/* All zeros is empty. */
struct seen {
    void *tree;
};

/* Notes `key`, and says whether it is new. Running out of memory fails the client's response. */
bool seen_first(struct seen *seen, struct client *client, plr_bytes key);

void seen_free(struct seen *seen);

#endif
