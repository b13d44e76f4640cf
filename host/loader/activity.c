#include "loader/activity.h"

#include <plerion/helpers.h>

#include <errno.h>
#include <inttypes.h>
#include <signal.h>

/* Counting looks, and not time, means that a suspended process is not taken for a stall. */
enum { LOOKS_PER_STALL = 4 };

plr_status thread_start(pthread_t *thread, void *(*run)(void *context), void *context,
                        plr_error *error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return plr_fail(error, PLR_E_LIMIT, "cannot start a thread: %s", strerror(failure));
    return PLR_OK;
}

/* With the lock held. False once the activity is closing. */
static bool sleep_until_next_look(struct activity *activity)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t nanoseconds = until.tv_nsec + activity->stall_ms * 1000000 / LOOKS_PER_STALL;
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;

    int outcome = 0;
    while (!activity->closing && outcome != ETIMEDOUT)
        outcome = pthread_cond_timedwait(&activity->signal, &activity->lock, &until);
    return !activity->closing;
}

static void *watch_for_stalls(void *context)
{
    struct activity *activity = context;
    uint64_t last_entries = 0, looks = 0;

    pthread_mutex_lock(&activity->lock);
    while (sleep_until_next_look(activity)) {
        const char *callback = atomic_load(&activity->callback);
        const char *plugin = atomic_load(&activity->plugin);
        uint64_t entries = atomic_load(&activity->entries);
        looks = callback && plugin && entries == last_entries ? looks + 1 : 0;
        last_entries = entries;
        if (looks == LOOKS_PER_STALL)
            log_line(activity->logger, PLR_LOG_WARNING, "loader",
                     "plugin %s has stalled the host for over %" PRId64 " ms in %s", plugin,
                     activity->stall_ms, callback);
    }
    pthread_mutex_unlock(&activity->lock);
    return NULL;
}

plr_status activity_open(struct activity *activity, const struct logger *logger, int64_t stall_ms,
                         plr_error *error)
{
    if (pthread_key_create(&activity->worker, NULL))
        return plr_fail(error, PLR_E_LIMIT, "the process has run out of thread keys");
    activity->open = true;
    activity->logger = logger;
    activity_claim(activity);

    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&activity->signal, &steady);
    pthread_condattr_destroy(&steady);
    pthread_mutex_init(&activity->lock, NULL);

    activity->stall_ms = stall_ms;
    plr_status status = PLR_OK;
    if (stall_ms)
        status = thread_start(&activity->watchdog, watch_for_stalls, activity, error);
    if (status != PLR_OK)
        activity->stall_ms = 0;
    return status;
}

void activity_close(struct activity *activity)
{
    if (!activity->open)
        return;
    pthread_mutex_lock(&activity->lock);
    activity->closing = true;
    pthread_cond_signal(&activity->signal);
    pthread_mutex_unlock(&activity->lock);
    if (activity->stall_ms)
        pthread_join(activity->watchdog, NULL);
    pthread_cond_destroy(&activity->signal);
    pthread_mutex_destroy(&activity->lock);
    pthread_key_delete(activity->worker);
}

const char *activity_plugin_of_thread(const struct activity *activity)
{
    if (pthread_equal(pthread_self(), activity->loop_thread))
        return activity->plugin;
    return pthread_getspecific(activity->worker);
}
