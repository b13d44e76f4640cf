/* Reading, and offering what was read. Connections read into one shared buffer, and keep only what
 * their owner leaves unused. */
#include "net/core.h"

#include <errno.h>
#include <stdlib.h>

enum {
    /* A longer remainder stays where it is, and the rest of its frame is read in behind it. */
    MOVE_MAX = READ_BYTES / 4,
    HANG_UP_GRACE_MS = 1000,
    /* One read may hold thousands of costly requests, and must not keep others waiting. */
    SLICE_MS = 50,
};

static plr_bytes unused(const struct input *input)
{
    return input->data ? plr_bytes_at(input->data + input->start, input->end - input->start)
                       : PLR_NULL_BYTES;
}

static void release(struct conn *conn, struct input *input)
{
    size_t capacity = input->capacity;
    free(input->data);
    *input = (struct input){0};
    budget_return(conn, capacity);
}

void input_free(struct conn *conn)
{
    release(conn, &conn->input);
}

/* False if that ended the connection. */
static bool enlarge(struct conn *conn, size_t capacity)
{
    size_t extra = capacity - conn->input.capacity;
    if (!budget_take(conn, extra))
        return false;
    uint8_t *data = realloc(conn->input.data, capacity);
    if (!data) {
        budget_return(conn, extra);
        conn_abort(conn, PLR_E_NO_MEMORY, "out of memory");
        return false;
    }
    conn->input.data = data;
    conn->input.capacity = capacity;
    return true;
}

static void keep(struct conn *conn, plr_bytes rest)
{
    if (!rest.len || conn->closing || !enlarge(conn, rest.len))
        return;
    memcpy(conn->input.data, rest.data, rest.len);
    conn->input.end = rest.len;
}

/* Cheap enough to read for each frame. */
static int64_t rough_time(const struct conn *conn)
{
    return clock_read(conn->net->config.clock, CLOCK_MONOTONIC_COARSE);
}

/* Returns what is left. */
static plr_bytes offer(struct conn *conn, plr_bytes bytes)
{
    plr_error error;
    size_t used = 1;
    int64_t slice_end = rough_time(conn) + SLICE_MS;
    while (bytes.len && used && !input_is_blocked(conn) && rough_time(conn) < slice_end) {
        used = 0;
        error.reason[0] = '\0';
        plr_status status =
            conn->options.events->received(conn->options.data, bytes, &used, &error);
        if (status != PLR_OK)
            conn_close(conn, status, error.reason);
        else if (used > bytes.len)
            conn_close(conn, PLR_E_INVALID, "the handler used more input than it was offered");
        else
            bytes = plr_bytes_at(bytes.data + used, bytes.len - used);
    }

    conn->reoffer = bytes.len && (used || input_is_blocked(conn));
    if (!conn->reoffer && bytes.len > conn->options.max_frame) {
        plr_fail(&error, PLR_E_LIMIT, "a frame is longer than the limit of %zu bytes",
                 conn->options.max_frame);
        net_warn(conn->net, "closing %s: %s", conn->peer_address, error.reason);
        conn_close(conn, PLR_E_LIMIT, error.reason);
    }
    return bytes;
}

/* The buffer leaves the connection meanwhile, so that closing cannot free it under the callback. */
static void offer_kept(struct conn *conn)
{
    struct input held = conn->input;
    conn->input = (struct input){0};
    plr_bytes all = unused(&held);
    plr_bytes rest = offer(conn, all);

    bool only_a_scrap = rest.len <= MOVE_MAX && held.capacity > READ_BYTES;
    if (conn->closing || !rest.len || only_a_scrap) {
        keep(conn, rest);
        release(conn, &held);
    } else {
        held.start = held.end - rest.len;
        conn->input = held;
    }
    if (rest.len < all.len || !conn->holder_prev)
        budget_note_progress(conn);
}

/* Zero if there is nothing now, or never will be. */
static size_t receive(struct conn *conn, uint8_t *into, size_t room)
{
    ssize_t got = conn->transport->read(conn, into, room);
    conn->readable = got > 0 && ((size_t)got == room || conn->hung_up);
    if (got > 0) {
        conn->heard_at = clock_steady(conn->net->config.clock);
        conn->net->counters.bytes_in += conn->local ? 0 : (size_t)got;
        return (size_t)got;
    }

    if (got == 0) {
        conn->hung_up = true;
        conn_close(conn, PLR_E_CLOSED, "the peer hung up");
    } else if (errno == ECONNRESET || errno == EPIPE) {
        conn_abort(conn, PLR_E_CLOSED, "the peer hung up");
    } else if (errno != EAGAIN) {
        conn_abort(conn, PLR_E_IO, "cannot read: %s", strerror(errno));
    }
    return 0;
}

static void read_shared(struct conn *conn)
{
    uint8_t *shared = conn->net->shared_input;
    plr_bytes before = unused(&conn->input);
    size_t got = receive(conn, shared + before.len, READ_BYTES - before.len);
    if (!got)
        return;
    if (before.len) {
        memcpy(shared, before.data, before.len);
        input_free(conn);
    }
    keep(conn, offer(conn, plr_bytes_at(shared, before.len + got)));
}

static void read_in_place(struct conn *conn)
{
    struct input *input = &conn->input;
    plr_bytes before = unused(input);
    if (input->start) {
        memmove(input->data, before.data, before.len);
        input->start = 0;
        input->end = before.len;
    }
    size_t step = before.len / 2 > READ_BYTES ? before.len / 2 : READ_BYTES;
    if (input->end == input->capacity && !enlarge(conn, input->capacity + step))
        return;

    size_t got = receive(conn, input->data + input->end, input->capacity - input->end);
    input->end += got;
    if (got)
        offer_kept(conn);
}

static void serve_now(struct conn *conn)
{
    if (conn->reoffer)
        offer_kept(conn);
    bool wants_more = conn->readable && !conn->reoffer && !input_is_blocked(conn);
    if (wants_more && unused(&conn->input).len <= MOVE_MAX)
        read_shared(conn);
    else if (wants_more)
        read_in_place(conn);
    if (conn->readable || conn->reoffer)
        conn_schedule(conn);
}

void input_serve(struct conn *conn)
{
    struct net *net = conn->net;
    if (conn->paused && conn->hung_up && !timer_is_running(&conn->hang_up_grace))
        timer_start(net, &conn->hang_up_grace, HANG_UP_GRACE_MS);
    if (input_is_blocked(conn) || !(conn->readable || conn->reoffer))
        return;

    /* Nobody passes those who wait already, or a busy client could keep them waiting for ever. */
    if (conn->accepted && !conn->local && (net->gated || net_is_congested(net)))
        queue_add(&net->gated, &conn->at_gate);
    else
        serve_now(conn);
}

void input_pass_gate(struct deferred *at_gate)
{
    struct conn *conn = CONTAINER_OF(at_gate, struct conn, at_gate);
    serve_now(conn);
    budget_count_tls(conn);
    socket_watch(conn);
}

void input_discard(struct conn *conn)
{
    if (conn->readable)
        receive(conn, conn->net->shared_input, READ_BYTES);
    if (conn->readable)
        conn_schedule(conn);
}
