/* The parts of a host, put together. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "admin/admin.h"
#include "net/net.h"

#include <plerion/server.h>

#include <pthread.h>
#include <stdatomic.h>

struct plr_server {
    struct clock clock;
    struct logger logger;
    struct net *net;
    struct broker *broker;
    struct loader *loader;
    struct admin *admin;

    char *copy_dir, *plugin_dir, *socket_dir;
    char *settings_file;
    char **assignments;
    size_t assignment_count;
    struct settings *settings; /* as they were at the start */
    struct settings *reread;   /* the latest, or NULL */

    atomic_bool stop_asked, reread_asked, has_calls;

    pthread_mutex_t lock; /* over what follows */
    pthread_cond_t changed;
    bool loop_taken; /* a thread is turning the loop */
    struct call *calls;
};

/* plr_server_open, perhaps with no sockets: see net/memory.h. */
plr_status server_open(const plr_server_options *given, bool in_memory, plr_server **opened,
                       plr_error *error);

/* configure.c */

/* Remembers where the settings come from, reads them, and sets the log level. */
plr_status configure_start(plr_server *server, const plr_server_options *options, plr_error *error);
void configure_free(plr_server *server);

/* Logs the outcome. */
void configure_again(plr_server *server);

/* Nothing has checked these sections, and a misspelt one would otherwise go unnoticed. */
void configure_warn_of_unused(plr_server *server, const struct settings *settings);

/* run.c */

/* Starts the operations that plr_server_call has queued. */
void run_queued_calls(plr_server *server);

#endif
