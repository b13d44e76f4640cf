/* A connection's life. Calls and the poller only set flags: events, and freeing, happen in
 * `attend`, at the top of the loop. */
#include "net/core.h"
#include "net/tls.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_MAX_FRAME = 1024 * 1024, CLOSE_GRACE_MS = 5000 };

void conn_schedule(struct conn *conn)
{
    queue_add(&conn->net->ready, &conn->attend);
}

void conn_extend_grace(struct conn *conn)
{
    timer_start(conn->net, &conn->deadline, CLOSE_GRACE_MS);
}

static void stop_input(struct conn *conn)
{
    conn->closing = true;
    input_free(conn);
    queue_remove(&conn->net->gated, &conn->at_gate);
    timer_stop(conn->net, &conn->idle);
    timer_stop(conn->net, &conn->hang_up_grace);
}

static void disconnect(struct conn *conn)
{
    if (conn->phase == CONN_GONE)
        return;
    conn->phase = CONN_GONE;
    conn->listener = NULL;
    stop_input(conn);
    output_free(conn);
    timer_stop(conn->net, &conn->deadline);
    dial_cancel(conn);
    if (conn->transport)
        conn->transport->close(conn);
    budget_count_tls(conn);
    conn->net->counters.connections -= conn->accepted && !conn->local;
}

void conn_free(struct conn *conn)
{
    struct net *net = conn->net;
    disconnect(conn);
    queue_remove(&net->ready, &conn->attend);
    queue_remove(&net->unwritten, &conn->flush);
    DL_DELETE(net->conns, conn);
    free(conn->reason);
    free(conn->certificate_name);
    free(conn);
}

void conn_close(struct conn *conn, plr_status cause, const char *reason)
{
    if (conn->closing)
        return;
    if (conn->listener)
        conn->options.events = NULL; /* its owner has not heard of it */
    conn->cause = cause;
    conn->reason = reason && conn->options.events ? strdup(reason) : NULL;
    stop_input(conn);
    conn_extend_grace(conn);
    conn_schedule(conn);
}

void conn_release(struct conn *conn)
{
    conn->options.events = NULL;
    conn_close(conn, PLR_OK, NULL);
}

void conn_abort(struct conn *conn, plr_status cause, const char *format, ...)
{
    char reason[sizeof((plr_error){0}).reason];
    va_list values;
    va_start(values, format);
    vsnprintf(reason, sizeof reason, format, values);
    va_end(values);

    if (conn->accepted && !conn->closing && cause != PLR_E_CLOSED)
        net_warn(conn->net, "dropping %s: %s", conn->peer_address, reason);
    conn_close(conn, cause, reason);
    disconnect(conn);
    conn_schedule(conn);
}

static void announce_open(struct conn *conn)
{
    const struct conn_events *events = conn->options.events;
    plr_error error = {0};
    plr_status status = events->opened ? events->opened(conn->options.data, conn, &error) : PLR_OK;
    if (status != PLR_OK && conn->accepted)
        conn_release(conn);
    else if (status != PLR_OK)
        conn_close(conn, status, error.reason);
}

static void finish_opening(struct conn *conn)
{
    plr_error error;
    plr_status status = conn->ssl ? tls_shake_hands(conn, &error) : PLR_OK;
    if (status == PLR_E_AGAIN)
        return;
    if (status != PLR_OK) {
        conn_abort(conn, status, "%s", error.reason);
        return;
    }

    conn->phase = CONN_OPEN;
    conn->listener = NULL;
    if (conn->output)
        queue_add(&conn->net->unwritten, &conn->flush);
    if (!conn->options.has_handshake)
        conn_handshake_done(conn);
    if (!conn->closing)
        announce_open(conn);
}

/* Input comes first, or a sender that always refills the output would never hear its peer. */
static void serve(struct conn *conn)
{
    input_serve(conn);
    if (!conn->owes_drained || conn_is_congested(conn))
        return;
    conn->owes_drained = false;
    if (conn->options.events->drained)
        conn->options.events->drained(conn->options.data);
}

/* Closing a socket that has unread input resets it, and the peer may then lose our last reply. So
 * input is read and dropped until the peer closes too. */
static void wind_down(struct conn *conn)
{
    const struct conn_events *events = conn->options.events;
    conn->options.events = NULL;
    if (events)
        events->closed(conn->options.data, conn->cause,
                       conn->reason ? conn->reason : plr_status_name(conn->cause));

    if (conn->phase == CONN_OPEN)
        input_discard(conn);
    if (conn->output)
        return;
    if (conn->phase == CONN_OPEN && !conn->output_ended) {
        conn->output_ended = true;
        conn->transport->end_output(conn);
    }
    if (conn->phase != CONN_OPEN || (conn->hung_up && !conn->readable))
        disconnect(conn);
}

static void attend(struct deferred *deferred)
{
    struct conn *conn = CONTAINER_OF(deferred, struct conn, attend);
    if (conn->phase == CONN_DIALLING)
        dial_continue(conn);
    if (conn->phase == CONN_OPENING)
        finish_opening(conn);

    if (conn->closing)
        wind_down(conn);
    else if (conn->phase == CONN_OPEN)
        serve(conn);

    budget_count_tls(conn);
    if (conn->phase == CONN_GONE && !conn->options.events)
        conn_free(conn);
    else
        socket_watch(conn);
}

static void on_deadline(struct timer *timer)
{
    struct conn *conn = CONTAINER_OF(timer, struct conn, deadline);
    conn_abort(conn, PLR_E_TIMEOUT, "the handshake took longer than host.handshake_ms");
}

static void on_hang_up_grace(struct timer *timer)
{
    conn_close(CONTAINER_OF(timer, struct conn, hang_up_grace), PLR_E_CLOSED, "the peer hung up");
}

/* Input only notes the time, which is cheaper than moving the timer. */
static void on_idle(struct timer *timer)
{
    struct conn *conn = CONTAINER_OF(timer, struct conn, idle);
    int64_t left = conn->heard_at + conn->idle_ms - clock_steady(conn->net->config.clock);
    timer_start(conn->net, timer, left > 0 ? (uint64_t)left : conn->idle_ms);

    bool kept_waiting = (conn->readable || (conn->reoffer && !conn->paused)) && !conn->congested;
    if (left <= 0 && !kept_waiting && conn->phase == CONN_OPEN && conn->options.events->idle)
        conn->options.events->idle(conn->options.data);
}

struct conn *conn_new(struct net *net, const struct conn_options *options,
                      struct listener *listener, bool local)
{
    struct conn *conn = malloc(sizeof *conn);
    if (!conn)
        return NULL;
    *conn = (struct conn){
        .net = net,
        .options = *options,
        .listener = listener,
        .phase = listener ? CONN_OPENING : CONN_DIALLING,
        .accepted = listener != NULL,
        .local = local,
        .attend.run = attend,
        .at_gate.run = input_pass_gate,
        .flush.run = output_flush,
        .deadline.fire = on_deadline,
        .hang_up_grace.fire = on_hang_up_grace,
        .idle.fire = on_idle,
    };
    conn_set_max_frame(conn, options->max_frame);
    DL_APPEND(net->conns, conn);
    net->counters.connections += conn->accepted && !local;
    timer_start(net, &conn->deadline, (uint64_t)net->limits.handshake_ms);
    return conn;
}

void conn_set_data(struct conn *conn, void *data)
{
    conn->options.data = data;
}

void conn_set_max_frame(struct conn *conn, size_t max_frame)
{
    conn->options.max_frame = max_frame ? max_frame : DEFAULT_MAX_FRAME;
}

void conn_handshake_done(struct conn *conn)
{
    if (!conn->closing)
        timer_stop(conn->net, &conn->deadline);
}

void conn_pause(struct conn *conn, bool paused)
{
    if (conn->paused == paused)
        return;
    conn->paused = paused;
    if (!paused) {
        conn->reoffer = conn->input.data != NULL;
        timer_stop(conn->net, &conn->hang_up_grace);
    }
    if (conn->reoffer || conn->readable)
        conn_schedule(conn);
}

void conn_set_idle_time(struct conn *conn, uint32_t ms)
{
    conn->idle_ms = ms;
    conn->heard_at = clock_steady(conn->net->config.clock);
    if (ms && !conn->closing)
        timer_start(conn->net, &conn->idle, ms);
    else
        timer_stop(conn->net, &conn->idle);
}

const char *conn_local_address(const struct conn *conn)
{
    return conn->local_address;
}

const char *conn_peer_address(const struct conn *conn)
{
    return conn->peer_address;
}

bool conn_is_tls(const struct conn *conn)
{
    return conn->options.tls;
}

const char *conn_certificate_name(const struct conn *conn)
{
    return conn->certificate_name;
}

int64_t conn_certificate_expiry(const struct conn *conn)
{
    return conn->certificate_expiry;
}
