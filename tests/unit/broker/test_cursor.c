/* The cursor against an array that holds each entry's wanted records. */
#include "rig.h"

enum { ENTRIES = 96, ROUNDS = 300, STEPS = 120, ALL = 0x100 };

static void assert_agrees(const struct cursor *cursor, const unsigned *model)
{
    uint64_t unacked = 0;
    for (uint64_t entry = 0; entry < ENTRIES; entry++) {
        assert_int_equal(cursor_count_unacked(cursor, entry), unacked);
        assert_int_equal(cursor_is_acked(cursor, entry), !model[entry]);
        plr_bytes wanted = cursor_wanted(cursor, entry);
        assert_int_equal(wanted.len ? wanted.data[0] : 0, model[entry] % ALL);
        if (model[entry])
            assert_int_equal(cursor_nth_unacked(cursor, unacked++), entry);
    }
}

static void take_a_step(struct cursor *cursor, unsigned *model)
{
    uint64_t first = rig_random(ENTRIES), end = first + 1 + rig_random(3);
    uint8_t keep = (uint8_t)rig_random(8);
    if (rig_random(3) == 0) {
        assert_true(cursor_ack_records(cursor, first, plr_bytes_at(&keep, 1)));
        model[first] = model[first] == ALL ? keep : model[first] & keep;
        return;
    }
    if (rig_random(40) == 0)
        first = 0;
    assert_true(cursor_ack_range(cursor, first, end));
    for (; first < end && first < ENTRIES; first++)
        model[first] = 0;
}

TEST(agrees_with_the_model_and_survives_storing)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct cursor cursor = {0};
        unsigned model[ENTRIES];
        for (size_t i = 0; i < ENTRIES; i++)
            model[i] = ALL;
        for (int step = 0; step < STEPS; step++) {
            take_a_step(&cursor, model);
            assert_agrees(&cursor, model);
            if (step % 16)
                continue;
            plr_writer stored = {0};
            cursor_write(&cursor, &stored);
            cursor_reset(&cursor, 0);
            plr_reader in = plr_reader_of(plr_writer_bytes(&stored));
            assert_true(cursor_read(&cursor, &in));
            plr_writer_free(&stored);
        }
        cursor_reset(&cursor, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_the_model_and_survives_storing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
