/* A whole host inside another program: `host DATA_DIR PLUGIN_DIR [SECTION.KEY=VALUE]...` loads
 * every handler in a folder, and serves on a thread of its own. Each line of standard input is an
 * admin operation, with its arguments if any: plugin.reload {"plugin": "example"} */
#include <plerion/server.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static void write_log(void *stream, plr_log_level level, const char *source, const char *line)
{
    fprintf(stream, "%s%s: %s\n", level <= PLR_LOG_WARNING ? "! " : "", source, line);
}

static void *serve(void *server)
{
    plr_server_run(server);
    return NULL;
}

static void call(plr_server *server, char *line)
{
    char *arguments = strchr(line, '{'), *result;
    line[strcspn(line, " \n")] = '\0';
    plr_error error;
    if (plr_server_call(server, line, arguments, &result, &error) == PLR_OK) {
        puts(result);
        free(result);
    } else {
        printf("%s: %s\n", plr_status_name(error.status), error.reason);
    }
    fflush(stdout);
}

int main(int argc, const char **argv)
{
    if (argc < 3) {
        fputs("usage: host DATA_DIR PLUGIN_DIR [SECTION.KEY=VALUE]...\n", stderr);
        return 2;
    }
    plr_server_options options = {
        .size = sizeof options,
        .data_dir = argv[1],
        .plugin_dir = argv[2],
        .assignments = argv + 2,
        .log = write_log,
        .log_context = stderr,
    };
    argv[2] = "host.plugins=*"; /* ahead of the user's own settings */

    plr_server *server;
    plr_error error;
    if (plr_server_open(&options, &server, &error) != PLR_OK) {
        fprintf(stderr, "%s\n", error.reason);
        return 1;
    }
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, server))
        abort();
    for (char line[4096]; fgets(line, sizeof line, stdin);)
        call(server, line);

    plr_server_stop(server);
    pthread_join(thread, NULL);
    plr_server_close(server);
    return 0;
}
