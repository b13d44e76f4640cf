/* The parser against Pulsar's own answers, in the folder that the first argument names. */
#include "check.h"

#include <plerion/registry.h>

#include <stdio.h>
#include <stdlib.h>

enum { COLUMNS_MAX = 11, TEXT_MAX = 8192 };

static const char *vector_dir;

static void unescape(char *field)
{
    char *out = field;
    for (const char *in = strcmp(field, "\\N") ? field : ""; *in;) {
        if (*in == '\\') {
            *out++ = (char)strtol((char[]){in[2], in[3], '\0'}, NULL, 16);
            in += 4;
        } else {
            *out++ = *in++;
        }
    }
    *out = '\0';
}

/* Returns how many rows there were. */
static size_t each_row(const char *file_name, size_t columns,
                       void (*check)(plr_registry *registry, char **row))
{
    char line[TEXT_MAX];
    snprintf(line, sizeof line, "%s/%s", vector_dir, file_name);
    FILE *file = fopen(line, "r");
    assert_non_null(file);
    plr_registry *registry = plr_registry_new();

    size_t lines = 0;
    while (fgets(line, sizeof line, file)) {
        if (line[0] == '#' || lines++ == 0) /* a comment, or the header */
            continue;
        char *row[COLUMNS_MAX], *rest = line;
        for (size_t i = 0; i < columns; i++) {
            row[i] = strsep(&rest, "\t\n");
            assert_non_null(rest);
            unescape(row[i]);
        }
        check(registry, row);
    }
    plr_registry_free(registry);
    fclose(file);
    return lines - 1;
}

static void assert_flag(const char *input, const char *what, bool actual, const char *expected)
{
    if (actual != (expected[0] == '1'))
        fail_msg("\"%s\": %s should be %s", input, what, expected);
}

static void assert_formats_as(const plr_topic_name *name, const char *expected)
{
    char text[TEXT_MAX];
    assert_int_equal(plr_topic_name_format(name, text, sizeof text), strlen(expected));
    assert_string_equal(text, expected);
}

static void check_topic(plr_registry *registry, char **row)
{
    enum { INPUT, VALID, FULL, DOMAIN, TENANT, CLUSTER, NS, LOCAL, PARTITION, PARENT, IS_SYSTEM };

    plr_topic_name name;
    bool valid = plr_topic_name_parse(plr_bytes_of(row[INPUT]), &name, NULL) == PLR_OK;
    assert_flag(row[INPUT], "valid", valid, row[VALID]);
    if (!valid)
        return;
    assert_formats_as(&name, row[FULL]);
    assert_string_equal(name.persistent ? "persistent" : "non-persistent", row[DOMAIN]);
    assert_text(name.ns.tenant, row[TENANT]);
    assert_text(name.ns.cluster, row[CLUSTER]);
    assert_text(name.ns.local, row[NS]);
    assert_text(name.local, row[LOCAL]);
    assert_int_equal(name.partition, strtol(row[PARTITION], NULL, 10));
    assert_flag(row[INPUT], "is_system", plr_registry_match(registry, &name, NULL), row[IS_SYSTEM]);
    name.local = name.base;
    assert_formats_as(&name, row[PARENT]);
}

static void check_namespace(plr_registry *registry, char **row)
{
    enum { INPUT, VALID, FULL, TENANT, CLUSTER, NS, IS_GLOBAL, IS_SYSTEM };

    plr_topic_name name = {.local = LITERAL("t"), .base = LITERAL("t")};
    bool valid = plr_namespace_name_parse(plr_bytes_of(row[INPUT]), &name.ns, NULL) == PLR_OK;
    assert_flag(row[INPUT], "valid", valid, row[VALID]);
    if (!valid)
        return;
    assert_text(name.ns.text, row[FULL]);
    assert_text(name.ns.tenant, row[TENANT]);
    assert_text(name.ns.cluster, row[CLUSTER]);
    assert_text(name.ns.local, row[NS]);
    assert_flag(row[INPUT], "is_global", name.ns.global, row[IS_GLOBAL]);
    assert_flag(row[INPUT], "is_system", plr_registry_match(registry, &name, NULL), row[IS_SYSTEM]);
}

TEST(topics_are_read_as_pulsar_reads_them)
{
    assert_int_equal(each_row("topic-names.tsv", 11, check_topic), 180);
}

TEST(namespaces_are_read_as_pulsar_reads_them)
{
    assert_int_equal(each_row("namespace-names.tsv", 8, check_namespace), 53);
}

TEST(a_refused_topic_says_what_is_wrong)
{
    static const char *const cases[][2] = {
        {"", "the local name is empty"},
        {"/orders", "it has two parts"},
        {"orders/", "it has two parts"},
        {"//orders//", "it has more than three parts"},
        {"a/b/c//", "it has more than three parts"},
        {"persistent://acme/orders", "it has too few parts"},
        {"topic://acme/shop/orders", "the domain is neither"},
        {"per\xc5\xbfistent://acme/shop/t", "the domain is neither"},
        {"pers\xc4\xb1stent://acme/shop/t", "the domain is neither"},
        {"  ", "is only white space"},
        {"\xe3\x80\x80", "is only white space"},
        {" -partition-0", "is only white space"},
        {"-partition-0", "has nothing before its partition suffix"},
        {"../shop/t", "the tenant may not be . or .."},
        {"acme/./t", "the namespace may not be . or .."},
        {"persistent://acme/../shop/t", "the cluster may not be . or .."},
        {"acme/my shop/t", "the namespace may hold only A-Z"},
        {"persistent://public/default/a b/#", "no slash in TOPIC"},
        {"a\nb", "holds a control character"},
        {"a\x7f", "holds a control character"},
        {"a\xc2\x85", "holds a control character"},
        {"caf\xe9", "is not valid UTF-8"},
        {"\xc0\xaf", "is not valid UTF-8"},
        {"a\xc2", "is not valid UTF-8"},
    };
    plr_topic_name name;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        plr_bytes text = plr_bytes_of(cases[i][0]);
        assert_refused(plr_topic_name_parse(text, &name, &error), PLR_E_INVALID, cases[i][1]);
        assert_refused(plr_topic_name_parse(text, &name, &error), PLR_E_INVALID, "; expected ");
    }
    assert_refused(plr_topic_name_parse(LITERAL("a\0b"), &name, &error), PLR_E_INVALID,
                   "\"a\\x00b\" is not a topic name");
    assert_refused(plr_topic_name_parse(PLR_NULL_BYTES, &name, &error), PLR_E_INVALID, "is empty");
}

TEST(a_refused_namespace_says_what_is_wrong)
{
    static const char *const cases[][2] = {
        {"acme", "it has no slash; expected TENANT/NAMESPACE"},
        {"acme/shop/", "the namespace is empty"},
        {"acme/shop///", "it has more than three parts"},
        {"acme/..", "the namespace may not be . or .."},
    };
    plr_namespace_name name;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(plr_namespace_name_parse(plr_bytes_of(cases[i][0]), &name, &error),
                       PLR_E_INVALID, cases[i][1]);
}

TEST(a_long_refused_name_leaves_room_for_the_reason)
{
    char text[TEXT_MAX];
    memset(text, '\n', sizeof text);
    plr_topic_name name;
    assert_refused(plr_topic_name_parse(plr_bytes_at(text, sizeof text), &name, &error),
                   PLR_E_INVALID, "\\x0a...\" is not a topic name: the local name holds a control");
}

TEST(names_that_pulsar_misreads_are_ordinary_topics)
{
    static const struct {
        const char *text;
        int32_t partition;
    } cases[] = {
        {"t-partition-\xd9\xa3", -1},
        {"t-partition-\xef\xbc\x91", -1},
        {"__change_events-partition-0-partition-1", 1},
        {"persistent://pulsar/system/__transaction_log_x/t", -1},
        {"persistent://pulsar/c/:80/t", -1},
        {"..", -1},
    };
    plr_registry *registry = plr_registry_new();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        plr_topic_name name;
        assert_ok(plr_topic_name_parse(plr_bytes_of(cases[i].text), &name, &error));
        assert_int_equal(name.partition, cases[i].partition);
        assert_false(plr_registry_match(registry, &name, NULL));
    }
    plr_registry_free(registry);
}

TEST(formatting_cuts_as_snprintf_does)
{
    static const char full[] = "persistent://acme/west/shop/orders";
    plr_topic_name name;
    assert_ok(plr_topic_name_parse(LITERAL(full), &name, &error));
    for (size_t capacity = 0; capacity <= sizeof full; capacity++) {
        char actual[sizeof full + 1] = "untouched", expected[sizeof full + 1] = "untouched";
        assert_int_equal(plr_topic_name_format(&name, actual, capacity),
                         snprintf(expected, capacity, "%s", full));
        assert_memory_equal(actual, expected, sizeof actual);
    }
}

TEST(a_joined_name_stays_in_its_namespace)
{
    char full[PLR_NAME_MAX + 1], longest[PLR_NAME_MAX];
    assert_ok(plr_topic_name_join(LITERAL("acme/shop"), LITERAL("t"), false, full, &error));
    assert_string_equal(full, "non-persistent://acme/shop/t");
    assert_ok(plr_topic_name_join(LITERAL("acme/west/shop"), LITERAL("a/b"), true, full, &error));
    assert_string_equal(full, "persistent://acme/west/shop/a/b");

    static const char *const bad[][2] = {{"acme/shop", "a/b"}, {"acme", "shop/t"}, {"a/b", NULL}};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(
            plr_topic_name_join(plr_bytes_of(bad[i][0]), plr_bytes_of(bad[i][1]), true, full, NULL),
            PLR_E_INVALID);

    plr_bytes local = plr_bytes_at(memset(longest, 'x', sizeof longest),
                                   PLR_NAME_MAX - strlen("persistent://a/b/"));
    assert_ok(plr_topic_name_join(LITERAL("a/b"), local, true, full, &error));
    assert_int_equal(plr_topic_name_join(LITERAL("a/bc"), local, true, full, NULL), PLR_E_LIMIT);
}

int main(int argc, char **argv)
{
    vector_dir = argv[argc - 1];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(topics_are_read_as_pulsar_reads_them),
        cmocka_unit_test(namespaces_are_read_as_pulsar_reads_them),
        cmocka_unit_test(a_refused_topic_says_what_is_wrong),
        cmocka_unit_test(a_refused_namespace_says_what_is_wrong),
        cmocka_unit_test(a_long_refused_name_leaves_room_for_the_reason),
        cmocka_unit_test(names_that_pulsar_misreads_are_ordinary_topics),
        cmocka_unit_test(formatting_cuts_as_snprintf_does),
        cmocka_unit_test(a_joined_name_stays_in_its_namespace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
