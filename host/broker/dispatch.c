#include "broker/dispatch.h"

#include "broker/compaction.h"
#include "broker/decode.h"
#include "broker/recent.h"

/* So that one subscription with much to do does not keep the loop from the others. */
enum { STEPS_PER_TURN = 2 * FETCH_PAGE_ENTRIES };

/* One run of one subscription. */
struct run {
    struct subscription *subscription;
    struct topic *topic;
    int64_t now;
    int64_t expired_until; /* entries appended by then are past the topic's TTL */
    plr_writer wanted;     /* scratch for a record set */
    plr_error failure;
};

static struct broker *broker_of(const struct subscription *subscription)
{
    return topic_broker(subscription->topic);
}

static void wake(struct subscription *subscription)
{
    agenda_add(broker_of(subscription), &subscription->chore);
}

void dispatch_wake_topic(struct topic *topic)
{
    for (struct subscription *each = topic->subscriptions; each; each = each->next)
        if (each->consumers && !each->stalled)
            wake(each);
}

void dispatch_reconsider(struct subscription *subscription)
{
    if (subscription->sharing)
        sharing_reconsider(subscription->sharing);
    wake(subscription);
}

void dispatch_consumers_changed(struct subscription *subscription)
{
    if (subscription->sharing)
        sharing_consumers_changed(subscription->sharing, subscription);
    wake(subscription);
}

void dispatch_acked(struct subscription *subscription, uint64_t first, uint64_t end)
{
    if (subscription->sharing && sharing_acked(subscription->sharing, first, end))
        wake(subscription);
}

void dispatch_restart(struct subscription *subscription)
{
    subscription->read = 0;
    if (subscription->sharing)
        sharing_clear(subscription->sharing);
}

void dispatch_take_back(struct consumer *consumer, bool count)
{
    if (consumer->held)
        sharing_release_all(consumer->subscription->sharing, consumer, count);
}

void dispatch_take_back_entry(struct consumer *consumer, uint64_t entry)
{
    struct sharing *sharing = consumer->subscription->sharing;
    struct pending *item = consumer->held ? sharing_find(sharing, entry) : NULL;
    if (item && item->state == PENDING_HELD && item->consumer == consumer) {
        item->redeliveries++;
        sharing_release(sharing, item);
    }
}

void dispatch_free(struct subscription *subscription)
{
    sharing_free(subscription->sharing);
    feed_free(&subscription->feed);
    free(subscription->stalled);
}

uint64_t subscription_read_position(const struct subscription *subscription)
{
    return cursor_next_unacked(&subscription->cursor, subscription->read);
}

uint64_t subscription_delayed(const struct subscription *subscription)
{
    return subscription->sharing ? subscription->sharing->in_state[PENDING_DELAYED] : 0;
}

/* The functions below return whether the run may go on. */

static bool fail_for_memory(struct run *run)
{
    plr_fail_memory(&run->failure);
    return false;
}

static bool pass_over(struct run *run, uint64_t first, uint64_t end)
{
    return subscription_ack_range(run->subscription, first, end) || fail_for_memory(run);
}

static bool has_expired(const struct run *run, const plr_entry *entry)
{
    return (entry->expires_at && entry->expires_at <= run->now) ||
           entry->appended_at <= run->expired_until;
}

/* Sets `*entry` if there is one to deliver. */
static bool get(struct run *run, struct feed *feed, uint64_t id, const plr_entry **entry)
{
    struct feed_step step;
    *entry = NULL;
    if (feed_get(feed, run->topic, id, &run->subscription->chore, &step, &run->failure) != PLR_OK)
        return false;
    if (!step.stored)
        return step.gap_end && pass_over(run, id, step.gap_end);
    if (has_expired(run, &step.stored->entry))
        return pass_over(run, id, id + 1);
    *entry = &step.stored->entry;
    return true;
}

/* Puts `*entry` in the consumer's format, or sets it to NULL if it cannot be. */
static bool convert(struct run *run, const struct consumer *consumer, const plr_entry **entry,
                    plr_entry *plain)
{
    if (!decode_is_needed(*entry, consumer->format))
        return true;
    uint64_t id = (*entry)->id;
    plr_error error;
    plr_status status = decode_entry(run->topic, *entry, plain, &error);
    *entry = status == PLR_OK ? plain : NULL;
    if (status == PLR_E_AGAIN) {
        run->failure = error;
        return false;
    }
    return status == PLR_OK || pass_over(run, id, id + 1);
}

static uint16_t slot_of(const struct consumer *consumer, plr_bytes key)
{
    uint16_t slot;
    if (consumer->events->key_slot && consumer->events->key_slot(consumer->user, key, &slot))
        return slot;
    unsigned hash;
    HASH_VALUE(key.data, key.len, hash);
    return (uint16_t)hash;
}

/* Returns whether the consumer took it. */
static bool deliver(struct run *run, struct consumer *consumer, const plr_entry *entry,
                    plr_bytes wanted, uint32_t redeliveries)
{
    /* An acknowledgement in the callback would free the cursor's own copy. */
    if (wanted.len && wanted.data != run->wanted.data) {
        plr_writer_reset(&run->wanted);
        plr_write_bytes(&run->wanted, wanted);
        wanted = run->wanted.failed ? PLR_NULL_BYTES : plr_writer_bytes(&run->wanted);
    }
    plr_delivery delivery = {sizeof delivery, redeliveries, {run->topic->id}, entry, wanted};
    struct traffic traffic = {entry->records, entry->bytes.len};
    int64_t cost = wanted.len ? (int64_t)record_set_count(wanted, entry->records) : entry->records;
    if (!cost) /* the set names only records that the entry does not have */
        return pass_over(run, entry->id, entry->id + 1);

    consumer->permits -= cost;
    if (consumer->events->deliver(consumer->user, &delivery) != PLR_OK) {
        consumer->permits += cost;
        consumer->paused = true;
        return false;
    }
    struct traffic *counters[] = {&consumer->traffic, &run->subscription->traffic,
                                  &run->topic->out};
    for (size_t i = 0; i < sizeof counters / sizeof *counters; i++) {
        counters[i]->records += traffic.records;
        counters[i]->bytes += traffic.bytes;
    }
    return true;
}

/* Narrows `*wanted` to the records that compaction left. False if that is none. */
static bool narrow_to_compacted(struct run *run, uint64_t id, plr_bytes *wanted)
{
    plr_bytes left = cursor_wanted(&run->topic->compaction->superseded, id);
    if (!left.len)
        return true;
    plr_writer_reset(&run->wanted);
    plr_write_bytes(&run->wanted, left);
    if (run->wanted.failed)
        return true;
    size_t len = wanted->len ? record_set_intersect(run->wanted.data, left.len, *wanted) : left.len;
    *wanted = plr_bytes_at(run->wanted.data, len);
    return len > 0;
}

static bool is_filtered_out(const struct consumer *consumer, const plr_entry *entry)
{
    return consumer->slot_count && !consumer_takes_slot(consumer, slot_of(consumer, entry->key));
}

static bool step_alone(struct run *run)
{
    struct subscription *subscription = run->subscription;
    struct consumer *consumer = subscription->active;
    uint64_t id = subscription_read_position(subscription);
    if (id >= run->topic->end.entry || !consumer_has_room(consumer))
        return false;

    bool compacted = consumer->flags & PLR_CONSUME_COMPACTED && run->topic->compaction;
    uint64_t live = compacted ? cursor_next_unacked(&run->topic->compaction->superseded, id) : id;
    if (live > id)
        return pass_over(run, id, live);

    const plr_entry *entry;
    plr_entry plain;
    if (!get(run, &subscription->feed, id, &entry) ||
        (entry && !convert(run, consumer, &entry, &plain)))
        return false;
    if (!entry)
        return true;
    plr_bytes wanted = cursor_wanted(&subscription->cursor, id);
    if ((compacted && !narrow_to_compacted(run, id, &wanted)) || is_filtered_out(consumer, entry))
        return pass_over(run, id, id + 1);

    subscription->read = id + 1;
    if (!deliver(run, consumer, entry, wanted, 0) && subscription->read > id)
        subscription->read = id;
    return true;
}

static struct pending describe(const struct subscription *subscription, const plr_entry *entry)
{
    bool by_key = subscription->type == PLR_SUBSCRIBE_KEY_SHARED;
    struct pending item = {.entry = entry->id,
                           .sticky = entry->flags & PLR_ENTRY_KEEP_TOGETHER ||
                                     (by_key && !subscription->unordered)};
    if (by_key || item.sticky)
        item.slot = slot_of(subscription->consumers, entry->key);
    return item;
}

static bool hand_out(struct run *run, struct pending *item, struct consumer *consumer,
                     const plr_entry *entry)
{
    struct sharing *sharing = run->subscription->sharing;
    uint64_t id = item->entry;
    plr_entry plain;
    if (!convert(run, consumer, &entry, &plain))
        return false;
    if (!entry)
        return true;
    if (!sharing_hold(sharing, item, consumer))
        return fail_for_memory(run);
    if (!deliver(run, consumer, entry, cursor_wanted(&run->subscription->cursor, id),
                 item->redeliveries) &&
        item->state == PENDING_HELD)
        sharing_release(sharing, item);
    return true;
}

static bool anyone_has_room(const struct subscription *subscription)
{
    const struct consumer *consumer = subscription->consumers;
    while (consumer && !consumer_has_room(consumer))
        consumer = consumer->next;
    return consumer != NULL;
}

static bool step_shared(struct run *run)
{
    struct subscription *subscription = run->subscription;
    struct sharing *sharing = subscription->sharing;
    const plr_entry *entry;
    struct consumer *consumer;
    if (!anyone_has_room(subscription))
        return false;

    struct pending *item = sharing_next(sharing, subscription, &consumer);
    if (item)
        return get(run, &sharing->replays, item->entry, &entry) &&
               (!entry || hand_out(run, item, consumer, entry));

    uint64_t id = subscription_read_position(subscription);
    if (id >= run->topic->end.entry || sharing->in_state[PENDING_READY] >= MAX_READY ||
        sharing->in_state[PENDING_DELAYED] >= MAX_DELAYED ||
        !get(run, &subscription->feed, id, &entry))
        return false;
    if (!entry)
        return true;
    int64_t due = entry->deliver_at > run->now ? entry->deliver_at : 0;
    item = sharing_add(sharing, describe(subscription, entry), due);
    if (!item)
        return fail_for_memory(run);
    subscription->read = id + 1;
    consumer = due ? NULL : sharing_route(sharing, subscription, item);
    return !consumer || hand_out(run, item, consumer, entry);
}

/* On a non-persistent topic, each entry has one chance. */
static bool step_in_passing(struct run *run)
{
    struct subscription *subscription = run->subscription;
    uint64_t id = subscription->cursor.floor;
    if (id >= run->topic->end.entry)
        return false;
    cursor_ack_before(&subscription->cursor, id + 1);
    const plr_stored_entry *stored = recent_get(run->topic, id);
    if (!stored || has_expired(run, &stored->entry))
        return true;

    const plr_entry *entry = &stored->entry;
    struct consumer *consumer = subscription->active;
    if (!consumer) {
        struct pending item = describe(subscription, entry);
        consumer = sharing_route(subscription->sharing, subscription, &item);
        subscription->sharing->last_served = consumer;
    } else if (!consumer_has_room(consumer) || is_filtered_out(consumer, entry)) {
        return true;
    }
    plr_entry plain;
    if (consumer && convert(run, consumer, &entry, &plain) && entry)
        deliver(run, consumer, entry, PLR_NULL_BYTES, 0);
    run->failure.status = PLR_OK;
    return true;
}

static bool step(struct run *run)
{
    struct subscription *subscription = run->subscription;
    if (!subscription->consumers)
        return false;
    if (!subscription->active && !subscription->sharing) {
        subscription->sharing = calloc(1, sizeof *subscription->sharing);
        if (!subscription->sharing)
            return fail_for_memory(run);
        sharing_consumers_changed(subscription->sharing, subscription);
    }
    if (!run->topic->persistent)
        return step_in_passing(run);
    return subscription->active ? step_alone(run) : step_shared(run);
}

/* Decides what the subscription waits for, and lets go of the pages that it cannot use. */
static void rest(struct subscription *subscription, const plr_error *failure)
{
    struct sharing *sharing = subscription->sharing;
    bool attended = subscription->consumers != NULL;
    feed_rest(&subscription->feed,
              attended ? subscription_read_position(subscription) : UINT64_MAX);
    if (sharing)
        feed_rest(&sharing->replays,
                  attended && sharing->in_state[PENDING_READY] ? sharing->first_ready : UINT64_MAX);

    if (failure->status != PLR_OK) {
        free(subscription->stalled);
        subscription->stalled = strdup(failure->reason);
        agenda_add_stalled(broker_of(subscription), &subscription->chore);
        return;
    }
    bool still_reading = subscription->feed.page && !subscription->feed.page->finished;
    if (subscription->stalled && !still_reading) {
        free(subscription->stalled);
        subscription->stalled = NULL;
    }
    if (attended && subscription_delayed(subscription))
        agenda_add_at_tick(broker_of(subscription), &subscription->chore);
}

/* Converting a page from the store can take many milliseconds, and it will keep until the next
 * turn. Recent entries might not. */
static bool slice_is_over(const struct run *run)
{
    return run->subscription->feed.page && clock_now(topic_broker(run->topic)->clock) != run->now;
}

void dispatch_run(struct subscription *subscription)
{
    struct topic *topic = subscription->topic;
    int64_t ttl = topic_policy(topic, POLICY_TTL_SECONDS);
    struct run run; /* not zeroed whole: the failure's text is long, and this is hot */
    run.subscription = subscription;
    run.topic = topic;
    run.now = clock_now(topic_broker(topic)->clock);
    run.expired_until = ttl == POLICY_UNLIMITED ? INT64_MIN : run.now - ttl * 1000;
    run.wanted = (plr_writer){0};
    run.failure.status = PLR_OK;
    if (subscription->sharing)
        sharing_ripen(subscription->sharing, run.now);

    size_t left = topic->persistent ? STEPS_PER_TURN : SIZE_MAX;
    while (left && step(&run))
        left = slice_is_over(&run) ? 0 : left - 1;
    if (run.wanted.data)
        plr_writer_free(&run.wanted);
    if (left)
        rest(subscription, &run.failure);
    else
        agenda_add_next_turn(topic_broker(topic), &subscription->chore);
}
