#include "loader/locate.h"
#include "loader/orders.h"
#include "loader/service.h"
#include "loader/transaction.h"

#include <stdlib.h>

enum {
    DEFAULT_TRIAL_MS = 5000,
    DEFAULT_STALL_MS = 1000,
    DEADLINE_MAX_MS = 3600 * 1000,
    WATCH_MS = 100,
};

struct plugin *plugin_find(const struct loader *loader, const char *name)
{
    struct plugin *plugin;
    DL_FOREACH (loader->loaded, plugin)
        if (!strcmp(plugin->name, name))
            return plugin;
    return NULL;
}

static bool is_loaded(void *loader, const char *name)
{
    const struct plugin *plugin = plugin_find(loader, name);
    return plugin && plugin->active->started;
}

static void reload_soon(struct loader *loader, const struct plugin *plugin)
{
    plr_error error;
    struct plugin_order order = {.kind = ORDER_RELOAD, .name = plugin->name};
    if (loader_submit(loader, &order, NULL, NULL, &error) != PLR_OK)
        log_line(loader->logger, PLR_LOG_WARNING, "loader", "cannot reload %s: %s", plugin->name,
                 error.reason);
}

/* A build counts as finished once its file is the same on two looks. One that was only pausing is
 * refused, and is tried again when it changes. */
static void on_watch(struct timer *timer)
{
    struct loader *loader = CONTAINER_OF(timer, struct loader, watch);
    timer_start(loader->net, timer, WATCH_MS);
    if (loader->orders)
        return;
    struct plugin *plugin;
    DL_FOREACH (loader->loaded, plugin) {
        struct file_mark mark = file_mark_of(plugin->file);
        if (mark.size && file_marks_equal(mark, plugin->seen) &&
            !file_marks_equal(mark, plugin->tried))
            reload_soon(loader, plugin);
        plugin->seen = mark;
    }
}

static bool is_outdated(const struct generation *generation, const json_t *assignments)
{
    const struct plugin *plugin = generation->plugin;
    struct settings *section;
    bool same =
        plugin_section(plugin->loader, plugin->name, assignments, &section, NULL) == PLR_OK &&
        settings_section_equal(section, generation->settings, plugin->name);
    settings_free(section);
    return !same;
}

static bool has_changed(const struct plugin *plugin)
{
    return is_outdated(plugin->active, plugin->assignments) ||
           !file_marks_equal(file_mark_of(plugin->file), plugin->loaded);
}

void loader_refresh(struct loader *loader, struct settings *settings)
{
    loader->settings = settings;
    /* A generation that waits for the store will start with the settings that it took before. */
    const struct transaction *waiting = orders_prepared(loader);
    const struct plugin *overtaken =
        waiting && is_outdated(waiting->next, waiting->assignments) ? waiting->plugin : NULL;
    if (overtaken)
        reload_soon(loader, overtaken);

    const struct plugin *plugin;
    DL_FOREACH (loader->loaded, plugin)
        if (plugin != overtaken && has_changed(plugin))
            reload_soon(loader, plugin);
}

/* Leaves `*copy` NULL for a setting that is empty or unset. */
static plr_status copy_setting(struct settings *settings, const char *key, char **copy,
                               plr_error *error)
{
    const char *value = NULL;
    settings_text(settings, key, &value);
    if (!value || !*value)
        return PLR_OK;
    *copy = strdup(value);
    return *copy ? PLR_OK : plr_fail_memory(error);
}

static plr_status read_access_settings(struct loader *loader, plr_error *error)
{
    struct settings *settings = loader->settings;
    PLR_TRY(copy_setting(settings, "host.authenticator", &loader->authenticator, error));
    PLR_TRY(copy_setting(settings, "host.anonymous_role", &loader->anonymous_role, error));
    if (loader->anonymous_role && strlen(loader->anonymous_role) > PLR_ROLE_MAX)
        return settings_refuse(settings, "host.anonymous_role", "it is too long for a role", error);

    static const char *const role_keys[] = {"host.anonymous_role", "host.super_users",
                                            "host.peer_roles"};
    for (size_t i = 0; !loader->authenticator && i < sizeof role_keys / sizeof *role_keys; i++) {
        const char *roles = "";
        settings_text(settings, role_keys[i], &roles);
        if (*roles)
            return settings_refuse(
                settings, role_keys[i],
                "it needs host.authenticator, without which every client may do everything", error);
    }
    return settings_flag(settings, "host.allow_anonymous", &loader->allow_anonymous, error);
}

/* The usual folder may be missing, as a host can do with files that are named in full. */
static plr_status find_plugin_dir(struct loader *loader, const char *usual, plr_error *error)
{
    const char *set = NULL;
    settings_text(loader->settings, "host.plugin_dir", &set);
    if (set && !file_mark_of(set).inode)
        return settings_refuse(loader->settings, "host.plugin_dir", "there is no such folder",
                               error);
    loader->plugin_dir = strdup(set ? set : usual);
    return loader->plugin_dir ? PLR_OK : plr_fail_memory(error);
}

static plr_status open_copy_folder(struct loader *loader, const char *own_dir, plr_error *error)
{
    const char *shared_dir = NULL;
    settings_text(loader->settings, "host.plugin_copy_dir", &shared_dir);
    if (shared_dir) {
        plr_error cause;
        return copy_folder_open(&loader->copies, shared_dir, true, &cause) == PLR_OK
                   ? PLR_OK
                   : settings_refuse(loader->settings, "host.plugin_copy_dir", cause.reason, error);
    }
    if (own_dir)
        return copy_folder_open(&loader->copies, own_dir, false, error);
    shared_dir = secure_getenv("TMPDIR");
    return copy_folder_open(&loader->copies, shared_dir && *shared_dir ? shared_dir : "/tmp", true,
                            error);
}

static plr_status set_up(struct loader *loader, const struct loader_config *config,
                         plr_error *error)
{
    struct settings *settings = loader->settings;
    struct own_files own;
    locate_own_files(&own);
    loader->trial_program = strdup(own.trial_program);
    if (!loader->trial_program)
        return plr_fail_memory(error);
    PLR_TRY(
        find_plugin_dir(loader, config->plugin_dir ? config->plugin_dir : own.plugin_dir, error));

    const char *read_at_start = NULL;
    settings_text(settings, "host.plugins", &read_at_start);
    int64_t stall_ms = DEFAULT_STALL_MS;
    PLR_TRY(settings_number(settings, "host.stall_ms", 0, DEADLINE_MAX_MS, &stall_ms, error));
    PLR_TRY(
        settings_number(settings, "host.trial_ms", 1, DEADLINE_MAX_MS, &loader->trial_ms, error));
    PLR_TRY(read_access_settings(loader, error));
    PLR_TRY(open_copy_folder(loader, config->copy_dir, error));
    return activity_open(&loader->activity, loader->logger, stall_ms, error);
}

plr_status loader_open(const struct loader_config *config, struct loader **opened, plr_error *error)
{
    struct loader *loader = calloc(1, sizeof *loader);
    if (!loader)
        return plr_fail_memory(error);
    loader->broker = config->broker;
    loader->net = config->net;
    loader->clock = config->broker->clock;
    loader->logger = config->broker->logger;
    loader->settings = config->settings;
    loader->trial_ms = DEFAULT_TRIAL_MS;
    loader->watch.fire = on_watch;

    plr_status status = set_up(loader, config, error);
    if (status != PLR_OK) {
        loader_close(loader);
        return status;
    }
    config->broker->hooks = (struct broker_hooks){
        .context = loader,
        .changed = topics_announce,
        .decode = entries_decode,
        .is_loaded = is_loaded,
    };
    if (config->watch)
        timer_start(loader->net, &loader->watch, WATCH_MS);
    *opened = loader;
    return PLR_OK;
}

void loader_set_admin(struct loader *loader, const struct loader_admin *admin)
{
    loader->admin = *admin;
}

void loader_turn(struct loader *loader)
{
    activity_claim(&loader->activity);
    admin_calls_turn(loader);
    orders_turn(loader);
}

void loader_stop(struct loader *loader)
{
    activity_claim(&loader->activity);
    loader->stopped = true;
    timer_stop(loader->net, &loader->watch);
    orders_cancel(loader);
    while (loader->loaded)
        plugin_unload(loader->loaded->prev); /* the last one loaded */
    admin_calls_turn(loader);
}

void loader_close(struct loader *loader)
{
    if (!loader)
        return;
    activity_close(&loader->activity);
    copy_folder_close(&loader->copies);
    free(loader->slots);
    free(loader->plugin_dir);
    free(loader->trial_program);
    free(loader->authenticator);
    free(loader->anonymous_role);
    free(loader);
}

const char *loader_running_plugin(const struct loader *loader)
{
    return activity_plugin_of_thread(&loader->activity);
}
