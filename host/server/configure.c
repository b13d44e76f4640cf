/* A server's settings: reading them at the start, and again on request. */
#include "server/server.h"

#include "broker/rules.h"

#include <stdlib.h>

static const char level_key[] = "host.log_level";

static plr_status read_log_level(struct settings *settings, plr_log_level *level, plr_error *error)
{
    static const char *const names[] = {
        [PLR_LOG_ERROR] = "error",
        [PLR_LOG_WARNING] = "warning",
        [PLR_LOG_INFO] = "info",
        [PLR_LOG_DEBUG] = "debug",
    };

    const char *name = names[PLR_LOG_INFO];
    settings_text(settings, level_key, &name);
    for (plr_log_level known = PLR_LOG_ERROR; known <= PLR_LOG_DEBUG; known++) {
        if (!strcmp(name, names[known])) {
            *level = known;
            return PLR_OK;
        }
    }
    return settings_refuse(settings, level_key, "expected error, warning, info or debug", error);
}

/* The caller frees `*settings`, whatever happens. */
static plr_status read_settings(const plr_server *server, struct settings **settings,
                                plr_log_level *level, plr_error *error)
{
    *settings = settings_new();
    if (!*settings)
        return plr_fail_memory(error);
    if (server->settings_file)
        PLR_TRY(settings_read_file(*settings, server->settings_file, error));
    for (size_t i = 0; i < server->assignment_count; i++)
        PLR_TRY(settings_assign(*settings, server->assignments[i], error));
    return read_log_level(*settings, level, error);
}

plr_status configure_start(plr_server *server, const plr_server_options *options, plr_error *error)
{
    if (options->settings_file && !(server->settings_file = strdup(options->settings_file)))
        return plr_fail_memory(error);
    size_t count = 0;
    while (options->assignments && options->assignments[count])
        count++;
    server->assignments = calloc(count + 1, sizeof *server->assignments);
    if (!server->assignments)
        return plr_fail_memory(error);
    server->assignment_count = count;
    for (size_t i = 0; i < server->assignment_count; i++)
        if (!(server->assignments[i] = strdup(options->assignments[i])))
            return plr_fail_memory(error);

    plr_log_level level = PLR_LOG_INFO;
    PLR_TRY(read_settings(server, &server->settings, &level, error));
    server->logger.level = level;
    return PLR_OK;
}

void configure_free(plr_server *server)
{
    for (size_t i = 0; i < server->assignment_count; i++)
        free(server->assignments[i]);
    free(server->assignments);
    free(server->settings_file);
    settings_free(server->settings);
    settings_free(server->reread);
}

static plr_status warn_if_unused(void *context, const char *section)
{
    const plr_server *server = context;
    const struct broker_hooks *hooks = &server->broker->hooks;
    if (strcmp(section, "host") != 0 && strcmp(section, "system-topic") != 0 &&
        !hooks->is_loaded(hooks->context, section))
        log_line(&server->logger, PLR_LOG_WARNING, "host",
                 "the settings of [%s] are unused until a plugin of that name is loaded", section);
    return PLR_OK;
}

void configure_warn_of_unused(plr_server *server, const struct settings *settings)
{
    settings_each_group(settings, NULL, warn_if_unused, server);
}

static void report_change(void *context, const char *key)
{
    const plr_server *server = context;
    if (strcmp(key, level_key) != 0)
        log_line(&server->logger, PLR_LOG_WARNING, "host",
                 "%s has changed, and is neither checked nor used until a restart", key);
}

void configure_again(plr_server *server)
{
    /* First, so that a mistake in the settings cannot hold up a renewal. */
    plr_error error;
    if (net_reread_certificates(server->net, &error) != PLR_OK)
        log_line(&server->logger, PLR_LOG_ERROR, "host", "keeping the old certificates: %s",
                 error.reason);

    struct settings *settings;
    plr_log_level level = server->logger.level;
    if (read_settings(server, &settings, &level, &error) != PLR_OK ||
        rules_configure(server->broker, settings, &error) != PLR_OK) {
        log_line(&server->logger, PLR_LOG_ERROR, "host", "keeping the old settings: %s",
                 error.reason);
        settings_free(settings);
        return;
    }

    server->logger.level = level;
    settings_each_change(server->settings, settings, "host", report_change, server);
    configure_warn_of_unused(server, settings);
    loader_refresh(server->loader, settings);
    settings_free(server->reread);
    server->reread = settings;
    log_line(&server->logger, PLR_LOG_INFO, "host", "reread the settings");
}
