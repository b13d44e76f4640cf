/* The Kafka handler's settings, lifetime and handover, and the routing of the host's events. */
#include "apis.h"
#include "errands.h"
#include "listener_settings.h"
#include "offsets.h"
#include "roster.h"
#include "sequences.h"
#include "watches.h"

#include <stdlib.h>

#define DEFAULT_ADDRESS "127.0.0.1:9092"
#define DEFAULT_NAMESPACE "public/default"

enum { MIB = 1024 * 1024, DAY = 24 * 60 * 60, MAX_SWEEP_SECONDS = 600 };

struct number_setting {
    const char *key;
    size_t at;
    int64_t initial, min, max;
};

#define SETTING(member, ...)                                                                       \
    {                                                                                              \
#member, offsetof(struct handler, member), __VA_ARGS__                                     \
    }

static const struct number_setting number_settings[] = {
    SETTING(max_request_bytes, 16 * MIB, 1024, 100 * MIB),
    SETTING(max_inflated_bytes, 64 * MIB, 1024, 1024 * MIB),
    SETTING(max_group_bytes, 64 * MIB, 1024, INT64_MAX),
    SETTING(offsets_retention_seconds, 7 * DAY, 1, INT32_MAX),
    SETTING(producer_expiry_seconds, DAY, 1, INT32_MAX),
    {0},
};

static const plr_field handler_fields[] = {
    PLR_FIELD(1, struct handler, sweep_timer),
    PLR_FIELD(2, struct handler, rebalances),
    PLR_FIELD(3, struct handler, repeated_batches),
    PLR_FIELDS_END,
};

static plr_status add_listener(void *context, const char *group)
{
    struct handler *handler = context;
    plr_host *host = handler->host;
    struct listener *listener = calloc(1, sizeof *listener);
    if (!listener)
        return plr_fail_memory(host->error);
    LL_PREPEND(handler->listeners, listener);
    listener->ns = DEFAULT_NAMESPACE;
    PLR_TRY(read_namespace(host, group, &listener->ns));
    PLR_TRY(read_advertised_address(host, group, &listener->advertised_address));

    plr_listen_options options = {
        .size = sizeof options,
        .group = group,
        .default_address = group ? NULL : DEFAULT_ADDRESS,
        .max_frame = INT32 + (size_t)handler->max_request_bytes,
        .authenticates = true,
        .data = listener,
    };
    return host->conns->listen(host, &options, NULL);
}

static plr_status reserve(plr_host *host, plr_match match, const char *text)
{
    return host->system_topics->add(host, PLR_OPTIONS(plr_rule, .match = match,
                                                      .text = plr_bytes_of(text),
                                                      .storage = PLR_STORAGE_COMPACTED));
}

static plr_status init(plr_host *host, void **state)
{
    struct handler *handler = *state = calloc(1, sizeof *handler);
    if (!handler)
        return plr_fail_memory(host->error);
    handler->host = host;

    for (const struct number_setting *setting = number_settings; setting->key; setting++) {
        int64_t *value = (void *)((char *)handler + setting->at);
        *value = setting->initial;
        PLR_TRY(
            host->settings->number(host, NULL, setting->key, setting->min, setting->max, value));
    }
    PLR_TRY(reserve(host, PLR_MATCH_FULL_QUALITY, OFFSETS_TOPIC));
    PLR_TRY(reserve(host, PLR_MATCH_PREFIX, SYSTEM_PREFIX));
    PLR_TRY(host->entries->add_decoder(host, FORMAT_KAFKA));
    return host->settings->each_group(host, add_listener, handler);
}

static void destroy(void *state)
{
    struct handler *handler = state;
    while (handler->groups)
        group_free(handler->groups);
    while (handler->clients)
        client_free(handler->clients);
    watches_free(handler);
    struct listener *listener, *next;
    LL_FOREACH_SAFE (handler->listeners, listener, next)
        free(listener);
    plr_writer_free(&handler->key);
    plr_writer_free(&handler->value);
    plr_writer_free(&handler->inflated);
    free(handler);
}

static void schedule_sweep(struct handler *handler)
{
    int64_t seconds = MAX_SWEEP_SECONDS;
    if (handler->offsets_retention_seconds < seconds)
        seconds = handler->offsets_retention_seconds;
    if (handler->producer_expiry_seconds < seconds)
        seconds = handler->producer_expiry_seconds;
    timer_restart(handler->host, &handler->sweep_timer, TIMER_SWEEP, seconds * 1000, NULL);
}

static bool sweep_namespace(void *handler, plr_bytes ns)
{
    offsets_sweep(handler, ns);
    sequences_sweep(handler, ns);
    return true;
}

static bool revive_namespace(void *handler, plr_bytes ns)
{
    roster_revive(handler, ns);
    return true;
}

/* Watches are not handed over: each parked fetch makes another attempt, which sets its own. */
static void start(void *state, bool restored)
{
    struct handler *handler = state;
    if (!restored)
        handler->host->topics->each_namespace(handler->host, revive_namespace, handler);
    schedule_sweep(handler);
    struct client *client;
    DL_FOREACH (handler->clients, client)
        fetch_wake(client);
}

static plr_status save(void *state, plr_writer *out)
{
    const struct handler *handler = state;
    plr_struct_save(out, handler_fields, handler);

    const struct client *client;
    size_t clients;
    DL_COUNT(handler->clients, client, clients);
    plr_write_varint(out, clients);
    DL_FOREACH (handler->clients, client)
        client_save(client, out);

    plr_write_varint(out, HASH_COUNT(handler->groups));
    for (const struct group *group = handler->groups; group; group = group->hh.next)
        group_save(group, out);
    return PLR_OK;
}

static plr_status restore(void *state, uint32_t version, plr_bytes saved)
{
    (void)version;
    struct handler *handler = state;
    plr_error *error = handler->host->error;

    plr_reader in = plr_reader_of(saved);
    PLR_TRY(plr_struct_restore(&in, handler_fields, handler, error));
    for (uint64_t left = plr_read_varint(&in); left; left--)
        PLR_TRY(client_restore(handler, &in));
    for (uint64_t left = plr_read_varint(&in); left; left--)
        PLR_TRY(group_restore(handler, &in));
    return in.failed ? plr_fail(error, PLR_E_INVALID, "the saved state is cut short") : PLR_OK;
}

static void on_timer(void *state, plr_timer timer, void *data, uint64_t tag)
{
    (void)timer;
    struct handler *handler = state;
    switch ((enum timer)tag) {
    case TIMER_SWEEP:
        handler->host->topics->each_namespace(handler->host, sweep_namespace, handler);
        watches_sweep(handler);
        schedule_sweep(handler);
        break;
    case TIMER_FETCH:
        fetch_on_timer(data);
        break;
    case TIMER_FETCH_REST:
        fetch_on_rested(data);
        break;
    case TIMER_REBALANCE:
        group_on_deadline(data);
        break;
    case TIMER_SESSION:
        group_on_session_end(data);
        break;
    }
}

static void on_change(void *state, const plr_change *change)
{
    watches_on_change(state, change);
}

/* NULL if it is no longer waiting for an answer. */
static struct client *waiting_client(const struct handler *handler, plr_conn conn)
{
    struct client *client = handler->host->data(handler->host, conn.id);
    return client && client->waiting && !client->closing ? client : NULL;
}

static void on_read(void *state, const plr_read_result *result)
{
    struct client *client = waiting_client(state, result->client);
    if (client)
        client->api->on_read(client, result);
}

static void on_result(void *state, const plr_admin_result *result)
{
    struct client *client = waiting_client(state, result->client);
    if (client)
        errands_on_result(client, result);
}

static void on_metrics(void *state, plr_metric_visitor report, void *context)
{
    const struct handler *handler = state;
    size_t members = 0, parked = 0;
    for (const struct group *group = handler->groups; group; group = group->hh.next)
        members += group->size;
    const struct client *client;
    DL_FOREACH (handler->clients, client)
        parked += client->fetch.parked || client->member;

    report(context, PLR_OPTIONS(plr_metric, .name = "groups", .help = "Groups that have members",
                                .value = HASH_COUNT(handler->groups)));
    report(context, PLR_OPTIONS(plr_metric, .name = "group_members", .help = "Members of groups",
                                .value = (double)members));
    report(context, PLR_OPTIONS(plr_metric, .name = "parked_requests",
                                .help = "Fetches, joins and syncs that are waiting",
                                .value = (double)parked));
    report(context, PLR_OPTIONS(plr_metric, .counter = true, .name = "rebalances_total",
                                .help = "Generations that groups have started",
                                .value = (double)handler->rebalances));
    report(context, PLR_OPTIONS(plr_metric, .counter = true, .name = "repeated_batches_total",
                                .help = "Batches that idempotence kept from being stored twice",
                                .value = (double)handler->repeated_batches));
}

static const plr_topic_events topic_events = {
    .size = sizeof topic_events,
    .on_change = on_change,
};

static const plr_entry_events entry_events = {
    .size = sizeof entry_events,
    .on_read = on_read,
    .decode = batch_decode,
};

static const plr_task_events task_events = {
    .size = sizeof task_events,
    .on_timer = on_timer,
};

static const plr_admin_events admin_events = {
    .size = sizeof admin_events,
    .on_result = on_result,
    .on_metrics = on_metrics,
};

static const plr_plugin plugin = {
    .size = sizeof plugin,
    .abi_version = PLR_ABI_VERSION,
    .name = "kafka",
    .version = PLERION_VERSION,
    .init = init,
    .destroy = destroy,
    .start = start,
    .state_version = 1,
    .save = save,
    .restore = restore,
    .conns = &client_conn_events,
    .topics = &topic_events,
    .entries = &entry_events,
    .producers = &client_producer_events,
    .tasks = &task_events,
    .admin = &admin_events,
};

const plr_plugin *plr_plugin_entry(void)
{
    return &plugin;
}
