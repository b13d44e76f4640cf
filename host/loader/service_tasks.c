#include "loader/client.h"
#include "loader/generation.h"
#include "net/job.h"

#include <stdlib.h>

struct timer_handle {
    struct handle handle;
    struct timer timer;
    uint64_t tag;
    uint64_t period_ms; /* zero unless it repeats */
};

struct job {
    struct generation *generation; /* whose code does the work */
    uint64_t life;
    uint64_t tag;
    plr_error outcome;
    plr_writer output;
    size_t input_len;
    uint8_t input[];
};

static void timer_end(struct handle *handle)
{
    timer_stop(handle->plugin->loader->net, &((struct timer_handle *)handle)->timer);
}

static const struct handle_kind timer_kind = {
    .name = "timer",
    .size = sizeof(struct timer_handle),
    .end = timer_end,
};

static void on_timer(struct timer *timer)
{
    struct timer_handle *own = CONTAINER_OF(timer, struct timer_handle, timer);
    struct handle handle = own->handle;
    uint64_t tag = own->tag;
    if (own->period_ms)
        timer_start(handle.plugin->loader->net, timer, own->period_ms);
    else
        handle_free(&own->handle);
    NOTIFY(handle.plugin, tasks.on_timer, (plr_timer){handle.id}, handle_data(&handle), tag);
}

static int64_t tasks_now(plr_host *host)
{
    return clock_now(generation_of(host)->loader->clock);
}

static plr_status tasks_start_timer(plr_host *host, const plr_timer_options *options,
                                    plr_timer *timer)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ACTIVE));
    PLR_TRY(CHECK_CALLBACK(host, tasks.on_timer));
    options = SIZED_IN(plr_timer_options, options, host->error);
    if (!options)
        return PLR_E_INVALID;
    if (options->repeat && !options->delay_ms)
        return plr_fail(host->error, PLR_E_INVALID, "a timer that repeats needs a delay");
    struct party party;
    PLR_TRY(party_find(host, options->conn, &party));

    struct generation *caller = generation_of(host);
    struct timer_handle *own = handle_new(caller, &timer_kind, party.children, options->data);
    if (!own)
        return host->error->status;
    own->tag = options->tag;
    own->period_ms = options->repeat ? options->delay_ms : 0;
    own->timer.fire = on_timer;
    timer_start(caller->loader->net, &own->timer, options->delay_ms);
    if (timer)
        timer->id = own->handle.id;
    return PLR_OK;
}

static plr_status tasks_stop_timer(plr_host *host, plr_timer timer)
{
    struct handle *handle = CHECK_HANDLE(host, PHASE_ACTIVE, &timer_kind, timer.id);
    if (!handle)
        return host->error->status;
    handle_close(handle);
    return PLR_OK;
}

static void do_job(void *context)
{
    struct job *job = context;
    const struct generation *generation = job->generation;
    pthread_key_t working_for = generation->loader->activity.worker;
    pthread_setspecific(working_for, generation->code.name);
    plr_status status = generation->code.tasks.work(
        job->tag, plr_bytes_at(job->input, job->input_len), &job->output, &job->outcome);
    pthread_setspecific(working_for, NULL);
    if (status == PLR_OK && job->output.failed)
        plr_fail_memory(&job->outcome);
    else if (status == PLR_OK)
        job->outcome = (plr_error){0};
    else if (status != job->outcome.status)
        plr_fail(&job->outcome, status, "%s", plr_status_name(status));
}

static void finish_job(void *context)
{
    struct job *job = context;
    struct generation *generation = job->generation;
    struct plugin *plugin = plugin_find(generation->loader, generation->code.name);
    plr_work_result result = {
        .size = sizeof result,
        .status = job->outcome.status,
        .reason = job->outcome.reason,
        .tag = job->tag,
        .output = job->outcome.status == PLR_OK ? plr_writer_bytes(&job->output) : PLR_NULL_BYTES,
    };
    if (plugin && plugin->life == job->life)
        NOTIFY(plugin, tasks.on_work_done, &result);
    plr_writer_free(&job->output);
    free(job);
    generation_end_job(generation);
}

static plr_status tasks_start_work(plr_host *host, uint64_t tag, plr_bytes input)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ACTIVE));
    PLR_TRY(CHECK_CALLBACK(host, tasks.work));
    PLR_TRY(CHECK_CALLBACK(host, tasks.on_work_done));
    struct generation *caller = generation_of(host);
    struct job *job = malloc(sizeof *job + input.len);
    if (!job)
        return plr_fail_memory(host->error);
    *job = (struct job){
        .generation = caller, .life = caller->plugin->life, .tag = tag, .input_len = input.len};
    if (input.len)
        memcpy(job->input, input.data, input.len);

    plr_status status = job_start(caller->loader->net, do_job, finish_job, job, host->error);
    if (status == PLR_OK)
        caller->jobs++;
    else
        free(job);
    return status;
}

const plr_task_service task_service = {
    .size = sizeof task_service,
    .now = tasks_now,
    .start_timer = tasks_start_timer,
    .stop_timer = tasks_stop_timer,
    .start_work = tasks_start_work,
};
