/* The event loop. It knows sockets, timers and worker threads, and nothing of plugins or topics.
 *
 * Each turn reads input, fires timers, calls the owner's `turn`, and then writes once to each
 * connection that has output. It sleeps only when none of those has more to do.
 *
 * All of net/ is for the loop's thread unless marked otherwise, and no call runs a callback before
 * returning, but those that turn the loop. */
#ifndef NET_NET_H
#define NET_NET_H

#include "base/clock.h"
#include "base/log.h"
#include "base/settings.h"

struct net;

struct net_config {
    struct settings *settings; /* read by net_open, and not kept */
    const struct clock *clock;
    const struct logger *logger;
    bool in_memory; /* no sockets: see memory.h */

    void *context;
    /* May be NULL. Returns the milliseconds until it next has work, or zero if it has more now. */
    int64_t (*turn)(void *context);
    /* May be NULL. While it is true, input from accepted connections waits. */
    bool (*is_congested)(void *context);
};

struct net_counters {
    uint64_t connections; /* open now */
    uint64_t buffered_bytes;
    uint64_t accepted, refused;
    uint64_t bytes_in, bytes_out;
};

plr_status net_open(const struct net_config *config, struct net **opened, plr_error *error);

/* Waits for jobs, writes what output the sockets take at once, and frees everything. Listeners must
 * have been closed, and connections released. */
void net_close(struct net *net);

/* One turn of the loop, which first sleeps until there is work if `may_sleep`. Returns whether
 * there is more to do at once, or a job to wait for. */
bool net_turn(struct net *net, bool may_sleep);

/* Brings about a turn soon. [any thread, and signal handlers] */
void net_wake(struct net *net);

const struct net_counters *net_counters(const struct net *net);

/* Reads the files that the host.tls_* settings name again, for connections made from now on.
 * A failure keeps the old ones. */
plr_status net_reread_certificates(struct net *net, plr_error *error);

/* Whether TLS listeners admit only clients that show a valid certificate. */
bool net_requires_client_certificates(const struct net *net);

#endif
