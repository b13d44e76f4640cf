/* What the files of net/ share, and nobody else sees. */
#ifndef NET_CORE_H
#define NET_CORE_H

#include "base/hash.h"
#include "net/address.h"
#include "net/listener.h"
#include "net/timer.h"

#include <plerion/helpers.h>

#include <stdatomic.h>
#include <sys/uio.h>
#include <uv.h>

enum { READ_BYTES = 256 * 1024 };

/* Work for later in this turn, or for the next. Embed it, zeroed but for `run`. */
struct deferred {
    void (*run)(struct deferred *deferred);
    struct deferred *prev, *next;
};

struct net_limits {
    int64_t connections;
    int64_t handshake_ms;
    int64_t output_soft_bytes, output_hard_bytes; /* for one connection */
    int64_t buffered_bytes;                       /* for all of them */
};

struct net {
    struct net_config config;
    struct net_limits limits;
    struct net_counters counters;
    struct tls *tls;

    uv_loop_t loop;
    uv_async_t waker;
    atomic_bool woken; /* since the last poll */
    uv_timer_t alarm;
    int64_t owner_due; /* when `config.turn` next has work */
    int64_t quiet_until;
    size_t jobs;

    struct timer *timers; /* the root of a heap */
    uint64_t timers_started;

    /* The queues of a turn, in the order they run. */
    struct deferred *ready, *gated, *unwritten;

    struct listener *listeners;
    struct conn *conns;
    struct conn *holders; /* those with buffers; the one longest without progress comes first */
    struct chunk *spare_chunks;
    size_t spare_count;
    uint8_t *shared_input; /* READ_BYTES, for whichever connection is being read */
};

/* How bytes move. Both calls work as recv and writev do on a socket that does not block. */
struct transport {
    ssize_t (*read)(struct conn *conn, uint8_t *into, size_t len);
    ssize_t (*write)(struct conn *conn, struct iovec *parts, size_t count);
    void (*end_output)(struct conn *conn);
    void (*close)(struct conn *conn);
};

enum conn_phase { CONN_DIALLING, CONN_OPENING, CONN_OPEN, CONN_GONE };

/* Input that was received and is not used yet: `data` from `start` up to `end`. */
struct input {
    uint8_t *data;
    size_t start, end, capacity;
};

struct conn {
    struct net *net;
    struct conn *prev, *next;
    struct conn *holder_prev, *holder_next;
    struct conn_options options; /* `events` is NULL once no more may follow */
    struct listener *listener;   /* until an accepted one opens */

    const struct transport *transport;
    int fd;
    int watching; /* what `poll` is set to */
    uv_poll_t *poll;
    struct ssl_st *ssl;
    struct memory_peer *peer;
    struct dial *dial;

    enum conn_phase phase;
    bool accepted;
    bool local;    /* on a Unix socket */
    bool closing;  /* beside any phase, since queued output is still delivered */
    bool paused;   /* by its owner */
    bool readable; /* a read may give something */
    bool hung_up;  /* the peer will send no more, so reads never have to wait */
    bool reoffer;  /* `input` is to be offered without waiting for more */
    bool write_blocked;
    bool output_ended;
    bool congested;
    bool owes_drained;

    struct input input;
    struct chunk *output, *output_tail;
    size_t output_len;
    size_t burst_len; /* offered to the socket ahead of the turn's flush */
    size_t tls_bytes; /* what the budget counts for OpenSSL's buffers */

    struct deferred attend, at_gate, flush;
    struct timer deadline; /* of the handshake; once closing, of the grace time */
    struct timer hang_up_grace;
    struct timer idle;
    uint32_t idle_ms;
    int64_t heard_at;

    plr_status cause;
    char *reason;
    char *certificate_name;
    int64_t certificate_expiry;
    char local_address[ADDRESS_BYTES], peer_address[ADDRESS_BYTES];
};

/* net.c */

/* Each does nothing if `item` is, or is not, queued already. */
void queue_add(struct deferred **queue, struct deferred *item);
void queue_remove(struct deferred **queue, struct deferred *item);

bool net_is_congested(const struct net *net);

/* At most one a second, since clients can cause them at will. */
void net_warn(struct net *net, const char *format, ...) PLR_PRINTF(2, 3);

/* Takes `fd`, and closes it if it gives NULL for lack of memory. */
uv_poll_t *poll_open(struct net *net, int fd, void *data);
void poll_close(uv_poll_t *poll);

/* timer.c */

void timers_fire(struct net *net);

/* listener.c */

/* The started listener on `address`, or NULL. */
struct listener *listener_find(const struct net *net, const char *address);

/* A new connection of the listener's, which still needs its transport. NULL if it is refused. */
struct conn *listener_admit(struct listener *listener);

/* conn.c */

/* NULL if out of memory. `listener` is NULL for an outbound one. */
struct conn *conn_new(struct net *net, const struct conn_options *options,
                      struct listener *listener, bool local);
void conn_free(struct conn *conn);

/* Has the connection look at its flags, in this turn or the next. */
void conn_schedule(struct conn *conn);

/* Closes without writing what is queued, and frees its buffers at once. An accepted one's cause
 * is logged, unless its peer just left. */
void conn_abort(struct conn *conn, plr_status cause, const char *format, ...) PLR_PRINTF(3, 4);

/* Gives a closing connection more time, because its output is moving. */
void conn_extend_grace(struct conn *conn);

/* socket.c */

extern const struct transport socket_transport;

/* Takes `fd`, whatever happens. False if out of memory. */
bool socket_attach(struct conn *conn, int fd);
void socket_note_addresses(struct conn *conn);
void socket_tune(int fd);

/* Polls for what the connection's flags call for. */
void socket_watch(struct conn *conn);

/* dial.c */

/* The socket of a connection that is dialling has connected, or failed to. */
void dial_continue(struct conn *conn);
void dial_cancel(struct conn *conn);

/* input.c */

void input_serve(struct conn *conn);
void input_pass_gate(struct deferred *at_gate);
void input_discard(struct conn *conn);
void input_free(struct conn *conn);

static inline bool input_is_blocked(const struct conn *conn)
{
    return conn->paused || conn->congested || conn->closing;
}

/* output.c */

void output_flush(struct deferred *flush);
void output_free(struct conn *conn);
void output_free_spares(struct net *net);

/* budget.c */

/* Counts `bytes` more of buffers, ending stalled connections to make room. False if that ended
 * `conn` itself. */
bool budget_take(struct conn *conn, size_t bytes);
void budget_return(struct conn *conn, size_t bytes);

/* Brings the count of OpenSSL's buffers up to date, which may end `conn` if they have grown. */
void budget_count_tls(struct conn *conn);

/* Its buffers have moved on, so it is the last to be ended for room. */
void budget_note_progress(struct conn *conn);

#endif
