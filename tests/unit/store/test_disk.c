/* The disk store on a disk that fills, fails and stalls; and how it gives space back. */
#include "rig.h"

#include <unistd.h>

#define EAGER "host.checkpoint_interval_ms=1"

enum { KIB = 1024 };

static void await_held(struct rig *rig)
{
    AWAIT(access(rig_path(rig, "../held"), F_OK) == 0);
}

static void assert_write_fails_cleanly(struct rig *rig, const char *fault, const char *reason)
{
    rig_start(rig, NULL);
    rig_append(rig, 1, 0, 2, 100);
    rig_fault(rig, "fail", fault);
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_int_equal(TRY_WRITE(rig, ENTRY(1, 2, 300 * KIB), ENTRY(1, 3, 9), rig_meta("a", "1")),
                         PLR_E_IO);
        assert_contains(rig->error.reason, attempt ? "Input/output error" : reason);
        assert_string_equal(rig_ids(rig, 1, 0), "0-1");
    }

    rig_fault(rig, "fail", NULL);
    rig_append(rig, 1, 2, 3, 100);
    rig_restart(rig, true);
    assert_string_equal(rig->loaded.data, "topic 1 0/0/0/0 3/6/300/1020 peak 1025\n");
    assert_string_equal(rig_ids(rig, 1, 0), "0-2");
}

static void a_failed_write_is_no_success_and_leaves_no_trace(void **state)
{
    assert_write_fails_cleanly(*state, "1 write *.log", "cannot write");
}

static void a_failed_sync_is_no_success_and_leaves_no_trace(void **state)
{
    assert_write_fails_cleanly(*state, "1 sync *.log", "cannot sync");
}

static void a_write_waits_for_its_new_segment_to_be_durable(void **state)
{
    struct rig *rig = *state;
    rig_start(rig, SETTINGS("host.segment_size=4KiB"));
    const char *const faults[] = {"1 write segment.new", "1 sync segment.new", "1 rename *",
                                  "1 sync /"};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        rig_fault(rig, "fail", faults[i]);
        assert_int_equal(TRY_WRITE(rig, ENTRY(1, i, 5 * KIB)), PLR_E_IO);
        rig_fault(rig, "fail", NULL);
        rig_append(rig, 1, i, i + 1, 5 * KIB);
    }
    rig_restart(rig, true);
    assert_string_equal(rig_ids(rig, 1, 0), "0-3");
}

static void a_failed_read_is_reported_and_can_be_tried_again(void **state)
{
    struct rig *rig = *state;
    rig_start(rig, NULL);
    rig_append(rig, 1, 0, 2, 100);
    rig_fault(rig, "fail", "1 read *");
    assert_string_equal(rig_ids(rig, 1, 0), "!");
    assert_int_equal(rig->error.status, PLR_E_IO);
    rig_fault(rig, "fail", NULL);
    assert_string_equal(rig_ids(rig, 1, 0), "0-1");
}

/* Returns the id that was refused. */
static uint64_t fill(struct rig *rig, const char *reason)
{
    uint64_t id = 0;
    while (TRY_WRITE(rig, ENTRY(1, id, 20 * KIB)) == PLR_OK)
        assert_true(++id < 1000);
    assert_int_equal(rig->error.status, PLR_E_IO);
    assert_contains(rig->error.reason, reason);
    return id;
}

static void entries_are_refused_before_the_disk_is_full_until_a_trim_frees_space(void **state)
{
    struct rig *rig = *state;
    rig_fault(rig, "capacity", "4194304");
    rig_start(rig, SETTINGS("host.disk_reserve=2MiB", "host.segment_size=64KiB",
                            "host.checkpoint_interval_ms=50"));
    uint64_t end = fill(rig, "the disk is nearly full");
    assert_in_range(rig_log_size(rig), 1024 * KIB, 2048 * KIB);

    WRITE(rig, rig_cursor(1, "c", "1"), rig_trim(1, end));
    AWAIT(rig_log_size(rig) < 100 * KIB);
    rig_append(rig, 1, end, end + 10, 20 * KIB);
}

static void a_disk_that_is_wholly_full_still_starts_and_serves_reads(void **state)
{
    struct rig *rig = *state;
    rig_start(rig, SETTINGS("host.disk_reserve=0"));
    rig_append(rig, 1, 0, 50, 20 * KIB);
    rig_fault(rig, "capacity", "1");
    rig_restart(rig, true);
    assert_string_equal(rig_ids(rig, 1, 0), "0-49");
    assert_int_equal(TRY_WRITE(rig, rig_meta("a", "1")), PLR_E_IO);
    assert_contains(rig->error.reason, "No space left on device");

    rig_fault(rig, "capacity", NULL);
    rig_append(rig, 1, 50, 51, 20 * KIB);
    rig_restart(rig, true);
    assert_string_equal(rig_ids(rig, 1, 0), "0-50");
}

static void entries_are_refused_while_checkpoints_keep_failing(void **state)
{
    struct rig *rig = *state;
    rig_start(rig, SETTINGS("host.checkpoint_size=64KiB", "host.checkpoint_interval_ms=20"));
    rig_fault(rig, "fail", "1 sync index.db*");
    uint64_t end = fill(rig, "checkpoints are failing");
    WRITE(rig, rig_cursor(1, "c", "1"));

    rig_fault(rig, "fail", NULL);
    AWAIT(rig_logged(rig, "checkpoints work again"));
    rig_append(rig, 1, end, 100, 20 * KIB);
    rig_restart(rig, true);
    assert_string_equal(rig_ids(rig, 1, 0), "0-99");
}

static void slow_reads_do_not_hold_up_writes(void **state)
{
    struct rig *rig = *state;
    rig_start(rig, SETTINGS(EAGER));
    rig_append(rig, 1, 0, 1, 100);
    rig_fault(rig, "hold", "1 read *");
    struct rig_read read = {.request = {.topic = 1, .max_entries = 1}};
    rig_read_start(rig, &read);
    await_held(rig);
    rig_append(rig, 1, 1, 200, 100);

    rig_fault(rig, "hold", NULL);
    assert_int_equal(rig_read_finish(rig, &read), PLR_OK);
    rig_read_release(rig, &read);
}

static void a_slow_checkpoint_holds_up_neither_writes_nor_reads(void **state)
{
    struct rig *rig = *state;
    rig_start(rig, SETTINGS(EAGER));
    rig_fault(rig, "hold", "1 sync index.db*");
    rig_append(rig, 1, 0, 1, 100);
    await_held(rig);
    rig_append(rig, 1, 1, 100, 100);
    assert_string_equal(rig_ids(rig, 1, 0), "0-99");
}

static void dead_segments_are_deleted(void **state)
{
    struct rig *rig = *state;
    rig_start(rig, SETTINGS(EAGER, "host.segment_size=16KiB"));
    rig_append(rig, 1, 0, 300, 4 * KIB);
    rig_append(rig, 2, 0, 100, 4 * KIB);
    WRITE(rig, rig_trim(1, 298), rig_drop(2));
    AWAIT(rig_log_size(rig) < 48 * KIB);
    rig_restart(rig, true);
    assert_string_equal(rig_ids(rig, 1, 0), "298-299");
}

static void sparse_segments_are_rewritten(void **state)
{
    struct rig *rig = *state;
    rig_start(rig, SETTINGS(EAGER, "host.segment_size=64KiB"));
    for (uint64_t id = 0; id < 200; id++)
        WRITE(rig, ENTRY(1, id, 100), ENTRY(2, id, 8 * KIB));
    WRITE(rig, rig_drop(2));
    AWAIT(rig_log_size(rig) < 128 * KIB);
    assert_string_equal(rig_ids(rig, 1, 0), "0-199");
    rig_restart(rig, true);
    assert_string_equal(rig_ids(rig, 1, 0), "0-199");
}

static void a_quiet_store_gives_back_its_newest_segment_too(void **state)
{
    struct rig *rig = *state;
    rig_start(rig, SETTINGS(EAGER));
    rig_append(rig, 1, 0, 100, 100 * KIB); /* too large to have zeros written ahead */
    WRITE(rig, rig_trim(1, 99));
    AWAIT(rig_log_size(rig) < 101 * KIB);
    assert_string_equal(rig_ids(rig, 1, 0), "99");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DISK_TEST(a_failed_write_is_no_success_and_leaves_no_trace),
        DISK_TEST(a_failed_sync_is_no_success_and_leaves_no_trace),
        DISK_TEST(a_write_waits_for_its_new_segment_to_be_durable),
        DISK_TEST(a_failed_read_is_reported_and_can_be_tried_again),
        DISK_TEST(entries_are_refused_before_the_disk_is_full_until_a_trim_frees_space),
        DISK_TEST(a_disk_that_is_wholly_full_still_starts_and_serves_reads),
        DISK_TEST(entries_are_refused_while_checkpoints_keep_failing),
        DISK_TEST(slow_reads_do_not_hold_up_writes),
        DISK_TEST(a_slow_checkpoint_holds_up_neither_writes_nor_reads),
        DISK_TEST(dead_segments_are_deleted),
        DISK_TEST(sparse_segments_are_rewritten),
        DISK_TEST(a_quiet_store_gives_back_its_newest_segment_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
