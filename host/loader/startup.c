/* Loading what the settings name. No file is tried in a child here: there is no client to protect
 * yet, and a crash is still reported with the file's name. */
#include "loader/generation.h"
#include "loader/orders.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static plr_status load(struct loader *loader, const char *name, const char *file, plr_error *error)
{
    if (name && plugin_find(loader, name))
        return PLR_OK;
    struct plugin_order order = {.kind = ORDER_LOAD, .name = name, .file = file};
    return orders_run_now(loader, &order, true, error);
}

static bool is_in_plugin_dir(const struct loader *loader, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.so", loader->plugin_dir, name);
    return file_mark_of(path).inode != 0;
}

static int is_shared_object(const struct dirent *item)
{
    const char *suffix = strrchr(item->d_name, '.');
    return item->d_name[0] != '.' && suffix && !strcmp(suffix, ".so");
}

static plr_status load_folder(struct loader *loader, const char *folder, plr_error *error)
{
    struct dirent **items;
    int count = scandir(folder, &items, is_shared_object, alphasort);
    if (count < 0)
        return plr_fail(error, PLR_E_NOT_FOUND, "cannot read %s: %s", folder, strerror(errno));
    plr_status status = PLR_OK;
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX + sizeof items[i]->d_name];
        snprintf(path, sizeof path, "%s/%s", folder, items[i]->d_name);
        if (status == PLR_OK)
            status = load(loader, NULL, path, error);
        free(items[i]);
    }
    free(items);
    return status;
}

/* A name, a path, "*" for the plugin folder, or a folder and then a slash and "*". */
static plr_status load_item(struct loader *loader, char *item, plr_error *error)
{
    char *slash = strrchr(item, '/');
    if (!strcmp(item, "*"))
        return load_folder(loader, loader->plugin_dir, error);
    if (!slash)
        return load(loader, item, NULL, error);
    if (strcmp(slash + 1, "*") != 0)
        return load(loader, NULL, item, error);
    *slash = '\0';
    return load_folder(loader, item, error);
}

static plr_status load_list(struct loader *loader, plr_error *error)
{
    const char *listed = NULL;
    settings_text(loader->settings, "host.plugins", &listed);
    plr_bytes list = plr_bytes_of(listed ? listed : PLERION_DEFAULT_PLUGINS), item;
    plr_status status = PLR_OK;
    while (status == PLR_OK && settings_list_next(&list, &item)) {
        char *text = plr_bytes_copy(item);
        if (!text)
            return plr_fail_memory(error);
        if (listed || is_in_plugin_dir(loader, text))
            status = load_item(loader, text, error);
        free(text);
    }
    if (status == PLR_E_NOT_FOUND && listed)
        return plr_fail(error, status, "host.plugins: %s", error->reason);
    return status;
}

static plr_status load_authenticator(struct loader *loader, plr_error *error)
{
    const char *name = loader->authenticator;
    if (!name || !strcmp(name, "tls"))
        return PLR_OK;
    plr_status status = load(loader, name, NULL, error);
    return status == PLR_OK ? PLR_OK
                            : plr_fail(error, status, "host.authenticator: %s", error->reason);
}

plr_status loader_start(struct loader *loader, plr_error *error)
{
    plr_error cause;
    if (load_list(loader, &cause) != PLR_OK || load_authenticator(loader, &cause) != PLR_OK)
        return plr_fail(error, cause.status, "%s", cause.reason);

    /* Only now, so that each finds the others' listeners, rules and decoders. */
    struct plugin *plugin;
    DL_FOREACH (loader->loaded, plugin)
        generation_start(plugin->active, false);
    return PLR_OK;
}
