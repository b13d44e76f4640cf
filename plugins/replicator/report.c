/* What operators see of each link: in its topic's statistics, and as metrics. */
#include "replicator.h"

#include <jansson.h>

#include <stdlib.h>

static const char *state_of(const struct link *link)
{
    if (link->phase == LINK_RESTING)
        return "waiting";
    return link->phase >= LINK_SENDING ? "connected" : "connecting";
}

/* Without memory the last description stays, which is no reason to stop the link. */
void report_link(const struct link *link)
{
    if (!link->consumer.id)
        return;
    json_t *details = json_pack(
        "{ss ss ss? ss? so}", "cluster", link->remote->name, "state", state_of(link), "broker",
        link->peer ? link->peer->address.text : NULL, "last_error", link->last_error,
        "last_error_at", link->last_error ? json_integer(link->last_error_at) : json_null());
    char *text = details ? json_dumps(details, JSON_COMPACT) : NULL;
    if (text)
        host_of(link)->admin->describe(host_of(link), link->consumer.id, plr_bytes_of(text));
    free(text);
    json_decref(details);
}

static void measure(const struct link *link, plr_metric_visitor report, void *context)
{
    plr_host *host = host_of(link);
    plr_topic_info topic;
    if (link_topic(link, &topic) != PLR_OK)
        return;
    plr_consumer_info cursor = {.size = sizeof cursor};
    if (host->consumers->info(host, link->consumer, &cursor) != PLR_OK)
        cursor.backlog = topic.end_entry - topic.first_entry;

    const plr_label labels[] = {
        {"topic", topic.name},
        {"cluster", plr_bytes_of(link->remote->name)},
        {"state", plr_bytes_of(state_of(link))},
        {"last_error", plr_bytes_of(link->last_error ? link->last_error : "")},
    };
    plr_metric metrics[] = {
        {.name = "link_info",
         .help = "A link's state and last error, as labels",
         .label_count = sizeof labels / sizeof *labels,
         .value = 1},
        {.name = "link_connected",
         .help = "Whether a link has its producer in the remote cluster",
         .value = link->phase >= LINK_SENDING},
        {.name = "link_backlog_entries",
         .help = "Entries that a link has yet to copy or pass over",
         .value = (double)cursor.backlog},
        {.name = "link_copied_entries_total",
         .help = "Entries for which a link has had a receipt",
         .counter = true,
         .value = (double)link->entries_copied},
        {.name = "link_failures_total",
         .help = "How often a link has had to start again",
         .counter = true,
         .value = (double)link->failures},
    };
    for (plr_metric *metric = metrics; metric < metrics + sizeof metrics / sizeof *metrics;
         metric++) {
        metric->size = sizeof *metric;
        metric->labels = labels;
        if (!metric->label_count)
            metric->label_count = 2;
        report(context, metric);
    }
}

void report_metrics(void *state, plr_metric_visitor report, void *context)
{
    const struct remote *remote;
    LL_FOREACH (((struct replicator *)state)->remotes, remote)
        for (const struct link *link = remote->links; link; link = link->by_topic.next)
            measure(link, report, context);
}
