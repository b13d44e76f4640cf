/* Outbound connections: resolving a name off the loop, and trying each of its addresses. */
#include "net/core.h"
#include "net/job.h"
#include "net/tls.h"

#include <errno.h>
#include <stdlib.h>

struct dial {
    struct conn *conn; /* NULL if it closed while the name was being resolved */
    struct address address;
    bool resolving;
    struct addrinfo *found, *untried;
    plr_error failure;
};

static void free_dial(struct dial *dial)
{
    if (dial->found)
        freeaddrinfo(dial->found);
    free(dial);
}

void dial_cancel(struct conn *conn)
{
    if (conn->dial && conn->dial->resolving)
        conn->dial->conn = NULL;
    else if (conn->dial)
        free_dial(conn->dial);
    conn->dial = NULL;
}

static void note_failure(struct dial *dial, int cause)
{
    plr_fail(&dial->failure, PLR_E_IO, "cannot connect to %s:%s: %s", dial->address.host,
             dial->address.port, strerror(cause));
}

/* Zero if it is under way, or else an errno. */
static int start_connecting(struct conn *conn, const struct addrinfo *to)
{
    int fd = socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    if (!socket_attach(conn, fd))
        return ENOMEM;
    socket_tune(fd);
    if (connect(fd, to->ai_addr, to->ai_addrlen) && errno != EINPROGRESS)
        return errno;
    conn->write_blocked = true;
    conn->hung_up = conn->readable = false;
    socket_watch(conn);
    return 0;
}

static void try_next_address(struct dial *dial)
{
    while (dial->untried) {
        const struct addrinfo *to = dial->untried;
        dial->untried = to->ai_next;
        socket_transport.close(dial->conn);
        int cause = start_connecting(dial->conn, to);
        if (!cause)
            return;
        note_failure(dial, cause);
    }
    conn_abort(dial->conn, dial->failure.status, "%s", dial->failure.reason);
}

void dial_continue(struct conn *conn)
{
    struct dial *dial = conn->dial;
    if (dial->resolving || conn->write_blocked)
        return;

    int cause = 0;
    getsockopt(conn->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    if (cause) {
        note_failure(dial, cause);
        try_next_address(dial);
    } else if (conn->options.tls && tls_attach(conn, dial->address.host, &dial->failure)) {
        conn_abort(conn, dial->failure.status, "%s", dial->failure.reason);
    } else {
        socket_note_addresses(conn);
        dial_cancel(conn);
        conn->phase = CONN_OPENING;
    }
}

static void resolve(void *context)
{
    struct dial *dial = context;
    address_resolve(&dial->address, &dial->found, &dial->failure);
}

static void on_resolved(void *context)
{
    struct dial *dial = context;
    dial->resolving = false;
    dial->untried = dial->found;
    if (dial->conn)
        try_next_address(dial);
    else
        free_dial(dial);
}

plr_status conn_connect(struct net *net, const char *address, const struct conn_options *options,
                        struct conn **connecting, plr_error *error)
{
    struct address parsed;
    PLR_TRY(address_parse(address, &parsed, error));
    struct conn *conn = conn_new(net, options, NULL, false);
    if (!conn)
        return plr_fail_memory(error);

    if (net->config.in_memory) {
        conn_abort(conn, PLR_E_IO, "cannot connect to %s: this host has no sockets", address);
        *connecting = conn;
        return PLR_OK;
    }
    struct dial *dial = malloc(sizeof *dial);
    if (dial)
        *dial = (struct dial){.conn = conn, .address = parsed, .resolving = true};
    if (!dial || job_start(net, resolve, on_resolved, dial, error) != PLR_OK) {
        free(dial);
        conn_free(conn);
        return plr_fail_memory(error);
    }
    conn->dial = dial;
    *connecting = conn;
    return PLR_OK;
}
