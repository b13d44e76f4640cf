/* plerion-trial FILE: opens a plugin, checks its descriptor and closes it, so that a file which
 * crashes, hangs or exits takes this process with it and not the host. See trial.h. */
#include "loader/descriptor.h"
#include "loader/trial.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 2 || fcntl(TRIAL_VERDICT_FD, F_SETFD, FD_CLOEXEC)) {
        fputs("plerion-trial is run by the host. To try a plugin: plerion plugin check FILE\n",
              stderr);
        return 2;
    }
    /* A hang must not outlast the host, and an expected crash needs no core file. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    void *library;
    struct descriptor descriptor;
    plr_error error = {0};
    plr_status status = descriptor_load(argv[1], &library, &descriptor, &error);
    if (library)
        dlclose(library);
    _exit(dprintf(TRIAL_VERDICT_FD, "%c%s", (char)status, error.reason) < 0);
}
