/* The bound on all connections' buffers together. */
#include "net/core.h"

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
    if (!conn->input.data && !conn->output)
        leave_holders(conn);
}

void budget_note_progress(struct conn *conn)
{
    leave_holders(conn);
    if (conn->input.data || conn->output)
        join_holders(conn);
}
