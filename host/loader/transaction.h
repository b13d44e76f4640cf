/* A load or a reload, as steps. Nothing is visible until the commit, which cannot fail.
 *
 *     begin      finds the plugin and the file
 *     examine    copies the file, checks its bounds, and tries it in a child      [any thread]
 *     prepare    dlopen and `init`: ports are bound, and rules stored as pending
 *     hand over  the last check of the rules, `save`, `restore`, and the commit
 *     end        always: drops what was not committed, and records the outcome
 *
 * Each step keeps its outcome in `error`, and does nothing once one has failed. */
#ifndef LOADER_TRANSACTION_H
#define LOADER_TRANSACTION_H

#include "loader/core.h"

/* The caller sets the first four fields, and leaves the rest zero. */
struct transaction {
    struct loader *loader;
    const struct plugin_order *order;
    bool skips_trial;
    bool defers_start; /* the caller will start the generation */

    atomic_bool cancelled; /* cuts a trial short */
    const char *step;
    plr_error error;
    struct plugin *plugin;   /* NULL until a load has read its name, and after a failed one */
    struct generation *next; /* NULL once committed */
    char *file;
    struct file_mark mark;
    json_t *assignments;
    size_t state_bytes;
    int64_t pause_us; /* the longest that a step held the loop */
};

void transaction_begin(struct transaction *transaction);
void transaction_examine(struct transaction *transaction);
void transaction_prepare(struct transaction *transaction);
void transaction_hand_over(struct transaction *transaction);
void transaction_end(struct transaction *transaction);

static inline bool transaction_failed(const struct transaction *transaction)
{
    return transaction->error.status != PLR_OK;
}

/* Stops and closes a loaded plugin, and frees its place. */
void plugin_unload(struct plugin *plugin);

/* The host's settings for `name`, with `assignments` over them. Free `*section` on failure too. */
plr_status plugin_section(const struct loader *loader, const char *name, const json_t *assignments,
                          struct settings **section, plr_error *error);

#endif
