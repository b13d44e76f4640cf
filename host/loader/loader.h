/* The loader: plugins, their generations and reloads, and the services that they call.
 * Calls are made on the loop's thread, and never from inside a broker or a plugin callback, unless
 * marked otherwise. */
#ifndef LOADER_LOADER_H
#define LOADER_LOADER_H

#include "broker/access.h"

struct loader;
struct net;

/* All is borrowed until loader_close; `settings` only until loader_refresh replaces it. */
struct loader_config {
    struct broker *broker; /* its clock and logger are the loader's too */
    struct net *net;
    struct settings *settings;
    /* Where the private copies of plugins' files go. No other host may use it: it is created if
     * missing, and emptied. NULL makes one under TMPDIR, and removes it at the end. */
    const char *copy_dir;
    /* The default of `host.plugin_dir`; NULL is the one built or installed with this code. */
    const char *plugin_dir;
    bool watch; /* reload a plugin when a new build of its file is finished */
};

/* Reads the loader's `host.*` settings, and sets the broker's hooks. Loads nothing. */
plr_status loader_open(const struct loader_config *config, struct loader **opened,
                       plr_error *error);

/* Loads `host.plugins` and `host.authenticator` as loader_run would, and then starts them all.
 * After a failure, shut down as usual, from loader_stop on. */
plr_status loader_start(struct loader *loader, plr_error *error);

/* Does the work that must wait for the top of the loop: steps of a reload, and plugins' admin
 * calls. Call it on every pass, before broker_turn. It wakes the loop when it needs a turn. */
void loader_turn(struct loader *loader);

/* Fails the orders and requests that are waiting, then stops and unloads every plugin. Afterwards
 * close the broker, close the net, let the loop finish, and only then call loader_close. */
void loader_stop(struct loader *loader);
void loader_close(struct loader *loader);

/* Loading, reloading and unloading. */

enum order_kind { ORDER_LOAD, ORDER_RELOAD, ORDER_UNLOAD };

/* The text is copied. */
struct plugin_order {
    enum order_kind kind;
    /* LOAD takes either: a name is looked for in `host.plugin_dir`. RELOAD takes `name`, and
     * `file` unless it is the same as before. UNLOAD takes `name`. */
    const char *name, *file;
    /* NAME.KEY=VALUE, over the host's settings. They last until the plugin is unloaded. */
    const char *const *assignments;
    size_t assignment_count;
    bool force;      /* allow a rule to keep less of its existing data */
    bool adopt;      /* allow a rule to capture existing topics */
    bool disconnect; /* hand over no state: close the plugin's connections, keep its listeners */
};

/* `plugin` is borrowed: its item of loader_list, or NULL after a failure. A refusal's reason names
 * the plugin, the step and the cause. */
typedef void (*order_done)(void *context, plr_status status, const char *reason, json_t *plugin);

/* Orders are carried out one at a time, as given. On success `done`, which may be NULL, follows
 * from loader_turn or loader_stop. May be called from any callback. */
plr_status loader_submit(struct loader *loader, const struct plugin_order *wanted, order_done done,
                         void *context, plr_error *error);

/* Carries out an order before returning, with no trial in a child process and no wait for the
 * store: for start-up and the test kit. PLR_E_BUSY while a submitted order is under way. */
plr_status loader_run(struct loader *loader, const struct plugin_order *order, plr_error *error);

/* For SIGHUP: takes up new settings, and submits a reload of each plugin whose file or section has
 * changed. Outcomes are logged. The old settings may then be freed. */
void loader_refresh(struct loader *loader, struct settings *settings);

/* A new array, or NULL if out of memory. Each loaded plugin has:
 *
 *     name, version, file, generation, connections, producers, consumers,
 *     listeners    [{group, address, tls}], as bound
 *     rules        [...], as the registry lists them
 *     formats      the formats that it decodes
 *     operations   their names
 *     hands_over   whether it has save and restore
 *     last_reload  null, {at, pause_us, state_bytes} or {at, error}
 *     resident     how many of its old generations stayed mapped after dlclose */
json_t *loader_list(const struct loader *loader);

/* Admin operations. */

/* `text` is borrowed: JSON for PLR_OK, and otherwise a reason. */
typedef void (*operation_done)(void *context, plr_status status, plr_bytes text);

/* How plugins reach the table of operations. */
struct loader_admin {
    void *context;
    /* Runs any operation, a plugin's included, from loader_turn. It calls `done` exactly once,
     * perhaps before returning, and at the latest in broker_close. `actor` lives until then. */
    void (*call)(void *context, const struct actor *actor, const char *operation, plr_bytes json,
                 operation_done done, void *done_context);
    /* Whether the name is one of the host's own. */
    bool (*is_reserved)(void *context, const char *operation);
};

/* Copied. Call it before loader_start. Without it, every admin call gets PLR_E_UNSUPPORTED. */
void loader_set_admin(struct loader *loader, const struct loader_admin *admin);

/* An operation that a plugin added. Borrowed until the next loader_turn. */
struct plugin_operation {
    const char *plugin, *name, *summary;
    plr_action needs;
};

/* NULL if there is none. */
const struct plugin_operation *loader_find_operation(const struct loader *loader, const char *name);
void loader_each_operation(const struct loader *loader,
                           void (*visit)(void *context, const struct plugin_operation *operation),
                           void *context);

/* Passes a request to its plugin; the caller has checked access. It calls `done` exactly once:
 * perhaps before returning, perhaps inside the plugin's call, and at the latest in loader_stop. */
void loader_call_operation(const struct plugin_operation *shown, plr_bytes json,
                           operation_done done, void *context);

/* Metrics and crash reports. */

/* First come the loader's own figures, with a NULL `plugin` and a label "plugin"; those of one name
 * come together. Then come each plugin's, their size and names checked. */
void loader_each_metric(struct loader *loader,
                        void (*visit)(void *context, const char *plugin, const plr_metric *metric),
                        void *context);

/* The plugin whose code the calling thread is running, or NULL. For a signal handler: it takes no
 * lock and allocates nothing. */
const char *loader_running_plugin(const struct loader *loader);

#endif
