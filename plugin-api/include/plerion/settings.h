/* The plugin's section of the settings.
 *
 * Read every setting in `init`: a key that it leaves unread is unknown, and fails the load with a
 * message naming it. Changed settings arrive as a reload.
 *
 * A group is a named sub-section, such as one more listener. Key "listen" of group "edge" is
 * `listen` under `[NAME.edge]` in the file, and NAME.edge.listen on the command line. */
#ifndef PLERION_SETTINGS_H
#define PLERION_SETTINGS_H

#include <plerion/base.h>

PLR_BEGIN_DECLS

/* `group` is borrowed until return. A failure ends the visit, and `each_group` returns it. */
typedef plr_status (*plr_group_visitor)(void *context, const char *group);

/* `group` is NULL for the section itself. Put the default in `*value`: it is left there if the key
 * is not set. A bad value is PLR_E_INVALID, naming the key. Text lasts until `destroy`. */
typedef struct plr_setting_service {
    uint32_t size;

    /* [init] */
    plr_status (*text)(plr_host *host, const char *group, const char *key, const char **value);

    /* A whole number from `min` to `max`, perhaps with KiB, MiB or GiB after it. [init] */
    plr_status (*number)(plr_host *host, const char *group, const char *key, int64_t min,
                         int64_t max, int64_t *value);

    /* "true" or "false". [init] */
    plr_status (*flag)(plr_host *host, const char *group, const char *key, bool *value);

    /* Visits NULL, for the section itself, and then each group, until one fails. [init] */
    plr_status (*each_group)(plr_host *host, plr_group_visitor visit, void *context);

    /* Fails with a message that names the key and where it was set, for a value that only the
     * plugin can judge. Returns PLR_E_INVALID. [init] */
    plr_status (*refuse)(plr_host *host, const char *group, const char *key, const char *why);
} plr_setting_service;

PLR_END_DECLS

#endif
