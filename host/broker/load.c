#include "broker/load.h"

#include "broker/compaction.h"
#include "broker/rules.h"
#include "broker/subscription.h"

#include <inttypes.h>

enum { FORMAT_VERSION = 1 };

struct load {
    struct broker *broker;
    bool has_state;
    plr_error *error;
};

void broker_store_state(struct broker *broker)
{
    broker_store_new_meta(broker, "broker", "state",
                          json_pack("{si ss sI}", "version", FORMAT_VERSION, "cluster",
                                    broker->cluster, "next_topic_id",
                                    (json_int_t)broker->next_topic_id));
}

static plr_status load_state(struct broker *broker, const json_t *document, plr_error *error)
{
    json_int_t version = json_integer_value(json_object_get(document, "version")), next_topic_id;
    if (version > FORMAT_VERSION)
        return plr_fail(error, PLR_E_UNSUPPORTED,
                        "the data has format version %lld, from a later release; this one reads %d",
                        (long long)version, FORMAT_VERSION);
    const char *cluster;
    if (version < 1 || json_unpack((json_t *)document, "{ss sI}", "cluster", &cluster,
                                   "next_topic_id", &next_topic_id))
        return plr_fail(error, PLR_E_DAMAGED, "a field is missing");
    if (strcmp(cluster, broker->cluster) != 0)
        return plr_fail(error, PLR_E_CONFLICT,
                        "host.cluster is %s, but the data belongs to cluster %s", broker->cluster,
                        cluster);
    broker->next_topic_id = (uint64_t)next_topic_id;
    return PLR_OK;
}

static plr_status load_document(struct load *load, const char *kind, const char *name,
                                json_t *document)
{
    struct broker *broker = load->broker;
    if (!strcmp(kind, "broker") && !strcmp(name, "state")) {
        load->has_state = true;
        return load_state(broker, document, load->error);
    }
    if (!load->has_state)
        return plr_fail(load->error, PLR_E_DAMAGED, "no format version comes before it");
    if (!strcmp(kind, "topic"))
        return topic_load(broker, name, document, load->error);
    if (!strcmp(kind, "rule"))
        return rules_load(broker, name, document, load->error);
    if (!strcmp(kind, "namespace"))
        return namespace_load(broker, name, document, load->error);

    json_t *table = !strcmp(kind, "cluster")  ? broker->clusters
                    : !strcmp(kind, "tenant") ? broker->tenants
                                              : NULL;
    if (!table)
        return plr_fail(load->error, PLR_E_DAMAGED, "its kind is unknown");
    return json_object_set(table, name, document) ? plr_fail_memory(load->error) : PLR_OK;
}

static plr_status on_meta(void *context, plr_bytes key, plr_bytes value)
{
    struct load *load = context;
    char *kind = plr_bytes_copy(key);
    if (!kind)
        return plr_fail_memory(load->error);
    char *slash = strchr(kind, '/');
    json_t *document = json_loadb((const char *)value.data, value.len, 0, NULL);

    plr_status status;
    if (slash && json_is_object(document)) {
        *slash = '\0';
        status = load_document(load, kind, slash + 1, document);
    } else {
        status = plr_fail(load->error, PLR_E_DAMAGED, "it is not a JSON object under KIND/NAME");
    }
    json_decref(document);
    free(kind);
    if (status == PLR_OK || status == PLR_E_CONFLICT || status == PLR_E_UNSUPPORTED)
        return status;
    return plr_fail(load->error, status, "cannot load the stored item %.*s: %s", PLR_PRINT(key),
                    load->error->reason);
}

static plr_status find_topic(struct load *load, uint64_t id, struct topic **topic)
{
    *topic = topic_by_id(load->broker, id);
    return *topic ? PLR_OK
                  : plr_fail(load->error, PLR_E_DAMAGED,
                             "the store has data of topic %" PRIu64 ", but not its name", id);
}

static plr_status on_topic(void *context, uint64_t id, const plr_store_mark *first,
                           const plr_store_mark *end)
{
    struct topic *topic;
    PLR_TRY(find_topic(context, id, &topic));
    int64_t kept_since = topic->first.appended_at;
    topic->first = *first;
    if (first->appended_at < kept_since)
        topic->first.appended_at = kept_since;
    topic->tail = topic->end = *end;
    return PLR_OK;
}

static plr_status on_cursor(void *context, uint64_t id, plr_bytes key, plr_bytes value)
{
    struct load *load = context;
    struct topic *topic;
    PLR_TRY(find_topic(load, id, &topic));
    plr_reader in = plr_reader_of(key);
    switch (plr_read_u8(&in)) {
    case CURSOR_OF_SUBSCRIPTION:
        return subscription_load(topic, in.rest, value, load->error);
    case CURSOR_OF_COMPACTION:
        return compaction_load(topic, value, load->error);
    default:
        return plr_fail(load->error, PLR_E_DAMAGED, "%s has a stored cursor of an unknown kind",
                        topic->name);
    }
}

plr_status broker_load(struct broker *broker, plr_error *error)
{
    struct load load = {.broker = broker, .error = error ? error : &(plr_error){0}};
    plr_store_loader loader = {sizeof loader, &load, on_meta, on_topic, on_cursor};
    PLR_TRY(broker->store.ops->load(broker->store.data, &loader, load.error));
    if (load.has_state)
        return topics_link(broker, error);
    broker_store_state(broker);
    return catalog_bootstrap(broker, error);
}
