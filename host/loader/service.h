/* The boundary with plugins' code: checks on the calls that come in, and marks around the callbacks
 * that go out. Each table is defined in the file of its name. */
#ifndef LOADER_SERVICE_H
#define LOADER_SERVICE_H

#include "loader/handle.h"

struct client;

extern const plr_name_service name_service;
extern const plr_system_topic_service system_topic_service;
extern const plr_topic_service topic_service;
extern const plr_entry_service entry_service;
extern const plr_producer_service producer_service;
extern const plr_consumer_service consumer_service;
extern const plr_keyed_service keyed_service;
extern const plr_conn_service conn_service;
extern const plr_task_service task_service;
extern const plr_setting_service setting_service;
extern const plr_access_service access_service;
extern const plr_admin_service admin_service;

/* Each fills the generation's error, and returns its status. */
plr_status refuse_phase(plr_host *host, const char *call);
plr_status refuse_stale(plr_host *host, const struct handle_kind *kind, uint64_t id);
plr_status refuse_no_callback(plr_host *host, const char *callback);

static inline plr_status phase_check(plr_host *host, unsigned phases, const char *call)
{
    return generation_of(host)->phase & phases ? PLR_OK : refuse_phase(host, call);
}

static inline void *handle_check(plr_host *host, unsigned phases, const struct handle_kind *kind,
                                 uint64_t id, const char *call)
{
    if (phase_check(host, phases, call) != PLR_OK)
        return NULL;
    void *handle = handle_find(plugin_of(host), kind, id);
    if (!handle)
        refuse_stale(host, kind, id);
    return handle;
}

/* Services are named TABLE_CALL, so that a refusal can quote the function's own name. */
#define CHECK_PHASE(host, phases) phase_check(host, phases, __func__)

/* The caller's handle; or NULL, with the reason in `host->error`. */
#define CHECK_HANDLE(host, phases, kind, id) handle_check(host, phases, kind, id, __func__)

/* `callback` is a member of struct descriptor, as in `tasks.on_timer`. */
#define CHECK_CALLBACK(host, callback)                                                             \
    (generation_of(host)->code.callback ? PLR_OK : refuse_no_callback(host, #callback))

/* Runs a statement that calls a plugin's code. */
#define IN_PLUGIN(generation, callback_name, ...)                                                  \
    do {                                                                                           \
        struct activity *in_activity = &(generation)->loader->activity;                            \
        struct running in_outer =                                                                  \
            activity_enter(in_activity, (generation)->plugin->name, callback_name);                \
        __VA_ARGS__;                                                                               \
        activity_set(in_activity, in_outer);                                                       \
    } while (0)

/* Gives an event to a plugin's active generation, if it has that callback. */
#define NOTIFY(owner, callback, ...)                                                               \
    do {                                                                                           \
        struct generation *notified = (owner)->active;                                             \
        if (notified->code.callback)                                                               \
            IN_PLUGIN(notified, #callback, notified->code.callback(notified->state, __VA_ARGS__)); \
    } while (0)

/* As IN_PLUGIN, for a call that gives a status. After a failure, the generation's error is about
 * that failure, even if the plugin gave no reason. */
#define ASK_PLUGIN(generation, callback_name, outcome, call)                                       \
    do {                                                                                           \
        (generation)->error.status = PLR_OK;                                                       \
        IN_PLUGIN(generation, callback_name, (outcome) = (call));                                  \
        if ((outcome) != PLR_OK && (outcome) != (generation)->error.status)                        \
            plr_fail(&(generation)->error, outcome, "it failed with '%s', and gave no reason",     \
                     plr_status_name(outcome));                                                    \
    } while (0)

/* What other parts of the loader need of the services. */

/* Where a producer or a consumer keeps what `admin.describe` sets; NULL for another kind. */
char **producer_details(struct handle *handle);
char **consumer_details(struct handle *handle);

/* Lets a connection's consumers go on after its output has drained. */
void consumers_resume(struct client *client);

/* The broker's hooks. */
void topics_announce(void *loader, const plr_change *change, bool system, uint64_t watchers);
plr_status entries_decode(void *loader, const plr_entry *entry, size_t max_bytes, plr_writer *out,
                          plr_error *error);

/* Runs the admin calls that plugins have made, and gives them the answers that have come. */
void admin_calls_turn(struct loader *loader);
void operations_free(struct generation *generation);

#endif
