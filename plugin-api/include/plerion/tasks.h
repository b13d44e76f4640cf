/* Time, timers, and work that is too slow for the loop. */
#ifndef PLERION_TASKS_H
#define PLERION_TASKS_H

#include <plerion/base.h>

PLR_BEGIN_DECLS

typedef struct plr_timer_options {
    uint32_t size;
    bool repeat;
    uint64_t delay_ms;
    plr_conn conn; /* if given, the timer stops when it closes */
    uint64_t tag;
    void *data;
} plr_timer_options;

typedef struct plr_work_result {
    uint32_t size;
    plr_status status;
    const char *reason;
    uint64_t tag;
    plr_bytes output; /* on success */
} plr_work_result;

typedef struct plr_task_service {
    uint32_t size;

    /* Milliseconds since the Unix epoch. Use it in place of the system's clock, and the test kit
     * can move it. [any phase] */
    int64_t (*now)(plr_host *host);

    /* Timers keep running across a reload, and do not follow changes of the system's clock. One
     * that does not repeat is stale by the time it fires. `timer` may be NULL. [active] */
    plr_status (*start_timer)(plr_host *host, const plr_timer_options *options, plr_timer *timer);

    /* No event follows. [active] */
    plr_status (*stop_timer)(plr_host *host, plr_timer timer);

    /* Runs `work` on a copy of `input`, on another thread; `on_work_done` follows. A reload does
     * not wait for it: the old code finishes the job, and the new generation gets the output.
     * After an unload the output is dropped. [active] */
    plr_status (*start_work)(plr_host *host, uint64_t tag, plr_bytes input);
} plr_task_service;

typedef struct plr_task_events {
    uint32_t size;

    void (*on_timer)(void *state, plr_timer timer, void *data, uint64_t tag);

    /* May block. It gets no state, since that may be destroyed while it runs, and several may run
     * at once. The host notices if `out` fails. [worker thread] */
    plr_status (*work)(uint64_t tag, plr_bytes input, plr_writer *out, plr_error *error);

    void (*on_work_done)(void *state, const plr_work_result *result);
} plr_task_events;

PLR_END_DECLS

#endif
