/* A command of `plerion`. To add one, define it in a file of its own and list it in commands.c. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include "admin/operation.h"

enum exit_status { EXIT_DONE = 0, EXIT_REFUSED = 1, EXIT_USAGE = 2 };

/* What the user asked for. */
struct invocation {
    const struct command *command;
    json_t *arguments; /* operands and options, by name; texts need not be UTF-8 */
    const char *data_dir;
    bool json, help;
};

/* One whose words name an admin operation, as "topic list" names topic.list, takes the last three
 * fields from that operation if it leaves them out. */
struct command {
    const char *words;
    /* The arguments that are not options, in order: "topic [message...]". "--url" among them makes
     * an option required, and "plugin|file" is the first of the two, for `run` to tell apart. */
    const char *operands;
    const char *columns; /* the keys to show of each row of a result: see print_result */
    const char *summary;
    const struct argument *arguments;
    /* A failure's reason is printed for it. An empty reason only sets the exit status. */
    plr_status (*run)(const struct invocation *invocation, plr_error *error);
};

/* Ends with NULL. */
extern const struct command *const commands[];

/* `listed`, with what it leaves to its operation filled in. */
struct command command_complete(const struct command *listed);

/* Fails with nothing more to say than the command has printed. */
static inline plr_status fail_quietly(plr_error *error, plr_status status)
{
    return plr_fail(error, status, "%s", "");
}

#endif
