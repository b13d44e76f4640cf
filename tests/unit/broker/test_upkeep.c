/* Retention, TTL, quotas and compaction, on a clock that the test moves. */
#include "rig.h"

#include "broker/compaction.h"
#include "broker/keyed.h"
#include "broker/rules.h"

#define MINUTE INT64_C(60000)
#define DAY (MINUTE * 60 * 24)

static const struct actor tester = {.plugin = "tester"};
static struct taker a;

static const char *read_all(const char *topic, uint32_t flags)
{
    taker_open(&a, rig_topic(topic),
               (plr_consumer_options){.subscription = LITERAL("reader"),
                                      .flags = flags | PLR_CONSUME_UNMETERED});
    const char *ids = taker_drain(&a);
    taker_close(&a);
    return ids;
}

static struct subscription *subscribe(struct topic *topic)
{
    struct subscription *subscription = NULL;
    assert_ok(
        subscription_add(topic, LITERAL("s"), NULL, true, PLR_EARLIEST, &subscription, &error));
    return subscription;
}

static void append_each(struct topic *topic, const char *const *entries)
{
    for (; *entries; entries++)
        assert_int_equal(rig_append(topic, *entries, (plr_entry){0}), PLR_OK);
    rig_settle();
}

#define APPEND(topic, ...) append_each(topic, (const char *const[]){__VA_ARGS__, NULL})

TEST(a_week_is_kept_and_whatever_a_subscription_needs)
{
    struct topic *topic = rig_topic("t");
    struct subscription *subscription = subscribe(topic);
    rig_fill(topic, 3);
    subscription_skip_to(subscription, 2);
    rig_advance(6 * DAY);
    rig_fill(topic, 2);
    assert_string_equal(read_all("t", 0), "0 1 2 3 4");
    rig_advance(2 * DAY);
    assert_string_equal(read_all("t", 0), "2 3 4");
    subscription_skip_to(subscription, 5);
    rig_advance(MINUTE);
    assert_string_equal(read_all("t", 0), "3 4");

    rig_advance(7 * DAY);
    rig_restart();
    rig_fill(rig_topic("t"), 1);
    assert_string_equal(read_all("t", 0), "5");
}

TEST(retention_by_size_keeps_the_newest)
{
    rig_set_policies("{\"retention_bytes\": 25}");
    rig_fill(rig_topic("t"), 5);
    assert_int_equal(topic_stored_bytes(rig_topic("t")), 50);
    rig_advance(MINUTE);
    assert_string_equal(read_all("t", 0), "3 4");
}

TEST(ttl_acknowledges_for_a_subscription)
{
    rig_set_policies("{\"ttl_seconds\": 90}");
    struct subscription *subscription = subscribe(rig_topic("t"));
    rig_fill(rig_topic("t"), 2);
    rig_advance(MINUTE);
    rig_fill(rig_topic("t"), 1);
    rig_advance(MINUTE);
    assert_int_equal(subscription->cursor.floor, 2);
}

TEST(a_quota_holds_refuses_or_evicts)
{
    struct topic *topic = rig_topic("t");
    struct subscription *subscription = subscribe(topic);
    rig_set_policies("{\"backlog_bytes\": 30}");
    rig_fill(topic, 5);
    rig_advance(MINUTE);
    assert_int_equal(rig_append(topic, "=x", (plr_entry){0}), PLR_E_AGAIN);
    rig_set_policies("{\"backlog_action\": \"refuse\"}");
    rig_advance(MINUTE);
    assert_int_equal(rig_append(topic, "=x", (plr_entry){0}), PLR_E_QUOTA);
    rig_set_policies("{\"backlog_action\": \"evict\"}");
    rig_advance(MINUTE);
    assert_int_equal(subscription->cursor.floor, 2);
    assert_int_equal(rig_append(topic, "=x", (plr_entry){0}), PLR_OK);
}

TEST(a_deleted_topics_id_is_not_used_again)
{
    rig_set_policies("{\"idle_delete_seconds\": 30}");
    uint64_t id = rig_topic("idle")->id;
    rig_advance(MINUTE);
    assert_null(topic_by_id(rig.broker, id));
    rig_restart();
    assert_true(rig_topic("idle")->id > id);
}

TEST(compaction_hides_records_and_retention_spares_the_rest)
{
    APPEND(rig_topic("t"), "a=1", "b=1 c=1", "=plain", "a=2", "b=2", "d=1", "d");
    assert_ok(compaction_start(rig_topic("t"), &error));
    rig_settle();
    rig_restart();
    assert_string_equal(read_all("t", 0), "0 1 2 3 4 5 6");
    assert_string_equal(read_all("t", PLR_CONSUME_COMPACTED), "1 2 3 4");

    taker_open(&a, rig_topic("t"), (plr_consumer_options){.flags = PLR_CONSUME_COMPACTED});
    plr_consumer_info info;
    assert_ok(consumer_describe(a.consumer, &info, &error));
    assert_int_equal(info.end_entry, 5);
    assert_ok(consumer_flow(a.consumer, 1, &error));
    assert_string_equal(taker_drain(&a), "1");
    assert_int_equal(a.last_wanted, 2);
    taker_close(&a);

    rig_advance(8 * DAY);
    assert_string_equal(read_all("t", 0), "1 2 3 4");
}

static void add_rule(plr_rule rule)
{
    rule.size = sizeof rule;
    rule.text = LITERAL("__own");
    assert_ok(rules_add(rig.broker, tester.plugin, &rule, &error));
}

static plr_bytes value_of(const char *key)
{
    plr_bytes value = {0};
    assert_ok(keyed_get(rig.broker, &tester, (plr_topic){rig_topic("__own")->id}, plr_bytes_of(key),
                        &value, &error));
    return value;
}

TEST(a_deleted_key_stays_deleted_while_its_old_value_shares_an_entry)
{
    add_rule((plr_rule){.storage = PLR_STORAGE_COMPACTED});
    APPEND(rig_topic("__own"), "gone=1", "a=1 b=1", "gone", "a");
    rig_advance(MINUTE);
    rig_restart();
    assert_string_equal(read_all("__own", 0), "1 3");
    assert_null(value_of("a").data);
    assert_text(value_of("b"), "1");

    APPEND(rig_topic("__own"), "b=2");
    rig_advance(MINUTE);
    APPEND(rig_topic("__own"), "c=1");
    rig_advance(MINUTE);
    rig_restart();
    assert_string_equal(read_all("__own", 0), "4 5");
}

static plr_status put(const char *key, plr_bytes value, plr_error *error)
{
    plr_keyed_change change = {{rig_topic("__own")->id}, plr_bytes_of(key), value};
    plr_status status = keyed_put(rig.broker, &tester, &change, error);
    rig_settle();
    return status;
}

TEST(a_full_map_takes_only_changes_that_do_not_grow_it)
{
    static const uint8_t value[300];
    add_rule((plr_rule){.storage = PLR_STORAGE_COMPACTED});
    assert_ok(put("a", plr_bytes_at(value, 300), &error));
    assert_ok(put("b", plr_bytes_at(value, 299), &error));
    rig_restart();
    rig.broker->limits.keyed_bytes = 1024;

    assert_refused(put("c", plr_bytes_at(value, 300), &error), PLR_E_LIMIT, "host.max_keyed_bytes");
    assert_refused(put("b", plr_bytes_at(value, 300), &error), PLR_E_LIMIT, "host.max_keyed_bytes");
    assert_ok(put("a", plr_bytes_at(value, 300), &error));
    assert_ok(put("b", PLR_NULL_BYTES, &error));
    assert_ok(put("c", plr_bytes_at(value, 300), &error));
}

TEST(keyed_state_goes_back_when_its_write_fails)
{
    add_rule((plr_rule){.storage = PLR_STORAGE_COMPACTED});
    APPEND(rig_topic("__own"), "a=1");
    rig.refuse_entries = true;
    plr_keyed_change change = {{rig_topic("__own")->id}, LITERAL("a"), LITERAL("2")};
    assert_ok(keyed_put(rig.broker, &tester, &change, &error));
    assert_text(value_of("a"), "2");
    rig_settle();
    assert_text(value_of("a"), "1");
}

TEST(a_bounded_system_topic_follows_its_rule_alone)
{
    rig_set_policies("{\"retention_seconds\": 0}");
    add_rule((plr_rule){.storage = PLR_STORAGE_BOUNDED, .max_age_ms = 90000});
    subscribe(rig_topic("__own"));
    rig_fill(rig_topic("__own"), 2);
    rig_advance(MINUTE);
    rig_fill(rig_topic("__own"), 1);
    assert_string_equal(read_all("__own", 0), "0 1 2");
    rig_advance(MINUTE);
    assert_string_equal(read_all("__own", 0), "2");
}

static const plr_entry foreign = {.format = PLR_FORMAT('T', 'E', 'S', 'T')};

static plr_status decode_as_is(void *context, const plr_entry *entry, size_t max_bytes,
                               plr_writer *out, plr_error *error)
{
    (void)context, (void)max_bytes, (void)error;
    plr_write_bytes(out, entry->bytes);
    return PLR_OK;
}

TEST(a_clients_record_in_another_format_takes_nothing_from_keyed_state)
{
    add_rule((plr_rule){.storage = PLR_STORAGE_COMPACTED, .clients = PLR_CLIENTS_READ_WRITE});
    rig.broker->hooks.decode = decode_as_is;
    struct topic *topic = rig_topic("__own");
    APPEND(topic, "a=1", "b=1 c=1", "b");
    rig_append(topic, "a=2 b=2", foreign);
    rig_append(topic, "a b=3", foreign);
    rig_advance(MINUTE);
    rig_restart();
    assert_text(value_of("a"), "1");
    assert_null(value_of("b").data);
    assert_string_equal(read_all("__own", 0), "0 1 2 4");
}

TEST(a_compaction_that_never_finished_does_not_stop_retention)
{
    rig_append(rig_topic("t"), "a=1", foreign);
    rig_settle();
    assert_ok(compaction_start(rig_topic("t"), &error));
    rig_advance(8 * DAY);
    assert_contains(rig_topic("t")->compaction->last_failure, "TEST");
    assert_string_equal(read_all("t", 0), "");
}

TEST(a_released_topic_falls_under_retention)
{
    add_rule((plr_rule){.storage = PLR_STORAGE_COMPACTED});
    APPEND(rig_topic("__own"), "a=1");
    rig_advance(MINUTE);
    json_t *args = json_pack("{ss sb}", "owner", tester.plugin, "release_topics", true), *result;
    assert_ok(rules_operator_forget(rig.broker, args, &result, &error));
    json_decref(args);
    json_decref(result);
    APPEND(rig_topic("__own"), "b=1");
    rig_advance(MINUTE);
    assert_null(rig_topic("__own")->map);

    rig_restart();
    rig_advance(8 * DAY);
    assert_string_equal(read_all("__own", 0), "");
}

TEST(adopting_a_compacted_topic_brings_no_deleted_key_back)
{
    APPEND(rig_topic("__own"), "a=1 b=1", "a");
    assert_ok(compaction_start(rig_topic("__own"), &error));
    rig_settle();
    json_t *rule = json_pack("{ss ss ss sb}", "text", "__own", "storage", "compacted", "clients",
                             "read-write", "adopt", true);
    assert_ok(rules_operator_add(rig.broker, rule, &error));
    json_decref(rule);
    APPEND(rig_topic("__own"), "c=1");
    rig_advance(MINUTE);
    rig_restart();
    assert_null(value_of("a").data);
}

TEST(keyed_state_stays_in_the_namespace_that_was_named)
{
    plr_topic map;
    add_rule((plr_rule){.storage = PLR_STORAGE_COMPACTED});
    assert_refused(
        keyed_open(rig.broker, &tester, LITERAL("public/default"), "ns/__own", true, &map, &error),
        PLR_E_INVALID, "slash");
}

TEST(retention_keeps_a_deletion_for_as_long_as_the_value_that_it_hides)
{
    APPEND(rig_topic("t"), "a=1 b=1", "a", "c=1", "c");
    for (int pass = 0; pass < 2; pass++) {
        assert_ok(compaction_start(rig_topic("t"), &error));
        rig_advance(8 * DAY);
        rig_restart();
        assert_string_equal(read_all("t", 0), "0 1");
        assert_string_equal(read_all("t", PLR_CONSUME_COMPACTED), "0");
    }

    APPEND(rig_topic("t"), "b=2");
    for (int pass = 0; pass < 2; pass++) {
        assert_ok(compaction_start(rig_topic("t"), &error));
        rig_advance(8 * DAY);
    }
    assert_string_equal(read_all("t", 0), "4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_week_is_kept_and_whatever_a_subscription_needs),
        RIG_TEST(retention_by_size_keeps_the_newest),
        RIG_TEST(ttl_acknowledges_for_a_subscription),
        RIG_TEST(a_quota_holds_refuses_or_evicts),
        RIG_TEST(a_deleted_topics_id_is_not_used_again),
        RIG_TEST(compaction_hides_records_and_retention_spares_the_rest),
        RIG_TEST(a_deleted_key_stays_deleted_while_its_old_value_shares_an_entry),
        RIG_TEST(a_full_map_takes_only_changes_that_do_not_grow_it),
        RIG_TEST(keyed_state_goes_back_when_its_write_fails),
        RIG_TEST(a_bounded_system_topic_follows_its_rule_alone),
        RIG_TEST(a_clients_record_in_another_format_takes_nothing_from_keyed_state),
        RIG_TEST(a_compaction_that_never_finished_does_not_stop_retention),
        RIG_TEST(a_released_topic_falls_under_retention),
        RIG_TEST(adopting_a_compacted_topic_brings_no_deleted_key_back),
        RIG_TEST(keyed_state_stays_in_the_namespace_that_was_named),
        RIG_TEST(retention_keeps_a_deletion_for_as_long_as_the_value_that_it_hides),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
