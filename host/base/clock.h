/* The host's time, in milliseconds. A test can move it forward. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

struct clock {
    int64_t ahead_ms;
};

static inline int64_t clock_read(const struct clock *clock, clockid_t source)
{
    struct timespec now;
    clock_gettime(source, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000 + clock->ahead_ms;
}

/* Since the Unix epoch. */
static inline int64_t clock_now(const struct clock *clock)
{
    return clock_read(clock, CLOCK_REALTIME);
}

/* Never goes back: for deadlines. */
static inline int64_t clock_steady(const struct clock *clock)
{
    return clock_read(clock, CLOCK_MONOTONIC);
}

#endif
