#include "subscription.h"

#include "feed.h"
#include "retained.h"
#include "stored.h"

#define SHARE_PREFIX plr_bytes_of("$share/")

/* It leaves room for the rest of a host subscription's name. */
enum { FILTER_MAX = 4000 };

/* One pass over the topics that a subscription matches. */
struct pass {
    struct subscription *subscription;
    plr_status (*visit)(struct pass *pass, const struct source *source);
    uint64_t newest;
    bool allowed; /* one of them could be read */
};

bool filter_split(plr_bytes text, plr_bytes *share, plr_bytes *rest)
{
    *share = PLR_NULL_BYTES;
    *rest = text;
    if (plr_bytes_start_with(text, SHARE_PREFIX)) {
        *rest = bytes_after(text, SHARE_PREFIX.len);
        *share = level_take(rest);
        if (!topic_is_valid(*share))
            return false;
    }
    return filter_is_valid(*rest);
}

plr_status filter_parse(const struct session *session, plr_bytes text, struct filter *filter)
{
    plr_host *host = session->mqtt->host;
    plr_bytes rest;
    filter->text = text;
    if (text.len > FILTER_MAX || !filter_split(text, &filter->share, &rest))
        return plr_fail(host->error, PLR_E_INVALID, "a filter is malformed, or over %d bytes",
                        FILTER_MAX);
    return address_parse(host, session->space, rest, &filter->address);
}

static size_t write_key(uint8_t *key, const struct session *session, plr_bytes text)
{
    memcpy(key, &session->token, sizeof session->token);
    memcpy(key + sizeof session->token, text.data, text.len);
    return sizeof session->token + text.len;
}

struct subscription *subscription_find(const struct session *session, plr_bytes text)
{
    if (!text.len || text.len > FILTER_MAX)
        return NULL;
    uint8_t key[sizeof session->token + FILTER_MAX];
    size_t len = write_key(key, session, text);
    struct subscription *subscription;
    HASH_FIND(hh, session->mqtt->subscriptions, key, len, subscription);
    return subscription;
}

/* The root whose `holders` count it, if any does. */
static struct node *held_root(const struct subscription *subscription)
{
    const struct session *session = subscription->session;
    plr_bytes space = subscription->filter.address.space;
    return session->durable && space_is_persistent(space) ? tree_root(session->mqtt, space) : NULL;
}

static plr_status enlist(struct subscription *subscription, plr_bytes text)
{
    struct session *session = subscription->session;
    struct mqtt *mqtt = session->mqtt;
    size_t key_len = write_key(subscription->key, session, text);
    text.data = subscription->key + key_len - text.len;
    PLR_TRY(filter_parse(session, text, &subscription->filter));

    struct node *node = subscription->node = tree_add(mqtt, &subscription->filter.address);
    if (node)
        HASH_ADD_KEYPTR(hh, mqtt->subscriptions, subscription->key, key_len, subscription);
    if (!HASH_ADDED(subscription)) {
        tree_prune(mqtt, node);
        return plr_fail_memory(mqtt->host->error);
    }
    DL_APPEND2(node->subscriptions, subscription, prev_at_node, next_at_node);
    DL_APPEND(session->subscriptions, subscription);
    session->subscription_count++;
    struct node *root = held_root(subscription);
    if (root)
        root->holders++;
    return PLR_OK;
}

plr_status subscription_new(struct session *session, plr_bytes text, struct subscription **made)
{
    plr_error *error = session->mqtt->host->error;
    if (!text.len)
        return plr_fail(error, PLR_E_INVALID, "a filter is empty");

    struct subscription *subscription =
        calloc(1, sizeof *subscription + sizeof session->token + text.len);
    if (!subscription)
        return plr_fail_memory(error);
    subscription->session = session;
    plr_status status = enlist(subscription, text);
    if (status == PLR_OK)
        *made = subscription;
    else
        free(subscription);
    return status;
}

static void release(struct subscription *subscription)
{
    plr_writer_free(&subscription->replay);
    free(subscription);
}

void subscriptions_free(struct mqtt *mqtt)
{
    HASH_RELEASE(mqtt->subscriptions, release);
}

void subscription_free(struct subscription *subscription)
{
    struct session *session = subscription->session;
    struct node *root = held_root(subscription);
    if (root)
        root->holders--;
    retained_cancel(subscription);
    session->subscription_count--;
    DL_DELETE(session->subscriptions, subscription);
    DL_DELETE2(subscription->node->subscriptions, subscription, prev_at_node, next_at_node);
    tree_prune(session->mqtt, subscription->node);
    HASH_DELETE(hh, session->mqtt->subscriptions, subscription);
    release(subscription);
}

static plr_status visit_parts(void *context, plr_topic topic)
{
    struct pass *pass = context;
    plr_host *host = pass->subscription->session->mqtt->host;
    struct source source;
    plr_topic part;
    for (uint32_t i = 0; host->topics->partition(host, topic, i, &part) == PLR_OK; i++)
        if (source_describe(host, part, &source))
            PLR_TRY(pass->visit(pass, &source));
    return PLR_OK;
}

static plr_status run_pass(struct pass *pass)
{
    const struct subscription *subscription = pass->subscription;
    return tree_each_topic(subscription->session->mqtt, &subscription->filter.address, visit_parts,
                           pass);
}

static plr_status join(struct pass *pass, const struct source *source)
{
    struct subscription *subscription = pass->subscription;
    if (source->topic.id > pass->newest)
        pass->newest = source->topic.id;
    bool is_new = subscription->trusted && source->topic.id > subscription->seen;
    plr_status status =
        feed_join(subscription, source, is_new ? PLR_EARLIEST : source->tail, source->tail);
    pass->allowed |= status == PLR_OK;
    return status == PLR_E_DENIED ? PLR_OK : status;
}

static plr_status check_filter(const struct subscription *subscription)
{
    const struct client *client = subscription->session->client;
    const struct address *address = &subscription->filter.address;
    plr_host *host = client->mqtt->host;
    if (!has_wildcards(address->topic))
        return address_check(host, client->conn, PLR_ACTION_CONSUME, address);
    return host->access->check_namespace(host, client->conn, PLR_ACTION_CONSUME,
                                         space_namespace(address->space));
}

/* `*verdict` is PLR_OK if the client may read all or some of what the filter matches. */
static plr_status open_feeds(struct subscription *subscription, plr_status *verdict)
{
    struct pass pass = {subscription, join, subscription->seen, false};
    PLR_TRY(run_pass(&pass));
    plr_status status = check_filter(subscription);
    subscription->seen = pass.newest;
    subscription->trusted = status == PLR_OK;
    *verdict = pass.allowed ? PLR_OK : status;
    return PLR_OK;
}

plr_status subscription_start(struct subscription *subscription)
{
    struct session *session = subscription->session;
    plr_bytes space = subscription->filter.address.space;
    plr_status verdict;
    PLR_TRY(open_feeds(subscription, &verdict));
    PLR_TRY(verdict);
    PLR_TRY(space_check_exists(session->mqtt->host, space));
    if (!session->durable)
        return PLR_OK;

    const struct node *root = held_root(subscription);
    if (root && root->holders == 1)
        PLR_TRY(subscriptions_hold_topics(session->mqtt, space_namespace(space)));
    return stored_put_subscription(subscription);
}

plr_status subscription_refresh(struct subscription *subscription)
{
    bool trusted = subscription->trusted;
    uint64_t seen = subscription->seen;
    plr_status verdict;
    PLR_TRY(open_feeds(subscription, &verdict));
    bool changed = trusted != subscription->trusted || seen != subscription->seen;
    return changed && subscription->session->durable ? stored_put_subscription(subscription)
                                                     : PLR_OK;
}

plr_status subscription_review(struct subscription *subscription)
{
    bool trusted = check_filter(subscription) == PLR_OK;
    return trusted == subscription->trusted ? PLR_OK : subscription_refresh(subscription);
}

static plr_status leave(struct pass *pass, const struct source *source)
{
    feed_leave(pass->subscription, source);
    return PLR_OK;
}

void subscription_end(struct subscription *subscription)
{
    struct session *session = subscription->session;
    if (session->feeds || session->durable || subscription_is_shared(subscription))
        run_pass(&(struct pass){.subscription = subscription, .visit = leave});
    feeds_forget(subscription);
    if (session->durable)
        stored_delete_subscription(subscription);

    plr_host *host = session->mqtt->host;
    const struct node *root = held_root(subscription);
    if (root && root->holders == 1)
        host->topics->hold_new_topics(host, space_namespace(subscription->filter.address.space),
                                      false);
    subscription_free(subscription);
}

plr_status subscriptions_hold_topics(struct mqtt *mqtt, plr_bytes ns)
{
    plr_host *host = mqtt->host;
    plr_write_text(scratch(&mqtt->lookup), "persistent://%.*s/", PLR_PRINT(ns));
    if (mqtt->lookup.failed)
        return plr_fail_memory(host->error);
    const struct node *root = tree_root(mqtt, written(&mqtt->lookup));
    return host->topics->hold_new_topics(host, ns, root && root->holders);
}
