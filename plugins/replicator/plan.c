/* Which links there are: one for each topic that replicates and each other cluster that its
 * namespace names. Every change is met by comparing what there is with what there should be. */
#include "replicator.h"

struct review {
    struct replicator *replicator;
    const plr_topic_info *topic;
    bool replicates;
};

struct search {
    plr_bytes name;
    bool found, found_other;
};

static bool compare_cluster(void *context, plr_bytes cluster)
{
    struct search *search = context;
    *(plr_bytes_equal(cluster, search->name) ? &search->found : &search->found_other) = true;
    return true;
}

static struct search search_clusters(plr_host *host, plr_bytes ns, plr_bytes name)
{
    struct search search = {.name = name};
    host->topics->each_cluster(host, ns, compare_cluster, &search);
    return search;
}

static bool replicates(plr_host *host, const plr_topic_info *topic)
{
    plr_topic_name name;
    plr_rule_match rule = {.size = sizeof rule};
    return !topic->partitions && host->names->parse_topic(topic->name, &name, NULL) == PLR_OK &&
           name.ns.global && (!host->system_topics->match(host, &name, &rule) || rule.replicated);
}

static bool is_wanted(const struct review *review, plr_bytes cluster)
{
    return review->replicates &&
           search_clusters(review->replicator->host, review->topic->ns, cluster).found;
}

/* Also finds the cursors of clusters that were removed while the plugin was away. */
static bool drop_unwanted_cursor(void *context, plr_bytes cursor)
{
    const struct review *review = context;
    plr_host *host = review->replicator->host;
    plr_reader cluster = plr_reader_of(cursor);
    plr_read_bytes(&cluster, strlen(PULSAR_REPLICATOR_PREFIX));
    if (!is_wanted(review, cluster.rest) &&
        host->consumers->unsubscribe(host, review->topic->topic, cursor, true) != PLR_OK)
        host->log(host, PLR_LOG_ERROR, "cannot delete a cursor of %.*s: %s",
                  PLR_PRINT(review->topic->name), host->error->reason);
    return true;
}

static bool add_missing_link(void *context, plr_bytes cluster)
{
    const struct review *review = context;
    plr_host *host = review->replicator->host;
    if (plr_bytes_equal(cluster, plr_bytes_of(host->cluster)))
        return true;
    struct remote *remote = remote_named(review->replicator, cluster);
    if (remote && link_find(remote, review->topic->topic))
        return true;

    struct link *link = remote ? link_new(remote, review->topic->topic) : NULL;
    if (!link) {
        host->log(host, PLR_LOG_ERROR, "out of memory: %.*s is not replicated until a reload",
                  PLR_PRINT(review->topic->name));
        return false;
    }
    link->persistent = review->topic->persistent;
    /* The operator's settings have a say in system topics, which the host applies. */
    if (link_open_cursor(link) == PLR_E_DENIED && review->topic->system)
        link_free(link);
    else
        link_restart(link);
    return true;
}

static bool plan_topic(void *state, const plr_topic_info *topic)
{
    struct replicator *self = state;
    plr_host *host = self->host;
    struct review review = {self, topic, replicates(host, topic)};

    struct remote *remote;
    LL_FOREACH (self->remotes, remote) {
        struct link *link = link_find(remote, topic->topic);
        if (link && !is_wanted(&review, plr_bytes_of(remote->name)))
            link_close(link);
    }
    host->consumers->each_private(host, topic->topic, drop_unwanted_cursor, &review);
    if (review.replicates)
        host->topics->each_cluster(host, topic->ns, add_missing_link, &review);
    return true;
}

static bool plan_namespace(void *state, plr_bytes ns)
{
    plr_host *host = ((struct replicator *)state)->host;
    bool has_remote = search_clusters(host, ns, plr_bytes_of(host->cluster)).found_other;
    plr_status status = host->topics->hold_new_topics(host, ns, has_remote);
    if (status != PLR_OK && status != PLR_E_NOT_FOUND)
        host->log(host, PLR_LOG_ERROR, "cannot hold the new topics of %.*s: %s", PLR_PRINT(ns),
                  host->error->reason);
    host->topics->each(host, PLR_SELF, ns, PLR_LIST_SYSTEM, plan_topic, state);
    ledgers_sweep(host, ns, (plr_topic){0});
    return true;
}

void plan_everything(struct replicator *self)
{
    self->host->topics->each_namespace(self->host, plan_namespace, self);
}

static void forget_topic(struct replicator *self, const plr_change *change)
{
    plr_host *host = self->host;
    struct remote *remote;
    LL_FOREACH (self->remotes, remote) {
        struct link *link = link_find(remote, change->topic);
        if (link)
            link_close(link);
    }

    plr_topic_name name;
    if (host->names->parse_topic(change->name, &name, NULL) == PLR_OK)
        ledgers_sweep(host, name.ns.text, change->topic);
}

static void on_change(void *state, const plr_change *change)
{
    struct replicator *self = state;
    plr_topic_info topic = {.size = sizeof topic};
    struct remote *remote;
    switch (change->kind) {
    case PLR_TOPIC_CREATED:
    case PLR_TOPIC_CHANGED:
        if (self->host->topics->info(self->host, change->topic, &topic) == PLR_OK)
            plan_topic(self, &topic);
        break;
    case PLR_TOPIC_DELETED:
        forget_topic(self, change);
        break;
    case PLR_NAMESPACE_CREATED:
    case PLR_NAMESPACE_CHANGED:
    case PLR_NAMESPACE_DELETED:
        plan_namespace(self, change->name);
        LL_FOREACH (self->remotes, remote)
            peers_close_unused(remote);
        break;
    case PLR_CLUSTER_CHANGED:
        remotes_refresh(self);
        break;
    default:
        break;
    }
}

const plr_topic_events plan_events = {
    .size = sizeof plan_events,
    .system_topics = true,
    .on_change = on_change,
};
