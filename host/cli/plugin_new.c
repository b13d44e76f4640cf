/* `plerion plugin new`: writes out plugin-api/template, which the build embeds. */
#include "cli/print.h"
#include "loader/descriptor.h"

#include "template.h"

#include <plerion/registry.h>

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#define PLACEHOLDER "skeleton"

static const struct {
    const char *name, *text;
} files[] = {
    {"meson.build", TEMPLATE_MESON_BUILD},
    {"plugin.c", TEMPLATE_PLUGIN_C},
    {"test.c", TEMPLATE_TEST_C},
};

static bool is_reserved_by_meson(const char *name)
{
    static const char *const targets[] = {
        "all",      "benchmark",     "clean",         "clean-ctlist", "clean-gcda", "clean-gcno",
        "coverage", "coverage-html", "coverage-text", "coverage-xml", "dist",       "distcheck",
        "install",  "phony",         "reconfigure",   "scan-build",   "test",       "uninstall",
    };
    for (size_t i = 0; i < sizeof targets / sizeof *targets; i++)
        if (!strcmp(name, targets[i]))
            return true;
    return plr_bytes_start_with(plr_bytes_of(name), plr_bytes_of("meson-"));
}

/* The template's plugin registers this rule, and does not load if it is refused. */
static plr_status check_rule(const char *name, plr_error *error)
{
    char prefix[PLR_OWNER_MAX + sizeof "___"];
    snprintf(prefix, sizeof prefix, "__%s_", name);
    plr_rule rule = {.size = sizeof rule, .match = PLR_MATCH_PREFIX, .text = plr_bytes_of(prefix)};
    plr_registry *registry = plr_registry_new();
    if (!registry)
        return plr_fail_memory(error);
    plr_status status = plr_registry_add(registry, name, &rule, error);
    plr_registry_free(registry);
    if (status != PLR_OK)
        return plr_fail(error, status, "a plugin named '%s' would not load: %s", name,
                        error->reason);
    return PLR_OK;
}

static int is_content(const struct dirent *item)
{
    return item->d_name[0] != '.';
}

/* Hidden files do not count, so that a new repository will do. */
static plr_status make_empty_folder(const char *path, plr_error *error)
{
    struct dirent **items;
    int count = mkdir(path, 0777) && errno != EEXIST ? -1 : scandir(path, &items, is_content, NULL);
    if (count < 0)
        return plr_fail(error, PLR_E_IO, "cannot create %s: %s", path, strerror(errno));
    for (int i = 0; i < count; i++)
        free(items[i]);
    free(items);
    return count ? plr_fail(error, PLR_E_EXISTS, "%s is not empty", path) : PLR_OK;
}

static plr_status write_file(const char *path, const char *text, const char *name, plr_error *error)
{
    FILE *file = fopen(path, "wx");
    if (!file)
        return plr_fail(error, PLR_E_IO, "cannot create %s: %s", path, strerror(errno));
    for (const char *at; (at = strstr(text, PLACEHOLDER)); text = at + strlen(PLACEHOLDER))
        fprintf(file, "%.*s%s", (int)(at - text), text, name);
    fputs(text, file);
    bool failed = ferror(file);
    if (fclose(file) || failed)
        return plr_fail(error, PLR_E_IO, "cannot write %s: %s", path, strerror(errno));
    return PLR_OK;
}

static plr_status write_project(const struct invocation *invocation, plr_error *error)
{
    const char *name = argument_text(invocation->arguments, "name");
    const char *folder = argument_text(invocation->arguments, "dir");
    PLR_TRY(plugin_name_check(name, error));
    if (is_reserved_by_meson(name))
        return plr_fail(error, PLR_E_INVALID, "meson keeps the name '%s' for itself", name);
    PLR_TRY(check_rule(name, error));
    PLR_TRY(make_empty_folder(folder, error));

    json_t *written = json_array();
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        char path[PATH_MAX + NAME_MAX];
        snprintf(path, sizeof path, "%s/%s", folder, files[i].name);
        plr_status status = write_file(path, files[i].text, name, error);
        if (status != PLR_OK) {
            json_decref(written);
            return status;
        }
        list_add(&written, json_string(files[i].name));
    }
    return print_result(
        invocation,
        json_pack("{ss so so}", "name", name, "dir", text_or_null(folder), "files", written), NULL,
        error);
}

const struct command plugin_new_command = {
    .words = "plugin new",
    .operands = "name dir",
    .summary = "Write a meson project for a new plugin, with a passing test",
    .arguments = ARGUMENTS({"name", ARGUMENT_TEXT, .summary = "Of a-z, 0-9, _ and -"},
                           {"dir", ARGUMENT_TEXT, .summary = "A new or empty folder"}),
    .run = write_project,
};
