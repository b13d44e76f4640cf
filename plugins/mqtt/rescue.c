#include "rescue.h"

#include "stored.h"

enum { RETRY_MS = 250 };

static void retry_later(struct mqtt *mqtt)
{
    plr_host *host = mqtt->host;
    plr_timer_options options = {.size = sizeof options, .delay_ms = RETRY_MS, .tag = TIMER_RESCUE};
    if (!mqtt->rescue_timer.id &&
        host->tasks->start_timer(host, &options, &mqtt->rescue_timer) != PLR_OK)
        host->log(host, PLR_LOG_WARNING, "cannot store messages in flight: %s",
                  host->error->reason);
}

/* Asks to be told if what has been put so far fails. */
static plr_status watch_writes(struct mqtt *mqtt)
{
    plr_host *host = mqtt->host;
    if (!mqtt->rescuer.id)
        PLR_TRY(host->producers->open(host, PLR_OPTIONS(plr_producer_options, .client = PLR_SELF),
                                      &mqtt->rescuer));
    return host->producers->append(host, mqtt->rescuer, PLR_OPTIONS(plr_append, .quiet = true));
}

/* One that is in the map may still be on its way to the disk, so it is watched too. */
static plr_status put_sole_copies(struct session *session)
{
    bool any = false;
    for (const struct parcel *each = session->outbox.parcels; each; each = each->hh.next) {
        if (each->awaits != PUBREC || each->origin.topic.id)
            continue;
        any = true;
        if (!stored_has_parcel(session, each))
            PLR_TRY(stored_put_parcel(session, each));
    }
    return any ? watch_writes(session->mqtt) : PLR_OK;
}

void rescue_session(struct session *session)
{
    if (session->durable && put_sole_copies(session) != PLR_OK)
        retry_later(session->mqtt);
}

void rescue_all(struct mqtt *mqtt)
{
    for (struct session *session = mqtt->sessions; session; session = session->hh.next)
        rescue_session(session);
}

void rescue_on_failure(struct mqtt *mqtt)
{
    mqtt->host->producers->close(mqtt->host, mqtt->rescuer);
    mqtt->rescuer.id = 0;
    retry_later(mqtt);
}

void rescue_on_timer(struct mqtt *mqtt)
{
    mqtt->rescue_timer.id = 0;
    rescue_all(mqtt);
}
