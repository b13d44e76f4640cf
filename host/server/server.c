/* Opening and closing a server, and what it does on each turn of the loop. */
#include "server/server.h"

#include "broker/rules.h"
#include "loader/sized.h"
#include "store/disk.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static bool take_request(atomic_bool *asked)
{
    return atomic_load(asked) && atomic_exchange(asked, false);
}

static int64_t turn(void *context)
{
    plr_server *server = context;
    if (take_request(&server->reread_asked))
        configure_again(server);
    if (take_request(&server->has_calls))
        run_queued_calls(server);
    loader_turn(server->loader);
    return broker_turn(server->broker);
}

static bool is_congested(void *context)
{
    const plr_server *server = context;
    return server->broker && broker_is_congested(server->broker);
}

static void wake(void *net)
{
    net_wake(net);
}

static plr_status open_net(plr_server *server, bool in_memory, plr_error *error)
{
    struct net_config config = {
        .settings = server->settings,
        .clock = &server->clock,
        .logger = &server->logger,
        .in_memory = in_memory,
        .context = server,
        .turn = turn,
        .is_congested = is_congested,
    };
    return net_open(&config, &server->net, error);
}

/* Takes `*own_store` if it gets as far as the broker. */
static plr_status open_broker(plr_server *server, const char *data_dir, plr_store *own_store,
                              plr_error *error)
{
    struct broker_config config = {
        .store = *own_store,
        .settings = server->settings,
        .clock = &server->clock,
        .logger = &server->logger,
        .wake = wake,
        .wake_context = server->net,
    };
    if (!own_store->ops)
        PLR_TRY(disk_store_open(data_dir, server->settings, &server->logger, &config.store, error));
    own_store->ops = NULL;
    return broker_open(&config, &server->broker, error);
}

static plr_status open_loader(plr_server *server, const plr_server_options *options,
                              plr_error *error)
{
    /* Only the disk store's lock makes the data folder this host's alone. */
    if (!options->store.ops && asprintf(&server->copy_dir, "%s/plugins", options->data_dir) < 0) {
        server->copy_dir = NULL;
        return plr_fail_memory(error);
    }
    if (options->plugin_dir && !(server->plugin_dir = strdup(options->plugin_dir)))
        return plr_fail_memory(error);

    struct loader_config config = {
        .broker = server->broker,
        .net = server->net,
        .settings = server->settings,
        .copy_dir = server->copy_dir,
        .plugin_dir = server->plugin_dir,
        .watch = options->watch_plugins,
    };
    return loader_open(&config, &server->loader, error);
}

static plr_status open_admin(plr_server *server, const char *socket_dir, plr_error *error)
{
    if (socket_dir && mkdir(socket_dir, S_IRWXU) && errno != EEXIST)
        return plr_fail(error, PLR_E_IO, "cannot create %s: %s", socket_dir, strerror(errno));
    if (socket_dir && !(server->socket_dir = strdup(socket_dir)))
        return plr_fail_memory(error);

    struct admin_config config = {
        .broker = server->broker,
        .net = server->net,
        .loader = server->loader,
        .data_dir = server->socket_dir,
    };
    return admin_open(&config, &server->admin, error);
}

static plr_status assemble(plr_server *server, const plr_server_options *options, bool in_memory,
                           plr_store *own_store, plr_error *error)
{
    if (!options->data_dir && (!options->store.ops || options->control_socket))
        return plr_fail(error, PLR_E_INVALID,
                        "the disk store and the control socket need a data_dir");

    if (options->store.ops && options->store.ops->size != sizeof(plr_store_ops))
        return plr_fail(error, PLR_E_INVALID, "the store's size is unset, or a later release's");

    PLR_TRY(configure_start(server, options, error));
    PLR_TRY(open_net(server, in_memory, error));
    PLR_TRY(open_broker(server, options->data_dir, own_store, error));
    PLR_TRY(open_loader(server, options, error));
    PLR_TRY(open_admin(server, options->control_socket ? options->data_dir : NULL, error));
    PLR_TRY(settings_check_read(server->settings, "host", error));
    PLR_TRY(loader_start(server->loader, error));
    configure_warn_of_unused(server, server->settings);
    return PLR_OK;
}

static plr_server *server_new(const plr_server_options *options)
{
    plr_server *server = malloc(sizeof *server);
    if (server)
        *server = (plr_server){
            .logger = {.write = options->log, .context = options->log_context},
            .lock = PTHREAD_MUTEX_INITIALIZER,
            .changed = PTHREAD_COND_INITIALIZER,
        };
    return server;
}

plr_status server_open(const plr_server_options *given, bool in_memory, plr_server **opened,
                       plr_error *error)
{
    plr_error ignored;
    error = error ? error : &ignored;
    plr_server_options options = {0};
    memcpy(&options, given, given->size < sizeof options ? given->size : sizeof options);

    plr_store own_store = options.store;
    plr_server *server = *opened = server_new(&options);
    plr_status status = server ? sized_check(given, sizeof options, "plr_server_options", error)
                               : plr_fail_memory(error);
    if (status == PLR_OK)
        status = assemble(server, &options, in_memory, &own_store, error);

    if (own_store.ops)
        own_store.ops->close(own_store.data);
    if (status != PLR_OK) {
        plr_server_close(server);
        *opened = NULL;
    }
    return status;
}

plr_status plr_server_open(const plr_server_options *options, plr_server **server, plr_error *error)
{
    return server_open(options, false, server, error);
}

bool plr_server_match(const plr_server *server, const plr_topic_name *name, plr_rule_match *match)
{
    return rules_match(server->broker, name, match);
}

const char *plr_server_running_plugin(const plr_server *server)
{
    return server->loader ? loader_running_plugin(server->loader) : NULL;
}

void plr_server_close(plr_server *server)
{
    if (!server)
        return;
    admin_stop(server->admin);
    if (server->loader)
        loader_stop(server->loader);
    if (server->broker)
        broker_close(server->broker);
    server->broker = NULL;
    net_close(server->net); /* after the store, which wakes it; before plugins' code is unmapped */
    if (server->loader)
        loader_close(server->loader);
    server->loader = NULL;
    if (server->admin)
        admin_free(server->admin);

    configure_free(server);
    free(server->copy_dir);
    free(server->plugin_dir);
    free(server->socket_dir);
    pthread_cond_destroy(&server->changed);
    pthread_mutex_destroy(&server->lock);
    free(server);
}
