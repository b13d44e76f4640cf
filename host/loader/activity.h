/* Which plugin's code is running: for crash reports, and for a watchdog that logs stalls.
 * Marking a callback costs a few plain stores, and reads no clock. */
#ifndef LOADER_ACTIVITY_H
#define LOADER_ACTIVITY_H

#include "base/log.h"

#include <pthread.h>
#include <stdatomic.h>

/* Both texts must outlive the activity. */
struct running {
    const char *plugin, *callback;
};

struct activity {
    _Atomic(const char *) plugin, callback; /* on the loop; `callback` is NULL between callbacks */
    _Atomic uint64_t entries;
    _Atomic pthread_t loop_thread;
    pthread_key_t worker; /* gives the name of the plugin whose job a thread is doing */

    const struct logger *logger;
    int64_t stall_ms;
    bool open, closing;
    pthread_t watchdog;
    pthread_mutex_t lock;
    pthread_cond_t signal;
};

/* Into zeros. A `stall_ms` of zero starts no watchdog. Closing is safe after a failure too. */
plr_status activity_open(struct activity *activity, const struct logger *logger, int64_t stall_ms,
                         plr_error *error);
void activity_close(struct activity *activity);

/* Starts a thread that takes none of the process's signals. */
plr_status thread_start(pthread_t *thread, void *(*run)(void *context), void *context,
                        plr_error *error);

static inline void activity_set(struct activity *activity, struct running running)
{
    atomic_store_explicit(&activity->plugin, running.plugin, memory_order_release);
    atomic_store_explicit(&activity->callback, running.callback, memory_order_release);
}

/* Returns what was running, for activity_set afterwards: a few callbacks run inside others. */
static inline struct running activity_enter(struct activity *activity, const char *plugin,
                                            const char *callback)
{
    struct running outer = {atomic_load_explicit(&activity->plugin, memory_order_relaxed),
                            atomic_load_explicit(&activity->callback, memory_order_relaxed)};
    uint64_t entries = atomic_load_explicit(&activity->entries, memory_order_relaxed);
    atomic_store_explicit(&activity->entries, entries + 1, memory_order_relaxed);
    activity_set(activity, (struct running){plugin, callback});
    return outer;
}

/* Says that the calling thread is the loop's. */
static inline void activity_claim(struct activity *activity)
{
    atomic_store_explicit(&activity->loop_thread, pthread_self(), memory_order_relaxed);
}

/* Whose code the calling thread is running; NULL if it is the host's own. */
const char *activity_plugin_of_thread(const struct activity *activity);

#endif
