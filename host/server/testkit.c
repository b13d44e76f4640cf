#include <plerion/testkit.h>

#include "loader/sized.h"
#include "net/memory.h"
#include "net/timer.h"
#include "server/server.h"

#include <stdlib.h>

struct plr_kit {
    plr_server *server;
    plr_kit_client *clients;
    char *result;
};

struct plr_kit_client {
    plr_kit *kit;
    plr_kit_client *prev, *next;
    struct memory_peer peer;
    plr_writer received;
};

static void settle(plr_kit *kit)
{
    bool more = net_turn(kit->server->net, false);
    while (more)
        more = net_turn(kit->server->net, true); /* it can sleep only while a job runs */
}

static plr_status carry_out(plr_kit *kit, const struct plugin_order *order, plr_error *error)
{
    plr_error ignored;
    plr_status status = loader_run(kit->server->loader, order, error ? error : &ignored);
    settle(kit);
    return status;
}

plr_status plr_kit_load(plr_kit *kit, const char *file, plr_error *error)
{
    return carry_out(kit, &(struct plugin_order){.kind = ORDER_LOAD, .file = file}, error);
}

plr_status plr_kit_reload(plr_kit *kit, const char *name, const char *file, plr_error *error)
{
    return carry_out(kit, &(struct plugin_order){.kind = ORDER_RELOAD, .name = name, .file = file},
                     error);
}

plr_status plr_kit_unload(plr_kit *kit, const char *name, plr_error *error)
{
    return carry_out(kit, &(struct plugin_order){.kind = ORDER_UNLOAD, .name = name}, error);
}

static plr_status open_server(plr_kit *kit, const plr_kit_options *options, plr_error *error)
{
    size_t count = 0;
    while (options->assignments && options->assignments[count])
        count++;
    const char **assignments = calloc(count + 2, sizeof *assignments);
    if (!assignments)
        return plr_fail_memory(error);
    assignments[0] = "host.plugins=";
    for (size_t i = 0; i < count; i++)
        assignments[i + 1] = options->assignments[i];

    plr_server_options server = {
        .size = sizeof server,
        .assignments = assignments,
        .log = options->log,
        .log_context = options->log_context,
    };
    plr_status status = plr_store_open_memory(&server.store, error);
    if (status == PLR_OK)
        status = server_open(&server, true, &kit->server, error);
    free(assignments);
    return status;
}

plr_status plr_kit_open(const plr_kit_options *options, plr_kit **opened, plr_error *error)
{
    options = SIZED_IN(plr_kit_options, options, error);
    if (!options)
        return PLR_E_INVALID;
    plr_kit *kit = calloc(1, sizeof *kit);
    if (!kit)
        return plr_fail_memory(error);

    plr_status status = open_server(kit, options, error);
    if (status == PLR_OK)
        settle(kit);
    if (status == PLR_OK && options->plugin)
        status = plr_kit_load(kit, options->plugin, error);
    if (status == PLR_OK)
        *opened = kit;
    else
        plr_kit_close(kit);
    return status;
}

static void free_client(plr_kit_client *client)
{
    DL_DELETE(client->kit->clients, client);
    plr_writer_free(&client->peer.to_host);
    plr_writer_free(&client->peer.from_host);
    plr_writer_free(&client->received);
    free(client);
}

void plr_kit_close(plr_kit *kit)
{
    if (!kit)
        return;
    plr_server_close(kit->server);
    plr_kit_client *client, *next;
    DL_FOREACH_SAFE (kit->clients, client, next)
        free_client(client);
    free(kit->result);
    free(kit);
}

void plr_kit_advance(plr_kit *kit, uint64_t ms)
{
    do {
        uint64_t next = (uint64_t)timer_next_wait(kit->server->net);
        uint64_t step = next < ms ? next : ms;
        kit->server->clock.ahead_ms += (int64_t)step;
        ms -= step;
        settle(kit);
    } while (ms);
}

plr_status plr_kit_call(plr_kit *kit, const char *operation, const char *arguments,
                        const char **result, plr_error *error)
{
    char *answer = NULL;
    plr_status status = plr_server_call(kit->server, operation, arguments, &answer, error);
    free(kit->result);
    kit->result = answer;
    if (result && answer)
        *result = answer;
    settle(kit);
    return status;
}

static const char *text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static bool is_named(const json_t *plugin, const json_t *listener, const char *name)
{
    size_t len = strcspn(name, ".");
    return plr_bytes_equal(plr_bytes_at(name, len), plr_bytes_of(text_in(plugin, "name"))) &&
           !strcmp(name[len] ? name + len + 1 : "", text_in(listener, "group"));
}

static const char *find_address(const json_t *plugins, const char *name)
{
    size_t i, j;
    const json_t *plugin, *listener;
    json_array_foreach (plugins, i, plugin)
        json_array_foreach (json_object_get(plugin, "listeners"), j, listener)
            if (!name || is_named(plugin, listener, name))
                return text_in(listener, "address");
    return NULL;
}

static plr_status connect_peer(plr_server *server, const char *listener, struct memory_peer *peer,
                               plr_error *error)
{
    json_t *plugins = loader_list(server->loader);
    if (!plugins)
        return plr_fail_memory(error);
    const char *address = find_address(plugins, listener);
    plr_status status = address ? memory_peer_connect(server->net, address, peer, error)
                                : plr_fail(error, PLR_E_NOT_FOUND, "there is no listener%s%s",
                                           listener ? " " : "", listener ? listener : "");
    json_decref(plugins);
    return status;
}

plr_status plr_kit_connect(plr_kit *kit, const char *listener, plr_kit_client **connected,
                           plr_error *error)
{
    plr_kit_client *client = calloc(1, sizeof *client);
    if (!client)
        return plr_fail_memory(error);
    client->kit = kit;
    DL_APPEND(kit->clients, client);

    plr_status status = connect_peer(kit->server, listener, &client->peer, error);
    settle(kit);
    if (status == PLR_OK)
        *connected = client;
    else
        free_client(client);
    return status;
}

static void notify(plr_kit_client *client)
{
    memory_peer_notify(&client->peer);
    settle(client->kit);
}

plr_status plr_kit_send(plr_kit_client *client, plr_bytes bytes)
{
    if (client->peer.closed)
        return PLR_E_CLOSED;
    plr_write_bytes(&client->peer.to_host, bytes);
    if (client->peer.to_host.failed)
        return PLR_E_NO_MEMORY;
    notify(client);
    return PLR_OK;
}

plr_bytes plr_kit_receive(plr_kit_client *client)
{
    plr_writer spare = client->received;
    plr_writer_reset(&spare);
    client->received = client->peer.from_host;
    client->peer.from_host = spare;
    return plr_writer_bytes(&client->received);
}

const char *plr_kit_receive_text(plr_kit_client *client)
{
    plr_kit_receive(client);
    plr_write_u8(&client->received, '\0');
    return client->received.failed ? "" : (const char *)client->received.data;
}

void plr_kit_stall(plr_kit_client *client, bool stalled)
{
    client->peer.stalled = stalled;
    notify(client);
}

bool plr_kit_is_closed(const plr_kit_client *client)
{
    return client->peer.closed;
}

void plr_kit_disconnect(plr_kit_client *client)
{
    plr_kit *kit = client->kit;
    client->peer.hung_up = true;
    client->peer.stalled = false;
    notify(client);
    memory_peer_reset(&client->peer); /* a paused connection would still wait for it */
    free_client(client);
    settle(kit);
}
