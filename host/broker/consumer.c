/* Consumers: joining a subscription, what they may ask of it, and leaving. */
#include "broker/subscription.h"

#include "broker/compaction.h"
#include "broker/dispatch.h"

#include <inttypes.h>

enum {
    KNOWN_FLAGS = PLR_CONSUME_DURABLE | PLR_CONSUME_PRIVATE | PLR_CONSUME_UNMETERED |
                  PLR_CONSUME_COMPACTED | PLR_CONSUME_UNORDERED | PLR_CONSUME_REPLICATOR,
    MAX_SLOT_RANGES = 4096,
    MAX_RECORD_SETS_MIB = 16, /* a cursor is stored whole, so it must stay small */
};

static void destroy(struct consumer *consumer)
{
    chore_remove(&consumer->chore);
    free(consumer->name);
    free(consumer->details);
    free(consumer->slots);
    free(consumer);
}

/* Tells a failover consumer of its turn; or ends one that has left. */
static void run(struct chore *chore)
{
    struct consumer *consumer = CONTAINER_OF(chore, struct consumer, chore);
    plr_notice notice = {sizeof notice, PLR_NOTICE_CLOSED, consumer->cause, consumer->reason};
    if (!consumer->subscription) {
        if (consumer->events)
            consumer->events->notice(consumer->user, &notice);
        destroy(consumer);
        return;
    }
    notice.kind =
        consumer->subscription->active == consumer ? PLR_NOTICE_ACTIVE : PLR_NOTICE_STANDBY;
    if (notice.kind != consumer->told) {
        consumer->told = notice.kind;
        consumer->events->notice(consumer->user, &notice);
    }
}

static bool comes_before(const struct consumer *a, const struct consumer *b)
{
    int order = strcmp(a->name ? a->name : "", b->name ? b->name : "");
    return order ? order < 0 : a->serial < b->serial;
}

/* How many of the same priority come before it by name. */
static size_t rank(const struct consumer *consumer)
{
    size_t before = 0;
    for (const struct consumer *other = consumer->subscription->consumers; other;
         other = other->next)
        before += other->priority == consumer->priority && comes_before(other, consumer);
    return before;
}

/* Quickselect: each candidate that is ranked narrows the names left to try. */
static struct consumer *with_rank(struct consumer *first, size_t wanted)
{
    const struct consumer *low = NULL, *high = NULL;
    for (struct consumer *each = first; each; each = each->next) {
        if (each->priority != first->priority || (low && comes_before(each, low)) ||
            (high && comes_before(high, each)))
            continue;
        size_t found = rank(each);
        if (found == wanted)
            return each;
        *(found < wanted ? &low : &high) = each;
    }
    return first;
}

static struct consumer *elect(const struct subscription *subscription)
{
    struct consumer *chosen = subscription->consumers;
    size_t equals = 0;
    for (struct consumer *each = chosen; each; each = each->next) {
        if (each->priority < chosen->priority) {
            chosen = each;
            equals = 0;
        }
        equals += each->priority == chosen->priority;
    }
    int32_t partition = subscription->topic->partition;
    return equals && partition >= 0 ? with_rank(chosen, (size_t)partition % equals) : chosen;
}

static void rearrange(struct subscription *subscription)
{
    struct consumer *before = subscription->active;
    subscription->active = subscription_is_shared(subscription) ? NULL : elect(subscription);
    if (subscription->type == PLR_SUBSCRIBE_FAILOVER)
        for (struct consumer *each = subscription->consumers; each; each = each->next)
            agenda_add(each->broker, &each->chore);
    if (subscription->active != before)
        dispatch_restart(subscription);
    dispatch_consumers_changed(subscription);
}

static void detach(struct consumer *consumer)
{
    struct subscription *subscription = consumer->subscription;
    agenda_add(consumer->broker, &consumer->chore);
    if (!subscription)
        return;
    dispatch_take_back(consumer, false);
    DL_DELETE(subscription->consumers, consumer);
    consumer->subscription = NULL;
    subscription->topic->last_used_at = clock_now(consumer->broker->clock);
    rearrange(subscription);
    if (!subscription->consumers && !subscription->durable && !subscription->linger_until &&
        !subscription->deleted)
        subscription_drop(subscription, "");
}

void consumer_evict(struct consumer *consumer, plr_status cause, const char *reason)
{
    consumer->cause = cause;
    consumer->reason = reason;
    detach(consumer);
}

void consumers_evict(struct subscription *subscription, plr_status cause, const char *reason)
{
    while (subscription->consumers)
        consumer_evict(subscription->consumers, cause, reason);
}

void consumer_close(struct consumer *consumer)
{
    consumer->events = NULL;
    detach(consumer);
}

plr_status consumer_check_access(const struct actor *actor, uint32_t flags,
                                 const struct topic *topic, plr_error *error)
{
    return (flags & PLR_CONSUME_REPLICATOR ? access_check_replicator : access_check_topic)(
        actor, PLR_ACTION_CONSUME, topic, error);
}

static bool overlaps(const struct consumer *consumer, plr_slot_range range)
{
    for (size_t i = 0; i < consumer->slot_count; i++)
        if (consumer->slots[i].first <= range.last && range.first <= consumer->slots[i].last)
            return true;
    return false;
}

bool consumer_takes_slot(const struct consumer *consumer, uint16_t slot)
{
    return overlaps(consumer, (plr_slot_range){slot, slot});
}

static plr_status check_options(const struct actor *actor, const plr_consumer_options *options,
                                plr_error *error)
{
    bool shared =
        options->type == PLR_SUBSCRIBE_SHARED || options->type == PLR_SUBSCRIBE_KEY_SHARED;
    if ((unsigned)options->type > PLR_SUBSCRIBE_KEY_SHARED ||
        options->flags & ~(uint32_t)KNOWN_FLAGS)
        return plr_fail(error, PLR_E_UNSUPPORTED, "the subscription's type or a flag is unknown");
    if (options->flags & PLR_CONSUME_COMPACTED && shared)
        return plr_fail(error, PLR_E_INVALID, "a shared subscription cannot read compacted");
    if (options->flags & PLR_CONSUME_UNORDERED && options->type != PLR_SUBSCRIBE_KEY_SHARED)
        return plr_fail(error, PLR_E_INVALID, "only a key-shared subscription can be unordered");
    if (options->flags & PLR_CONSUME_PRIVATE && !actor->plugin)
        return plr_fail(error, PLR_E_INVALID, "only a plugin has private subscriptions");
    if (options->slot_count && options->type != PLR_SUBSCRIBE_KEY_SHARED &&
        options->type != PLR_SUBSCRIBE_EXCLUSIVE)
        return plr_fail(error, PLR_E_INVALID, "only key-shared and exclusive consumers take slots");
    if (options->slot_count > MAX_SLOT_RANGES)
        return plr_fail(error, PLR_E_LIMIT, "a consumer may have %d slot ranges", MAX_SLOT_RANGES);
    for (size_t i = 0; i < options->slot_count; i++)
        if (options->slots[i].first > options->slots[i].last)
            return plr_fail(error, PLR_E_INVALID, "a slot range ends before it starts");
    return label_check(options->name, "a consumer's name", error);
}

static plr_status check_kind(const struct subscription *subscription, const struct actor *actor,
                             uint32_t flags, plr_error *error)
{
    const char *owner = subscription->owner;
    bool private = flags & PLR_CONSUME_PRIVATE;
    if (owner && (!private || strcmp(owner, actor->plugin) != 0))
        return plr_fail(error, PLR_E_DENIED, "the subscription is private to plugin %s", owner);
    if (private && !owner)
        return plr_fail(error, PLR_E_CONFLICT, "a subscription of that name is not private");
    if (subscription->durable != (bool)(flags & PLR_CONSUME_DURABLE))
        return plr_fail(error, PLR_E_CONFLICT, "a subscription of that name is %s",
                        subscription->durable ? "durable" : "not durable");
    return PLR_OK;
}

static plr_status check_company(const struct subscription *subscription,
                                const plr_consumer_options *options, plr_error *error)
{
    const struct consumer *first = subscription->consumers;
    if (!first)
        return PLR_OK;
    if (subscription->type == PLR_SUBSCRIBE_EXCLUSIVE)
        return plr_fail(error, PLR_E_BUSY, "the subscription has an exclusive consumer");
    if (subscription->type != options->type)
        return plr_fail(error, PLR_E_BUSY, "the subscription has consumers of another type");
    if (!first->slot_count != !options->slot_count ||
        (first->flags ^ options->flags) & PLR_CONSUME_UNORDERED)
        return plr_fail(error, PLR_E_CONFLICT, "its other consumers share out keys in another way");
    for (const struct consumer *other = first; other; other = other->next)
        for (size_t i = 0; i < options->slot_count; i++)
            if (overlaps(other, options->slots[i]))
                return plr_fail(error, PLR_E_CONFLICT, "slots %u to %u overlap another consumer's",
                                options->slots[i].first, options->slots[i].last);
    return PLR_OK;
}

static int64_t count_consumers(const struct subscription *subscription)
{
    int64_t count = 0;
    for (const struct consumer *each = subscription->consumers; each; each = each->next)
        count += !(each->flags & PLR_CONSUME_REPLICATOR);
    return count;
}

/* `subscription` is NULL for a new one. */
static plr_status check_limits(const struct topic *topic, const struct subscription *subscription,
                               plr_error *error)
{
    int64_t limit = topic_policy(topic, POLICY_MAX_CONSUMERS_PER_SUBSCRIPTION);
    if (limit != POLICY_UNLIMITED && (subscription ? count_consumers(subscription) : 0) >= limit)
        return plr_fail(error, PLR_E_LIMIT, "a subscription of %s may have %" PRId64 " consumers",
                        topic->name, limit);

    limit = topic_policy(topic, POLICY_MAX_CONSUMERS);
    if (limit == POLICY_UNLIMITED)
        return PLR_OK;
    int64_t count = 0;
    for (const struct subscription *each = topic->subscriptions; each; each = each->next)
        count += count_consumers(each);
    return count < limit ? PLR_OK
                         : plr_fail(error, PLR_E_LIMIT, "%s may have %" PRId64 " consumers",
                                    topic->name, limit);
}

/* Leaves `*subscription` NULL if there is none yet. */
static plr_status admit(struct broker *broker, const struct actor *actor,
                        const plr_consumer_options *options, struct topic **topic,
                        struct subscription **subscription, plr_error *error)
{
    PLR_TRY(check_options(actor, options, error));
    PLR_TRY(topic_require_log(broker, options->topic, topic, error));
    PLR_TRY(consumer_check_access(actor, options->flags, *topic, error));
    if (subscription_find(*topic, options->subscription, subscription, NULL) == PLR_OK) {
        PLR_TRY(check_kind(*subscription, actor, options->flags, error));
        PLR_TRY(check_company(*subscription, options, error));
    }
    return options->flags & PLR_CONSUME_REPLICATOR ? PLR_OK
                                                   : check_limits(*topic, *subscription, error);
}

static struct consumer *create(const plr_consumer_options *options)
{
    struct consumer *consumer = calloc(1, sizeof *consumer);
    if (!consumer)
        return NULL;
    plr_bytes slots = plr_bytes_at(options->slots, options->slot_count * sizeof *options->slots);
    *consumer = (struct consumer){.name = options->name.len ? plr_bytes_copy(options->name) : NULL,
                                  .slots = slots.len ? (void *)plr_bytes_copy(slots) : NULL,
                                  .slot_count = options->slot_count,
                                  .flags = options->flags,
                                  .format = options->format,
                                  .priority = options->priority,
                                  .reason = "",
                                  .chore.run = run};
    if ((consumer->name || !options->name.len) && (consumer->slots || !slots.len))
        return consumer;
    destroy(consumer);
    return NULL;
}

static void attach(struct consumer *consumer, struct subscription *subscription,
                   plr_subscription_type type)
{
    bool unordered = consumer->flags & PLR_CONSUME_UNORDERED;
    if (!subscription->consumers &&
        (subscription->type != type || subscription->unordered != unordered ||
         !subscription->topic->persistent))
        dispatch_restart(subscription);
    subscription->type = type;
    subscription->unordered = unordered;
    subscription->linger_until = 0;
    consumer->subscription = subscription;
    consumer->serial = subscription->consumers_seen++;
    DL_APPEND(subscription->consumers, consumer);
    rearrange(subscription);
}

plr_status consumer_open(struct broker *broker, const struct actor *actor,
                         const plr_consumer_options *options, const struct consumer_events *events,
                         void *user, struct consumer **opened, plr_error *error)
{
    struct topic *topic;
    struct subscription *subscription;
    PLR_TRY(admit(broker, actor, options, &topic, &subscription, error));
    struct consumer *consumer = create(options);
    if (!consumer)
        return plr_fail_memory(error);

    plr_status status = PLR_OK;
    if (!subscription)
        status = subscription_add(topic, options->subscription,
                                  options->flags & PLR_CONSUME_PRIVATE ? actor->plugin : NULL,
                                  options->flags & PLR_CONSUME_DURABLE, options->start,
                                  &subscription, error);
    else if (!topic->persistent && !subscription->consumers)
        cursor_reset(&subscription->cursor, topic->end.entry);
    if (status != PLR_OK) {
        destroy(consumer);
        return status;
    }
    consumer->broker = broker;
    consumer->actor = actor;
    consumer->events = events;
    consumer->user = user;
    consumer->opened_at = clock_now(broker->clock);
    attach(consumer, subscription, options->type);
    *opened = consumer;
    return PLR_OK;
}

static plr_status check_attached(const struct consumer *consumer, plr_error *error)
{
    if (consumer->subscription)
        return PLR_OK;
    plr_fail(error, consumer->cause, "%s", consumer->reason);
    return consumer->cause != PLR_OK ? consumer->cause : PLR_E_CLOSED;
}

plr_status consumer_flow(struct consumer *consumer, uint32_t permits, plr_error *error)
{
    PLR_TRY(check_attached(consumer, error));
    bool had_room = consumer_has_room(consumer);
    consumer->paused = false;
    if (consumer->permits < INT64_MAX - UINT32_MAX)
        consumer->permits += permits;
    if (!had_room)
        dispatch_reconsider(consumer->subscription);
    return PLR_OK;
}

plr_status consumer_ack(struct consumer *consumer, uint64_t entry, plr_bytes keep, plr_error *error)
{
    PLR_TRY(check_attached(consumer, error));
    const struct cursor *cursor = &consumer->subscription->cursor;
    if (keep.len && cursor->wanted_bytes + keep.len > MAX_RECORD_SETS_MIB << 20 &&
        !cursor_wanted(cursor, entry).len)
        return plr_fail(error, PLR_E_LIMIT,
                        "a subscription may keep %d MiB on entries acknowledged in part",
                        MAX_RECORD_SETS_MIB);
    return subscription_ack(consumer->subscription, entry, keep) ? PLR_OK : plr_fail_memory(error);
}

plr_status consumer_ack_before(struct consumer *consumer, uint64_t entry, plr_error *error)
{
    PLR_TRY(check_attached(consumer, error));
    if (subscription_is_shared(consumer->subscription))
        return plr_fail(error, PLR_E_UNSUPPORTED,
                        "a shared subscription takes no cumulative acknowledgements");
    subscription_skip_to(consumer->subscription, entry);
    return PLR_OK;
}

plr_status consumer_redeliver(struct consumer *consumer, const uint64_t *entries, size_t count,
                              plr_error *error)
{
    PLR_TRY(check_attached(consumer, error));
    struct subscription *subscription = consumer->subscription;
    if (subscription->active == consumer)
        dispatch_restart(subscription);
    if (!count)
        dispatch_take_back(consumer, true);
    for (size_t i = 0; i < count; i++)
        dispatch_take_back_entry(consumer, entries[i]);
    dispatch_reconsider(subscription);
    return PLR_OK;
}

plr_status consumer_seek(struct consumer *consumer, uint64_t entry, plr_bytes wanted,
                         plr_error *error)
{
    PLR_TRY(check_attached(consumer, error));
    PLR_TRY(subscription_seek(consumer->subscription, entry, wanted, error));
    consumer_close(consumer);
    return PLR_OK;
}

uint64_t consumer_unacked(const struct consumer *consumer)
{
    const struct subscription *subscription = consumer->subscription;
    if (subscription->active != consumer)
        return consumer->held;
    return cursor_count_unacked(&subscription->cursor, subscription_read_position(subscription));
}

plr_status consumer_describe(const struct consumer *consumer, plr_consumer_info *info,
                             plr_error *error)
{
    PLR_TRY(check_attached(consumer, error));
    const struct subscription *subscription = consumer->subscription;
    const struct topic *topic = subscription->topic;
    *info = (plr_consumer_info){
        .size = sizeof *info,
        .active = subscription->type != PLR_SUBSCRIBE_FAILOVER || subscription->active == consumer,
        .topic.id = topic->id,
        .first_unacked = subscription->cursor.floor,
        .backlog = subscription_backlog(subscription),
        .end_entry = topic->end.entry,
        .permits = consumer->permits,
        .unacked = consumer_unacked(consumer),
    };
    for (const struct consumer *each = subscription->consumers; each; each = each->next)
        info->consumers++;
    if (consumer->flags & PLR_CONSUME_COMPACTED)
        compaction_find_end(topic, &info->end_entry, &info->end_record);
    if (info->end_entry <= topic->first.entry)
        info->end_entry = 0;
    return PLR_OK;
}
