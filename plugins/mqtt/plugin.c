#include "changes.h"
#include "delivery.h"
#include "feed.h"
#include "handover.h"
#include "packets.h"
#include "rescue.h"

static plr_status init(plr_host *host, void **state)
{
    struct mqtt *mqtt = *state = calloc(1, sizeof *mqtt);
    if (!mqtt)
        return plr_fail_memory(host->error);
    mqtt->host = host;

    PLR_TRY(host->system_topics->add(host, PLR_OPTIONS(plr_rule, .match = PLR_MATCH_PREFIX,
                                                       .text = plr_bytes_of("__mqtt_"),
                                                       .storage = PLR_STORAGE_COMPACTED)));
    PLR_TRY(host->entries->add_decoder(host, FORMAT_MQTT));
    return listeners_open(mqtt);
}

static void destroy(void *state)
{
    struct mqtt *mqtt = state;
    feeds_free(mqtt);
    subscriptions_free(mqtt);
    sessions_free(mqtt);
    struct listener *listener;
    LL_FOREACH (mqtt->listeners, listener)
        while (listener->clients)
            client_free(listener->clients);
    listeners_free(mqtt);
    tree_free(mqtt);

    plr_writer *buffers[] = {&mqtt->packet, &mqtt->properties, &mqtt->identifiers,
                             &mqtt->key,    &mqtt->value,      &mqtt->lookup};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        plr_writer_free(buffers[i]);
    free(mqtt);
}

static void start(void *state, bool restored)
{
    if (!restored)
        changes_recover(state);
}

/* Connections end here without a DISCONNECT from their clients, so wills are due as ever. */
static void stop(void *state)
{
    struct mqtt *mqtt = state;
    rescue_all(mqtt);
    struct session *session, *next;
    HASH_ITER (hh, mqtt->sessions, session, next) {
        if (session->client) {
            client_abort(session->client, REASON_SHUTTING_DOWN, "the MQTT handler is stopping");
            session_detach(session);
        }
    }
}

static void on_appended(void *state, plr_producer producer, void *client,
                        const plr_append_result *result)
{
    struct mqtt *mqtt = state;
    if (client) {
        client_on_appended(client, result);
        delivery_pump(client);
    } else if (producer.id == mqtt->rescuer.id) {
        rescue_on_failure(mqtt);
    } else {
        will_on_failure(mqtt, result->reason);
    }
}

static void on_timer(void *state, plr_timer timer, void *data, uint64_t kind)
{
    (void)timer;
    if (kind == TIMER_CLIENT) {
        client_on_timer(data);
        delivery_pump(data);
    } else if (kind == TIMER_RESCUE) {
        rescue_on_timer(state);
    } else {
        session_on_timer(data, kind);
    }
}

static void on_metrics(void *state, plr_metric_visitor report, void *context)
{
    const struct mqtt *mqtt = state;
    const struct {
        const char *name, *help;
        bool counter;
        uint64_t value;
    } figures[] = {
        {"sessions", "Sessions, online or not.", false, HASH_COUNT(mqtt->sessions)},
        {"subscriptions", "Topic filters of all sessions.", false, HASH_COUNT(mqtt->subscriptions)},
        {"messages_received_total", "Messages taken from clients.", true, mqtt->counters.received},
        {"messages_sent_total", "Messages sent, less resends.", true, mqtt->counters.sent},
        {"messages_oversized_total", "Messages passed over as too large for their subscriber.",
         true, mqtt->counters.oversized},
    };
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        report(context,
               PLR_OPTIONS(plr_metric, .counter = figures[i].counter, .name = figures[i].name,
                           .help = figures[i].help, .value = (double)figures[i].value));
}

static const plr_entry_events entry_events = {
    .size = sizeof entry_events,
    .decode = message_decode,
};

static const plr_producer_events producer_events = {
    .size = sizeof producer_events,
    .on_appended = on_appended,
};

static const plr_consumer_events consumer_events = {
    .size = sizeof consumer_events,
    .on_deliver = delivery_on_entry,
    .on_notice = feed_on_notice,
};

static const plr_task_events task_events = {
    .size = sizeof task_events,
    .on_timer = on_timer,
};

static const plr_admin_events admin_events = {
    .size = sizeof admin_events,
    .on_metrics = on_metrics,
};

static const plr_plugin plugin = {
    .size = sizeof plugin,
    .abi_version = PLR_ABI_VERSION,
    .name = "mqtt",
    .version = PLERION_VERSION,
    .init = init,
    .destroy = destroy,
    .start = start,
    .stop = stop,
    .state_version = HANDOVER_VERSION,
    .save = handover_save,
    .restore = handover_restore,
    .conns = &packet_events,
    .topics = &change_events,
    .entries = &entry_events,
    .producers = &producer_events,
    .consumers = &consumer_events,
    .tasks = &task_events,
    .admin = &admin_events,
};

const plr_plugin *plr_plugin_entry(void)
{
    return &plugin;
}
