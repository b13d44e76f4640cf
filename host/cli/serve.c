/* `plerion serve`: all that the library leaves to a program: its log, signals and limits. */
#include "cli/print.h"

#include <plerion/server.h>

#include <execinfo.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define FRAMES_SHOWN 48

/* For the signal handlers. */
static plr_server *_Atomic serving; /* while it can take requests */
static plr_server *opened;          /* also while plugins are started and stopped */

static const char *const levels[] = {
    [PLR_LOG_ERROR] = "error",
    [PLR_LOG_WARNING] = "warning",
    [PLR_LOG_INFO] = "info",
    [PLR_LOG_DEBUG] = "debug",
};

static void write_log(void *context, plr_log_level level, const char *source, const char *line)
{
    const struct invocation *invocation = context;
    char time[TIME_TEXT_SIZE];
    format_time(clock_now(&(struct clock){0}), time);
    if (!invocation->json) {
        fprintf(stderr, "%s %s %s: %s\n", time, levels[level], source, line);
        return;
    }
    json_t *entry = json_pack("{ss ss ss so}", "time", time, "level", levels[level], "source",
                              source, "message", text_or_null(line));
    flockfile(stderr);
    print_json(stderr, entry);
    funlockfile(stderr);
    json_decref(entry);
}

static void log_ready(plr_server *server, const struct invocation *invocation)
{
    char *text = NULL;
    plr_server_call(server, "status", NULL, &text, NULL);
    json_t *status = text ? json_loads(text, 0, NULL) : NULL, *listener;
    free(text);

    plr_writer line = {0};
    plr_write_text(&line, "ready: Plerion %s", PLERION_VERSION);
    size_t index;
    json_array_foreach (json_object_get(status, "listeners"), index, listener) {
        plr_write_text(&line, ", %s on %s", argument_text(listener, "plugin"),
                       argument_text(listener, "address"));
    }
    write_log((void *)invocation, PLR_LOG_INFO, "host", line.failed ? "ready" : (char *)line.data);
    plr_writer_free(&line);
    json_decref(status);
}

/* Signals */

static void on_request(int number)
{
    plr_server *server = serving;
    if (server && number == SIGHUP)
        plr_server_reread(server);
    else if (server)
        plr_server_stop(server);
}

static void say(const char *text)
{
    if (write(STDERR_FILENO, text, strlen(text)) < 0)
        return;
}

static void on_crash(int number)
{
    const char *plugin = opened ? plr_server_running_plugin(opened) : NULL;
    say("plerion: crashed with SIG");
    say(sigabbrev_np(number));
    say(plugin ? " in plugin " : ", outside any plugin's callback");
    say(plugin ? plugin : "");
    say("\n");

    void *frames[FRAMES_SHOWN];
    backtrace_symbols_fd(frames, backtrace(frames, FRAMES_SHOWN), STDERR_FILENO);
    raise(number);
}

static void handle(const int *numbers, void (*handler)(int number), int flags)
{
    for (; *numbers; numbers++)
        sigaction(*numbers, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

static void report_crashes(void)
{
    /* The first backtrace loads a library, which a signal handler must not do. */
    backtrace(&(void *){NULL}, 1);

    /* A stack of its own, so that an overflow is reported too. A sanitizer may have set one. */
    static char stack[64 << 10];
    stack_t current;
    if (!sigaltstack(NULL, &current) && current.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    handle((const int[]){SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, 0}, on_crash,
           SA_ONSTACK | SA_RESETHAND);
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit))
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static plr_status open_server(const struct invocation *invocation, plr_server **server,
                              plr_error *error)
{
    const json_t *set = json_object_get(invocation->arguments, "set");
    const char **assignments = list_to_texts(set);
    if (!assignments)
        return plr_fail_memory(error);
    plr_status status =
        plr_server_open(PLR_OPTIONS(plr_server_options,
                                    .settings_file = argument_text(invocation->arguments, "config"),
                                    .assignments = assignments, .data_dir = invocation->data_dir,
                                    .control_socket = true,
                                    .watch_plugins = argument_flag(invocation->arguments, "watch"),
                                    .log = write_log, .log_context = (void *)invocation),
                        server, error);
    free(assignments);
    return status;
}

static plr_status serve(const struct invocation *invocation, plr_error *error)
{
    setvbuf(stderr, NULL, _IOLBF, 0);
    raise_descriptor_limit();
    report_crashes();
    /* A log reader that goes away, or a file that may grow no more, is a failed write. */
    handle((const int[]){SIGPIPE, SIGXFSZ, SIGHUP, 0}, SIG_IGN, 0);

    PLR_TRY(open_server(invocation, &opened, error));
    serving = opened;
    handle((const int[]){SIGTERM, SIGINT, SIGHUP, 0}, on_request, SA_RESTART);
    log_ready(opened, invocation);
    plr_server_run(opened);

    serving = NULL;
    plr_server_close(opened);
    opened = NULL;
    write_log((void *)invocation, PLR_LOG_INFO, "host", "stopped");
    return PLR_OK;
}

const struct command serve_command = {
    .words = "serve",
    .summary = "Run a host, until SIGTERM or SIGINT; SIGHUP rereads its settings",
    .arguments = ARGUMENTS(
        {"config", ARGUMENT_PATH, .summary = "An INI file of settings"},
        {"set", ARGUMENT_SETTINGS, .summary = "A setting, which wins over the file's"},
        {"watch", ARGUMENT_FLAG, .summary = "Reload a plugin whenever its file is rebuilt"}),
    .run = serve,
};
