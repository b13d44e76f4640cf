/* Output: JSON for scripts, and aligned text for people. */
#ifndef CLI_PRINT_H
#define CLI_PRINT_H

#include "cli/command.h"

#include <stdio.h>

/* Prints a result as the invocation asks, and takes it over; NULL fails for want of memory.
 *
 * For people, `columns` makes it a table of those keys: "name,listeners.address", where the second
 * is the address of each of a row's listeners. "" prints nothing, and NULL all of it. */
plr_status print_result(const struct invocation *invocation, json_t *result, const char *columns,
                        plr_error *error);

/* On one line. */
void print_json(FILE *to, const json_t *value);

/* Writes \xHH for each byte that is not part of a printable character. */
void print_escaped(FILE *to, plr_bytes text);

/* To standard error, after the program's name. */
void print_failure(const char *reason);

/* Fails if anything printed so far could not be written. */
plr_status flush_output(plr_error *error);

/* Milliseconds since the Unix epoch, in ISO 8601. */
#define TIME_TEXT_SIZE 40
const char *format_time(int64_t time, char text[static TIME_TEXT_SIZE]);

#endif
