#include "feed.h"

#include <inttypes.h>

static const plr_field feed_fields[] = {
    PLR_FIELD(1, struct feed, consumer),
    PLR_FIELD(2, struct feed, live_from),
    PLR_FIELD(3, struct feed, served),
    PLR_FIELD(4, struct feed, alias),
    PLR_FIELDS_END,
};

bool source_describe(plr_host *host, plr_topic topic, struct source *source)
{
    plr_topic_info info = {.size = sizeof info};
    if (host->topics->info(host, topic, &info) != PLR_OK || info.system || info.partitions)
        return false;
    source->topic = topic;
    source->tail = info.tail_entry;
    if (info.parent.id && host->topics->info(host, info.parent, &info) != PLR_OK)
        return false;
    return address_of(host, info.name, &source->buffer, &source->address);
}

static struct feed_key key_of(const struct subscription *subscription, plr_topic topic)
{
    const void *session = subscription->session;
    return (struct feed_key){subscription_is_shared(subscription) ? subscription : session, topic};
}

static struct feed *find(const struct mqtt *mqtt, struct feed_key key)
{
    struct feed *feed;
    HASH_FIND(hh, mqtt->feeds, &key, sizeof key, feed);
    return feed;
}

struct feed *feed_find(const struct session *session, plr_topic topic)
{
    return find(session->mqtt, (struct feed_key){session, topic});
}

/* NULL if out of memory. */
static struct feed *feed_new(struct session *session, struct feed_key key,
                             const struct address *address)
{
    size_t name_len = address->space.len + address->topic.len;
    struct feed *feed = calloc(1, sizeof *feed + name_len);
    if (!feed)
        return NULL;
    feed->key = key;
    feed->session = session;
    feed->space_len = (uint16_t)address->space.len;
    feed->name_len = (uint16_t)name_len;
    memcpy(feed->name, address->space.data, address->space.len);
    memcpy(feed->name + address->space.len, address->topic.data, address->topic.len);

    HASH_ADD(hh, session->mqtt->feeds, key, sizeof key, feed);
    if (!HASH_ADDED(feed)) {
        free(feed);
        return NULL;
    }
    DL_APPEND(session->feeds, feed);
    return feed;
}

static void unstall(struct feed *feed)
{
    if (feed->prev_stalled)
        DL_DELETE2(feed->session->stalled, feed, prev_stalled, next_stalled);
    feed->prev_stalled = NULL;
}

static void release(struct feed *feed)
{
    free(feed->subscriptions);
    free(feed);
}

void feeds_free(struct mqtt *mqtt)
{
    HASH_RELEASE(mqtt->feeds, release);
}

static void feed_free(struct feed *feed)
{
    struct session *session = feed->session;
    if (session->batch.feed == feed)
        batch_drop(&session->batch);
    unstall(feed);
    for (uint32_t i = 0; i < feed->subscription_count; i++)
        feed->subscriptions[i]->feed_count--;
    DL_DELETE(session->feeds, feed);
    HASH_DELETE(hh, session->mqtt->feeds, feed);
    release(feed);
}

void feed_close(struct feed *feed)
{
    plr_host *host = feed->session->mqtt->host;
    host->consumers->close(host, feed->consumer);
    feed_free(feed);
}

static uint32_t place_of(const struct feed *feed, const struct subscription *subscription)
{
    uint32_t i = 0;
    while (i < feed->subscription_count && feed->subscriptions[i] != subscription)
        i++;
    return i;
}

/* False if out of memory. */
static bool link_to(struct feed *feed, struct subscription *subscription)
{
    if (place_of(feed, subscription) < feed->subscription_count)
        return true;
    struct subscription **list =
        reallocarray(feed->subscriptions, feed->subscription_count + 1, sizeof *list);
    if (!list)
        return false;
    feed->subscriptions = list;
    list[feed->subscription_count++] = subscription;
    subscription->feed_count++;
    feed->alias = 0; /* its topic may be spelled another way now */
    return true;
}

/* Closes the feed if that was its last subscription. Returns whether it lives on. */
static bool unlink_from(struct feed *feed, struct subscription *subscription)
{
    uint32_t place = place_of(feed, subscription);
    if (place < feed->subscription_count) {
        feed->subscriptions[place] = feed->subscriptions[--feed->subscription_count];
        subscription->feed_count--;
        feed->alias = 0;
    }
    if (feed->subscription_count)
        return true;
    feed_close(feed);
    return false;
}

/* A group's is durable whoever is in it, as its members' sessions may differ in that. */
static bool is_durable(const struct subscription *subscription)
{
    return space_is_persistent(subscription->filter.address.space) &&
           (subscription->session->durable || subscription_is_shared(subscription));
}

plr_bytes feed_subscription_name(const struct subscription *subscription)
{
    const struct filter *filter = &subscription->filter;
    plr_writer *name = scratch(&subscription->session->mqtt->key);
    if (subscription_is_shared(subscription))
        plr_write_text(name, "mqtt-share/%.*s/%.*s", PLR_PRINT(filter->share),
                       PLR_PRINT(filter->address.topic));
    else if (is_durable(subscription))
        plr_write_text(name, "mqtt-%016" PRIx64, subscription->session->token);
    return written(name);
}

static plr_status open_consumer(const struct subscription *subscription,
                                plr_consumer_options *options, plr_consumer *consumer)
{
    plr_host *host = subscription->session->mqtt->host;
    options->type =
        subscription_is_shared(subscription) ? PLR_SUBSCRIBE_SHARED : PLR_SUBSCRIBE_EXCLUSIVE;
    options->subscription = feed_subscription_name(subscription);
    options->name = subscription->session->client_id;
    options->format = FORMAT_MQTT;
    options->flags = PLR_CONSUME_UNMETERED | PLR_CONSUME_PRIVATE |
                     (is_durable(subscription) ? PLR_CONSUME_DURABLE : 0);
    if (!options->subscription.data)
        return plr_fail_memory(host->error);
    return host->consumers->open(host, options, consumer);
}

static bool has_fellows(const struct subscription *subscription)
{
    const struct subscription *other;
    DL_FOREACH2 (subscription->node->subscriptions, other, next_at_node)
        if (other != subscription &&
            plr_bytes_equal(other->filter.share, subscription->filter.share))
            return true;
    return false;
}

/* There may be none to delete. Any that is missed goes at the next start. */
static void release_backlog(const struct subscription *subscription, plr_topic topic)
{
    plr_host *host = subscription->session->mqtt->host;
    if (is_durable(subscription) &&
        !(subscription_is_shared(subscription) && has_fellows(subscription)))
        host->consumers->unsubscribe(host, topic, feed_subscription_name(subscription), false);
}

static plr_status open_feed(struct subscription *subscription, const struct source *source,
                            uint64_t start, uint64_t live_from)
{
    struct session *session = subscription->session;
    plr_host *host = session->mqtt->host;
    if (listener_denies(session->client->listener, source->address.topic))
        return plr_fail(host->error, PLR_E_DENIED, "the topic is among denied_filters");
    struct feed *feed = feed_new(session, key_of(subscription, source->topic), &source->address);
    if (!feed)
        return plr_fail_memory(host->error);
    feed->live_from = feed_is_shared(feed) ? 0 : live_from;

    plr_consumer_options options = {.size = sizeof options,
                                    .client = session->client->conn,
                                    .topic = source->topic,
                                    .start = start,
                                    .data = feed};
    plr_status status = link_to(feed, subscription)
                            ? open_consumer(subscription, &options, &feed->consumer)
                            : plr_fail_memory(host->error);
    if (status != PLR_OK)
        feed_free(feed);
    return status;
}

plr_status feed_join(struct subscription *subscription, const struct source *source, uint64_t start,
                     uint64_t live_from)
{
    struct mqtt *mqtt = subscription->session->mqtt;
    struct feed *feed = find(mqtt, key_of(subscription, source->topic));
    if (feed)
        return link_to(feed, subscription) ? PLR_OK : plr_fail_memory(mqtt->host->error);

    plr_status status = open_feed(subscription, source, start, live_from);
    if (status == PLR_E_DENIED)
        release_backlog(subscription, source->topic);
    return status;
}

void feed_leave(struct subscription *subscription, const struct source *source)
{
    struct feed *feed = find(subscription->session->mqtt, key_of(subscription, source->topic));
    if (!feed || !unlink_from(feed, subscription))
        release_backlog(subscription, source->topic);
}

void feeds_forget(struct subscription *subscription)
{
    struct feed *feed = subscription->session->feeds;
    for (struct feed *next; feed && subscription->feed_count; feed = next) {
        next = feed->next;
        unlink_from(feed, subscription);
    }
}

plr_status feed_reserve(const struct subscription *subscription, const struct source *source,
                        uint64_t start)
{
    plr_host *host = subscription->session->mqtt->host;
    if (!is_durable(subscription))
        return PLR_OK;
    plr_consumer consumer;
    plr_consumer_options options = {.size = sizeof options, .topic = source->topic, .start = start};
    plr_status status = open_consumer(subscription, &options, &consumer);
    return status == PLR_OK ? host->consumers->close(host, consumer) : status;
}

void feed_stall(struct feed *feed)
{
    if (feed->prev_stalled)
        return;
    if (feed->served)
        DL_APPEND2(feed->session->stalled, feed, prev_stalled, next_stalled);
    else
        DL_PREPEND2(feed->session->stalled, feed, prev_stalled, next_stalled);
    feed->served = false;
}

void feed_wake(struct feed *feed)
{
    plr_host *host = feed->session->mqtt->host;
    unstall(feed);
    host->consumers->flow(host, feed->consumer, 0);
}

/* MQTT cannot end one subscription, so a client that loses a topic that still exists is closed. */
void feed_on_notice(void *state, plr_consumer consumer, void *data, const plr_notice *notice)
{
    (void)consumer;
    plr_host *host = ((struct mqtt *)state)->host;
    struct feed *feed = data;
    if (notice->kind != PLR_NOTICE_CLOSED)
        return;
    plr_topic_info info = {.size = sizeof info};
    if (host->topics->info(host, feed->key.topic, &info) == PLR_OK)
        client_fail(feed->session->client,
                    notice->status == PLR_E_DENIED ? REASON_NOT_AUTHORIZED : REASON_ADMINISTRATIVE,
                    notice->reason);
    feed_free(feed);
}

void feed_save(plr_writer *out, const struct feed *feed)
{
    plr_write_u64(out, feed->key.topic.id);
    plr_write_blob(out, plr_bytes_at(feed->name, feed->space_len));
    plr_write_blob(out, bytes_after(plr_bytes_at(feed->name, feed->name_len), feed->space_len));
    plr_write_u8(out, feed->prev_stalled != NULL);
    for (uint32_t i = 0; i < feed->subscription_count; i++)
        plr_write_blob(out, feed->subscriptions[i]->filter.text);
    plr_write_blob(out, PLR_NULL_BYTES);
    plr_struct_save(out, feed_fields, feed);
}

plr_status feed_restore(plr_reader *in, struct session *session, struct feed **restored)
{
    plr_host *host = session->mqtt->host;
    plr_topic topic = {plr_read_u64(in)};
    struct address address = {.space = plr_read_blob(in)};
    address.topic = plr_read_blob(in);
    bool stalled = plr_read_u8(in);

    struct feed *feed = NULL;
    for (plr_bytes text; (text = plr_read_blob(in)).data;) {
        struct subscription *subscription = subscription_find(session, text);
        if (!subscription || !address.space.len || !address.topic.len)
            break;
        if (!feed)
            feed = feed_new(session, key_of(subscription, topic), &address);
        if (!feed || !link_to(feed, subscription))
            return plr_fail_memory(host->error);
    }
    if (!feed || !session->client)
        return plr_fail(host->error, PLR_E_INVALID, "a saved feed has no subscription or client");

    PLR_TRY(plr_struct_restore(in, feed_fields, feed, host->error));
    if (stalled)
        feed_stall(feed);
    *restored = feed;
    return host->set_data(host, feed->consumer.id, feed);
}
