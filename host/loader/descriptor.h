/* Opening a plugin and reading its descriptor. The trial program shares this code, so a child and a
 * host judge a file alike. */
#ifndef LOADER_DESCRIPTOR_H
#define LOADER_DESCRIPTOR_H

#include "loader/sized.h"

#include <plerion/plugin.h>

/* A plugin's callbacks, with every table present and of full size. */
struct descriptor {
    plr_plugin plugin;
    plr_conn_events conns;
    plr_topic_events topics;
    plr_entry_events entries;
    plr_producer_events producers;
    plr_consumer_events consumers;
    plr_task_events tasks;
    plr_access_events access;
    plr_admin_events admin;
    char name[PLR_OWNER_MAX + 1];
};

/* Opens a shared object and checks its descriptor. `*library` is for dlclose, also after a failure,
 * unless it is NULL. */
plr_status descriptor_load(const char *path, void **library, struct descriptor *descriptor,
                           plr_error *error);

plr_status plugin_name_check(const char *name, plr_error *error);

/* Whether `text` is not empty, starts with a-z, and goes on with a-z, 0-9 and `others`. */
bool is_lower_case_word(const char *text, const char *others);

#endif
