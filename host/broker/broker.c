#include "broker/broker.h"

#include "broker/decode.h"
#include "broker/inbox.h"
#include "broker/journal.h"
#include "broker/load.h"
#include "broker/rules.h"
#include "broker/upkeep.h"
#include "names/part.h"

#define MIB (INT64_C(1) << 20)

static plr_status read_limits(struct broker_limits *limits, struct settings *settings,
                              plr_error *error)
{
    const struct {
        const char *key;
        int64_t *value;
        int64_t built_in, min, max;
    } table[] = {
        {"host.max_entry_bytes", &limits->entry_bytes, 32 * MIB, 1024, 512 * MIB},
        {"host.max_decoded_bytes", &limits->decoded_bytes, 64 * MIB, 1024, 1024 * MIB},
        {"host.max_keyed_bytes", &limits->keyed_bytes, 256 * MIB, 1024, INT64_MAX},
        {"host.max_total_topics", &limits->topics, 2000000, 1, INT32_MAX},
        {"host.max_partitions", &limits->partitions, 10000, 1, 1000000},
        {"host.unsynced_bytes", &limits->unsynced_bytes, 8 * MIB, 4096, 512 * MIB},
        {"host.cache_bytes", &limits->cache_bytes, 16 * MIB, 0, INT64_MAX},
        {"host.upkeep_ms", &limits->upkeep_ms, 1000, 10, 3600000},
    };
    for (size_t i = 0; i < sizeof table / sizeof *table; i++) {
        *table[i].value = table[i].built_in;
        PLR_TRY(settings_number(settings, table[i].key, table[i].min, table[i].max, table[i].value,
                                error));
    }
    return PLR_OK;
}

static plr_status configure(struct broker *broker, struct settings *settings, plr_error *error)
{
    const char *cluster = "standalone";
    settings_text(settings, "host.cluster", &cluster);
    const char *fault = strcmp(cluster, "global") != 0 ? name_part_fault(plr_bytes_of(cluster))
                                                       : "is reserved for old-style names";
    if (fault)
        return settings_refuse(settings, "host.cluster", fault, error);
    broker->cluster = strdup(cluster);
    if (!broker->cluster)
        return plr_fail_memory(error);

    PLR_TRY(read_limits(&broker->limits, settings, error));
    PLR_TRY(policies_read_defaults(&broker->defaults, settings, error));
    if (broker->defaults.values[POLICY_AUTO_PARTITIONS] > broker->limits.partitions)
        return settings_refuse(settings, "host.auto_partitions", "is over host.max_partitions",
                               error);
    return access_open(broker, settings, error);
}

/* The parts that only the broker's own files see, in one allocation with it. */
struct whole {
    struct broker broker;
    struct inbox inbox;
    struct journal journal;
    struct agenda agenda;
    struct upkeep upkeep;
    struct decoded decoded;
};

static plr_status start(struct broker *broker, struct settings *settings, plr_error *error)
{
    if (!broker->clusters || !broker->tenants)
        return plr_fail_memory(error);
    PLR_TRY(configure(broker, settings, error));
    PLR_TRY(rules_open(broker, error));
    PLR_TRY(broker_load(broker, error));
    PLR_TRY(rules_start(broker, settings, error));

    /* Keyed state is being read. */
    while (broker->inbox->expected)
        inbox_drain(broker->inbox, true);
    return PLR_OK;
}

plr_status broker_open(const struct broker_config *config, struct broker **opened, plr_error *error)
{
    struct whole *whole = calloc(1, sizeof *whole);
    if (!whole) {
        config->store.ops->close(config->store.data);
        return plr_fail_memory(error);
    }
    struct broker *broker = &whole->broker;
    *broker = (struct broker){.store = config->store,
                              .clock = config->clock,
                              .logger = config->logger,
                              .clusters = json_object(),
                              .tenants = json_object(),
                              .next_topic_id = 1,
                              .inbox = &whole->inbox,
                              .journal = &whole->journal,
                              .agenda = &whole->agenda,
                              .upkeep = &whole->upkeep,
                              .decoded = &whole->decoded};
    inbox_init(broker->inbox);

    plr_status status = start(broker, config->settings, error);
    if (status != PLR_OK) {
        journal_discard(broker);
        broker_close(broker);
        return status;
    }
    inbox_set_wake(broker->inbox, config->wake, config->wake_context);
    *opened = broker;
    return PLR_OK;
}

void broker_close(struct broker *broker)
{
    broker->hooks = (struct broker_hooks){0};
    inbox_set_wake(broker->inbox, NULL, NULL);
    upkeep_stop(broker);
    journal_close(broker);

    struct topic *topic, *next_topic;
    HASH_ITER (hh, broker->topics, topic, next_topic)
        topic_drop(topic);
    struct ns *ns, *next_ns;
    HASH_ITER (hh, broker->namespaces, ns, next_ns)
        namespace_drop(ns);
    do {
        inbox_drain(broker->inbox, true);
        agenda_run(broker);
    } while (broker->inbox->expected);

    broker->store.ops->close(broker->store.data);
    inbox_destroy(broker->inbox);
    decode_rest(broker);
    rules_close(broker);
    access_close(broker);
    json_decref(broker->clusters);
    json_decref(broker->tenants);
    free(broker->cluster);
    free(broker);
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

int64_t broker_turn(struct broker *broker)
{
    int64_t steady = clock_steady(broker->clock);
    inbox_drain(broker->inbox, false);
    agenda_begin_turn(broker, steady);
    upkeep_turn(broker, steady);
    agenda_run(broker);
    journal_turn(broker, steady);

    int64_t due =
        earlier(broker->upkeep->due, earlier(agenda_next_due(broker), journal_next_due(broker)));
    return due > steady ? due - steady : 0;
}

void broker_plugin_started(struct broker *broker)
{
    agenda_retry_stalled(broker);
    for (struct ns *ns = broker->namespaces; ns && broker->held_topics; ns = ns->hh.next)
        namespace_let_go(ns);
}
