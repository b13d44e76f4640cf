#include "handler.h"

bool buffer_set(plr_writer *buffer, plr_bytes bytes)
{
    plr_writer copy = {0};
    plr_write_bytes(&copy, bytes);
    if (copy.failed)
        return false;
    plr_writer_free(buffer);
    *buffer = copy;
    return true;
}

/* A timer that has fired is stale, which is no harm here. */
void timer_cancel(plr_host *host, plr_timer *timer)
{
    if (timer->id)
        host->tasks->stop_timer(host, *timer);
    *timer = (plr_timer){0};
}

void timer_restart(plr_host *host, plr_timer *timer, enum timer tag, int64_t ms, void *data)
{
    timer_cancel(host, timer);
    plr_timer_options options = {
        .size = sizeof options,
        .delay_ms = (uint64_t)ms,
        .tag = tag,
        .data = data,
    };
    if (host->tasks->start_timer(host, &options, timer) != PLR_OK)
        host->log(host, PLR_LOG_ERROR, "a timer did not start: %s", host->error->reason);
}

plr_status timer_restore(plr_host *host, plr_timer timer, void *data)
{
    return timer.id ? host->set_data(host, timer.id, data) : PLR_OK;
}
