#include "broker/upkeep.h"

#include "broker/compaction.h"
#include "broker/decode.h"
#include "broker/fetch.h"
#include "broker/journal.h"
#include "broker/keyed.h"
#include "broker/subscription.h"

enum { SLICE_TOPICS = 2048, SLICE_MS = 10, MAX_PAUSED = 64 };

/* One topic's upkeep: a series of steps, each of which may need to find a place in the topic. */
struct visit {
    struct visit *prev, *next;
    struct topic *topic;
    struct fetch *fetch;
    size_t step;
    int64_t now;
    plr_status quota;
    uint64_t cut; /* retention would remove what is before this entry */
};

/* The first entry whose field `by` is at least `from`. */
struct place {
    plr_store_key by;
    uint64_t from;
};

/* These two say where a limit falls, or return false for no limit. */

static bool within_age(const struct visit *visit, int64_t ms, struct place *place)
{
    *place = (struct place){PLR_STORE_BY_APPENDED_AT, (uint64_t)(visit->now - ms + 1)};
    return ms >= 0 && ms < visit->now;
}

static bool within_size(const struct visit *visit, int64_t bytes, struct place *place)
{
    uint64_t end = visit->topic->end.position;
    *place = (struct place){PLR_STORE_BY_POSITION, end - (uint64_t)bytes};
    return bytes >= 0 && (uint64_t)bytes < end;
}

static bool has_backlog(const struct topic *topic)
{
    return topic_first_needed(topic) < topic->end.entry;
}

static void skip_subscriptions(struct visit *visit, plr_store_mark mark)
{
    for (struct subscription *each = visit->topic->subscriptions; each; each = each->next)
        subscription_skip_to(each, mark.entry);
}

static bool plan_expiry(struct visit *visit, struct place *place)
{
    return within_age(visit, topic_policy(visit->topic, POLICY_TTL_SECONDS) * 1000, place) &&
           has_backlog(visit->topic);
}

static void enforce_quota(struct visit *visit, enum policy action, plr_store_mark mark)
{
    int64_t wanted = topic_policy(visit->topic, action);
    if (wanted == BACKLOG_EVICT)
        skip_subscriptions(visit, mark);
    else if (topic_first_needed(visit->topic) < mark.entry && visit->quota != PLR_E_QUOTA)
        visit->quota = wanted == BACKLOG_REFUSE ? PLR_E_QUOTA : PLR_E_AGAIN;
}

static bool plan_age_quota(struct visit *visit, struct place *place)
{
    return within_age(visit, topic_policy(visit->topic, POLICY_BACKLOG_SECONDS) * 1000, place) &&
           has_backlog(visit->topic);
}

static void apply_age_quota(struct visit *visit, plr_store_mark mark)
{
    enforce_quota(visit, POLICY_BACKLOG_AGE_ACTION, mark);
}

static bool plan_size_quota(struct visit *visit, struct place *place)
{
    return within_size(visit, topic_policy(visit->topic, POLICY_BACKLOG_BYTES), place) &&
           has_backlog(visit->topic);
}

static void apply_size_quota(struct visit *visit, plr_store_mark mark)
{
    enforce_quota(visit, POLICY_BACKLOG_ACTION, mark);
}

static bool is_bounded(const struct topic *topic)
{
    return topic->rule && topic->rule->storage == PLR_STORAGE_BOUNDED;
}

/* The first entry that subscriptions or compaction keep from retention. */
static uint64_t first_spared(const struct topic *topic)
{
    if (is_bounded(topic))
        return topic->end.entry;
    uint64_t needed = topic->rule ? topic->end.entry : topic_first_needed(topic);
    const struct compaction *compaction = topic->compaction;
    if (compaction && (compaction->horizon || compaction->running))
        return needed < compaction->spent.floor ? needed : compaction->spent.floor;
    return topic_policy(topic, POLICY_COMPACTION_BYTES) == POLICY_UNLIMITED ? needed : 0;
}

static bool has_removable(const struct topic *topic)
{
    const struct compaction *compaction = topic->compaction;
    return first_spared(topic) > topic->first.entry ||
           (compaction && compaction->erased_until < compaction->horizon &&
            compaction->erased_until < topic_first_needed(topic));
}

/* A rule's bound of zero is none. */
static int64_t as_limit(uint64_t bound)
{
    return bound && bound <= INT64_MAX ? (int64_t)bound : POLICY_UNLIMITED;
}

static bool plan_kept_age(struct visit *visit, struct place *place)
{
    const struct topic *topic = visit->topic;
    int64_t ms = is_bounded(topic) ? as_limit(topic->rule->max_age_ms)
                                   : topic_policy(topic, POLICY_RETENTION_SECONDS) * 1000;
    return within_age(visit, ms, place) && place->from > (uint64_t)topic->first.appended_at &&
           has_removable(topic);
}

static bool plan_kept_size(struct visit *visit, struct place *place)
{
    const struct topic *topic = visit->topic;
    int64_t bytes = is_bounded(topic) ? as_limit(topic->rule->max_bytes)
                                      : topic_policy(topic, POLICY_RETENTION_BYTES);
    return within_size(visit, bytes, place) && has_removable(topic);
}

static void raise_cut(struct visit *visit, plr_store_mark mark)
{
    if (mark.entry > visit->cut)
        visit->cut = mark.entry;
}

static bool plan_trim(struct visit *visit, struct place *place)
{
    struct topic *topic = visit->topic;
    if (topic_is_compacted(topic) && topic->compaction)
        visit->cut = topic->compaction->erased_until;
    if (!visit->cut)
        return false;
    uint64_t needed = topic_first_needed(topic), spared = first_spared(topic);
    if (topic->compaction && !topic->rule)
        compaction_erase_before(topic, visit->cut < needed ? visit->cut : needed);
    if (spared < visit->cut)
        visit->cut = spared;
    *place = (struct place){PLR_STORE_BY_ENTRY, visit->cut};
    return visit->cut > topic->first.entry;
}

static void trim(struct visit *visit, plr_store_mark mark)
{
    /* A subscription may have moved back while the store was read. */
    struct topic *topic = visit->topic;
    if (first_spared(topic) < visit->cut || mark.entry <= topic->first.entry)
        return;
    topic->first = mark;
    journal_add_record(
        topic_broker(topic),
        (plr_store_record){.action = PLR_STORE_TRIM, .topic = topic->id, .as.first = mark});
    skip_subscriptions(visit, mark);
}

static const struct step {
    /* False skips the step. */
    bool (*plan)(struct visit *visit, struct place *place);
    void (*apply)(struct visit *visit, plr_store_mark mark);
} steps[] = {
    {plan_expiry, skip_subscriptions},   {plan_age_quota, apply_age_quota},
    {plan_size_quota, apply_size_quota}, {plan_kept_age, raise_cut},
    {plan_kept_size, raise_cut},         {plan_trim, trim},
};

/* Most places are at one end of the topic, and then need no read. */
static bool find_at_an_end(const struct topic *topic, struct place place, plr_store_mark *mark)
{
    const plr_store_mark *first = &topic->first, *end = &topic->end;
    bool at_first, at_end;
    if (place.by == PLR_STORE_BY_APPENDED_AT) {
        at_first = place.from <= (uint64_t)first->appended_at;
        at_end = place.from > (uint64_t)end->appended_at;
    } else if (place.by == PLR_STORE_BY_POSITION) {
        at_first = place.from <= first->position;
        at_end = place.from >= end->position;
    } else {
        at_first = place.from <= first->entry;
        at_end = place.from >= end->entry;
    }
    *mark = at_end ? *end : *first;
    return at_first || at_end;
}

static void on_found(void *user);

/* Out of memory, the topic waits for the next round. */
static void pause_to_find(const struct visit *visit, struct place place)
{
    struct visit *paused = malloc(sizeof *paused);
    if (!paused)
        return;
    *paused = *visit;
    paused->fetch = fetch_start(visit->topic, (struct fetch_query){place.by, place.from, 1, 1},
                                on_found, paused);
    if (!paused->fetch) {
        free(paused);
        return;
    }
    struct upkeep *upkeep = topic_broker(visit->topic)->upkeep;
    DL_APPEND(upkeep->paused, paused);
    upkeep->paused_count++;
    visit->topic->in_upkeep = true;
}

static void end_pause(struct visit *paused)
{
    struct upkeep *upkeep = topic_broker(paused->topic)->upkeep;
    DL_DELETE(upkeep->paused, paused);
    upkeep->paused_count--;
    paused->topic->in_upkeep = false;
    fetch_free(paused->fetch);
    free(paused);
}

static void take_steps(struct visit *visit)
{
    for (; visit->step < sizeof steps / sizeof *steps; visit->step++) {
        struct place place;
        plr_store_mark mark;
        if (!steps[visit->step].plan(visit, &place))
            continue;
        if (!find_at_an_end(visit->topic, place, &mark)) {
            pause_to_find(visit, place);
            return;
        }
        steps[visit->step].apply(visit, mark);
    }
    visit->topic->quota = visit->quota;
}

static void on_found(void *user)
{
    struct visit visit = *(struct visit *)user;
    const struct fetch *fetch = visit.fetch;
    bool found = fetch->request.outcome.status == PLR_OK;
    plr_store_mark mark = fetch->count ? mark_before(fetch->entries[0]) : fetch->end;
    end_pause(user);
    if (!found)
        return;

    if (mark.entry == visit.topic->first.entry) /* spares the next round this read */
        visit.topic->first.appended_at = mark.appended_at;
    steps[visit.step++].apply(&visit, mark);
    take_steps(&visit);
}

static bool is_idle(const struct topic *topic, int64_t since)
{
    for (uint32_t i = 0; i < topic->partition_count; i++)
        if (!is_idle(topic->partitions[i], since))
            return false;
    return !topic->producers && !topic->subscriptions && !topic->held &&
           topic->last_used_at <= since;
}

static void drop_abandoned_subscriptions(struct topic *topic, int64_t steady)
{
    struct subscription *subscription, *next;
    DL_FOREACH_SAFE (topic->subscriptions, subscription, next)
        if (!subscription->durable && !subscription->consumers &&
            subscription->linger_until <= steady)
            subscription_drop(subscription, "");
}

static void tend(struct topic *topic, int64_t now, int64_t steady)
{
    drop_abandoned_subscriptions(topic, steady);
    /* Not as its rule ends, when a plugin may be walking the map. */
    if (!topic_is_compacted(topic))
        keyed_free(topic);
    int64_t idle =
        topic->parent ? POLICY_UNLIMITED : topic_policy(topic, POLICY_IDLE_DELETE_SECONDS);
    if (idle != POLICY_UNLIMITED && is_idle(topic, now - idle * 1000)) {
        topic_delete(topic, false, NULL);
        return;
    }
    if (topic->first.entry == topic->end.entry)
        topic->quota = PLR_OK;
    if (topic->first.entry == topic->end.entry || topic->held || topic->in_upkeep)
        return;
    if (compaction_is_due(topic))
        compaction_start(topic, NULL);
    take_steps(&(struct visit){.topic = topic, .now = now});
}

void upkeep_turn(struct broker *broker, int64_t steady)
{
    struct upkeep *upkeep = broker->upkeep;
    if (steady < upkeep->due)
        return;
    if (!upkeep->next) {
        upkeep->next = broker->topics;
        agenda_retry_stalled(broker);
        decode_rest(broker);
    }

    int64_t now = clock_now(broker->clock);
    for (size_t i = 0; upkeep->next && i < SLICE_TOPICS && upkeep->paused_count < MAX_PAUSED; i++) {
        struct topic *topic = upkeep->next;
        upkeep->next = topic->hh.next;
        tend(topic, now, steady);
    }
    upkeep->due = steady + (upkeep->next ? SLICE_MS : broker->limits.upkeep_ms);
}

void upkeep_abandon(struct topic *topic)
{
    struct visit *paused = NULL;
    if (topic->in_upkeep)
        DL_SEARCH_SCALAR(topic_broker(topic)->upkeep->paused, paused, topic, topic);
    if (paused)
        end_pause(paused);
}

void upkeep_forget(struct topic *topic)
{
    struct upkeep *upkeep = topic_broker(topic)->upkeep;
    if (upkeep->next == topic)
        upkeep->next = topic->hh.next;
    upkeep_abandon(topic);
}

void upkeep_stop(struct broker *broker)
{
    while (broker->upkeep->paused)
        end_pause(broker->upkeep->paused);
}
