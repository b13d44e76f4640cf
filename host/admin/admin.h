/* Admin operations: one table, JSON in and out, for the control socket and for plugins. */
#ifndef ADMIN_ADMIN_H
#define ADMIN_ADMIN_H

#include "broker/access.h"

#include <uv.h>

struct admin;
struct loader;
struct net;

/* All that it points to must outlive the admin. */
struct admin_config {
    uv_loop_t *loop;
    struct broker *broker;
    struct net *net;
    struct loader *loader;
    /* Where the control socket goes, replacing one left behind: the caller holds the folder's
     * lock. NULL for no socket. */
    const char *data_dir;
};

/* Also sets the loader's hooks, through which plugins call operations. */
plr_status admin_open(const struct admin_config *config, struct admin **admin, plr_error *error);

/* Ends the control socket's clients, and fails the calls that have not begun. Call it before
 * closing the loader and the broker. */
void admin_stop(struct admin *admin);

/* Call it last: after closing the loader and the broker, which answer the calls in progress, and
 * after the loop has run its close callbacks. */
void admin_free(struct admin *admin);

/* Runs the operations that wait. Call it on every pass of the loop, just before broker_turn, and
 * never from a plugin's or the broker's callback. */
void admin_turn(struct admin *admin);

/* Writes the control socket's output. Call it after broker_turn. True if there is more to do, so
 * that the loop must not sleep. */
bool admin_flush(struct admin *admin);

/* `json` is the result on success, and `reason` is never NULL. Both are borrowed for the call. */
typedef void (*admin_done)(void *user, plr_status status, const char *reason, plr_bytes json);

/* Queues an operation, copying its arguments: `json` is an object, or empty. A NULL `actor` is the
 * operator. `done` runs exactly once, later, unless this fails, which is for want of memory. */
plr_status admin_call(struct admin *admin, const struct actor *actor, const char *operation,
                      plr_bytes json, admin_done done, void *user, plr_error *error);

#endif
