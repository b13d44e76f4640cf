#include "loader/client.h"

#include <stdlib.h>

static plr_conn conn_of(const struct client *client)
{
    return (plr_conn){client->handle.id};
}

static void close_children(struct client *client)
{
    handles_close(&client->children);
    handles_close(&client->held);
}

static void client_end(struct handle *handle)
{
    struct client *client = (struct client *)handle;
    close_children(client);
    timer_stop(handle->plugin->loader->net, &client->expiry);
    if (client->conn)
        conn_release(client->conn);
    free(client->role);
}

static void log_closing(const struct client *client, const char *reason)
{
    const struct plugin *plugin = client->handle.plugin;
    log_line(plugin->loader->logger, PLR_LOG_INFO, plugin->name, "closing the connection of %s: %s",
             conn_peer_address(client->conn), reason);
}

/* A refused connection is released here, so the net layer has nothing more to report. */
static plr_status tell_open(struct client *client)
{
    struct generation *generation = client->handle.plugin->active;
    if (!generation->code.conns.on_open)
        return PLR_OK;
    plr_status status;
    void **slot = &client->handle.data[generation->side];
    ASK_PLUGIN(generation, "conns.on_open", status,
               generation->code.conns.on_open(generation->state, conn_of(client), slot));
    if (status != PLR_OK) {
        log_closing(client, generation->error.reason);
        handle_close(&client->handle);
    }
    return PLR_OK;
}

static plr_status on_accepted(void *data, struct conn *conn, plr_error *error)
{
    const struct port *port = data;
    struct plugin *plugin = port->handle.plugin;
    struct client *client =
        handle_new(plugin->active, &client_kind, NULL, handle_data(&port->handle));
    if (!client) {
        *error = plugin->active->error;
        return error->status;
    }
    plugin->accepted++;
    client->conn = conn;
    client->listener.id = port->handle.id;
    client->actor = (struct actor){
        .plugin = plugin->name, .is_client = true, .address = conn_peer_address(conn)};
    conn_set_data(conn, client);

    if (!port->binding->authenticates &&
        client_authenticate(client, PLR_NULL_BYTES, error) != PLR_OK) {
        log_closing(client, error->reason);
        handle_close(&client->handle);
        return PLR_OK;
    }
    return tell_open(client);
}

static plr_status on_connected(void *data, struct conn *conn, plr_error *error)
{
    struct client *client = data;
    (void)error;
    client->actor.address = conn_peer_address(conn);
    return tell_open(client);
}

static plr_status on_received(void *data, plr_bytes bytes, size_t *used, plr_error *error)
{
    struct client *client = data;
    struct generation *generation = client->handle.plugin->active;
    if (client->ousted)
        return PLR_OK;

    plr_status status = client_check_expiry(client, &generation->error);
    if (status == PLR_OK)
        status = CHECK_CALLBACK(&generation->host, conns.on_data);
    if (status == PLR_OK)
        ASK_PLUGIN(generation, "conns.on_data", status,
                   generation->code.conns.on_data(generation->state, conn_of(client),
                                                  client->handle.data[generation->side], bytes,
                                                  used));
    generation->plugin->bytes_in += *used;
    if (status != PLR_OK) {
        *error = generation->error;
        log_closing(client, error->reason);
    }
    return status;
}

static void on_closed(void *data, plr_status cause, const char *reason)
{
    struct client *client = data;
    close_children(client);
    NOTIFY(client->handle.plugin, conns.on_close, conn_of(client), handle_data(&client->handle),
           cause, reason);
    client->conn = NULL;
    handle_close(&client->handle);
}

static void on_drained(void *data)
{
    struct client *client = data;
    consumers_resume(client);
    NOTIFY(client->handle.plugin, conns.on_drain, conn_of(client), handle_data(&client->handle));
}

static void on_idle(void *data)
{
    struct client *client = data;
    NOTIFY(client->handle.plugin, conns.on_idle, conn_of(client), handle_data(&client->handle));
}

static const struct conn_events outbound_events = {
    .opened = on_connected,
    .received = on_received,
    .closed = on_closed,
    .drained = on_drained,
    .idle = on_idle,
};

static plr_status conns_connect(plr_host *host, const plr_connect_options *options, plr_conn *conn)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ACTIVE));
    PLR_TRY(CHECK_CALLBACK(host, conns.on_data));
    options = SIZED_IN(plr_connect_options, options, host->error);
    if (!options)
        return PLR_E_INVALID;
    if (!options->address)
        return plr_fail(host->error, PLR_E_INVALID, "an outbound connection needs an address");

    struct generation *caller = generation_of(host);
    struct client *client = handle_new(caller, &client_kind, NULL, options->data);
    if (!client)
        return host->error->status;
    client->actor = caller->plugin->actor;
    struct conn_options wanted = {.events = &outbound_events,
                                  .data = client,
                                  .max_frame = options->max_frame,
                                  .tls = options->tls};
    plr_status status =
        conn_connect(caller->loader->net, options->address, &wanted, &client->conn, host->error);
    if (status == PLR_OK)
        *conn = conn_of(client);
    else
        handle_free(&client->handle);
    return status;
}

static plr_status conns_send(plr_host *host, plr_conn conn, plr_bytes bytes)
{
    struct client *client = CHECK_HANDLE(host, PHASE_ACTIVE, &client_kind, conn.id);
    if (!client)
        return host->error->status;
    PLR_TRY(conn_send(client->conn, bytes, host->error));
    client->handle.plugin->bytes_out += bytes.len;
    return PLR_OK;
}

static plr_status conns_pause(plr_host *host, plr_conn conn, bool paused)
{
    struct client *client = CHECK_HANDLE(host, PHASE_ACTIVE, &client_kind, conn.id);
    if (!client)
        return host->error->status;
    conn_pause(client->conn, paused);
    return PLR_OK;
}

static plr_status conns_set_idle_time(plr_host *host, plr_conn conn, uint32_t ms)
{
    struct client *client = CHECK_HANDLE(host, PHASE_ACTIVE, &client_kind, conn.id);
    if (!client)
        return host->error->status;
    if (ms)
        PLR_TRY(CHECK_CALLBACK(host, conns.on_idle));
    conn_set_idle_time(client->conn, ms);
    return PLR_OK;
}

static plr_status conns_close(plr_host *host, plr_conn conn)
{
    struct client *client = CHECK_HANDLE(host, PHASE_ACTIVE, &client_kind, conn.id);
    if (!client)
        return host->error->status;
    conn_close(client->conn, PLR_OK, "closed by the plugin");
    return PLR_OK;
}

static plr_status conns_info(plr_host *host, plr_conn conn, plr_conn_info *info)
{
    struct client *client = CHECK_HANDLE(host, PHASE_ANY, &client_kind, conn.id);
    if (!client)
        return host->error->status;
    bool listening = handle_find(plugin_of(host), &port_kind, client->listener.id);
    plr_conn_info full = {
        .tls = conn_is_tls(client->conn),
        .congested = conn_is_congested(client->conn),
        .listener.id = listening ? client->listener.id : 0,
        .local_address = conn_local_address(client->conn),
        .peer_address = conn_peer_address(client->conn),
    };
    return SIZED_OUT(plr_conn_info, info, &full, host->error);
}

const struct conn_events accepted_events = {
    .opened = on_accepted,
    .received = on_received,
    .closed = on_closed,
    .drained = on_drained,
    .idle = on_idle,
};

const struct handle_kind client_kind = {
    .name = "connection",
    .size = sizeof(struct client),
    .tally = TALLY_CONNECTIONS,
    .end = client_end,
};

const plr_conn_service conn_service = {
    .size = sizeof conn_service,
    .listen = conns_listen,
    .connect = conns_connect,
    .send = conns_send,
    .pause = conns_pause,
    .set_idle_time = conns_set_idle_time,
    .close = conns_close,
    .info = conns_info,
    .each_listener = conns_each_listener,
};
