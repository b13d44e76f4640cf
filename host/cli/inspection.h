/* What `plerion plugin check` does to a plugin, on the test kit. It runs the plugin's code, so it
 * belongs in a process of its own. */
#ifndef CLI_INSPECTION_H
#define CLI_INSPECTION_H

#include <plerion/testkit.h>

#include <jansson.h>

struct inspection {
    const char *file;
    const char *const *settings; /* ending with NULL */
    plr_bytes recording;         /* what one client sent; null for no replay */
    const char *listener;        /* where it sent it; NULL for the first */

    /* Each step must end within `step_seconds`, or SIGALRM ends the process. */
    unsigned step_seconds;
    char step[128]; /* the one under way, as in "being loaded" */
};

/* On success `*report` is a new object: what the plugin registers, and what was tried. */
plr_status inspect(struct inspection *inspection, json_t **report, plr_error *error);

#endif
