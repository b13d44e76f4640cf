/* The test kit, used as a plugin's author would, on the plugin that the first argument names: the
 * example. */
#include "check.h"

#include <plerion/testkit.h>

#define OPEN(...) open_kit((const char *[]){__VA_ARGS__, NULL})
#define assert_reply(client, request, expected)                                                    \
    do {                                                                                           \
        assert_int_equal(plr_kit_send(client, plr_bytes_of(request)), PLR_OK);                     \
        assert_string_equal(plr_kit_receive_text(client), expected);                               \
    } while (0)

static const char *example;
static plr_kit *kit;

static int tear_down(void **unused)
{
    (void)unused;
    plr_kit_close(kit);
    kit = NULL;
    return 0;
}

static plr_kit_client *new_client(void)
{
    plr_kit_client *client;
    assert_ok(plr_kit_connect(kit, "example", &client, &error));
    return client;
}

static plr_kit_client *open_kit(const char *const *settings)
{
    assert_ok(plr_kit_open(PLR_OPTIONS(plr_kit_options, .plugin = example, .assignments = settings),
                           &kit, &error));
    return new_client();
}

TEST(replies_are_there_when_a_send_returns)
{
    plr_kit_client *client = OPEN(NULL);
    assert_reply(client, "SET a 1\nGET a\nDEL a\nGET a\n", "OK\nVALUE 1\nOK\nNONE\n");
    assert_int_equal(plr_kit_receive(client).len, 0);
}

TEST(a_reload_at_every_byte_changes_no_reply)
{
    static const char script[] = "USE public/other\nSET a 1\nGET a\nUSE public/default\nGET a\n";
    plr_kit_client *client = OPEN(NULL);
    assert_ok(
        plr_kit_call(kit, "namespace.create", "{\"namespace\": \"public/other\"}", NULL, &error));
    for (const char *at = script; *at; at++) {
        assert_int_equal(plr_kit_send(client, plr_bytes_at(at, 1)), PLR_OK);
        assert_ok(plr_kit_reload(kit, "example", NULL, &error));
    }
    assert_string_equal(plr_kit_receive_text(client), "OK\nOK\nVALUE 1\nOK\nNONE\n");
}

TEST(unloading_closes_clients_and_keeps_data)
{
    plr_kit_client *client = OPEN(NULL);
    assert_reply(client, "SET a 1\n", "OK\n");
    assert_ok(plr_kit_unload(kit, "example", &error));
    assert_true(plr_kit_is_closed(client));
    assert_int_equal(plr_kit_send(client, LITERAL("x")), PLR_E_CLOSED);
    assert_refused(plr_kit_connect(kit, "example", &client, &error), PLR_E_NOT_FOUND, "example");

    assert_ok(plr_kit_load(kit, example, &error));
    client = new_client();
    assert_reply(client, "GET a\n", "VALUE 1\n");
}

TEST(operations_answer_in_json)
{
    plr_kit_disconnect(OPEN(NULL));
    const char *result;
    assert_ok(plr_kit_call(kit, "status", NULL, &result, &error));
    assert_contains(result, "\"open\":0,\"accepted\":1");
    assert_refused(plr_kit_call(kit, "topic.stats", "{\"topic\": \"gone\"}", NULL, &error),
                   PLR_E_NOT_FOUND, "gone");
}

TEST(advancing_the_clock_fires_timers)
{
    plr_kit_client *client = OPEN("host.authenticator=tls", "host.handshake_ms=600000");
    plr_kit_advance(kit, 500000);
    assert_false(plr_kit_is_closed(client));
    plr_kit_advance(kit, 100000);
    assert_true(plr_kit_is_closed(client));
}

TEST(a_stalled_client_is_held_back_and_loses_nothing)
{
    enum { REQUESTS = 1000 };
    plr_kit_client *client = OPEN("host.output_soft_bytes=1KiB", "host.output_hard_bytes=2KiB");
    plr_kit_client *other = new_client();
    plr_kit_stall(client, true);
    for (int i = 0; i < REQUESTS; i++)
        assert_reply(client, "GET a\n", "");
    assert_reply(client, "SET a 1\n", "");
    assert_reply(other, "GET a\n", "NONE\n");

    plr_kit_stall(client, false);
    assert_int_equal(plr_kit_receive(client).len, REQUESTS * strlen("NONE\n") + strlen("OK\n"));
    assert_reply(other, "GET a\n", "VALUE 1\n");
}

TEST(a_failed_open_says_why)
{
    const char *settings[] = {"example.lisen=off", NULL};
    plr_kit_options options = {.size = sizeof options, .plugin = example, .assignments = settings};
    assert_refused(plr_kit_open(&options, &kit, &error), PLR_E_INVALID, "example.lisen");
}

#define WITH_KIT(test) cmocka_unit_test_teardown(test, tear_down)

int main(int argc, char **argv)
{
    example = argv[argc - 1];
    const struct CMUnitTest tests[] = {
        WITH_KIT(replies_are_there_when_a_send_returns),
        WITH_KIT(a_reload_at_every_byte_changes_no_reply),
        WITH_KIT(unloading_closes_clients_and_keeps_data),
        WITH_KIT(operations_answer_in_json),
        WITH_KIT(advancing_the_clock_fires_timers),
        WITH_KIT(a_stalled_client_is_held_back_and_loses_nothing),
        WITH_KIT(a_failed_open_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
