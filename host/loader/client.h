/* A plugin's connections, and the listeners that they come from. */
#ifndef LOADER_CLIENT_H
#define LOADER_CLIENT_H

#include "loader/service.h"
#include "net/listener.h"

struct client {
    struct handle handle;
    struct conn *conn;
    plr_listener listener;
    struct actor actor;
    struct handle *children; /* producers, consumers, timers and reads, which close with it */
    struct handle *held;     /* more of those: consumers that wait for its output to drain */
    char *role;              /* the actor's */
    int64_t expires_at;
    struct timer expiry;
    bool ousted; /* it has lost its identity, and is about to be closed */
};

/* A listening socket. It outlives a generation if the next one binds it too. */
struct port {
    struct handle handle;
    struct listener *listener;
    const struct binding *binding; /* the active generation's; NULL until the first commit */
};

/* One generation's use of a port. */
struct binding {
    struct binding *next;
    struct port *port;
    char *group;   /* "" for the plugin's own section */
    char *address; /* as it was set */
    size_t max_frame;
    bool tls, authenticates;
};

extern const struct handle_kind client_kind, port_kind;

/* For an accepted connection, whose data starts as its port. */
extern const struct conn_events accepted_events;

/* On whose behalf a plugin makes a call. */
struct party {
    const struct actor *actor;
    struct client *client;    /* NULL for PLR_SELF */
    struct handle **children; /* likewise; for handle_new */
};

static inline plr_status party_find(plr_host *host, plr_conn conn, struct party *party)
{
    *party = (struct party){.actor = &plugin_of(host)->actor};
    if (!conn.id)
        return PLR_OK;
    struct client *client = handle_find(plugin_of(host), &client_kind, conn.id);
    if (!client)
        return refuse_stale(host, &client_kind, conn.id);
    *party = (struct party){&client->actor, client, &client->children};
    return PLR_OK;
}

/* As `authenticate` in <plerion/access.h>. */
plr_status client_authenticate(struct client *client, plr_bytes credentials, plr_error *error);

/* The expiry timer is not enough: it fires after a turn's input, and misses a step of the clock. */
plr_status client_check_expiry(const struct client *client, plr_error *error);

/* Two calls of the connection service. */
plr_status conns_listen(plr_host *host, const plr_listen_options *options, plr_listener *listener);
plr_status conns_each_listener(plr_host *host, plr_listener_visitor visit, void *context);

/* Starts accepting for a generation that is being committed. It cannot fail. */
void bindings_commit(struct generation *generation);

/* Frees a generation's bindings, and closes each port that no other generation has taken up. */
void bindings_free(struct generation *generation);

#endif
