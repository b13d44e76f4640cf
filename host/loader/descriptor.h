/* Reading what a plugin passes in structs that start with their size, its descriptor first. The
 * trial program shares this code, so a child and a host judge a file alike. */
#ifndef LOADER_DESCRIPTOR_H
#define LOADER_DESCRIPTOR_H

#include <plerion/helpers.h>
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

/* Fails with PLR_E_INVALID unless `given` has a size that this or an earlier `type` could have.
 * A new member must start past the earlier sizeof: an earlier build left its padding unset. */
plr_status sized_check(const void *given, size_t full_size, const char *type, plr_error *error);

/* Copies `given` over the start of `full`, which is zeros, and returns `full`; or fails with NULL.
 */
void *sized_widen(const void *given, void *full, size_t full_size, const char *type,
                  plr_error *error);

/* Fills as much of the caller's `out` as it has room for, keeping its size. */
plr_status sized_fill(void *out, const void *full, size_t full_size, const char *type,
                      plr_error *error);

/* `given` itself if it is of full size; a widened copy that lasts to the end of the block if it is
 * smaller; or NULL, with PLR_E_INVALID in `error`. */
#define SIZED_IN(type, given, error)                                                               \
    ((given) && (given)->size == sizeof(type)                                                      \
         ? (given)                                                                                 \
         : (const type *)sized_widen(given, &(type){0}, sizeof(type), #type, error))

#define SIZED_OUT(type, out, full, error) sized_fill(out, full, sizeof(type), #type, error)

#endif
