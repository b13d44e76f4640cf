#include "loader/generation.h"

#include "broker/rules.h"
#include "loader/client.h"

#include <inttypes.h>
#include <stdlib.h>

plr_status refuse_phase(plr_host *host, const char *call)
{
    enum phase phase = generation_of(host)->phase;
    const char *when = phase == PHASE_INIT     ? "in init"
                       : phase == PHASE_ACTIVE ? "after init"
                       : phase == PHASE_QUIET  ? "in save, restore, verify or on_metrics"
                                               : "in destroy";
    return plr_fail(host->error, PLR_E_PHASE, "%s is not legal %s", call, when);
}

plr_status refuse_stale(plr_host *host, const struct handle_kind *kind, uint64_t id)
{
    return plr_fail(host->error, PLR_E_STALE, "the plugin has no open %s with the id %" PRIu64,
                    kind ? kind->name : "handle", id);
}

plr_status refuse_no_callback(plr_host *host, const char *callback)
{
    return plr_fail(host->error, PLR_E_INVALID, "the plugin's descriptor lacks %s", callback);
}

static void host_log(plr_host *host, plr_log_level level, const char *format, ...) PLR_PRINTF(3, 4);
static void host_log(plr_host *host, plr_log_level level, const char *format, ...)
{
    const struct generation *caller = generation_of(host);
    va_list values;
    va_start(values, format);
    log_line_v(caller->loader->logger, level, caller->code.name, format, values);
    va_end(values);
}

static plr_status host_set_data(plr_host *host, uint64_t id, void *data)
{
    struct handle *handle = CHECK_HANDLE(host, PHASE_ANY, NULL, id);
    if (!handle)
        return host->error->status;
    handle->data[generation_of(host)->side] = data;
    return PLR_OK;
}

static void *host_data(plr_host *host, uint64_t id)
{
    const struct generation *caller = generation_of(host);
    struct handle *handle = handle_find(caller->plugin, NULL, id);
    return handle && caller->phase != PHASE_OVER ? handle->data[caller->side] : NULL;
}

struct generation *generation_new(struct loader *loader)
{
    struct generation *generation = calloc(1, sizeof *generation);
    if (!generation)
        return NULL;
    generation->loader = loader;
    generation->host = (plr_host){
        .size = sizeof(plr_host),
        .version = PLERION_VERSION,
        .cluster = loader->broker->cluster,
        .error = &generation->error,
        .log = host_log,
        .set_data = host_set_data,
        .data = host_data,
        .names = &name_service,
        .system_topics = &system_topic_service,
        .topics = &topic_service,
        .entries = &entry_service,
        .producers = &producer_service,
        .consumers = &consumer_service,
        .keyed = &keyed_service,
        .conns = &conn_service,
        .tasks = &task_service,
        .settings = &setting_service,
        .access = &access_service,
        .admin = &admin_service,
    };
    return generation;
}

static plr_status pass_on(const struct generation *generation, plr_status status, plr_error *error)
{
    return status == PLR_OK ? PLR_OK : plr_fail(error, status, "%s", generation->error.reason);
}

plr_status generation_init(struct generation *generation, plr_error *error)
{
    const struct generation *active = generation->plugin->active;
    generation->side = active ? !active->side : 0;
    handles_clear_data(generation);

    plr_status status;
    generation->phase = PHASE_INIT;
    ASK_PLUGIN(generation, "init", status,
               generation->code.plugin.init(&generation->host, &generation->state));
    generation->phase = PHASE_QUIET;
    generation->initialised = status == PLR_OK || generation->state;
    return pass_on(generation, status, error);
}

plr_status generation_save(struct generation *generation, plr_writer *saved, plr_error *error)
{
    plr_status status;
    generation->phase = PHASE_QUIET;
    ASK_PLUGIN(generation, "save", status, generation->code.plugin.save(generation->state, saved));
    generation->phase = PHASE_ACTIVE;
    PLR_TRY(pass_on(generation, status, error));
    return saved->failed ? plr_fail_memory(error) : PLR_OK;
}

plr_status generation_restore(struct generation *generation, uint32_t version, plr_bytes saved,
                              plr_error *error)
{
    uint32_t own_version = generation->code.plugin.state_version;
    uint32_t oldest = generation->code.plugin.oldest_state_version;
    if (version > own_version || version < (oldest ? oldest : own_version))
        return plr_fail(error, PLR_E_UNSUPPORTED,
                        "from state version %u to %u: the new build does not migrate it", version,
                        own_version);

    plr_status status;
    ASK_PLUGIN(generation, "restore", status,
               generation->code.plugin.restore(generation->state, version, saved));
    if (status != PLR_OK && version != own_version)
        return plr_fail(error, status, "from state version %u to %u: %s", version, own_version,
                        generation->error.reason);
    return pass_on(generation, status, error);
}

void generation_start(struct generation *generation, bool restored)
{
    generation->phase = PHASE_ACTIVE;
    generation->started = true;
    if (generation->code.plugin.start)
        IN_PLUGIN(generation, "start", generation->code.plugin.start(generation->state, restored));
    broker_plugin_started(generation->loader->broker);
}

void generation_stop(struct generation *generation)
{
    if (generation->started && generation->code.plugin.stop)
        IN_PLUGIN(generation, "stop", generation->code.plugin.stop(generation->state));
    generation->phase = PHASE_OVER;
    handles_close_plugin(generation->plugin, &port_kind);
}

static void unmap(struct generation *generation)
{
    struct loader *loader = generation->loader;
    const char *name = generation->code.name;
    struct plugin *plugin = plugin_find(loader, name);

    /* Destructors run here. */
    struct running outer =
        activity_enter(&loader->activity, plugin ? plugin->name : loader->subject, "dlclose");
    bool gone = image_close(&generation->image);
    activity_set(&loader->activity, outer);

    if (!gone)
        log_line(loader->logger, PLR_LOG_WARNING, "loader",
                 "a closed generation of %s stayed resident after dlclose, so its memory is not "
                 "freed; the usual causes are thread-local destructors and unique C++ symbols",
                 *name ? name : loader->subject);
    if (!gone && plugin)
        plugin->resident++;
    free(generation);
}

void generation_close(struct generation *generation)
{
    generation->phase = PHASE_OVER;
    if (generation->initialised)
        IN_PLUGIN(generation, "destroy", generation->code.plugin.destroy(generation->state));
    rules_stage_discard(generation->rules);
    bindings_free(generation);
    operations_free(generation);
    free(generation->formats);
    settings_free(generation->settings);
    if (!generation->jobs)
        unmap(generation);
}

void generation_end_job(struct generation *generation)
{
    if (!--generation->jobs && generation->phase == PHASE_OVER)
        unmap(generation);
}
