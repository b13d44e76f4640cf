/* Operations on the host as a whole. */
#include "admin/metrics.h"
#include "net/net.h"

#include <unistd.h>

static void add_listeners(json_t **listeners, const json_t *plugin)
{
    size_t index;
    json_t *listener;
    json_array_foreach (json_object_get(plugin, "listeners"), index, listener) {
        json_t *row = json_pack("{sO}", "plugin", json_object_get(plugin, "name"));
        object_extend(&row, json_incref(listener));
        list_add(listeners, row);
    }
}

static plr_status show_status(struct call *call)
{
    json_t *plugins = loader_list(call->admin->loader);
    if (!plugins)
        return plr_fail_memory(call->error);

    json_t *names = json_array(), *listeners = json_array(), *plugin;
    size_t index;
    json_array_foreach (plugins, index, plugin) {
        list_add(&names, json_incref(json_object_get(plugin, "name")));
        add_listeners(&listeners, plugin);
    }
    json_decref(plugins);

    const struct net_counters *counters = net_counters(call->admin->net);
    json_t *status = json_pack("{ss ss si}", "version", PLERION_VERSION, "cluster",
                               call->broker->cluster, "pid", (int)getpid());
    object_set(&status, "uptime_seconds", count_of(admin_uptime_ms(call->admin) / 1000));
    object_set(&status, "authentication", json_boolean(access_is_enforced(call->broker)));
    object_set(&status, "namespaces", count_of(HASH_COUNT(call->broker->namespaces)));
    object_set(&status, "topics", count_of(HASH_COUNT(call->broker->topics)));
    object_set(&status, "connections",
               json_pack("{so so so}", "open", count_of(counters->connections), "accepted",
                         count_of(counters->accepted), "refused", count_of(counters->refused)));
    object_set(&status, "plugins", names);
    object_set(&status, "listeners", listeners);
    return call_return(call, status);
}

static plr_status do_nothing(struct call *call)
{
    (void)call;
    return PLR_OK;
}

static const char *const rights[] = {
    [PLR_ACTION_PRODUCE] = "produce",    [PLR_ACTION_CONSUME] = "consume",
    [PLR_ACTION_LOOK_UP] = "look-up",    [PLR_ACTION_ADMINISTER] = "tenant-admin",
    [PLR_ACTION_OPERATE] = "super-user",
};

static void list_own(void *rows, const struct operation *operation)
{
    list_add(rows,
             json_pack("{ss ss ss ss so}", "name", operation->name, "owner", "host", "needs",
                       operation->local ? "operator" : rights[operation->needs], "summary",
                       operation->summary, "arguments", arguments_describe(operation->arguments)));
}

static void list_added(void *rows, const struct plugin_operation *operation)
{
    list_add(rows, json_pack("{ss ss ss so sn}", "name", operation->name, "owner",
                             operation->plugin, "needs", rights[operation->needs], "summary",
                             text_or_null(operation->summary), "arguments"));
}

static plr_status list_operations(struct call *call)
{
    json_t *rows = json_array();
    operation_each(list_own, &rows);
    loader_each_operation(call->admin->loader, list_added, &rows);
    list_sort(&rows);
    return call_return(call, rows);
}

const struct operation host_operations[] = {
    {
        .name = "status",
        .summary = "Show the host's version, connections, plugins and listeners",
        .run = show_status,
        .needs = PLR_ACTION_OPERATE,
    },
    {
        .name = "metrics",
        .summary = "Show the host's and the plugins' figures as Prometheus text",
        .run = show_metrics,
        .needs = PLR_ACTION_OPERATE,
    },
    {
        .name = "sync",
        .summary = "Wait until all that the host has accepted is durable",
        .run = do_nothing,
        .needs = PLR_ACTION_OPERATE,
        .changes = true,
    },
    {
        .name = "operation.list",
        .summary = "List the operations, with their arguments",
        .run = list_operations,
        .needs = PLR_ACTION_LOOK_UP,
        .lists = true,
    },
    {0},
};
