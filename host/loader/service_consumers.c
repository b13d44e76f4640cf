#include "broker/subscription.h"
#include "loader/client.h"

struct consumer_handle {
    struct handle handle;
    struct consumer *consumer;
    struct client *client; /* or NULL */
};

static void consumer_end(struct handle *handle)
{
    consumer_close(((struct consumer_handle *)handle)->consumer);
}

static const struct handle_kind consumer_kind = {
    .name = "consumer",
    .size = sizeof(struct consumer_handle),
    .tally = TALLY_CONSUMERS,
    .end = consumer_end,
};

static plr_status on_deliver(void *user, const plr_delivery *delivery)
{
    struct consumer_handle *own = user;
    if (own->client && (own->client->ousted || conn_is_congested(own->client->conn))) {
        handle_move(&own->handle, &own->client->held);
        return PLR_E_AGAIN;
    }
    struct generation *generation = own->handle.plugin->active;
    plr_status status = PLR_E_AGAIN;
    if (generation->code.consumers.on_deliver)
        IN_PLUGIN(generation, "consumers.on_deliver",
                  status = generation->code.consumers.on_deliver(
                      generation->state, (plr_consumer){own->handle.id},
                      own->handle.data[generation->side], delivery));
    return status;
}

void consumers_resume(struct client *client)
{
    /* The first may fill the output alone, so they take turns at being first. */
    if (client->held)
        handle_move(client->held, &client->held);
    while (client->held) {
        struct consumer_handle *own = (struct consumer_handle *)client->held;
        handle_move(&own->handle, &client->children);
        consumer_flow(own->consumer, 0, NULL);
    }
}

static void on_notice(void *user, const plr_notice *notice)
{
    struct handle handle = *(struct handle *)user;
    if (notice->kind == PLR_NOTICE_CLOSED)
        handle_free(user);
    NOTIFY(handle.plugin, consumers.on_notice, (plr_consumer){handle.id}, handle_data(&handle),
           notice);
}

static bool on_key_slot(void *user, plr_bytes key, uint16_t *slot)
{
    struct generation *generation = ((struct handle *)user)->plugin->active;
    if (!generation->code.consumers.key_slot)
        return false;
    IN_PLUGIN(generation, "consumers.key_slot", *slot = generation->code.consumers.key_slot(key));
    return true;
}

static const struct consumer_events events = {
    .deliver = on_deliver,
    .notice = on_notice,
    .key_slot = on_key_slot,
};

static plr_status consumers_open(plr_host *host, const plr_consumer_options *options,
                                 plr_consumer *consumer)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ACTIVE));
    PLR_TRY(CHECK_CALLBACK(host, consumers.on_deliver));
    options = SIZED_IN(plr_consumer_options, options, host->error);
    if (!options)
        return PLR_E_INVALID;
    struct party party;
    PLR_TRY(party_find(host, options->client, &party));

    struct consumer_handle *own =
        handle_new(generation_of(host), &consumer_kind, party.children, options->data);
    if (!own)
        return host->error->status;
    own->client = party.client;
    plr_status status = consumer_open(broker_of(host), party.actor, options, &events, own,
                                      &own->consumer, host->error);
    if (status == PLR_OK)
        consumer->id = own->handle.id;
    else
        handle_free(&own->handle);
    return status;
}

static plr_status consumers_flow(plr_host *host, plr_consumer consumer, uint32_t permits)
{
    struct consumer_handle *own = CHECK_HANDLE(host, PHASE_ACTIVE, &consumer_kind, consumer.id);
    return own ? consumer_flow(own->consumer, permits, host->error) : host->error->status;
}

static plr_status consumers_ack(plr_host *host, plr_consumer consumer, uint64_t entry,
                                plr_bytes keep)
{
    struct consumer_handle *own = CHECK_HANDLE(host, PHASE_ACTIVE, &consumer_kind, consumer.id);
    return own ? consumer_ack(own->consumer, entry, keep, host->error) : host->error->status;
}

static plr_status consumers_ack_before(plr_host *host, plr_consumer consumer, uint64_t entry)
{
    struct consumer_handle *own = CHECK_HANDLE(host, PHASE_ACTIVE, &consumer_kind, consumer.id);
    return own ? consumer_ack_before(own->consumer, entry, host->error) : host->error->status;
}

static plr_status consumers_redeliver(plr_host *host, plr_consumer consumer,
                                      const uint64_t *entries, size_t count)
{
    struct consumer_handle *own = CHECK_HANDLE(host, PHASE_ACTIVE, &consumer_kind, consumer.id);
    return own ? consumer_redeliver(own->consumer, entries, count, host->error)
               : host->error->status;
}

static plr_status consumers_seek(plr_host *host, plr_consumer consumer, uint64_t entry,
                                 plr_bytes wanted)
{
    struct consumer_handle *own = CHECK_HANDLE(host, PHASE_ACTIVE, &consumer_kind, consumer.id);
    if (!own)
        return host->error->status;
    PLR_TRY(consumer_seek(own->consumer, entry, wanted, host->error));
    handle_free(&own->handle);
    return PLR_OK;
}

static plr_status consumers_info(plr_host *host, plr_consumer consumer, plr_consumer_info *info)
{
    struct consumer_handle *own = CHECK_HANDLE(host, PHASE_ANY, &consumer_kind, consumer.id);
    if (!own)
        return host->error->status;
    plr_consumer_info full = {.size = sizeof full};
    PLR_TRY(consumer_describe(own->consumer, &full, host->error));
    return SIZED_OUT(plr_consumer_info, info, &full, host->error);
}

static plr_status consumers_close(plr_host *host, plr_consumer consumer)
{
    struct handle *handle = CHECK_HANDLE(host, PHASE_ACTIVE, &consumer_kind, consumer.id);
    if (!handle)
        return host->error->status;
    handle_close(handle);
    return PLR_OK;
}

static plr_status consumers_unsubscribe(plr_host *host, plr_topic id, plr_bytes name, bool force)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ACTIVE));
    const struct plugin *plugin = plugin_of(host);
    struct topic *topic;
    struct subscription *subscription;
    PLR_TRY(topic_require(broker_of(host), id, &topic, host->error));
    PLR_TRY(subscription_find(topic, name, &subscription, host->error));
    if (!subscription->owner)
        PLR_TRY(access_check_topic(&plugin->actor, PLR_ACTION_CONSUME, topic, host->error));
    else if (strcmp(subscription->owner, plugin->name) != 0)
        return plr_fail(host->error, PLR_E_DENIED, "the subscription is private to plugin %s",
                        subscription->owner);
    return subscription_delete(subscription, force, host->error);
}

static plr_status consumers_each_private(plr_host *host, plr_topic id, plr_name_visitor visit,
                                         void *context)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ANY));
    struct topic *topic;
    PLR_TRY(topic_require(broker_of(host), id, &topic, host->error));
    struct subscription *subscription, *next;
    DL_FOREACH_SAFE (topic->subscriptions, subscription, next) {
        bool own = subscription->owner && !strcmp(subscription->owner, plugin_of(host)->name);
        if (own && subscription->name[0] && !visit(context, plr_bytes_of(subscription->name)))
            break;
    }
    return PLR_OK;
}

char **consumer_details(struct handle *handle)
{
    struct consumer_handle *own = (struct consumer_handle *)handle;
    return handle->kind == &consumer_kind ? &own->consumer->details : NULL;
}

const plr_consumer_service consumer_service = {
    .size = sizeof consumer_service,
    .open = consumers_open,
    .flow = consumers_flow,
    .ack = consumers_ack,
    .ack_before = consumers_ack_before,
    .redeliver = consumers_redeliver,
    .seek = consumers_seek,
    .info = consumers_info,
    .close = consumers_close,
    .unsubscribe = consumers_unsubscribe,
    .each_private = consumers_each_private,
};
