/* Subscriptions of each type, from memory and from the store. */
#include "rig.h"

enum { DURABLE = PLR_CONSUME_DURABLE, FREELY = PLR_CONSUME_DURABLE | PLR_CONSUME_UNMETERED };

static struct taker a, b;

static void flow(struct taker *taker, uint32_t permits)
{
    assert_ok(consumer_flow(taker->consumer, permits, &error));
}

TEST(exclusive_goes_by_permits_and_resumes_after_a_restart)
{
    rig_fill(rig_topic("t"), 6);
    taker_open(&a, rig_topic("t"), (plr_consumer_options){.flags = DURABLE});
    assert_string_equal(taker_drain(&a), "");
    flow(&a, 4);
    assert_string_equal(taker_drain(&a), "0 1 2 3");
    taker_ack(&a, 0);
    taker_ack(&a, 2);
    assert_int_equal(consumer_unacked(a.consumer), 2);
    taker_close(&a);

    rig_restart();
    taker_open(&a, rig_topic("t"), (plr_consumer_options){.flags = FREELY});
    assert_string_equal(taker_drain(&a), "1 3 4 5");
    taker_close(&a);
}

TEST(a_refused_entry_comes_again_after_flow)
{
    taker_open(&a, rig_topic("t"), (plr_consumer_options){.flags = FREELY});
    a.full = true;
    rig_fill(rig_topic("t"), 2);
    a.full = false;
    assert_string_equal(taker_drain(&a), "");
    flow(&a, 0);
    assert_string_equal(taker_drain(&a), "0 1");
    taker_close(&a);
}

TEST(shared_takes_turns_by_priority_and_counts_redeliveries)
{
    struct topic *topic = rig_topic("t");
    taker_open(
        &a, topic,
        (plr_consumer_options){.type = PLR_SUBSCRIBE_SHARED, .flags = DURABLE, .priority = 1});
    taker_open(&b, topic, (plr_consumer_options){.type = PLR_SUBSCRIBE_SHARED, .flags = DURABLE});
    flow(&a, 10);
    flow(&b, 2);
    rig_fill(topic, 4);
    assert_string_equal(taker_drain(&b), "0 1");
    assert_string_equal(taker_drain(&a), "2 3");

    assert_ok(consumer_redeliver(b.consumer, (uint64_t[]){1, 2}, 2, &error));
    assert_string_equal(taker_drain(&a), "1");
    assert_int_equal(a.last.redeliveries, 1);
    taker_close(&b);
    assert_string_equal(taker_drain(&a), "0");
    assert_int_equal(a.last.redeliveries, 0);
    taker_close(&a);
}

TEST(failover_hands_over_what_was_not_acknowledged)
{
    struct topic *topic = rig_topic("t");
    taker_open(&a, topic, (plr_consumer_options){.type = PLR_SUBSCRIBE_FAILOVER, .flags = FREELY});
    taker_open(&b, topic, (plr_consumer_options){.type = PLR_SUBSCRIBE_FAILOVER, .flags = FREELY});
    rig_fill(topic, 3);
    assert_int_equal(a.told, PLR_NOTICE_ACTIVE);
    assert_int_equal(b.told, PLR_NOTICE_STANDBY);
    taker_ack(&a, 0);
    taker_close(&a);
    assert_string_equal(taker_drain(&b), "1 2");
    assert_int_equal(b.told, PLR_NOTICE_ACTIVE);
    taker_close(&b);
}

TEST(a_delayed_entry_waits_and_holds_up_no_other)
{
    struct topic *topic = rig_topic("t");
    taker_open(&a, topic, (plr_consumer_options){.type = PLR_SUBSCRIBE_SHARED, .flags = FREELY});
    rig_append(topic, "=x", (plr_entry){.deliver_at = clock_now(&rig.clock) + 600000});
    rig_fill(topic, 1);
    assert_string_equal(taker_drain(&a), "1");
    rig_advance(600000);
    assert_string_equal(taker_drain(&a), "0");
    taker_close(&a);
}

TEST(entries_kept_together_go_to_one_consumer)
{
    struct topic *topic = rig_topic("t");
    taker_open(&a, topic, (plr_consumer_options){.type = PLR_SUBSCRIBE_SHARED, .flags = FREELY});
    taker_open(&b, topic, (plr_consumer_options){.type = PLR_SUBSCRIBE_SHARED, .flags = FREELY});
    for (int i = 0; i < 3; i++)
        rig_append(topic, "=x", (plr_entry){.key = LITERAL("k"), .flags = PLR_ENTRY_KEEP_TOGETHER});
    assert_string_equal(taker_drain(&a), "0 1 2");
    taker_close(&a);
    assert_string_equal(taker_drain(&b), "0 1 2");
    taker_close(&b);
}

TEST(a_non_persistent_entry_has_one_chance)
{
    struct topic *topic = rig_topic("non-persistent://public/default/t");
    taker_open(&a, topic, (plr_consumer_options){.flags = DURABLE});
    flow(&a, 2);
    rig_fill(topic, 3);
    flow(&a, 2);
    rig_fill(topic, 1);
    assert_string_equal(taker_drain(&a), "0 1 3");
    taker_close(&a);
}

static void unsubscribe(struct taker *taker, const plr_entry *entry)
{
    (void)entry;
    assert_ok(subscription_delete(taker->consumer->subscription, true, &error));
}

TEST(a_callback_may_delete_its_subscription)
{
    rig_fill(rig_topic("t"), 3);
    rig_restart();
    for (plr_subscription_type type = PLR_SUBSCRIBE_EXCLUSIVE; type <= PLR_SUBSCRIBE_KEY_SHARED;
         type++) {
        taker_open(&a, rig_topic("t"), (plr_consumer_options){.type = type, .flags = FREELY});
        a.on_take = unsubscribe;
        assert_string_equal(taker_drain(&a), "0");
        assert_null(a.consumer);
        assert_int_equal(a.cause, PLR_E_NOT_FOUND);
    }
}

TEST(a_subscription_made_behind_a_failed_write_misses_nothing_later)
{
    struct topic *topic = rig_topic("t");
    rig.refuse_entries = true;
    rig_append(topic, "=lost", (plr_entry){0});
    taker_open(&a, topic, (plr_consumer_options){.flags = FREELY, .start = PLR_LATEST});
    rig_settle();
    assert_int_equal(rig.appended, PLR_E_IO);

    rig.refuse_entries = false;
    rig_fill(topic, 1);
    assert_string_equal(taker_drain(&a), "0");
    taker_close(&a);
    rig_restart();
    taker_open(&a, rig_topic("t"), (plr_consumer_options){.flags = FREELY});
    assert_string_equal(taker_drain(&a), "0");
    taker_close(&a);
}

enum { KEYS = 23, ENTRIES = 6000, TAKERS = 5 };

static struct taker takers[TAKERS];
static struct taker *holder[ENTRIES];
static bool acked[ENTRIES];

static void check_key_order(struct taker *taker, const plr_entry *entry)
{
    assert_false(acked[entry->id]);
    assert_null(holder[entry->id]);
    for (uint64_t id = entry->id % KEYS; id < entry->id; id += KEYS)
        assert_true(acked[id] || holder[id] == taker);
    holder[entry->id] = taker;
}

static void ack_oldest(struct taker *taker, size_t count)
{
    count = count < taker->count ? count : taker->count;
    for (size_t i = 0; i < count; i++) {
        acked[taker->taken[i]] = true;
        taker_ack(taker, taker->taken[i]);
    }
    taker->count -= count;
    memmove(taker->taken, taker->taken + count, taker->count * sizeof *taker->taken);
}

static void act_at_random(struct taker *taker, struct topic *topic)
{
    if (!taker->consumer) {
        taker_open(taker, topic,
                   (plr_consumer_options){.type = PLR_SUBSCRIBE_KEY_SHARED, .flags = DURABLE});
        taker->on_take = check_key_order;
    } else if (rig_random(30) == 0) {
        for (size_t i = 0; i < taker->count; i++)
            holder[taker->taken[i]] = NULL;
        taker_close(taker);
    } else {
        taker->full = rig_random(10) == 0;
        flow(taker, rig_random(8));
        ack_oldest(taker, rig_random(8));
    }
}

TEST(a_key_stays_in_order_while_consumers_come_and_go)
{
    struct topic *topic = rig_topic("t");
    for (int step = 0; topic->end.entry < ENTRIES || topic_first_needed(topic) < ENTRIES; step++) {
        assert_in_range(step, 0, 100000);
        for (uint32_t more = rig_random(5); more && topic->tail.entry < ENTRIES; more--) {
            uint8_t key = (uint8_t)(topic->tail.entry % KEYS);
            rig_append(topic, "=x", (plr_entry){.key = plr_bytes_at(&key, 1)});
        }
        act_at_random(&takers[rig_random(TAKERS)], topic);
        rig_advance(rig_random(200));
    }
    for (size_t id = 0; id < ENTRIES; id++)
        assert_true(acked[id]);
    for (size_t i = 0; i < TAKERS; i++)
        if (takers[i].consumer)
            taker_close(&takers[i]);
}

TEST(a_subscription_made_behind_a_failed_write_is_never_stored_past_the_end)
{
    rig.refuse_entries = true;
    rig_append(rig_topic("t"), "=lost", (plr_entry){0});
    assert_ok(subscription_create(rig_topic("t"), LITERAL("s"), PLR_LATEST, &error));
    while (rig.appended == PLR_OK)
        broker_turn(rig.broker);
    rig.refuse_entries = false;
    rig.power_is_cut = true;
    rig_restart();

    rig_fill(rig_topic("t"), 2);
    rig_restart();
    taker_open(&a, rig_topic("t"), (plr_consumer_options){.flags = FREELY, .start = PLR_LATEST});
    assert_string_equal(taker_drain(&a), "0 1");
    taker_close(&a);
}

static void cut_power(void *context, plr_status status, const char *reason)
{
    (void)context, (void)reason;
    assert_int_equal(status, PLR_OK);
    rig.power_is_cut = true;
}

TEST(an_acknowledgement_reported_durable_behind_a_failed_write_is_stored)
{
    taker_open(&a, rig_topic("t"), (plr_consumer_options){.flags = FREELY});
    rig_fill(rig_topic("t"), 2);
    rig.refuse_entries = true;
    rig_append(rig_topic("other"), "=lost", (plr_entry){0});
    broker_turn(rig.broker);
    taker_ack(&a, 0);
    assert_ok(broker_when_durable(rig.broker, cut_power, NULL, &error));
    rig_settle();
    taker_close(&a);

    rig_restart();
    taker_open(&a, rig_topic("t"), (plr_consumer_options){.flags = FREELY});
    assert_string_equal(taker_drain(&a), "1");
    taker_close(&a);
}

TEST(an_entry_with_none_of_its_records_wanted_is_done)
{
    rig_fill(rig_topic("t"), 2);
    for (plr_subscription_type type = PLR_SUBSCRIBE_EXCLUSIVE; type <= PLR_SUBSCRIBE_SHARED;
         type++) {
        plr_consumer_options options = {.type = type, .flags = FREELY};
        taker_open(&a, rig_topic("t"), options);
        assert_ok(consumer_seek(a.consumer, 0, LITERAL("\xfe"), &error));
        taker_open(&a, rig_topic("t"), options);
        assert_string_equal(taker_drain(&a), "1");
        assert_int_equal(topic_first_needed(rig_topic("t")), 1);
        taker_close(&a);
    }
}

TEST(record_sets_cannot_swell_a_subscription_without_bound)
{
    static uint8_t set[6 << 20];
    plr_bytes keep = plr_bytes_at(memset(set, 1, sizeof set), sizeof set);
    taker_open(&a, rig_topic("t"), (plr_consumer_options){0});
    rig_fill(rig_topic("t"), 4);
    assert_ok(consumer_ack(a.consumer, 0, keep, &error));
    assert_ok(consumer_ack(a.consumer, 1, keep, &error));
    assert_refused(consumer_ack(a.consumer, 2, keep, &error), PLR_E_LIMIT, "in part");

    assert_ok(consumer_ack(a.consumer, 1, keep, &error));
    assert_ok(consumer_ack(a.consumer, 1, LITERAL("\1"), &error));
    assert_ok(consumer_ack(a.consumer, 2, keep, &error));
    taker_ack(&a, 0);
    assert_ok(consumer_ack(a.consumer, 3, keep, &error));
    taker_close(&a);
}

TEST(failover_on_a_partition_goes_by_the_order_of_names)
{
    static const char names[] = "dbeac";
    static struct taker standbys[sizeof names - 1];
    struct topic *topic;
    assert_ok(topic_create(rig.broker, LITERAL("t"), 7, &topic, &error));
    for (uint32_t index = 0; index < topic->partition_count; index++) {
        for (size_t i = 0; i < COUNT_OF(standbys); i++)
            taker_open(&standbys[i], topic->partitions[index],
                       (plr_consumer_options){.type = PLR_SUBSCRIBE_FAILOVER,
                                              .name = plr_bytes_at(&names[i], 1)});
        assert_int_equal(standbys->consumer->subscription->active->name[0],
                         'a' + index % COUNT_OF(standbys));
        for (size_t i = 0; i < COUNT_OF(standbys); i++)
            taker_close(&standbys[i]);
    }
}

TEST(keys_are_in_order_again_after_unordered_consumers_have_left)
{
    struct topic *topic = rig_topic("t");
    plr_consumer_options options = {.type = PLR_SUBSCRIBE_KEY_SHARED,
                                    .flags = FREELY | PLR_CONSUME_UNORDERED};
    plr_consumer_options exclusive = {.flags = options.flags};
    assert_refused(
        consumer_open(rig.broker, &(struct actor){0}, &exclusive, NULL, NULL, &a.consumer, &error),
        PLR_E_INVALID, "unordered");
    taker_open(&a, topic, options);
    for (int i = 0; i < 2 * KEYS; i++)
        rig_append(topic, "=x", (plr_entry){.key = plr_bytes_at(&(uint8_t){i % KEYS}, 1)});
    rig_settle();
    taker_close(&a);

    options.flags = DURABLE;
    taker_open(&a, topic, options);
    flow(&a, KEYS);
    rig_settle();
    assert_int_equal(a.count, KEYS);
    taker_open(&b, topic, options);
    flow(&b, KEYS);
    assert_string_equal(taker_drain(&b), "");
    taker_close(&a);
    taker_close(&b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(exclusive_goes_by_permits_and_resumes_after_a_restart),
        RIG_TEST(a_refused_entry_comes_again_after_flow),
        RIG_TEST(shared_takes_turns_by_priority_and_counts_redeliveries),
        RIG_TEST(failover_hands_over_what_was_not_acknowledged),
        RIG_TEST(a_delayed_entry_waits_and_holds_up_no_other),
        RIG_TEST(entries_kept_together_go_to_one_consumer),
        RIG_TEST(a_non_persistent_entry_has_one_chance),
        RIG_TEST(a_callback_may_delete_its_subscription),
        RIG_TEST(a_subscription_made_behind_a_failed_write_misses_nothing_later),
        RIG_TEST(a_key_stays_in_order_while_consumers_come_and_go),
        RIG_TEST(a_subscription_made_behind_a_failed_write_is_never_stored_past_the_end),
        RIG_TEST(an_acknowledgement_reported_durable_behind_a_failed_write_is_stored),
        RIG_TEST(an_entry_with_none_of_its_records_wanted_is_done),
        RIG_TEST(record_sets_cannot_swell_a_subscription_without_bound),
        RIG_TEST(failover_on_a_partition_goes_by_the_order_of_names),
        RIG_TEST(keys_are_in_order_again_after_unordered_consumers_have_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
