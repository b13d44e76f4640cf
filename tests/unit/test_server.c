/* Whole hosts inside this process, reached from several threads. The first argument is the example
 * plugin. Run it under TSan too. */
#include "check.h"

#include <plerion/parse.h>
#include <plerion/server.h>

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { THREADS = 3, RELOADS = 25, CALLS = 100, LOADS_UNDER_ALARMS = 150 };

struct shared {
    plr_server *server;
    atomic_bool done;
    atomic_size_t rounds, faults;
};

static char load_example[PLR_NAME_MAX];

static plr_status open_server(const char *assignment, plr_server **server, plr_error *error)
{
    const char *assignments[] = {"example.listen=127.0.0.1:0", "host.plugins=", assignment, NULL};
    plr_server_options options = {.size = sizeof options, .assignments = assignments};
    PLR_TRY(plr_store_open_memory(&options.store, error));
    return plr_server_open(&options, server, error);
}

static bool is_the_examples(const plr_server *server)
{
    plr_topic_name name;
    plr_rule_match match = {.size = sizeof match};
    plr_topic_name_parse(LITERAL("__example_kv"), &name, NULL);
    return plr_server_match(server, &name, &match) && !match.dormant &&
           !strcmp(match.owner, "example");
}

static void *serve(void *server)
{
    plr_server_run(server);
    return NULL;
}

static void *match_until_done(void *context)
{
    struct shared *shared = context;
    for (; !shared->done; shared->rounds++) {
        shared->faults += !is_the_examples(shared->server);
        sched_yield();
    }
    return NULL;
}

TEST(threads_match_names_while_a_plugin_is_reloaded)
{
    struct shared shared = {0};
    assert_ok(open_server(load_example, &shared.server, &error));
    pthread_t loop, readers[THREADS];
    assert_false(pthread_create(&loop, NULL, serve, shared.server));
    for (int i = 0; i < THREADS; i++)
        assert_false(pthread_create(&readers[i], NULL, match_until_done, &shared));

    /* A reload that changes no rule replaces little, so the operator changes one in between. */
    static const char rule[] = "{\"text\": \"__example_kv2\"}";
    for (int i = 0; i < RELOADS || shared.rounds < RELOADS; i++) {
        assert_ok(plr_server_call(shared.server, "plugin.reload", "{\"plugin\": \"example\"}", NULL,
                                  &error));
        assert_ok(plr_server_call(shared.server, i % 2 ? "system-topic.remove" : "system-topic.add",
                                  rule, NULL, &error));
    }
    shared.done = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(readers[i], NULL);
    assert_int_equal(shared.faults, 0);

    plr_server_stop(shared.server);
    pthread_join(loop, NULL);
    plr_server_close(shared.server);
}

static void *create_topics(void *context)
{
    struct shared *shared = context;
    for (int i = 0; i < CALLS; i++) {
        char arguments[64];
        snprintf(arguments, sizeof arguments, "{\"topic\": \"t%zu\"}", shared->rounds++);
        shared->faults +=
            plr_server_call(shared->server, "topic.create", arguments, NULL, NULL) != PLR_OK;
    }
    return NULL;
}

TEST(calls_from_any_thread_are_answered_whether_or_not_it_runs)
{
    struct shared shared = {0};
    assert_ok(open_server("host.cluster=west", &shared.server, &error));
    pthread_t callers[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_false(pthread_create(&callers[i], NULL, create_topics, &shared));
    for (int i = 0; i < CALLS; i++) {
        pthread_t loop;
        assert_false(pthread_create(&loop, NULL, serve, shared.server));
        sched_yield();
        plr_server_stop(shared.server);
        pthread_join(loop, NULL);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(callers[i], NULL);
    assert_int_equal(shared.faults, 0);

    char *status;
    assert_ok(plr_server_call(shared.server, "status", NULL, &status, &error));
    assert_contains(status, "\"topics\":300,");
    free(status);
    plr_server_close(shared.server);
}

TEST(two_servers_share_nothing)
{
    plr_server *one, *two;
    assert_ok(open_server(load_example, &one, &error));
    assert_ok(open_server(load_example, &two, &error));
    assert_ok(plr_server_call(one, "plugin.unload", "{\"plugin\": \"example\"}", NULL, &error));
    assert_false(is_the_examples(one));
    plr_server_close(one);
    assert_true(is_the_examples(two));
    plr_server_close(two);
}

TEST(a_server_leaves_signals_alone)
{
    struct sigaction before[NSIG] = {0}, after;
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    plr_server *server;
    assert_ok(open_server(load_example, &server, &error));
    assert_ok(plr_server_call(server, "plugin.reload", "{\"plugin\": \"example\"}", NULL, &error));
    for (int number = 1; number < NSIG; number++)
        if (!sigaction(number, NULL, &after) && after.sa_handler != before[number].sa_handler)
            fail_msg("the handler of signal %d has changed", number);
    plr_server_close(server);
}

static void on_alarm(int number)
{
    (void)number;
}

static int start_alarms(void **unused)
{
    (void)unused;
    const struct timeval often = {.tv_usec = 200};
    return sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL) ||
           setitimer(ITIMER_REAL, &(struct itimerval){often, often}, NULL);
}

static int stop_alarms(void **unused)
{
    (void)unused;
    return setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

TEST(the_programs_own_signals_fail_no_load_and_leave_no_child)
{
    for (int i = 0; i < LOADS_UNDER_ALARMS; i++) {
        plr_server *server;
        assert_ok(open_server(load_example, &server, &error));
        assert_ok(
            plr_server_call(server, "plugin.reload", "{\"plugin\": \"example\"}", NULL, &error));
        plr_server_close(server);
    }
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

/* Under ASan, this also shows that each closes the store that it was given. */
TEST(a_failed_open_says_why)
{
    plr_server *server;
    assert_refused(open_server("nonsense", &server, &error), PLR_E_INVALID, "nonsense");
    assert_refused(open_server("host.max_connections=0", &server, &error), PLR_E_INVALID,
                   "host.max_connections");
    assert_refused(open_server("host.unheard_of=1", &server, &error), PLR_E_INVALID,
                   "host.unheard_of");
    assert_refused(open_server("host.plugins=absent", &server, &error), PLR_E_NOT_FOUND, "absent");
    assert_refused(
        plr_server_open(PLR_OPTIONS(plr_server_options, .data_dir = NULL), &server, &error),
        PLR_E_INVALID, "need a data_dir");
    assert_refused(plr_server_open(&(plr_server_options){0}, &server, &error), PLR_E_INVALID,
                   "size");
}

TEST(a_store_table_of_an_unknown_size_is_refused)
{
    plr_server_options options = {.size = sizeof options};
    plr_server *server;
    plr_error why;
    assert_int_equal(plr_store_open_memory(&options.store, NULL), PLR_OK);
    plr_store_ops later = *options.store.ops;
    later.size += sizeof(void *);
    options.store.ops = &later;
    assert_int_equal(plr_server_open(&options, &server, &why), PLR_E_INVALID);
    assert_non_null(strstr(why.reason, "the store's size"));
}

int main(int argc, char **argv)
{
    snprintf(load_example, sizeof load_example, "host.plugins=%s", argv[argc - 1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_store_table_of_an_unknown_size_is_refused),
        cmocka_unit_test(threads_match_names_while_a_plugin_is_reloaded),
        cmocka_unit_test(calls_from_any_thread_are_answered_whether_or_not_it_runs),
        cmocka_unit_test(two_servers_share_nothing),
        cmocka_unit_test(a_server_leaves_signals_alone),
        cmocka_unit_test_setup_teardown(the_programs_own_signals_fail_no_load_and_leave_no_child,
                                        start_alarms, stop_alarms),
        cmocka_unit_test(a_failed_open_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
