/* Turning a command's declared arguments into operands and options. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "cli/command.h"

#include <argp.h>

/* --json, --data-dir, --help and --version. Its input is the invocation. */
extern const struct argp common_options;

/* Fills in the invocation from the words that follow its command's. `argv[0]` is not looked at.
 * Like argp, it exits after --help and on wrong usage. */
void parse_command_line(struct invocation *invocation, int argc, char **argv);

/* For a file that the host is to open, as it has another working directory. A new string, or NULL.
 */
json_t *absolute_path(const char *path);

#endif
