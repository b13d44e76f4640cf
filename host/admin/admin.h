/* Admin operations: one table, JSON in and out, for the control socket and for plugins. */
#ifndef ADMIN_ADMIN_H
#define ADMIN_ADMIN_H

#include "loader/loader.h"

struct admin;

/* All that it points to must outlive the admin. */
struct admin_config {
    struct broker *broker;
    struct net *net;
    struct loader *loader;
    const char *data_dir; /* where the control socket goes; NULL for none */
};

/* Also gives the loader its way to the operations, so call it before loader_start. */
plr_status admin_open(const struct admin_config *config, struct admin **admin, plr_error *error);

/* Ends the control socket's clients, and fails the calls that wait for a read. Call it before
 * loader_stop. NULL is allowed. */
void admin_stop(struct admin *admin);

/* Call it after loader_stop and broker_close, which answer the calls that are left. */
void admin_free(struct admin *admin);

/* Runs an operation: `json` is an object, or empty. Call it from the top of the loop, never from a
 * plugin's or the broker's callback. `done` runs exactly once, perhaps before this returns, and
 * `actor` must live until then; NULL is the operator. */
void admin_call(struct admin *admin, const struct actor *actor, const char *operation,
                plr_bytes json, operation_done done, void *context);

#endif
