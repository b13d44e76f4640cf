#include "loader/trial.h"

#include "base/clock.h"

#include <plerion/helpers.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CANCEL_CHECK_MS = 50 };

/* posix_spawn, since after fork the child may find the dynamic linker's lock held. Returns errno.
 */
static int spawn(const char *program, const char *path, int verdict_fd, pid_t *child)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    bool arranged = !posix_spawn_file_actions_adddup2(&files, verdict_fd, TRIAL_VERDICT_FD) &&
                    !posix_spawn_file_actions_addclosefrom_np(&files, TRIAL_VERDICT_FD + 1);
    for (int fd = STDIN_FILENO; arranged && fd <= STDERR_FILENO; fd++)
        arranged = !posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);

    char *arguments[] = {(char *)program, (char *)path, NULL};
    int failure = arranged ? posix_spawn(child, program, &files, NULL, arguments, environ) : ENOMEM;
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

static bool await_verdict(int fd, int64_t deadline_ms, const atomic_bool *cancelled)
{
    const struct clock real = {0};
    int64_t until = clock_steady(&real) + deadline_ms;
    struct pollfd verdict = {.fd = fd, .events = POLLIN};
    while (!*cancelled && clock_steady(&real) < until)
        if (poll(&verdict, 1, CANCEL_CHECK_MS) > 0)
            return true;
    return false;
}

static plr_status judge(pid_t child, int fd, int64_t deadline_ms, const atomic_bool *cancelled,
                        plr_error *error)
{
    char verdict[sizeof error->reason] = "";
    bool in_time = await_verdict(fd, deadline_ms, cancelled);
    ssize_t len = in_time ? read(fd, verdict, sizeof verdict - 1) : 0;

    /* This leaves the exit status of a child that has already ended. */
    int ending = 0;
    kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, &ending, 0));

    if (len > 0 && verdict[0] == PLR_OK)
        return PLR_OK;
    if (len > 0)
        return plr_fail(error, (plr_status)verdict[0], "%s", verdict + 1);
    if (!in_time)
        return plr_fail(error, PLR_E_TIMEOUT,
                        "it hung for %" PRId64 " ms while being opened or closed", deadline_ms);
    if (WIFSIGNALED(ending))
        return plr_fail(error, PLR_E_DAMAGED, "it crashed while being opened or closed: %s",
                        sigdescr_np(WTERMSIG(ending)));
    return plr_fail(error, PLR_E_DAMAGED, "it exited with status %d while being opened or closed",
                    WEXITSTATUS(ending));
}

plr_status trial_run(const char *program, const char *path, int64_t deadline_ms,
                     const atomic_bool *cancelled, plr_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return plr_fail(error, PLR_E_IO, "cannot make a pipe: %s", strerror(errno));
    pid_t child;
    int failure = spawn(program, path, ends[1], &child);
    close(ends[1]);
    plr_status status =
        failure ? plr_fail(error, PLR_E_IO, "cannot run %s: %s", program, strerror(failure))
                : judge(child, ends[0], deadline_ms, cancelled, error);
    close(ends[0]);
    return status;
}
