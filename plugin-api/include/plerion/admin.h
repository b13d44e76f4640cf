/* Admin operations and metrics.
 *
 * The command line and every admin protocol call one table of operations, each with a JSON object
 * in and a JSON value out. `plerion call` lists them, with their arguments. A plugin can call
 * them, and add its own. Operations that load code answer only on the control socket. */
#ifndef PLERION_ADMIN_H
#define PLERION_ADMIN_H

#include <plerion/access.h>

PLR_BEGIN_DECLS

typedef struct plr_operation {
    uint32_t size;
    /* What the caller must be allowed, on the argument "topic" or else "namespace". */
    plr_action needs;
    const char *name;    /* "noun.verb" */
    const char *summary; /* one line, naming the arguments */
    uint64_t tag;
} plr_operation;

typedef struct plr_admin_result {
    uint32_t size;
    plr_status status;
    const char *reason;
    plr_conn client;
    uint64_t tag;
    plr_bytes json; /* on success */
} plr_admin_result;

typedef struct plr_admin_service {
    uint32_t size;

    /* Runs an operation with the rights of `client`. Its outcome, even "no such operation", comes
     * through `on_result`, once any change is durable; it is dropped if `client` has closed.
     * PLR_E_AGAIN if too many calls are waiting. [active] */
    plr_status (*call)(plr_host *host, plr_conn client, const char *operation, plr_bytes json,
                       uint64_t tag);

    /* PLR_E_CONFLICT if the name is the host's or another plugin's, and PLR_E_EXISTS if this
     * generation has added it already. [init] */
    plr_status (*add_operation)(plr_host *host, const plr_operation *operation);

    /* Answers a request, and ends it: with JSON for PLR_OK, and otherwise with a reason. Text that
     * is not JSON gives PLR_E_INVALID, and leaves the request open. [active] */
    plr_status (*reply)(plr_host *host, plr_request request, plr_status status, plr_bytes text);

    /* Sets a JSON object to be shown with a producer or a consumer in its topic's statistics.
     * [active] */
    plr_status (*describe)(plr_host *host, uint64_t handle, plr_bytes json);
} plr_admin_service;

typedef struct plr_label {
    const char *name;
    plr_bytes value; /* any text; the host escapes it */
} plr_label;

typedef struct plr_metric {
    uint32_t size;
    bool counter;     /* it only rises; otherwise it is a gauge */
    const char *name; /* of a-z, 0-9 and _; shown after "plerion_" and the plugin's name */
    const char *help;
    const plr_label *labels;
    size_t label_count;
    double value;
} plr_metric;

typedef void (*plr_metric_visitor)(void *context, const plr_metric *metric);

typedef struct plr_admin_events {
    uint32_t size;

    void (*on_result)(void *state, const plr_admin_result *result);

    /* One of the plugin's operations was called by someone allowed to. Reply now or later: the
     * request crosses reloads, and fails if the plugin is unloaded. */
    void (*on_request)(void *state, plr_request request, uint64_t tag, plr_bytes json);

    /* Pass each of the plugin's current figures to `report`. It may use only what is legal in any
     * phase. */
    void (*on_metrics)(void *state, plr_metric_visitor report, void *context);
} plr_admin_events;

PLR_END_DECLS

#endif
