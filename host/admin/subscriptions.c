/* Operations on subscriptions. On a partitioned topic, each acts on every partition. */
#include "admin/subscriptions.h"

#include "admin/stats.h"
#include "broker/read.h"
#include "broker/subscription.h"

#include <stdlib.h>

/* Acts on one part of a topic, once the position that the call means there is known. */
typedef plr_status (*position_action)(struct call *call, struct topic *part, uint64_t entry,
                                      plr_bytes wanted);

/* A read that turns a time, or a record within an entry, into a position. */
struct search {
    struct search *prev, *next;
    struct call *call;
    struct read *read;
    position_action act;
    uint64_t end; /* the position if no entry is found */
};

static plr_bytes name_given(const struct call *call)
{
    return argument_bytes(call->arguments, "subscription");
}

/* The call's subscription on one part, or NULL. */
static struct subscription *subscription_on(const struct call *call, const struct topic *part)
{
    struct subscription *subscription;
    return subscription_find(part, name_given(call), &subscription, NULL) == PLR_OK ? subscription
                                                                                    : NULL;
}

static plr_status check_owner(struct call *call, const struct subscription *subscription)
{
    if (!subscription->owner || !call->operation->changes ||
        call_acts_for(call, subscription->owner))
        return PLR_OK;
    return plr_fail(call->error, PLR_E_DENIED,
                    "the subscription is private to %s, so only the operator may change it",
                    subscription->owner);
}

/* Finds the call's topic, some part of which must have the call's subscription. */
static plr_status find_subscribed(struct call *call, struct topic **topic)
{
    PLR_TRY(call_topic(call, topic));
    bool found = false;
    for (uint32_t i = 0; i < topic_part_count(*topic); i++) {
        const struct subscription *subscription = subscription_on(call, topic_part(*topic, i));
        if (subscription)
            PLR_TRY(check_owner(call, subscription));
        found |= subscription != NULL;
    }
    if (found)
        return PLR_OK;
    return plr_fail(call->error, PLR_E_NOT_FOUND, "%s has no subscription \"%.*s\"", (*topic)->name,
                    PLR_PRINT(name_given(call)));
}

static plr_status require_backlog(struct call *call, const struct topic *topic)
{
    if (topic->persistent)
        return PLR_OK;
    return plr_fail(call->error, PLR_E_UNSUPPORTED, "%s is non-persistent, so it has no backlog",
                    topic->name);
}

/* Finding positions */

static plr_status act_from_record(const struct search *search, struct topic *part,
                                  const plr_entry *entry)
{
    struct call *call = search->call;
    uint64_t first = argument_number(call->arguments, "record");
    if (!first || entry->id != argument_number(call->arguments, "entry"))
        return search->act(call, part, entry->id, PLR_NULL_BYTES);
    if (first >= entry->records)
        return search->act(call, part, entry->id + 1, PLR_NULL_BYTES);

    size_t len = ((size_t)entry->records + 7) / 8;
    uint8_t *wanted = calloc(len, 1);
    if (!wanted)
        return plr_fail_memory(call->error);
    for (uint64_t record = first; record < entry->records; record++)
        wanted[record / 8] |= 1u << record % 8;
    plr_status status = search->act(call, part, entry->id, plr_bytes_at(wanted, len));
    free(wanted);
    return status;
}

static plr_status act_on_result(const struct search *search, const plr_read_result *result)
{
    struct call *call = search->call;
    struct topic *part;
    if (result->status != PLR_OK)
        return plr_fail(call->error, result->status, "%s", result->reason);
    PLR_TRY(topic_require(call->broker, result->topic, &part, call->error));
    if (result->count)
        return act_from_record(search, part, result->entries[0]);
    return search->act(call, part, search->end, PLR_NULL_BYTES);
}

static void end_search(struct search *search, plr_status status)
{
    struct call *call = search->call;
    DL_DELETE(call->admin->searches, search);
    free(search);
    call_release(call, status);
}

static void on_read(void *search, const plr_read_result *result)
{
    end_search(search, act_on_result(search, result));
}

static plr_status start_search(struct call *call, struct topic *part, plr_read_by by, uint64_t from,
                               position_action act)
{
    struct search *search = malloc(sizeof *search);
    if (!search)
        return plr_fail_memory(call->error);
    *search = (struct search){.call = call, .act = act, .end = part->end.entry};

    const plr_read *read = PLR_OPTIONS(plr_read, .by = by, .from = from, .topic = {part->id},
                                       .max_entries = 1, .max_bytes = 1);
    plr_status status =
        read_start(call->broker, NULL, read, on_read, search, &search->read, call->error);
    if (status != PLR_OK) {
        free(search);
        return status;
    }
    DL_APPEND(call->admin->searches, search);
    call_hold(call);
    return PLR_OK;
}

void searches_cancel(struct admin *admin)
{
    struct search *search, *next;
    DL_FOREACH_SAFE (admin->searches, search, next) {
        read_cancel(search->read);
        end_search(search, plr_fail(search->call->error, PLR_E_CLOSED, "the host is stopping"));
    }
}

static plr_status check_position(struct call *call, const struct topic *topic, bool required)
{
    const json_t *given = call->arguments;
    int count = argument_given(given, "from") + argument_given(given, "entry") +
                argument_given(given, "time");
    if (count > 1 || (required && !count))
        return plr_fail(call->error, PLR_E_INVALID, "give one of \"from\", \"entry\" and \"time\"");
    if (argument_given(given, "record") && !argument_given(given, "entry"))
        return plr_fail(call->error, PLR_E_INVALID, "\"record\" needs \"entry\"");
    if (argument_given(given, "entry") && topic->partition_count)
        return plr_fail(call->error, PLR_E_UNSUPPORTED,
                        "an entry belongs to one partition of %s: name that partition",
                        topic->name);
    return PLR_OK;
}

static plr_status act_at_position(struct call *call, struct topic *part, position_action act)
{
    const json_t *given = call->arguments;
    uint64_t entry = argument_number(given, "entry");
    if (argument_given(given, "time"))
        return start_search(call, part, PLR_READ_BY_TIME, argument_number(given, "time"), act);
    if (argument_number(given, "record"))
        return start_search(call, part, PLR_READ_BY_ENTRY, entry, act);

    bool latest = !argument_given(given, "entry") && !argument_is(given, "from", "earliest");
    return act(call, part, latest || entry > part->end.entry ? part->end.entry : entry,
               PLR_NULL_BYTES);
}

/* The operations */

static plr_status list_subscriptions(struct call *call)
{
    struct topic *topic;
    PLR_TRY(call_topic(call, &topic));
    return call_return(call, subscription_stats(topic));
}

static plr_status seek_to(struct call *call, struct topic *part, uint64_t entry, plr_bytes wanted)
{
    struct subscription *subscription = subscription_on(call, part);
    if (!subscription)
        return PLR_OK;
    PLR_TRY(check_owner(call, subscription));
    return subscription_seek(subscription, entry, wanted, call->error);
}

static plr_status create_at(struct call *call, struct topic *part, uint64_t entry, plr_bytes wanted)
{
    PLR_TRY(subscription_create(part, name_given(call), entry, call->error));
    return wanted.len ? seek_to(call, part, entry, wanted) : PLR_OK;
}

static plr_status create_subscription(struct call *call)
{
    struct topic *topic;
    plr_status status = call_topic(call, &topic);
    if (status == PLR_E_NOT_FOUND) {
        PLR_TRY(topic_open(call->broker, call->actor, argument_bytes(call->arguments, "topic"),
                           PLR_OPEN_CREATE, &topic, call->error));
        status = call_topic(call, &topic);
    }
    PLR_TRY(status);
    PLR_TRY(check_position(call, topic, false));

    bool created = false;
    for (uint32_t i = 0; i < topic_part_count(topic); i++) {
        if (subscription_on(call, topic_part(topic, i)))
            continue;
        PLR_TRY(act_at_position(call, topic_part(topic, i), create_at));
        created = true;
    }
    if (created)
        return PLR_OK;
    return plr_fail(call->error, PLR_E_EXISTS, "%s already has a subscription \"%.*s\"",
                    topic->name, PLR_PRINT(name_given(call)));
}

static plr_status delete_subscription(struct call *call)
{
    struct topic *topic;
    PLR_TRY(find_subscribed(call, &topic));

    bool force = argument_flag(call->arguments, "force");
    for (uint32_t i = 0; i < topic_part_count(topic); i++) {
        const struct subscription *subscription = subscription_on(call, topic_part(topic, i));
        if (subscription && subscription->consumers && !force)
            return plr_fail(call->error, PLR_E_BUSY, "the subscription \"%s\" has consumers",
                            subscription->name);
    }
    for (uint32_t i = 0; i < topic_part_count(topic); i++) {
        struct subscription *subscription = subscription_on(call, topic_part(topic, i));
        if (subscription)
            PLR_TRY(subscription_delete(subscription, force, call->error));
    }
    return PLR_OK;
}

static plr_status seek_subscription(struct call *call)
{
    struct topic *topic;
    PLR_TRY(find_subscribed(call, &topic));
    PLR_TRY(require_backlog(call, topic));
    PLR_TRY(check_position(call, topic, true));
    for (uint32_t i = 0; i < topic_part_count(topic); i++)
        PLR_TRY(act_at_position(call, topic_part(topic, i), seek_to));
    return PLR_OK;
}

/* Counts the entries in the call's result. */
static plr_status skip_to(struct call *call, struct subscription *subscription, uint64_t entry)
{
    uint64_t before = subscription_backlog(subscription);
    subscription_skip_to(subscription, entry);
    uint64_t skipped = before - subscription_backlog(subscription);
    object_set(&call->result, "skipped",
               count_of(argument_number(call->result, "skipped") + skipped));
    return call->result ? PLR_OK : plr_fail_memory(call->error);
}

static plr_status skip_entries(struct call *call)
{
    struct topic *topic;
    PLR_TRY(find_subscribed(call, &topic));
    PLR_TRY(require_backlog(call, topic));
    if (argument_given(call->arguments, "count") == argument_flag(call->arguments, "all"))
        return plr_fail(call->error, PLR_E_INVALID, "give either \"count\" or \"all\"");
    PLR_TRY(call_return(call, json_pack("{si}", "skipped", 0)));

    uint64_t left = argument_flag(call->arguments, "all")
                        ? UINT64_MAX
                        : argument_number(call->arguments, "count");
    for (uint32_t i = 0; i < topic_part_count(topic); i++) {
        struct subscription *subscription = subscription_on(call, topic_part(topic, i));
        if (!subscription)
            continue;
        uint64_t backlog = subscription_backlog(subscription);
        uint64_t count = backlog < left ? backlog : left;
        PLR_TRY(skip_to(call, subscription, cursor_nth_unacked(&subscription->cursor, count)));
        left -= count;
    }
    return PLR_OK;
}

static plr_status expire_before(struct call *call, struct topic *part, uint64_t entry,
                                plr_bytes wanted)
{
    (void)wanted;
    bool all = !name_given(call).data;
    const struct subscription *chosen = all ? NULL : subscription_on(call, part);
    struct subscription *subscription;
    DL_FOREACH (part->subscriptions, subscription) {
        if (all ? subscription->durable && !subscription->owner : subscription == chosen) {
            PLR_TRY(check_owner(call, subscription));
            PLR_TRY(skip_to(call, subscription, entry));
        }
    }
    return PLR_OK;
}

static plr_status expire_entries(struct call *call)
{
    struct topic *topic;
    PLR_TRY(name_given(call).data ? find_subscribed(call, &topic) : call_topic(call, &topic));
    PLR_TRY(require_backlog(call, topic));
    PLR_TRY(call_return(call, json_pack("{si}", "skipped", 0)));

    uint64_t now = (uint64_t)clock_now(call->broker->clock);
    uint64_t seconds = argument_number(call->arguments, "seconds");
    uint64_t oldest_kept = seconds < now / 1000 ? now - seconds * 1000 + 1 : 0;
    for (uint32_t i = 0; i < topic_part_count(topic); i++)
        PLR_TRY(
            start_search(call, topic_part(topic, i), PLR_READ_BY_TIME, oldest_kept, expire_before));
    return PLR_OK;
}

static plr_status find_position(struct call *call)
{
    struct topic *topic;
    PLR_TRY(find_subscribed(call, &topic));
    PLR_TRY(require_backlog(call, topic));
    uint64_t nth = argument_number(call->arguments, "nth");
    if (!nth)
        return plr_fail(call->error, PLR_E_INVALID, "\"nth\" counts from 1");

    for (uint32_t i = 0; i < topic_part_count(topic); i++) {
        const struct topic *part = topic_part(topic, i);
        const struct subscription *subscription = subscription_on(call, part);
        uint64_t backlog = subscription ? subscription_backlog(subscription) : 0;
        if (nth <= backlog)
            return call_return(
                call,
                json_pack("{ss si so}", "topic", part->name, "partition", part->partition, "entry",
                          count_of(cursor_nth_unacked(&subscription->cursor, nth - 1))));
        nth -= backlog;
    }
    return plr_fail(call->error, PLR_E_NOT_FOUND, "the backlog is shorter than that");
}

/* clang-format off */
#define SUBSCRIPTION \
    TOPIC_ARGUMENT, \
    {"subscription", ARGUMENT_TEXT, "The subscription's name", .required = true}
/* clang-format on */

static const struct argument positioned[] = {
    SUBSCRIPTION,
    {"from", ARGUMENT_TEXT, "Start at one end", .choices = "earliest|latest"},
    {"time", ARGUMENT_NUMBER, .summary = "Start at this time, in milliseconds since 1970"},
    {"entry", ARGUMENT_NUMBER, .summary = "Start at this entry"},
    {"record", ARGUMENT_NUMBER, .summary = "Start at this record of that entry, counting from 0"},
    {0},
};

const struct operation subscription_operations[] = {
    {
        .name = "subscription.list",
        .summary = "List a topic's subscriptions, with their backlogs and consumers",
        .arguments = ARGUMENTS(TOPIC_ARGUMENT),
        .run = list_subscriptions,
        .needs = PLR_ACTION_CONSUME,
    },
    {
        .name = "subscription.create",
        .summary = "Create a durable subscription, by default at the topic's end",
        .arguments = positioned,
        .run = create_subscription,
        .needs = PLR_ACTION_CONSUME,
        .changes = true,
    },
    {
        .name = "subscription.delete",
        .summary = "Delete a subscription",
        .arguments =
            ARGUMENTS(SUBSCRIPTION, {"force", ARGUMENT_FLAG, .summary = "Close its consumers"}),
        .run = delete_subscription,
        .needs = PLR_ACTION_CONSUME,
        .changes = true,
    },
    {
        .name = "subscription.seek",
        .summary = "Move a subscription, closing its consumers and inviting them back",
        .arguments = positioned,
        .run = seek_subscription,
        .needs = PLR_ACTION_CONSUME,
        .changes = true,
    },
    {
        .name = "subscription.skip",
        .summary = "Acknowledge the oldest entries of a backlog",
        .arguments = ARGUMENTS(SUBSCRIPTION, {"count", ARGUMENT_NUMBER, .summary = "This many"},
                               {"all", ARGUMENT_FLAG, .summary = "The whole backlog"}),
        .run = skip_entries,
        .needs = PLR_ACTION_CONSUME,
        .changes = true,
    },
    {
        .name = "subscription.expire",
        .summary = "Acknowledge the entries that have reached an age",
        .arguments = ARGUMENTS(TOPIC_ARGUMENT,
                               {"subscription", ARGUMENT_TEXT,
                                .summary = "By default, each durable one that is not private"},
                               {"seconds", ARGUMENT_NUMBER, "The age", .required = true}),
        .run = expire_entries,
        .needs = PLR_ACTION_CONSUME,
        .changes = true,
    },
    {
        .name = "subscription.position",
        .summary = "Find the Nth entry of a backlog",
        .arguments =
            ARGUMENTS(SUBSCRIPTION, {"nth", ARGUMENT_NUMBER, "Counting from 1", .required = true}),
        .run = find_position,
        .needs = PLR_ACTION_CONSUME,
    },
    {0},
};
