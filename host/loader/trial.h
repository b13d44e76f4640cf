/* Trying a file in a child process, since constructors run inside dlopen, before any check. */
#ifndef LOADER_TRIAL_H
#define LOADER_TRIAL_H

#include <plerion/base.h>

#include <stdatomic.h>

/* The child writes its verdict here in one piece: a plr_status as a byte, and then any reason. An
 * exit status would not do, as a constructor may call exit(0). */
enum { TRIAL_VERDICT_FD = 3 };

/* Has `program` open, check and close `path`. Blocks for up to `deadline_ms`, or until another
 * thread sets `cancelled`. */
plr_status trial_run(const char *program, const char *path, int64_t deadline_ms,
                     const atomic_bool *cancelled, plr_error *error);

#endif
