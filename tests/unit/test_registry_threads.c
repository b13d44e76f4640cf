/* Readers on many threads while writers replace the rules. Run it under TSan and ASan too. */
#include "check.h"

#include <plerion/registry.h>

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { SWAPS = 2000, READERS = 4, CROWD = 80 /* more readers than the registry has seats for */ };

struct shared {
    plr_registry *registry;
    atomic_bool done;
    atomic_size_t reads, faults;
    pthread_barrier_t barrier;
};

/* Each covers the topic "__a_log", and they are never in force together. */
static const plr_rule *version(int number)
{
    static const plr_rule rules[] = {
        {sizeof *rules,
         PLR_MATCH_PREFIX,
         {(const uint8_t *)"__a_", 4},
         .clients = PLR_CLIENTS_NONE},
        {sizeof *rules,
         PLR_MATCH_SUFFIX,
         {(const uint8_t *)"_log", 4},
         .clients = PLR_CLIENTS_READ},
    };
    return &rules[number % 2];
}

static void swap_rules(plr_registry *registry, int number)
{
    plr_rule_batch *batch = plr_registry_begin(registry);
    assert_ok(plr_rule_batch_remove(batch, "a", version(number), &error));
    assert_ok(plr_rule_batch_add(batch, "a", version(number + 1), &error));
    plr_rule_batch_commit(batch);
}

static bool count_rule(void *count, const char *owner, const plr_rule *rule, bool dormant)
{
    (void)rule, (void)dormant;
    *(size_t *)count += !strcmp(owner, "a");
    return true;
}

static void *read_until_done(void *context)
{
    struct shared *shared = context;
    plr_topic_name name;
    plr_topic_name_parse(LITERAL("__a_log"), &name, NULL);
    while (!shared->done) {
        plr_rule_match match = {.size = sizeof match};
        size_t rules = 0;
        plr_registry_each(shared->registry, count_rule, &rules);
        shared->faults += rules != 1 || !plr_registry_match(shared->registry, &name, &match) ||
                          match.clients != version(match.match == PLR_MATCH_SUFFIX)->clients;
        shared->reads++;
    }
    return NULL;
}

static void *write_until_done(void *context)
{
    struct shared *shared = context;
    const plr_rule *rule = PLR_OPTIONS(plr_rule, .text = LITERAL("__b"));
    while (!shared->done) {
        shared->faults += plr_registry_add(shared->registry, "b", rule, NULL) != PLR_OK ||
                          plr_registry_remove(shared->registry, "b", rule, NULL) != PLR_OK;
        sched_yield();
    }
    return NULL;
}

TEST(readers_never_see_half_of_a_batch)
{
    struct shared shared = {.registry = plr_registry_new()};
    assert_ok(plr_registry_add(shared.registry, "a", version(0), &error));
    pthread_t threads[READERS + 1];
    for (int i = 0; i <= READERS; i++)
        assert_false(
            pthread_create(&threads[i], NULL, i ? read_until_done : write_until_done, &shared));

    for (int i = 0; i < SWAPS || shared.reads < 10 * SWAPS; i++)
        swap_rules(shared.registry, i);
    shared.done = true;
    for (int i = 0; i <= READERS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(shared.faults, 0);
    plr_registry_free(shared.registry);
}

static bool linger(void *context, const char *owner, const plr_rule *rule, bool dormant)
{
    (void)dormant;
    struct shared *shared = context;
    if (strcmp(owner, "a") != 0)
        return true;
    pthread_barrier_wait(&shared->barrier);
    pthread_barrier_wait(&shared->barrier);
    shared->reads += plr_bytes_equal(rule->text, version(0)->text);
    return true;
}

static void *read_slowly(void *context)
{
    plr_registry_each(((struct shared *)context)->registry, linger, context);
    return NULL;
}

TEST(slow_readers_keep_their_version_and_hold_up_no_writer)
{
    struct shared shared = {.registry = plr_registry_new()};
    assert_ok(plr_registry_add(shared.registry, "a", version(0), &error));
    pthread_barrier_init(&shared.barrier, NULL, CROWD + 1);
    pthread_t threads[CROWD];
    for (int i = 0; i < CROWD; i++)
        assert_false(pthread_create(&threads[i], NULL, read_slowly, &shared));

    pthread_barrier_wait(&shared.barrier);
    for (int i = 0; i < 101; i++)
        swap_rules(shared.registry, i);
    pthread_barrier_wait(&shared.barrier);

    for (int i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(shared.reads, CROWD);
    pthread_barrier_destroy(&shared.barrier);
    plr_registry_free(shared.registry);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(readers_never_see_half_of_a_batch),
        cmocka_unit_test(slow_readers_keep_their_version_and_hold_up_no_writer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
