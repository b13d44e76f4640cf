/* cmocka, and assertions that show what went wrong in Plerion's own types. */
#ifndef TESTS_CHECK_H
#define TESTS_CHECK_H

#include <plerion/helpers.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* A string literal's bytes, which may include NUL. */
#define LITERAL(text) plr_bytes_at(text, sizeof(text) - 1)

/* Defines a test that has no fixture. */
#define TEST(name) static void name(void **unused __attribute__((unused)))

#define assert_text(bytes, expected)                                                               \
    do {                                                                                           \
        plr_bytes checked = (bytes);                                                               \
        if (!plr_bytes_equal(checked, plr_bytes_of(expected)))                                     \
            fail_msg("%s is \"%.*s\", not \"%s\"", #bytes, PLR_PRINT(checked), expected);          \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        const char *checked = (text);                                                              \
        if (!strstr(checked, part))                                                                \
            fail_msg("\"%s\" lacks \"%s\"", checked, part);                                        \
    } while (0)

/* In the next two, `call` passes `&error`, which they declare. */

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        plr_error error = {0};                                                                     \
        if ((call) != PLR_OK)                                                                      \
            fail_msg("%s failed: %s", #call, error.reason);                                        \
    } while (0)

#define assert_refused(call, expected, part_of_reason)                                             \
    do {                                                                                           \
        plr_error error = {0};                                                                     \
        assert_string_equal(plr_status_name(call), plr_status_name(expected));                     \
        assert_int_equal(error.status, expected);                                                  \
        assert_contains(error.reason, part_of_reason);                                             \
    } while (0)

#endif
