/* A link's life: its cursor, its attempts, and the rests between them. */
#include "replicator.h"

#include <inttypes.h>
#include <stdlib.h>

enum { FIRST_REST_MS = 50, DOUBLINGS_MAX = 20 };

struct link *link_new(struct remote *remote, plr_topic topic)
{
    struct link *link = calloc(1, sizeof *link);
    if (!link)
        return NULL;
    link->remote = remote;
    link->topic = topic;
    link->creation.kind = CHANNEL_CREATION;
    HASH_ADD(by_topic, remote->links, topic, sizeof topic, link);
    if (link->by_topic.tbl)
        return link;
    free(link);
    return NULL;
}

struct link *link_find(const struct remote *remote, plr_topic topic)
{
    struct link *link;
    HASH_FIND(by_topic, remote->links, &topic, sizeof topic, link);
    return link;
}

void link_free(struct link *link)
{
    HASH_DELETE(by_topic, link->remote->links, link);
    plr_writer_free(&link->schemas);
    free(link->last_error);
    free(link);
}

plr_status link_topic(const struct link *link, plr_topic_info *topic)
{
    *topic = (plr_topic_info){.size = sizeof *topic};
    return host_of(link)->topics->info(host_of(link), link->topic, topic);
}

plr_status link_expect(const struct link *link, enum link_phase phase)
{
    if (link->phase == phase)
        return PLR_OK;
    return plr_fail(host_of(link)->error, PLR_E_INVALID, "the broker answered what was not asked");
}

plr_status link_refused(const struct link *link, const char *what, const char *reason)
{
    plr_topic_info topic;
    PLR_TRY(link_topic(link, &topic));
    return plr_fail(host_of(link)->error, PLR_E_DENIED, "%.*s: %s was refused: %s",
                    topic.name.len < 200 ? (int)topic.name.len : 200, topic.name.data, what,
                    reason ? reason : "no reason given");
}

static void stop_timer(struct link *link)
{
    if (link->timer.id)
        host_of(link)->tasks->stop_timer(host_of(link), link->timer);
    link->timer.id = 0;
}

static plr_status start_timer(struct link *link, int64_t ms)
{
    plr_host *host = host_of(link);
    return host->tasks->start_timer(
        host, PLR_OPTIONS(plr_timer_options, .delay_ms = (uint64_t)ms, .data = link), &link->timer);
}

plr_status link_enter(struct link *link, enum link_phase phase)
{
    stop_timer(link);
    link->phase = phase;
    report_link(link);
    return phase == LINK_SENDING ? PLR_OK : start_timer(link, link->remote->replicator->timeout_ms);
}

/* Undoes the attempt under way. */
static void withdraw(struct link *link)
{
    plr_host *host = host_of(link);
    if (link->phase >= LINK_OPENING && link->peer && link->peer->ready) {
        PulsarRequestOn close = PULSAR_REQUEST_ON__INIT;
        close.request_id = (int64_t)(close.id = link->attempt);
        peer_send(link->peer, PULSAR_COMMAND__CLOSE_PRODUCER, &close.base, 0);
    }
    if (link->in_flight && link->consumer.id)
        host->consumers->redeliver(host, link->consumer, NULL, 0);
    peer_leave(link);
    channel_close(host, &link->creation);
    stop_timer(link);
    plr_writer_reset(&link->schemas);
    link->phase = LINK_RESTING;
}

void link_close(struct link *link)
{
    withdraw(link);
    if (link->consumer.id)
        host_of(link)->consumers->close(host_of(link), link->consumer);
    link_free(link);
}

/* A new cursor starts at the oldest entry kept. The receiver drops any that it has had before. */
plr_status link_open_cursor(struct link *link)
{
    plr_host *host = host_of(link);
    uint32_t flags = PLR_CONSUME_PRIVATE | PLR_CONSUME_UNMETERED | PLR_CONSUME_REPLICATOR |
                     (link->persistent ? PLR_CONSUME_DURABLE : 0);
    return host->consumers->open(host,
                                 PLR_OPTIONS(plr_consumer_options, .topic = link->topic,
                                             .subscription = plr_bytes_of(link->remote->cursor),
                                             .name = plr_bytes_of(link->remote->producer),
                                             .start = PLR_EARLIEST, .flags = flags,
                                             .format = PULSAR_FORMAT, .data = link),
                                 &link->consumer);
}

static plr_status begin(struct link *link)
{
    link->attempt = ++link->remote->replicator->attempts;
    if (!link->consumer.id)
        PLR_TRY(link_open_cursor(link));
    return link->persistent && !link->numbered ? ledgers_begin(link) : approach_begin(link);
}

void link_restart(struct link *link)
{
    withdraw(link);
    link_check(link, begin(link));
}

/* Rests end on multiples of their length, so that links wake together and share one try at
 * connecting. */
void link_rest(struct link *link)
{
    plr_host *host = host_of(link);
    withdraw(link);
    report_link(link);

    int64_t ms = (int64_t)FIRST_REST_MS << link->rests;
    if (ms > link->remote->replicator->max_rest_ms)
        ms = link->remote->replicator->max_rest_ms;
    link->rests += link->rests < DOUBLINGS_MAX;
    if (start_timer(link, ms - host->tasks->now(host) % ms) != PLR_OK)
        host->log(host, PLR_LOG_ERROR,
                  "a link to %s has stopped until the plugin is loaded again: %s",
                  link->remote->name, host->error->reason);
}

/* The reason may come from the peer, and goes into JSON. */
static void make_printable(char *text)
{
    if (plr_bytes_are_utf8(plr_bytes_of(text)))
        return;
    for (; *text; text++)
        if ((unsigned char)*text > '~')
            *text = '?';
}

void link_fail(struct link *link)
{
    plr_host *host = host_of(link);
    plr_error cause = *host->error;
    make_printable(cause.reason);
    if (!link->last_error || strcmp(link->last_error, cause.reason) != 0 || !link->rests)
        remote_warn(link->remote, cause.reason);
    free(link->last_error);
    link->last_error = strdup(cause.reason);
    link->last_error_at = host->tasks->now(host);
    link->failures++;
    link_rest(link);
}

void link_check(struct link *link, plr_status status)
{
    if (status != PLR_OK)
        link_fail(link);
}

void link_on_timer(void *state, plr_timer timer, void *data, uint64_t tag)
{
    const struct replicator *self = state;
    struct link *link = data;
    (void)timer, (void)tag;
    link->timer.id = 0;
    if (link->phase == LINK_RESTING)
        link_restart(link);
    else
        link_check(link, plr_fail(self->host->error, PLR_E_TIMEOUT, "no answer in %" PRId64 " ms",
                                  self->timeout_ms));
}

/* The topic was unloaded or deleted, or the cursor was moved. If the link is to end, plan.c hears
 * of that before the rest is over. */
void link_on_notice(void *state, plr_consumer consumer, void *data, const plr_notice *notice)
{
    struct link *link = data;
    (void)state, (void)consumer;
    if (notice->kind != PLR_NOTICE_CLOSED)
        return;
    link->consumer.id = 0;
    link_rest(link);
}
