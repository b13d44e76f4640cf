/* The registry's rules, by example. test_registry_model.c compares it with a naive one. */
#include "check.h"

#include <plerion/registry.h>

#define RULE(policy, name, ...)                                                                    \
    PLR_OPTIONS(plr_rule, .match = (policy), .text = plr_bytes_of(name), __VA_ARGS__)
#define EXACT(name, ...) RULE(PLR_MATCH_FULL_QUALITY, name, __VA_ARGS__)
#define PREFIX(name, ...) RULE(PLR_MATCH_PREFIX, name, __VA_ARGS__)
#define SUFFIX(name, ...) RULE(PLR_MATCH_SUFFIX, name, __VA_ARGS__)
#define IN(where) .scope = plr_bytes_of(where)

#define add(owner, rule) assert_ok(plr_registry_add(registry, owner, rule, &error))
#define refuse(owner, rule, status, reason)                                                        \
    assert_refused(plr_registry_add(registry, owner, rule, &error), status, reason)
#define assert_owner(topic, expected) assert_string_equal(match_of(topic).owner, expected)

static plr_registry *registry;

static int set_up(void **unused)
{
    (void)unused;
    registry = plr_registry_new();
    return !registry;
}

static int tear_down(void **unused)
{
    (void)unused;
    plr_registry_free(registry);
    return 0;
}

/* An ordinary topic's owner is "". */
static plr_rule_match match_of(const char *topic)
{
    plr_topic_name name;
    assert_ok(plr_topic_name_parse(plr_bytes_of(topic), &name, &error));
    plr_rule_match match = {.size = sizeof match};
    bool system = plr_registry_match(registry, &name, &match);
    assert_int_equal(system, match.owner[0] != '\0');
    return match;
}

TEST(built_in_names_are_the_hosts)
{
    assert_owner("__change_events", "host");
    assert_owner("non-persistent://acme/shop/__change_events-partition-3", "host");
    assert_owner("orders-sub__transaction_pending_ack", "host");
    assert_false(match_of("__change_events").by_namespace);
    assert_owner("healthcheck", "");
    assert_owner("__anything", "");

    refuse("a", PREFIX("__"), PLR_E_CONFLICT, "a rule of host");
    refuse("host", EXACT("x"), PLR_E_INVALID, "an owner other than \"host\"");
    assert_refused(plr_registry_remove(registry, "host", EXACT("__change_events"), &error),
                   PLR_E_INVALID, "an owner other than");
}

TEST(system_namespaces_come_last_and_conflict_with_nothing)
{
    add("a", EXACT("x", IN("pulsar/system")));
    assert_owner("pulsar/system/x", "a");
    assert_owner("pulsar/system/y", "host");
    assert_true(match_of("pulsar/system/y").by_namespace);
}

TEST(each_policy_compares_the_local_name_without_its_partition)
{
    add("exact", EXACT("log"));
    add("prefix", PREFIX("tmp_"));
    add("suffix", SUFFIX("-dlq"));
    assert_owner("acme/shop/log-partition-7", "exact");
    assert_owner("tmp_", "prefix");
    assert_owner("tmp_x-partition-0", "prefix");
    assert_owner("x-dlq-partition-0", "suffix");
    assert_owner("logs", "");
    assert_owner("Log", "");
    assert_owner("x-tmp_", "");
    assert_owner("x-dlq-2", "");
    assert_owner("log/tmp_/x", "");
}

TEST(a_scope_is_a_whole_tenant_or_namespace)
{
    add("tenant", EXACT("x", IN("acme")));
    add("new", EXACT("y", IN("acme/shop")));
    add("old", EXACT("y", IN("acme/shop/west")));
    assert_owner("acme/any/x", "tenant");
    assert_owner("persistent://acme/east/any/x", "tenant");
    assert_owner("acme2/any/x", "");
    assert_owner("acme/shop/y", "new");
    assert_owner("acme/shop2/y", "");
    assert_owner("persistent://acme/shop/west/y", "old");
    assert_owner("persistent://acme/global/shop/y", "");
}

TEST(exact_wins_then_the_longest_prefix_then_the_longest_suffix)
{
    const plr_rule *by_rank[] = {EXACT("abcd"), PREFIX("ab"), PREFIX("a", IN("public/default")),
                                 SUFFIX("bcd"), SUFFIX("d", IN("public"))};
    for (size_t i = 0; i < COUNT_OF(by_rank); i++)
        add("a", by_rank[i]);
    for (size_t i = 0; i < COUNT_OF(by_rank); i++) {
        assert_int_equal(match_of("abcd").match, by_rank[i]->match);
        assert_int_equal(match_of("abcd").text_len, by_rank[i]->text.len);
        assert_ok(plr_registry_remove(registry, "a", by_rank[i], &error));
    }
    assert_owner("abcd", "");
}

TEST(at_a_tie_the_narrower_scope_wins)
{
    add("a", PREFIX("x", IN("acme")));
    add("a", PREFIX("x", IN("acme/shop")));
    add("a", PREFIX("x"));
    assert_int_equal(match_of("acme/shop/x1").scope_parts, 2);
    assert_int_equal(match_of("acme/depot/x1").scope_parts, 1);
    assert_int_equal(match_of("x1").scope_parts, 0);
}

TEST(an_overlap_is_refused_in_either_order_naming_the_other_party)
{
    const plr_rule *pairs[][2] = {
        {EXACT("ab"), EXACT("ab")},
        {EXACT("ab"), PREFIX("a")},
        {EXACT("ab"), SUFFIX("ab")},
        {PREFIX("ab"), PREFIX("ab")},
        {PREFIX("ab"), PREFIX("abc")},
        {SUFFIX("bc"), SUFFIX("abc")},
        {EXACT("ab"), EXACT("ab", IN("acme/shop"))},
        {PREFIX("a", IN("acme")), EXACT("ab", IN("acme/shop"))},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(pairs); i++) {
        const plr_rule *first = pairs[i / 2][i % 2], *second = pairs[i / 2][!(i % 2)];
        add("first", first);
        refuse("second", second, PLR_E_CONFLICT, "a rule of first");
        assert_ok(plr_registry_remove(registry, "first", first, &error));
    }
}

TEST(other_scopes_and_other_ends_do_not_conflict)
{
    add("a", PREFIX("x", IN("acme/shop")));
    add("b", PREFIX("x", IN("acme/depot")));
    add("c", PREFIX("x", IN("other")));
    add("d", SUFFIX("x"));
    assert_owner("acme/depot/x", "b");
    assert_owner("x", "d");
}

TEST(only_its_owner_changes_or_removes_a_rule)
{
    add("a", EXACT("x"));
    add("a", EXACT("x", .clients = PLR_CLIENTS_READ, .storage = PLR_STORAGE_BOUNDED,
                   .max_age_ms = 5, .max_bytes = 6, .replicated = true));
    plr_rule_match match = match_of("x");
    assert_int_equal(match.clients, PLR_CLIENTS_READ);
    assert_int_equal(match.storage, PLR_STORAGE_BOUNDED);
    assert_int_equal(match.max_age_ms, 5);
    assert_int_equal(match.max_bytes, 6);
    assert_true(match.replicated);

    assert_refused(plr_registry_remove(registry, "b", EXACT("x"), &error), PLR_E_NOT_FOUND,
                   "b has no rule for the name \"x\"");
    assert_refused(plr_registry_remove(registry, "a", PREFIX("x"), &error), PLR_E_NOT_FOUND,
                   "a has no rule for the prefix \"x\"");
    assert_owner("x", "a");
}

TEST(a_bad_rule_is_refused_with_the_cause)
{
    const struct {
        const plr_rule *rule;
        const char *reason;
    } cases[] = {
        {NULL, "the rule is missing"},
        {PREFIX(""), "is empty"},
        {EXACT(" "), "is only white space"},
        {EXACT("a\tb"), "holds a control character"},
        {PREFIX("\xc3"), "is not valid UTF-8"},
        {EXACT("persistent://acme/shop/x"), "a namespace goes in the scope"},
        {SUFFIX("-partition-0"), "ends in a partition suffix"},
        {EXACT("x", IN("a b")), "the tenant name \"a b\""},
        {EXACT("x", IN("acme/")), "the namespace is empty"},
        {RULE(3, "x"), "unknown match policy"},
        {EXACT("x", .clients = 3), "unknown kind of client access"},
        {EXACT("x", .storage = PLR_STORAGE_BOUNDED), "needs max_age_ms or max_bytes"},
        {EXACT("x", .max_bytes = 1), "need bounded storage"},
        {PREFIX("x", .creation = PLR_CREATE_AT_ONCE), "needs an exact name"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        refuse("a", cases[i].rule, PLR_E_INVALID, cases[i].reason);
    refuse("a/b", EXACT("x"), PLR_E_INVALID, "the owner name");
}

TEST(a_dormant_rule_still_matches_and_conflicts_until_it_is_added_again)
{
    add("a", PREFIX("x"));
    add("b", PREFIX("y"));
    plr_rule_batch *batch = plr_registry_begin(registry);
    assert_ok(plr_rule_batch_make_dormant(batch, "a", &error));
    plr_rule_batch_commit(batch);

    assert_true(match_of("x1").dormant);
    assert_false(match_of("y1").dormant);
    refuse("b", EXACT("x1"), PLR_E_CONFLICT, "a dormant rule of a");
    add("a", PREFIX("x"));
    assert_false(match_of("x1").dormant);
}

TEST(a_batch_shows_at_its_commit_or_never)
{
    add("a", EXACT("old"));
    for (int commits = 0; commits < 2; commits++) {
        plr_rule_batch *batch = plr_registry_begin(registry);
        assert_ok(plr_rule_batch_remove(batch, "a", EXACT("old"), &error));
        assert_ok(plr_rule_batch_add(batch, "a", EXACT("new"), &error));
        assert_refused(plr_rule_batch_add(batch, "b", EXACT("new"), &error), PLR_E_CONFLICT,
                       "of a");
        assert_owner("old", "a");
        assert_owner("new", "");
        (commits ? plr_rule_batch_commit : plr_rule_batch_discard)(batch);
        assert_owner("old", commits ? "" : "a");
        assert_owner("new", commits ? "a" : "");
    }
}

TEST(structs_of_other_releases_are_read_and_written_by_their_size)
{
    plr_rule shorter = *EXACT("x", .clients = PLR_CLIENTS_READ);
    shorter.size = offsetof(plr_rule, clients);
    add("a", &shorter);
    assert_int_equal(match_of("x").clients, PLR_CLIENTS_NONE);

    struct {
        plr_rule rule;
        uint64_t later;
    } longer = {*EXACT("y"), 1};
    longer.rule.size = sizeof longer;
    refuse("a", &longer.rule, PLR_E_UNSUPPORTED, "a later release");

    plr_topic_name name;
    plr_rule_match match = {.size = offsetof(plr_rule_match, owner), .owner = "untouched"};
    assert_ok(plr_topic_name_parse(LITERAL("x"), &name, &error));
    assert_true(plr_registry_match(registry, &name, &match));
    assert_int_equal(match.text_len, 1);
    assert_string_equal(match.owner, "untouched");
}

#define WITH_REGISTRY(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_REGISTRY(built_in_names_are_the_hosts),
        WITH_REGISTRY(system_namespaces_come_last_and_conflict_with_nothing),
        WITH_REGISTRY(each_policy_compares_the_local_name_without_its_partition),
        WITH_REGISTRY(a_scope_is_a_whole_tenant_or_namespace),
        WITH_REGISTRY(exact_wins_then_the_longest_prefix_then_the_longest_suffix),
        WITH_REGISTRY(at_a_tie_the_narrower_scope_wins),
        WITH_REGISTRY(an_overlap_is_refused_in_either_order_naming_the_other_party),
        WITH_REGISTRY(other_scopes_and_other_ends_do_not_conflict),
        WITH_REGISTRY(only_its_owner_changes_or_removes_a_rule),
        WITH_REGISTRY(a_bad_rule_is_refused_with_the_cause),
        WITH_REGISTRY(a_dormant_rule_still_matches_and_conflicts_until_it_is_added_again),
        WITH_REGISTRY(a_batch_shows_at_its_commit_or_never),
        WITH_REGISTRY(structs_of_other_releases_are_read_and_written_by_their_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
