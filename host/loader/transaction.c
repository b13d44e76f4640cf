#include "loader/transaction.h"

#include "broker/rules.h"
#include "loader/client.h"
#include "loader/generation.h"
#include "loader/trial.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef plr_status (*step_body)(struct transaction *transaction, plr_error *error);

static int64_t steady_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void note_pause(struct transaction *transaction, int64_t since_us)
{
    int64_t pause_us = steady_us() - since_us;
    if (pause_us > transaction->pause_us)
        transaction->pause_us = pause_us;
}

static void run_step(struct transaction *transaction, const char *name, step_body body)
{
    if (transaction_failed(transaction))
        return;
    transaction->step = name;
    transaction->error.status = body(transaction, &transaction->error);
}

/* In full, so that it means the same at a later reload. Links are left to be followed then. */
static char *file_to_load(const struct transaction *transaction)
{
    const struct plugin_order *order = transaction->order;
    if (!order->file && transaction->plugin)
        return strdup(transaction->plugin->file);

    plr_writer path = {0};
    char folder[PATH_MAX];
    const char *start = order->file ? order->file : transaction->loader->plugin_dir;
    if (*start != '/' && getcwd(folder, sizeof folder))
        plr_write_text(&path, "%s/", folder);
    plr_write_text(&path, "%s", start);
    if (!order->file)
        plr_write_text(&path, "/%s.so", order->name);
    if (path.failed)
        plr_writer_free(&path);
    return (char *)path.data;
}

static plr_status refuse_if_loaded(const struct loader *loader, const char *name, plr_error *error)
{
    if (plugin_find(loader, name))
        return plr_fail(error, PLR_E_EXISTS, "plugin %s is already loaded: reload it", name);
    return PLR_OK;
}

static plr_status find_file(struct transaction *transaction, plr_error *error)
{
    const struct plugin_order *order = transaction->order;
    if (order->name || order->kind != ORDER_LOAD || !order->file)
        PLR_TRY(plugin_name_check(order->name, error));
    if (order->kind == ORDER_LOAD && order->name)
        PLR_TRY(refuse_if_loaded(transaction->loader, order->name, error));
    if (order->kind != ORDER_LOAD) {
        transaction->plugin = plugin_find(transaction->loader, order->name);
        if (!transaction->plugin)
            return plr_fail(error, PLR_E_NOT_FOUND, "no plugin of that name is loaded");
    }
    if (order->kind == ORDER_UNLOAD)
        return PLR_OK;

    transaction->file = file_to_load(transaction);
    transaction->next = generation_new(transaction->loader);
    if (!transaction->file || !transaction->next)
        return plr_fail_memory(error);
    if (!plr_bytes_are_utf8(plr_bytes_of(transaction->file)))
        return plr_fail(error, PLR_E_INVALID, "the file's name is not UTF-8");
    transaction->mark = file_mark_of(transaction->file);
    if (transaction->plugin && !strcmp(transaction->file, transaction->plugin->file))
        transaction->plugin->tried = transaction->mark;
    return PLR_OK;
}

void transaction_begin(struct transaction *transaction)
{
    const struct plugin_order *order = transaction->order;
    struct loader *loader = transaction->loader;
    const char *subject = order->name ? order->name : order->file;
    snprintf(loader->subject, sizeof loader->subject, "%s", subject ? subject : "a plugin");
    run_step(transaction, "find", find_file);
}

static plr_status copy_file(struct transaction *transaction, plr_error *error)
{
    return image_copy(&transaction->next->image, &transaction->loader->copies, transaction->file,
                      error);
}

static plr_status check_bounds(struct transaction *transaction, plr_error *error)
{
    return image_check(&transaction->next->image, error);
}

static plr_status try_in_child(struct transaction *transaction, plr_error *error)
{
    const struct loader *loader = transaction->loader;
    return trial_run(loader->trial_program, transaction->next->image.path, loader->trial_ms,
                     &transaction->cancelled, error);
}

void transaction_examine(struct transaction *transaction)
{
    run_step(transaction, "copy", copy_file);
    run_step(transaction, "ELF check", check_bounds);
    if (!transaction->skips_trial)
        run_step(transaction, "trial", try_in_child);
}

static plr_status open_copy(struct transaction *transaction, plr_error *error)
{
    struct loader *loader = transaction->loader;
    struct generation *next = transaction->next;
    struct running outer = activity_enter(&loader->activity, loader->subject, "dlopen");
    plr_status status = descriptor_load(next->image.path, &next->image.library, &next->code, error);
    activity_set(&loader->activity, outer);
    return status;
}

static plr_status take_place(struct transaction *transaction, plr_error *error)
{
    struct loader *loader = transaction->loader;
    const char *name = transaction->next->code.name;
    PLR_TRY(refuse_if_loaded(loader, name, error));
    for (struct plugin *plugin = loader->plugins; plugin < loader->plugins + PLUGINS_MAX;
         plugin++) {
        if (plugin->name[0])
            continue;
        *plugin = (struct plugin){.loader = loader, .actor.plugin = plugin->name};
        memcpy(plugin->name, name, sizeof plugin->name);
        transaction->plugin = plugin;
        return PLR_OK;
    }
    return plr_fail(error, PLR_E_LIMIT, "a host can hold only %d plugins", PLUGINS_MAX);
}

static plr_status check_descriptor(struct transaction *transaction, plr_error *error)
{
    const struct plugin_order *order = transaction->order;
    struct generation *next = transaction->next;
    if (order->name && strcmp(order->name, next->code.name) != 0)
        return plr_fail(error, PLR_E_CONFLICT, "the file holds another plugin, named %s",
                        next->code.name);
    if (!transaction->plugin)
        PLR_TRY(take_place(transaction, error));
    next->plugin = transaction->plugin;

    const char *authenticator = transaction->loader->authenticator;
    if (authenticator && !strcmp(authenticator, next->code.name) && !next->code.access.verify)
        return plr_fail(error, PLR_E_INVALID,
                        "it is host.authenticator, but does not verify credentials");

    const struct generation *old = next->plugin->active;
    if (old && !order->disconnect && !(old->code.plugin.save && next->code.plugin.restore))
        return plr_fail(error, PLR_E_UNSUPPORTED,
                        "the %s build has no save and restore; reload it with --disconnect, which "
                        "closes its connections",
                        old->code.plugin.save ? "new" : "running");
    return PLR_OK;
}

plr_status plugin_section(const struct loader *loader, const char *name, const json_t *assignments,
                          struct settings **section, plr_error *error)
{
    *section = settings_copy_section(loader->settings, name);
    if (!*section)
        return plr_fail_memory(error);
    const char *key;
    const json_t *assignment;
    json_object_foreach ((json_t *)assignments, key, assignment)
        PLR_TRY(settings_assign(*section, json_string_value(assignment), error));
    return PLR_OK;
}

static plr_status gather_settings(struct transaction *transaction, plr_error *error)
{
    const struct plugin *plugin = transaction->plugin;
    json_t *all = plugin->assignments ? json_copy(plugin->assignments) : json_object();
    transaction->assignments = all;
    for (size_t i = 0; all && i < transaction->order->assignment_count; i++) {
        const char *assignment = transaction->order->assignments[i];
        size_t len = strlen(plugin->name), key_len = strcspn(assignment, "=");
        if (strncmp(assignment, plugin->name, len) != 0 || assignment[len] != '.')
            return plr_fail(error, PLR_E_INVALID, "'%.*s' is not a setting of plugin %s",
                            (int)key_len, assignment, plugin->name);
        if (json_object_setn_new_nocheck(all, assignment, key_len, json_string_nocheck(assignment)))
            return plr_fail_memory(error);
    }
    if (!all)
        return plr_fail_memory(error);
    return plugin_section(transaction->loader, plugin->name, all, &transaction->next->settings,
                          error);
}

static plr_status initialise(struct transaction *transaction, plr_error *error)
{
    struct generation *next = transaction->next;
    struct rule_consent consent = {transaction->order->adopt, transaction->order->force};
    next->rules = rules_stage_new(transaction->loader->broker, next->plugin->name, consent);
    return next->rules ? generation_init(next, error) : plr_fail_memory(error);
}

static plr_status check_settings(struct transaction *transaction, plr_error *error)
{
    return settings_check_read(transaction->next->settings, transaction->plugin->name, error);
}

static plr_status store_rules(struct transaction *transaction, plr_error *error)
{
    return rules_stage_store(transaction->next->rules, error);
}

void transaction_prepare(struct transaction *transaction)
{
    int64_t began = steady_us();
    run_step(transaction, "dlopen", open_copy);
    run_step(transaction, "descriptor", check_descriptor);
    run_step(transaction, "settings", gather_settings);
    run_step(transaction, "init", initialise);
    run_step(transaction, "settings", check_settings);
    run_step(transaction, "rules", store_rules);
    note_pause(transaction, began);
}

static plr_status check_rules(struct transaction *transaction, plr_error *error)
{
    return rules_stage_check(transaction->next->rules, error);
}

static plr_status move_state(struct transaction *transaction, plr_error *error)
{
    struct generation *old = transaction->plugin->active;
    plr_writer saved = {0};
    plr_status status = generation_save(old, &saved, error);
    if (status == PLR_OK) {
        transaction->step = "restore";
        status = generation_restore(transaction->next, old->code.plugin.state_version,
                                    plr_writer_bytes(&saved), error);
    }
    transaction->state_bytes = saved.len;
    plr_writer_free(&saved);
    return status;
}

static void keep_origin(struct transaction *transaction)
{
    struct plugin *plugin = transaction->plugin;
    free(plugin->file);
    json_decref(plugin->assignments);
    plugin->file = transaction->file;
    plugin->assignments = transaction->assignments;
    plugin->loaded = plugin->tried = transaction->mark;
    transaction->file = NULL;
    transaction->assignments = NULL;
}

static void commit(struct transaction *transaction, bool restored)
{
    struct loader *loader = transaction->loader;
    struct plugin *plugin = transaction->plugin;
    struct generation *old = plugin->active, *next = transaction->next;
    transaction->next = NULL;
    keep_origin(transaction);

    rules_stage_commit(next->rules);
    next->rules = NULL;
    if (!old)
        DL_APPEND(loader->loaded, plugin);
    else if (!restored)
        generation_stop(old);
    if (!restored)
        plugin->life = ++loader->lives;
    plugin->active = next;
    plugin->generations++;
    bindings_commit(next);

    if (!transaction->defers_start)
        generation_start(next, restored);
    if (old)
        generation_close(old);
}

void transaction_hand_over(struct transaction *transaction)
{
    int64_t began = steady_us();
    bool restores = transaction->order->kind == ORDER_RELOAD && !transaction->order->disconnect;
    run_step(transaction, "rules", check_rules);
    if (restores)
        run_step(transaction, "save", move_state);
    if (!transaction_failed(transaction))
        commit(transaction, restores);
    note_pause(transaction, began);
}

static void explain_failure(struct transaction *transaction)
{
    static const char *const verbs[] = {
        [ORDER_LOAD] = "load", [ORDER_RELOAD] = "reload", [ORDER_UNLOAD] = "unload"};
    plr_error *error = &transaction->error;
    const char *name =
        transaction->plugin ? transaction->plugin->name : transaction->loader->subject;
    plr_fail(error, error->status, "cannot %s %s: %s: %s", verbs[transaction->order->kind], name,
             transaction->step, error->reason);
}

static void record_reload(const struct transaction *transaction)
{
    struct plugin *plugin = transaction->plugin;
    json_int_t now = clock_now(transaction->loader->clock);
    json_decref(plugin->last_reload);
    if (transaction_failed(transaction)) {
        plugin->refusals++;
        plugin->last_reload = json_pack("{sIss}", "at", now, "error", transaction->error.reason);
        return;
    }
    plugin->last_pause_us = transaction->pause_us;
    plugin->last_reload =
        json_pack("{sIsIsI}", "at", now, "pause_us", (json_int_t)transaction->pause_us,
                  "state_bytes", (json_int_t)transaction->state_bytes);
}

static void log_success(const struct transaction *transaction)
{
    const struct plugin *plugin = transaction->plugin;
    const struct logger *logger = transaction->loader->logger;
    const char *version = plugin->active->code.plugin.version;
    if (transaction->order->kind == ORDER_LOAD)
        log_line(logger, PLR_LOG_INFO, "loader", "loaded %s %s from %s", plugin->name, version,
                 plugin->file);
    else if (transaction->order->kind == ORDER_RELOAD)
        log_line(logger, PLR_LOG_INFO, "loader",
                 "reloaded %s %s as generation %" PRIu64 ", pausing for %" PRId64 " us",
                 plugin->name, version, plugin->generations, transaction->pause_us);
}

void transaction_end(struct transaction *transaction)
{
    if (transaction_failed(transaction))
        explain_failure(transaction);
    else
        log_success(transaction);
    if (transaction->plugin && transaction->order->kind == ORDER_RELOAD)
        record_reload(transaction);

    if (transaction->next)
        generation_close(transaction->next);
    if (transaction->plugin && !transaction->plugin->active) {
        transaction->plugin->name[0] = '\0';
        transaction->plugin = NULL;
    }
    free(transaction->file);
    json_decref(transaction->assignments);
}

void plugin_unload(struct plugin *plugin)
{
    struct loader *loader = plugin->loader;
    snprintf(loader->subject, sizeof loader->subject, "%s", plugin->name);
    generation_stop(plugin->active);
    DL_DELETE(loader->loaded, plugin);
    generation_close(plugin->active);
    if (!loader->stopped) {
        rules_owner_unloaded(loader->broker, plugin->name);
        log_line(loader->logger, PLR_LOG_INFO, "loader", "unloaded %s", plugin->name);
    }
    free(plugin->file);
    json_decref(plugin->assignments);
    json_decref(plugin->last_reload);
    *plugin = (struct plugin){.loader = loader};
}
