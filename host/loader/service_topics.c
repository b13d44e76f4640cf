#include "broker/topic.h"
#include "loader/client.h"

void topics_announce(void *loader, const plr_change *change, bool system, uint64_t watchers)
{
    struct plugin *plugin;
    DL_FOREACH (((struct loader *)loader)->loaded, plugin) {
        bool wanted = change->kind == PLR_TOPIC_GREW
                          ? watchers >> plugin_index(plugin) & 1
                          : !system || plugin->active->code.topics.system_topics;
        if (wanted && plugin->active->started)
            NOTIFY(plugin, topics.on_change, change);
    }
}

static plr_status topics_open(plr_host *host, plr_conn client, plr_bytes name, uint32_t flags,
                              plr_topic *id)
{
    PLR_TRY(CHECK_PHASE(host, flags & PLR_OPEN_CREATE ? PHASE_ACTIVE : PHASE_ANY));
    struct party party;
    struct topic *topic;
    PLR_TRY(party_find(host, client, &party));
    PLR_TRY(topic_open(broker_of(host), party.actor, name, flags, &topic, host->error));
    id->id = topic->id;
    return PLR_OK;
}

static plr_status topics_info(plr_host *host, plr_topic id, plr_topic_info *info)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ANY));
    struct topic *topic;
    PLR_TRY(topic_require(broker_of(host), id, &topic, host->error));
    plr_topic_info full = {.size = sizeof full};
    topic_describe(topic, &full);
    return SIZED_OUT(plr_topic_info, info, &full, host->error);
}

static plr_status topics_partition(plr_host *host, plr_topic id, uint32_t index,
                                   plr_topic *partition)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ANY));
    struct topic *topic;
    PLR_TRY(topic_require(broker_of(host), id, &topic, host->error));
    if (index && index >= topic->partition_count)
        return plr_fail(host->error, PLR_E_NOT_FOUND, "%s has no partition %u", topic->name, index);
    partition->id = topic->partition_count ? topic->partitions[index]->id : topic->id;
    return PLR_OK;
}

static plr_status topics_each(plr_host *host, plr_conn client, plr_bytes name, uint32_t flags,
                              plr_topic_visitor visit, void *context)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ANY));
    if (flags & ~(uint32_t)PLR_LIST_SYSTEM)
        return plr_fail(host->error, PLR_E_UNSUPPORTED, "a flag for listing topics is unknown");
    struct party party;
    struct ns *ns;
    PLR_TRY(party_find(host, client, &party));
    PLR_TRY(namespace_find(broker_of(host), name, &ns, host->error));
    topic_each(ns, party.actor, flags, visit, context);
    return PLR_OK;
}

static plr_status topics_each_namespace(plr_host *host, plr_name_visitor visit, void *context)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ANY));
    const struct ns *ns = broker_of(host)->namespaces;
    while (ns && visit(context, plr_bytes_of(ns->name)))
        ns = ns->hh.next;
    return PLR_OK;
}

static plr_status topics_await_entries(plr_host *host, plr_topic id)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ACTIVE));
    PLR_TRY(CHECK_CALLBACK(host, topics.on_change));
    struct topic *topic;
    PLR_TRY(topic_require(broker_of(host), id, &topic, host->error));
    topic_await_entries(topic, plugin_index(plugin_of(host)));
    return PLR_OK;
}

static plr_status topics_hold_new_topics(plr_host *host, plr_bytes name, bool on)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ACTIVE));
    struct ns *ns;
    PLR_TRY(namespace_find(broker_of(host), name, &ns, host->error));
    return namespace_hold_new_topics(ns, plugin_of(host)->name, on, host->error);
}

static plr_status topics_each_cluster(plr_host *host, plr_bytes name, plr_name_visitor visit,
                                      void *context)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ANY));
    struct ns *ns;
    PLR_TRY(namespace_find(broker_of(host), name, &ns, host->error));
    size_t index;
    const json_t *cluster;
    json_array_foreach (ns->clusters, index, cluster)
        if (!visit(context, plr_bytes_of(json_string_value(cluster))))
            break;
    return PLR_OK;
}

const plr_topic_service topic_service = {
    .size = sizeof topic_service,
    .open = topics_open,
    .info = topics_info,
    .partition = topics_partition,
    .each = topics_each,
    .each_namespace = topics_each_namespace,
    .await_entries = topics_await_entries,
    .hold_new_topics = topics_hold_new_topics,
    .each_cluster = topics_each_cluster,
};
