/* What operators see of plugins: the listing and the metrics. */
#include "broker/rules.h"
#include "loader/client.h"

typedef void (*metric_visitor)(void *context, const char *plugin, const plr_metric *metric);

struct figure {
    const char *name, *help;
    bool counter;
    double (*value)(const struct plugin *plugin);
};

struct metric_relay {
    const struct plugin *plugin;
    metric_visitor visit;
    void *context;
};

struct operation_names {
    const char *plugin;
    json_t *names;
};

/* Takes both. A failure gives NULL, which the next call and json_pack pass on. */
static json_t *with_item(json_t *array, json_t *item)
{
    if (!json_array_append_new(array, item))
        return array;
    json_decref(array);
    return NULL;
}

static json_t *listeners_to_json(const struct generation *generation)
{
    json_t *listeners = json_array();
    const struct binding *binding;
    LL_FOREACH (generation->bindings, binding)
        listeners = with_item(listeners, json_pack("{sssssb}", "group", binding->group, "address",
                                                   listener_address(binding->port->listener), "tls",
                                                   binding->tls));
    return listeners;
}

static json_t *formats_to_json(const struct generation *generation)
{
    json_t *formats = json_array();
    for (size_t i = 0; i < generation->format_count; i++) {
        char letters[sizeof(uint32_t)];
        for (size_t at = 0; at < sizeof letters; at++) {
            uint8_t letter = generation->formats[i] >> 8 * (sizeof letters - 1 - at);
            letters[at] = letter >= ' ' && letter <= '~' ? (char)letter : '?';
        }
        formats = with_item(formats, json_stringn(letters, sizeof letters));
    }
    return formats;
}

static void add_operation_name(void *context, const struct plugin_operation *operation)
{
    struct operation_names *list = context;
    if (operation->plugin == list->plugin)
        list->names = with_item(list->names, json_string(operation->name));
}

static json_t *rules_of(const struct plugin *plugin, json_t *all_rules)
{
    json_t *rules = all_rules ? json_array() : NULL, *rule;
    size_t i;
    json_array_foreach (all_rules, i, rule)
        if (!strcmp(json_string_value(json_object_get(rule, "owner")), plugin->name))
            rules = with_item(rules, json_incref(rule));
    return rules;
}

static json_t *describe(const struct plugin *plugin, json_t *all_rules)
{
    const struct generation *active = plugin->active;
    struct operation_names operations = {plugin->name, json_array()};
    loader_each_operation(plugin->loader, add_operation_name, &operations);
    /* clang-format off */
    return json_pack("{ss ss ss sI sI sI sI so so so so sb sO? sI}",
                     "name", plugin->name,
                     "version", active->code.plugin.version,
                     "file", plugin->file,
                     "generation", (json_int_t)plugin->generations,
                     "connections", (json_int_t)plugin->tallies[TALLY_CONNECTIONS],
                     "producers", (json_int_t)plugin->tallies[TALLY_PRODUCERS],
                     "consumers", (json_int_t)plugin->tallies[TALLY_CONSUMERS],
                     "listeners", listeners_to_json(active),
                     "rules", rules_of(plugin, all_rules),
                     "formats", formats_to_json(active),
                     "operations", operations.names,
                     "hands_over", active->code.plugin.save != NULL,
                     "last_reload", plugin->last_reload,
                     "resident", (json_int_t)plugin->resident);
    /* clang-format on */
}

json_t *plugin_to_json(const struct plugin *plugin)
{
    json_t *all_rules = rules_list(plugin->loader->broker);
    json_t *item = describe(plugin, all_rules);
    json_decref(all_rules);
    return item;
}

json_t *loader_list(const struct loader *loader)
{
    json_t *all_rules = rules_list(loader->broker), *list = json_array();
    const struct plugin *plugin;
    DL_FOREACH (loader->loaded, plugin)
        list = with_item(list, describe(plugin, all_rules));
    json_decref(all_rules);
    return list;
}

static double connections(const struct plugin *plugin)
{
    return (double)plugin->tallies[TALLY_CONNECTIONS];
}

static double accepted(const struct plugin *plugin)
{
    return (double)plugin->accepted;
}

static double bytes_in(const struct plugin *plugin)
{
    return (double)plugin->bytes_in;
}

static double bytes_out(const struct plugin *plugin)
{
    return (double)plugin->bytes_out;
}

static double reloads(const struct plugin *plugin)
{
    return (double)(plugin->generations - 1);
}

static double refusals(const struct plugin *plugin)
{
    return (double)plugin->refusals;
}

static double last_pause(const struct plugin *plugin)
{
    return (double)plugin->last_pause_us / 1e6;
}

static double resident(const struct plugin *plugin)
{
    return (double)plugin->resident;
}

static const struct figure figures[] = {
    {"plugin_connections", "Open connections.", false, connections},
    {"plugin_connections_accepted_total", "Connections accepted since the load.", true, accepted},
    {"plugin_received_bytes_total", "Bytes taken from its connections.", true, bytes_in},
    {"plugin_sent_bytes_total", "Bytes given to its connections.", true, bytes_out},
    {"plugin_reloads_total", "Reloads that were committed.", true, reloads},
    {"plugin_reloads_refused_total", "Reloads that were refused.", true, refusals},
    {"plugin_reload_pause_seconds", "How long the latest reload held the loop.", false, last_pause},
    {"plugin_resident_generations", "Closed generations that stayed mapped.", false, resident},
};

static bool is_well_formed(const plr_metric *metric)
{
    if (!metric || !is_lower_case_word(metric->name, "_"))
        return false;
    for (size_t i = 0; i < metric->label_count; i++)
        if (!is_lower_case_word(metric->labels[i].name, "_"))
            return false;
    return true;
}

static void relay_metric(void *context, const plr_metric *metric)
{
    const struct metric_relay *relay = context;
    metric = SIZED_IN(plr_metric, metric, NULL);
    if (is_well_formed(metric))
        relay->visit(relay->context, relay->plugin->name, metric);
    else
        log_line(relay->plugin->loader->logger, PLR_LOG_WARNING, relay->plugin->name,
                 "a metric was left out: it needs its size, and names of a-z, 0-9 and _");
}

void loader_each_metric(struct loader *loader, metric_visitor visit, void *context)
{
    struct plugin *plugin;
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++) {
        DL_FOREACH (loader->loaded, plugin) {
            plr_metric metric = {
                .size = sizeof metric,
                .counter = figures[i].counter,
                .name = figures[i].name,
                .help = figures[i].help,
                .labels = &(plr_label){"plugin", plr_bytes_of(plugin->name)},
                .label_count = 1,
                .value = figures[i].value(plugin),
            };
            visit(context, NULL, &metric);
        }
    }
    DL_FOREACH (loader->loaded, plugin) {
        struct metric_relay relay = {plugin, visit, context};
        plugin->active->phase = PHASE_QUIET;
        NOTIFY(plugin, admin.on_metrics, relay_metric, &relay);
        plugin->active->phase = PHASE_ACTIVE;
    }
}
