/* Timers on the host's clock, so they follow it when a test moves it forward. */
#ifndef NET_TIMER_H
#define NET_TIMER_H

#include "net/net.h"

/* Embed it, zeroed but for `fire`. It is stopped by the time it fires, so `fire` may free it or
 * start it again. Timers due at the same time fire in the order they were started. */
struct timer {
    void (*fire)(struct timer *timer);

    int64_t due; /* by clock_steady */
    uint64_t order;
    struct timer *child, *next, *prev;
};

/* Moves a timer that is running already. It allocates nothing, so it cannot fail. */
void timer_start(struct net *net, struct timer *timer, uint64_t delay_ms);

/* Does nothing to a timer that is not running. */
void timer_stop(struct net *net, struct timer *timer);

static inline bool timer_is_running(const struct timer *timer)
{
    return timer->order != 0;
}

/* The milliseconds until the first timer is due, or INT64_MAX if there is none. */
int64_t timer_next_wait(const struct net *net);

#endif
