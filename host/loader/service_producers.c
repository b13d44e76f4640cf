#include "broker/producer.h"
#include "loader/client.h"

struct producer_handle {
    struct handle handle;
    struct producer *producer;
};

static void producer_end(struct handle *handle)
{
    producer_close(((struct producer_handle *)handle)->producer);
}

static const struct handle_kind producer_kind = {
    .name = "producer",
    .size = sizeof(struct producer_handle),
    .tally = TALLY_PRODUCERS,
    .end = producer_end,
};

static void on_appended(void *user, const plr_append_result *result)
{
    const struct handle *handle = user;
    NOTIFY(handle->plugin, producers.on_appended, (plr_producer){handle->id}, handle_data(handle),
           result);
}

static void on_notice(void *user, const plr_notice *notice)
{
    struct handle handle = *(struct handle *)user;
    if (notice->kind == PLR_NOTICE_CLOSED)
        handle_free(user);
    NOTIFY(handle.plugin, producers.on_notice, (plr_producer){handle.id}, handle_data(&handle),
           notice);
}

static const struct producer_events events = {.appended = on_appended, .notice = on_notice};

static plr_status producers_open(plr_host *host, const plr_producer_options *options,
                                 plr_producer *producer)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ACTIVE));
    PLR_TRY(CHECK_CALLBACK(host, producers.on_appended));
    options = SIZED_IN(plr_producer_options, options, host->error);
    if (!options)
        return PLR_E_INVALID;
    struct party party;
    PLR_TRY(party_find(host, options->client, &party));

    struct producer_handle *own =
        handle_new(generation_of(host), &producer_kind, party.children, options->data);
    if (!own)
        return host->error->status;
    plr_status status = producer_open(broker_of(host), party.actor, options, &events, own,
                                      &own->producer, host->error);
    if (status == PLR_OK)
        producer->id = own->handle.id;
    else
        handle_free(&own->handle);
    return status;
}

static plr_status producers_append(plr_host *host, plr_producer producer, const plr_append *append)
{
    struct producer_handle *own = CHECK_HANDLE(host, PHASE_ACTIVE, &producer_kind, producer.id);
    if (!own)
        return host->error->status;
    append = SIZED_IN(plr_append, append, host->error);
    if (!append)
        return PLR_E_INVALID;
    if (!append->entry || append->entry->size == sizeof(plr_entry))
        return producer_append(own->producer, append, host->error);

    plr_append widened = *append;
    widened.entry = SIZED_IN(plr_entry, append->entry, host->error);
    return widened.entry ? producer_append(own->producer, &widened, host->error) : PLR_E_INVALID;
}

static plr_status producers_info(plr_host *host, plr_producer producer, plr_producer_info *info)
{
    struct producer_handle *own = CHECK_HANDLE(host, PHASE_ANY, &producer_kind, producer.id);
    if (!own)
        return host->error->status;
    plr_producer_info full = {.size = sizeof full};
    producer_describe(own->producer, &full);
    return SIZED_OUT(plr_producer_info, info, &full, host->error);
}

static plr_status producers_close(plr_host *host, plr_producer producer)
{
    struct handle *handle = CHECK_HANDLE(host, PHASE_ACTIVE, &producer_kind, producer.id);
    if (!handle)
        return host->error->status;
    handle_close(handle);
    return PLR_OK;
}

char **producer_details(struct handle *handle)
{
    struct producer_handle *own = (struct producer_handle *)handle;
    return handle->kind == &producer_kind ? &own->producer->details : NULL;
}

const plr_producer_service producer_service = {
    .size = sizeof producer_service,
    .open = producers_open,
    .append = producers_append,
    .info = producers_info,
    .close = producers_close,
};
