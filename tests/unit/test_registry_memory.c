/* The registry and the allocator, whose calls the linker sends through this file. */
#include "check.h"

#include <plerion/registry.h>

#include <stdio.h>

enum { NEVER = -1 };

static long allocations, failing = NEVER;

void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size);
void *__wrap_malloc(size_t size), *__wrap_calloc(size_t count, size_t size);

void *__wrap_malloc(size_t size)
{
    return allocations++ == failing ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return allocations++ == failing ? NULL : __real_calloc(count, size);
}

static const plr_rule *exact(const char *text, plr_rule *rule)
{
    *rule = (plr_rule){.size = sizeof *rule, .text = plr_bytes_of(text), .scope = LITERAL("t/n")};
    return rule;
}

static bool matches(plr_registry *registry, const char *local)
{
    char text[64];
    snprintf(text, sizeof text, "t/n/%s", local);
    plr_topic_name name;
    assert_ok(plr_topic_name_parse(plr_bytes_of(text), &name, &error));
    return plr_registry_match(registry, &name, PLR_OPTIONS(plr_rule_match, .dormant = false));
}

TEST(parsing_and_matching_allocate_nothing)
{
    plr_registry *registry = plr_registry_new();
    assert_ok(plr_registry_add(registry, "a", exact("x", &(plr_rule){0}), &error));
    long before = allocations;
    assert_true(before > 0 && matches(registry, "x-partition-1") && !matches(registry, "y"));
    assert_int_equal(allocations, before);
    plr_registry_free(registry);
}

/* The batch is committed after the failure, so that whatever it left half done would show. */
TEST(a_change_that_runs_out_of_memory_at_any_point_changes_nothing)
{
    static const char *const texts[] = {"__change", "__chain", "log", "_events"};
    plr_registry *registry = plr_registry_new();
    for (size_t step = 0; step < 2 * COUNT_OF(texts); step++) {
        bool adds = step < COUNT_OF(texts);
        const char *text = texts[step % COUNT_OF(texts)];
        long fails_after = 0;
        for (plr_status status = PLR_E_NO_MEMORY; status != PLR_OK; fails_after++) {
            plr_rule_batch *batch = plr_registry_begin(registry);
            failing = allocations + fails_after;
            status = (adds ? plr_rule_batch_add
                           : plr_rule_batch_remove)(batch, "a", exact(text, &(plr_rule){0}), NULL);
            failing = NEVER;
            plr_rule_batch_commit(batch);

            assert_true(status == PLR_OK || status == PLR_E_NO_MEMORY);
            assert_int_equal(matches(registry, text), adds == (status == PLR_OK));
            assert_true(matches(registry, "__change_events"));
        }
        assert_true(fails_after > 3);
    }
    plr_registry_free(registry);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parsing_and_matching_allocate_nothing),
        cmocka_unit_test(a_change_that_runs_out_of_memory_at_any_point_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
