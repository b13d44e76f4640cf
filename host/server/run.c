/* Turning the loop, and reaching it from other threads. */
#include "server/server.h"

/* On the stack of the thread that waits for it. */
struct call {
    struct call *next;
    plr_server *server;
    const char *operation, *arguments;
    char **result;
    plr_error *error;
    plr_status status;
    bool answered;
};

/* The lock is held before the first of these and after the second, but not between them. */
static void take_loop(plr_server *server)
{
    server->loop_taken = true;
    pthread_mutex_unlock(&server->lock);
}

static void leave_loop(plr_server *server)
{
    pthread_mutex_lock(&server->lock);
    server->loop_taken = false;
    pthread_cond_broadcast(&server->changed);
}

void plr_server_run(plr_server *server)
{
    pthread_mutex_lock(&server->lock);
    while (server->loop_taken)
        pthread_cond_wait(&server->changed, &server->lock);
    take_loop(server);
    while (!atomic_exchange(&server->stop_asked, false))
        net_turn(server->net, true);
    leave_loop(server);
    pthread_mutex_unlock(&server->lock);
}

static void ask(plr_server *server, atomic_bool *request)
{
    atomic_store(request, true);
    net_wake(server->net);
}

void plr_server_stop(plr_server *server)
{
    ask(server, &server->stop_asked);
}

void plr_server_reread(plr_server *server)
{
    ask(server, &server->reread_asked);
}

static void on_answer(void *context, plr_status status, plr_bytes text)
{
    struct call *call = context;
    plr_server *server = call->server;
    call->status = status;
    if (status != PLR_OK)
        plr_fail(call->error, status, "%.*s", PLR_PRINT(text));
    else if (call->result && !(*call->result = plr_bytes_copy(text)))
        call->status = plr_fail_memory(call->error);

    pthread_mutex_lock(&server->lock);
    call->answered = true;
    pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->lock);
}

void run_queued_calls(plr_server *server)
{
    pthread_mutex_lock(&server->lock);
    struct call *calls = server->calls;
    server->calls = NULL;
    pthread_mutex_unlock(&server->lock);

    struct call *call, *next;
    LL_FOREACH_SAFE (calls, call, next)
        admin_call(server->admin, NULL, call->operation, plr_bytes_of(call->arguments), on_answer,
                   call);
}

plr_status plr_server_call(plr_server *server, const char *operation, const char *arguments,
                           char **result, plr_error *error)
{
    struct call call = {
        .server = server,
        .operation = operation,
        .arguments = arguments,
        .result = result,
        .error = error,
    };
    pthread_mutex_lock(&server->lock);
    LL_APPEND(server->calls, &call);
    ask(server, &server->has_calls);

    while (!call.answered && server->loop_taken)
        pthread_cond_wait(&server->changed, &server->lock);
    if (!call.answered) {
        take_loop(server);
        while (!call.answered)
            net_turn(server->net, true);
        leave_loop(server);
    }
    pthread_mutex_unlock(&server->lock);
    return call.status;
}
