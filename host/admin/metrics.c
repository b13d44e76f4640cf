#include "admin/metrics.h"

#include "broker/compaction.h"
#include "broker/producer.h"
#include "broker/subscription.h"
#include "net/net.h"

#include <math.h>
#include <stdlib.h>

/* The samples of one name. The format wants them together, however they were reported. */
struct family {
    UT_hash_handle hh;
    plr_writer text;
    char name[];
};

struct exposition {
    struct family *families;
    plr_writer name;
    bool failed;
};

struct topic_totals {
    uint64_t producers, subscriptions, consumers, backlog, stored_bytes;
};

static void write_escaped(plr_writer *out, plr_bytes text, bool quoted)
{
    bool is_utf8 = plr_bytes_are_utf8(text);
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.data[i];
        if (byte == '\n')
            plr_write_text(out, "\\n");
        else if (byte == '\\' || (byte == '"' && quoted))
            plr_write_text(out, "\\%c", byte);
        else
            plr_write_u8(out, byte < ' ' || (byte >= 0x80 && !is_utf8) ? '?' : byte);
    }
}

static void write_sample(plr_writer *out, const char *name, const plr_metric *metric)
{
    plr_write_text(out, "%s", name);
    for (size_t i = 0; i < metric->label_count; i++) {
        plr_write_text(out, "%c%s=\"", i ? ',' : '{', metric->labels[i].name);
        write_escaped(out, metric->labels[i].value, true);
        plr_write_text(out, i + 1 < metric->label_count ? "\"" : "\"}");
    }
    if (isnan(metric->value))
        plr_write_text(out, " NaN\n");
    else if (isinf(metric->value))
        plr_write_text(out, " %cInf\n", metric->value > 0 ? '+' : '-');
    else
        plr_write_text(out, " %.16g\n", metric->value);
}

/* NULL if out of memory. */
static struct family *family_of(struct exposition *all, const char *name, const plr_metric *metric)
{
    struct family *family;
    HASH_FIND_STR(all->families, name, family);
    if (family)
        return family;

    size_t size = strlen(name) + 1;
    if (!(family = calloc(1, sizeof *family + size)))
        return NULL;
    memcpy(family->name, name, size);
    HASH_ADD_STR(all->families, name, family);
    if (!HASH_ADDED(family, hh)) {
        free(family);
        return NULL;
    }
    plr_write_text(&family->text, "# HELP %s ", name);
    write_escaped(&family->text, plr_bytes_of(metric->help), false);
    plr_write_text(&family->text, "\n# TYPE %s %s\n", name, metric->counter ? "counter" : "gauge");
    return family;
}

static void add_metric(void *context, const char *plugin, const plr_metric *metric)
{
    struct exposition *all = context;
    plr_writer_reset(&all->name);
    plr_write_text(&all->name, "plerion_%s%s%s", plugin ? plugin : "", plugin ? "_" : "",
                   metric->name);
    char *name = (char *)all->name.data;
    for (size_t i = 0; i < all->name.len; i++)
        if (name[i] == '-')
            name[i] = '_';

    struct family *family = all->name.failed ? NULL : family_of(all, name, metric);
    if (family)
        write_sample(&family->text, name, metric);
    else
        all->failed = true;
}

static void add_topic(struct topic_totals *totals, const struct topic *topic)
{
    totals->stored_bytes += topic_stored_bytes(topic);
    for (const struct producer *producer = topic->producers; producer; producer = producer->next)
        totals->producers++;

    const struct subscription *subscription;
    DL_FOREACH (topic->subscriptions, subscription) {
        totals->subscriptions++;
        totals->backlog += subscription_backlog(subscription);
        for (const struct consumer *each = subscription->consumers; each; each = each->next)
            totals->consumers++;
    }
}

static void add_host_metrics(struct exposition *all, const struct admin *admin)
{
    const struct broker *broker = admin->broker;
    const struct net_counters *net = net_counters(admin->net);
    struct topic_totals totals = {0};
    for (const struct topic *topic = broker->topics; topic; topic = topic->hh.next)
        add_topic(&totals, topic);

    const struct {
        const char *name, *help;
        uint64_t value;
    } figures[] = {
        {"uptime_seconds", "Time since the host started", admin_uptime_ms(admin) / 1000},
        {"namespaces", "Namespaces", HASH_COUNT(broker->namespaces)},
        {"topics", "Topics, with system topics and partitions", HASH_COUNT(broker->topics)},
        {"producers", "Producers attached to topics", totals.producers},
        {"subscriptions", "Subscriptions, counted on each partition", totals.subscriptions},
        {"consumers", "Consumers", totals.consumers},
        {"backlog_entries", "Entries that subscriptions have not acknowledged", totals.backlog},
        {"stored_bytes", "Bytes of the entries that topics keep", totals.stored_bytes},
        {"connections", "Open connections", net->connections},
        {"buffered_bytes", "Input and output that connections hold", net->buffered_bytes},
        {"connections_accepted_total", "Connections accepted", net->accepted},
        {"connections_refused_total", "Connections refused for a limit", net->refused},
        {"received_bytes_total", "Bytes read from connections", net->bytes_in},
        {"sent_bytes_total", "Bytes written to connections", net->bytes_out},
        {"store_writes_total", "Groups of changes given to the store", broker->counters.writes},
        {"store_failed_writes_total", "Those that failed", broker->counters.failed_writes},
        {"undecodable_entries_total", "Entries that their decoder refused",
         broker->counters.undecodable_entries},
    };
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        add_metric(all, NULL,
                   PLR_OPTIONS(plr_metric, .name = figures[i].name, .help = figures[i].help,
                               .counter = strstr(figures[i].name, "_total") != NULL,
                               .value = (double)figures[i].value));

    const plr_label labels[] = {{"version", plr_bytes_of(PLERION_VERSION)},
                                {"cluster", plr_bytes_of(broker->cluster)}};
    add_metric(all, NULL,
               PLR_OPTIONS(plr_metric, .name = "info", .help = "The host's version and cluster",
                           .labels = labels, .label_count = 2, .value = 1));
}

plr_status show_metrics(struct call *call)
{
    struct exposition all = {0};
    add_host_metrics(&all, call->admin);
    loader_each_metric(call->admin->loader, add_metric, &all);

    plr_writer text = {0};
    struct family *family, *next;
    HASH_ITER (hh, all.families, family, next) {
        all.failed |= family->text.failed;
        plr_write_bytes(&text, plr_writer_bytes(&family->text));
        HASH_DEL(all.families, family);
        plr_writer_free(&family->text);
        free(family);
    }
    json_t *result =
        all.failed || text.failed ? NULL : json_stringn((const char *)text.data, text.len);
    plr_writer_free(&text);
    plr_writer_free(&all.name);
    return call_return(call, result);
}
