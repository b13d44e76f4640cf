/* The bound on all connections' buffers together. */
#include "net/core.h"
#include "net/tls.h"

static bool holds_buffers(const struct conn *conn)
{
    return conn->input.data || conn->output || conn->tls_bytes;
}

static void leave_holders(struct conn *conn)
{
    if (!conn->holder_prev)
        return;
    DL_DELETE2(conn->net->holders, conn, holder_prev, holder_next);
    conn->holder_prev = NULL;
}

static void join_holders(struct conn *conn)
{
    if (!conn->holder_prev)
        DL_APPEND2(conn->net->holders, conn, holder_prev, holder_next);
}

bool budget_take(struct conn *conn, size_t bytes)
{
    struct net *net = conn->net;
    join_holders(conn);
    while (net->counters.buffered_bytes + bytes > (uint64_t)net->limits.buffered_bytes) {
        struct conn *stalest = net->holders;
        conn_abort(stalest, PLR_E_LIMIT, "it had stalled, and host.max_buffered_bytes is used up");
        if (stalest == conn)
            return false;
    }
    net->counters.buffered_bytes += bytes;
    return true;
}

void budget_return(struct conn *conn, size_t bytes)
{
    conn->net->counters.buffered_bytes -= bytes;
    if (!holds_buffers(conn))
        leave_holders(conn);
}

void budget_count_tls(struct conn *conn)
{
    size_t before = conn->tls_bytes, now = conn->ssl ? tls_buffer_bytes(conn) : 0;
    if (now > before && budget_take(conn, now - before)) {
        conn->tls_bytes = now;
    } else if (now < before) {
        conn->tls_bytes = now;
        budget_return(conn, before - now);
    }
}

void budget_note_progress(struct conn *conn)
{
    leave_holders(conn);
    if (holds_buffers(conn))
        join_holders(conn);
}
