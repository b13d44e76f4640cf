#include "net/core.h"
#include "net/job.h"
#include "net/tls.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { KIB = 1024, MIB = 1024 * KIB, HOUR_MS = 3600 * 1000, QUIET_MS = 1000 };

struct job {
    uv_work_t request;
    struct net *net;
    void (*work)(void *context);
    void (*done)(void *context);
    void *context;
};

void queue_add(struct deferred **queue, struct deferred *item)
{
    if (!item->prev)
        DL_APPEND(*queue, item);
}

void queue_remove(struct deferred **queue, struct deferred *item)
{
    if (!item->prev)
        return;
    DL_DELETE(*queue, item);
    item->prev = item->next = NULL;
}

static void run_first(struct deferred **queue)
{
    struct deferred *item = *queue;
    queue_remove(queue, item);
    item->run(item);
}

/* What is queued meanwhile waits for the next turn, so that nothing can hold the loop. */
static void run_queue(struct deferred **queue)
{
    struct deferred end = {0};
    queue_add(queue, &end);
    while (*queue != &end)
        run_first(queue);
    queue_remove(queue, &end);
}

bool net_is_congested(const struct net *net)
{
    return net->config.is_congested && net->config.is_congested(net->config.context);
}

static bool gate_can_open(const struct net *net)
{
    return net->gated && !net_is_congested(net);
}

static int64_t time_to_sleep(const struct net *net)
{
    if (net->woken || net->ready || net->unwritten || gate_can_open(net))
        return 0;
    int64_t owner = net->owner_due - clock_steady(net->config.clock);
    int64_t timers = timer_next_wait(net);
    return owner < timers ? owner : timers;
}

/* If the alarm is due before libuv polls, only this keeps it from sleeping on. */
static void on_alarm(uv_timer_t *alarm)
{
    uv_stop(alarm->loop);
}

static void poll_sockets(struct net *net, int64_t sleep_ms)
{
    if (sleep_ms > 0) {
        uv_update_time(&net->loop);
        uv_timer_start(&net->alarm, on_alarm, (uint64_t)sleep_ms, 0);
    }
    uv_run(&net->loop, sleep_ms > 0 ? UV_RUN_ONCE : UV_RUN_NOWAIT);
    uv_timer_stop(&net->alarm);
}

bool net_turn(struct net *net, bool may_sleep)
{
    poll_sockets(net, may_sleep ? time_to_sleep(net) : 0);
    net->woken = false;
    run_queue(&net->ready);
    while (gate_can_open(net))
        run_first(&net->gated);
    timers_fire(net);

    int64_t wait = net->config.turn ? net->config.turn(net->config.context) : HOUR_MS;
    net->owner_due = clock_steady(net->config.clock) + (wait < HOUR_MS ? wait : HOUR_MS);

    run_queue(&net->unwritten);
    return net->jobs || time_to_sleep(net) <= 0;
}

void net_wake(struct net *net)
{
    int interrupted_errno = errno;
    net->woken = true;
    uv_async_send(&net->waker);
    errno = interrupted_errno;
}

const struct net_counters *net_counters(const struct net *net)
{
    return &net->counters;
}

void net_warn(struct net *net, const char *format, ...)
{
    int64_t now = clock_steady(net->config.clock);
    bool quiet = now < net->quiet_until;
    if (!quiet)
        net->quiet_until = now + QUIET_MS;

    va_list values;
    va_start(values, format);
    log_line_v(net->config.logger, quiet ? PLR_LOG_DEBUG : PLR_LOG_WARNING, "net", format, values);
    va_end(values);
}

/* Sockets are polled, and not libuv's streams, whose writes can raise SIGPIPE. */
uv_poll_t *poll_open(struct net *net, int fd, void *data)
{
    uv_poll_t *poll = malloc(sizeof *poll);
    if (!poll || uv_poll_init(&net->loop, poll, fd)) {
        free(poll);
        close(fd);
        return NULL;
    }
    poll->data = data;
    return poll;
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

void poll_close(uv_poll_t *poll)
{
    if (!poll)
        return;
    int fd;
    uv_fileno((uv_handle_t *)poll, &fd);
    uv_close((uv_handle_t *)poll, free_handle);
    close(fd);
}

static void run_job(uv_work_t *request)
{
    struct job *job = CONTAINER_OF(request, struct job, request);
    job->work(job->context);
}

static void end_job(uv_work_t *request, int cancelled)
{
    (void)cancelled;
    struct job *job = CONTAINER_OF(request, struct job, request);
    job->net->jobs--;
    job->done(job->context);
    free(job);
}

plr_status job_start(struct net *net, void (*work)(void *context), void (*done)(void *context),
                     void *context, plr_error *error)
{
    struct job *job = malloc(sizeof *job);
    if (!job)
        return plr_fail_memory(error);
    *job = (struct job){.net = net, .work = work, .done = done, .context = context};
    net->jobs++;
    uv_queue_work(&net->loop, &job->request, run_job, end_job);
    return PLR_OK;
}

static void finish_jobs(struct net *net)
{
    while (net->jobs) {
        uv_run(&net->loop, UV_RUN_ONCE);
        run_queue(&net->ready);
        run_queue(&net->unwritten);
    }
}

static plr_status read_limits(struct settings *settings, struct net_limits *limits,
                              plr_error *error)
{
    const int64_t most = (int64_t)MIB * MIB;
    *limits = (struct net_limits){
        .connections = 100000,
        .handshake_ms = 30000,
        .output_soft_bytes = MIB,
        .output_hard_bytes = 64 * (int64_t)MIB,
        .buffered_bytes = 128 * (int64_t)MIB,
    };
    PLR_TRY(settings_number(settings, "host.max_connections", 1, INT32_MAX, &limits->connections,
                            error));
    PLR_TRY(
        settings_number(settings, "host.handshake_ms", 1, HOUR_MS, &limits->handshake_ms, error));
    PLR_TRY(settings_number(settings, "host.output_soft_bytes", KIB, most,
                            &limits->output_soft_bytes, error));
    PLR_TRY(settings_number(settings, "host.output_hard_bytes", KIB, most,
                            &limits->output_hard_bytes, error));
    if (limits->output_hard_bytes < limits->output_soft_bytes)
        return settings_refuse(settings, "host.output_hard_bytes",
                               "it must be at least host.output_soft_bytes", error);
    return settings_number(settings, "host.max_buffered_bytes", MIB, most, &limits->buffered_bytes,
                           error);
}

static plr_status open_loop(struct net *net, plr_error *error)
{
    int failure = uv_loop_init(&net->loop);
    if (failure)
        return plr_fail(error, PLR_E_IO, "cannot make an event loop: %s", uv_strerror(failure));
    /* Neither can fail: the loop already has the descriptor that wakes it. */
    uv_async_init(&net->loop, &net->waker, NULL);
    uv_timer_init(&net->loop, &net->alarm);
    return PLR_OK;
}

plr_status net_open(const struct net_config *config, struct net **opened, plr_error *error)
{
    struct net_limits limits;
    PLR_TRY(read_limits(config->settings, &limits, error));

    struct net *net = calloc(1, sizeof *net + READ_BYTES);
    if (!net)
        return plr_fail_memory(error);
    net->config = *config;
    net->config.settings = NULL;
    net->limits = limits;
    net->shared_input = (uint8_t *)(net + 1);

    plr_status status = tls_open(config->settings, &net->tls, error);
    if (status == PLR_OK)
        status = open_loop(net, error);
    if (status != PLR_OK) {
        tls_close(net->tls);
        free(net);
        return status;
    }
    *opened = net;
    return PLR_OK;
}

void net_close(struct net *net)
{
    if (!net)
        return;
    finish_jobs(net);
    run_queue(&net->unwritten);
    while (net->conns)
        conn_free(net->conns);

    uv_close((uv_handle_t *)&net->waker, NULL);
    uv_close((uv_handle_t *)&net->alarm, NULL);
    uv_run(&net->loop, UV_RUN_DEFAULT);
    uv_loop_close(&net->loop);
    output_free_spares(net);
    tls_close(net->tls);
    free(net);
}
