#include "changes.h"

#include "feed.h"
#include "stored.h"

/* A host subscription that some session needs. */
struct claim {
    UT_hash_handle hh; /* by `name` */
    uint8_t name[];
};

/* One topic, on its way round the subscriptions that match it. */
struct round {
    struct mqtt *mqtt;
    struct source source;
    plr_status (*visit)(struct round *round, struct subscription *subscription);
    struct claim *claims;
};

struct recovery {
    struct mqtt *mqtt;
    bool complete; /* every stored session was loaded */
};

static plr_status visit_node(void *context, const struct node *node)
{
    struct round *round = context;
    struct subscription *subscription;
    DL_FOREACH2 (node->subscriptions, subscription, next_at_node)
        PLR_TRY(round->visit(round, subscription));
    return PLR_OK;
}

static plr_status run_round(struct round *round, plr_topic topic)
{
    struct mqtt *mqtt = round->mqtt;
    if (!mqtt->subscriptions || !source_describe(mqtt->host, topic, &round->source))
        return PLR_OK;
    return tree_each_filter(mqtt, &round->source.address, visit_node, round);
}

static void reserve(const struct subscription *subscription, const struct source *source)
{
    plr_host *host = subscription->session->mqtt->host;
    if (subscription->trusted && feed_reserve(subscription, source, PLR_EARLIEST) != PLR_OK)
        host->log(host, PLR_LOG_WARNING, "cannot keep messages for client %.*s: %s",
                  PLR_PRINT(subscription->session->client_id), host->error->reason);
}

/* A client that cannot have what it subscribed to is closed, as it has no other way to learn. */
static void join(struct subscription *subscription, const struct source *source, uint64_t start)
{
    plr_status status = feed_join(subscription, source, start, start);
    if (status != PLR_OK && status != PLR_E_DENIED)
        client_fail_with(subscription->session->client, status);
}

static plr_status greet_topic(struct round *round, struct subscription *subscription)
{
    const struct source *source = &round->source;
    if (subscription->session->client)
        join(subscription, source, PLR_EARLIEST);
    else
        reserve(subscription, source);
    if (source->topic.id > subscription->seen)
        subscription->seen = source->topic.id;
    return PLR_OK;
}

/* It may have gained a grant. */
static plr_status retry_topic(struct round *round, struct subscription *subscription)
{
    if (subscription->session->client && !subscription->trusted)
        join(subscription, &round->source, round->source.tail);
    return PLR_OK;
}

static void review_topic(struct mqtt *mqtt, plr_topic topic)
{
    plr_host *host = mqtt->host;
    plr_topic part;
    for (uint32_t i = 0; host->topics->partition(host, topic, i, &part) == PLR_OK; i++)
        run_round(&(struct round){mqtt, .visit = retry_topic}, part);
}

static void review_namespace(struct mqtt *mqtt, plr_bytes ns)
{
    for (struct subscription *each = mqtt->subscriptions; each; each = each->hh.next) {
        struct client *client = each->session->client;
        if (!client || !plr_bytes_equal(space_namespace(each->filter.address.space), ns))
            continue;
        plr_status status = subscription_review(each);
        if (status != PLR_OK)
            client_fail_with(client, status);
    }
}

/* Should the tree have no room for a topic, it lists them all again when next asked. */
static void update_tree(struct mqtt *mqtt, const plr_change *change)
{
    struct name buffer;
    struct address address;
    if (!mqtt->nodes || !address_of(mqtt->host, change->name, &buffer, &address))
        return;
    if (change->kind == PLR_TOPIC_CREATED)
        tree_add_topic(mqtt, &address, change->topic);
    else
        tree_remove_topic(mqtt, &address, change->topic);
}

static void on_change(void *state, const plr_change *change)
{
    struct mqtt *mqtt = state;
    switch (change->kind) {
    case PLR_TOPIC_CREATED:
        update_tree(mqtt, change);
        run_round(&(struct round){mqtt, .visit = greet_topic}, change->topic);
        break;
    case PLR_TOPIC_CHANGED:
        review_topic(mqtt, change->topic);
        break;
    case PLR_TOPIC_DELETED:
        update_tree(mqtt, change);
        break;
    case PLR_NAMESPACE_CREATED:
        subscriptions_hold_topics(mqtt, change->name);
        break;
    case PLR_NAMESPACE_CHANGED:
        review_namespace(mqtt, change->name);
        break;
    case PLR_NAMESPACE_DELETED:
        sessions_evict(mqtt, change->name);
        break;
    default:
        break;
    }
}

const plr_topic_events change_events = {.size = sizeof change_events, .on_change = on_change};

static bool is_claimed(const struct round *round, plr_bytes name)
{
    struct claim *claim;
    HASH_FIND(hh, round->claims, name.data, name.len, claim);
    return claim != NULL;
}

static plr_status claim_topic(struct round *round, struct subscription *subscription)
{
    plr_error *error = round->mqtt->host->error;
    if (round->source.topic.id > subscription->seen)
        reserve(subscription, &round->source);

    plr_bytes name = feed_subscription_name(subscription);
    struct claim *claim = name.data ? malloc(sizeof *claim + name.len) : NULL;
    if (!claim)
        return plr_fail_memory(error);
    memcpy(claim->name, name.data, name.len);
    HASH_ADD_KEYPTR(hh, round->claims, claim->name, name.len, claim);
    if (HASH_ADDED(claim))
        return PLR_OK;
    free(claim);
    return plr_fail_memory(error);
}

static bool drop_unclaimed(void *context, plr_bytes name)
{
    const struct round *round = context;
    plr_host *host = round->mqtt->host;
    if (!is_claimed(round, name))
        host->consumers->unsubscribe(host, round->source.topic, name, false);
    return true;
}

/* A crash leaves behind the host subscriptions of groups whose members were not durable. */
static bool recover_topic(void *context, const plr_topic_info *topic)
{
    const struct recovery *recovery = context;
    plr_host *host = recovery->mqtt->host;
    struct round round = {recovery->mqtt, .source.topic = topic->topic, .visit = claim_topic};
    if (run_round(&round, topic->topic) == PLR_OK && recovery->complete)
        host->consumers->each_private(host, topic->topic, drop_unclaimed, &round);

    struct claim *claim, *next;
    HASH_ITER (hh, round.claims, claim, next) {
        HASH_DELETE(hh, round.claims, claim);
        free(claim);
    }
    return true;
}

static bool load_namespace(void *context, plr_bytes ns)
{
    struct recovery *recovery = context;
    recovery->complete &= stored_load(recovery->mqtt, ns);
    return true;
}

static bool recover_namespace(void *context, plr_bytes ns)
{
    const struct recovery *recovery = context;
    plr_host *host = recovery->mqtt->host;
    host->topics->each(host, PLR_SELF, ns, 0, recover_topic, context);
    if (recovery->complete)
        subscriptions_hold_topics(recovery->mqtt, ns);
    return true;
}

void changes_recover(struct mqtt *mqtt)
{
    plr_host *host = mqtt->host;
    struct recovery recovery = {mqtt, true};
    host->topics->each_namespace(host, load_namespace, &recovery);
    host->topics->each_namespace(host, recover_namespace, &recovery);

    struct session *session, *next;
    HASH_ITER (hh, mqtt->sessions, session, next)
        session_schedule(session);
}
