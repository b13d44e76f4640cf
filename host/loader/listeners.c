/* A candidate's listeners are bound in its `init`, and accept from the commit on. */
#include "loader/client.h"

#include <stdlib.h>

static void port_end(struct handle *handle)
{
    listener_close(((struct port *)handle)->listener);
}

static struct binding *binding_find(const struct generation *generation, const char *group)
{
    struct binding *binding;
    LL_FOREACH (generation ? generation->bindings : NULL, binding)
        if (!strcmp(binding->group, group))
            return binding;
    return NULL;
}

/* Puts the setting's name in front of the latest failure, keeping its status. */
static plr_status blame(plr_host *host, const char *group, const char *key)
{
    plr_error cause = *host->error;
    setting_service.refuse(host, group, key, cause.reason);
    return host->error->status = cause.status;
}

/* Finds or binds the port. */
static plr_status bind_port(plr_host *host, struct binding *binding, void *data)
{
    struct generation *caller = generation_of(host);
    const struct binding *before = binding_find(caller->plugin->active, binding->group);
    if (before && !strcmp(before->address, binding->address)) {
        binding->port = before->port;
        binding->port->handle.data[caller->side] = data;
        return PLR_OK;
    }
    binding->port = handle_new(caller, &port_kind, NULL, data);
    if (!binding->port)
        return host->error->status;
    return listener_open(caller->loader->net, binding->address, &binding->port->listener,
                         host->error);
}

static plr_status check_exposure(const struct loader *loader, const struct binding *binding,
                                 plr_error *error)
{
    bool by_certificate = binding->tls && net_requires_client_certificates(loader->net);
    if (loader->authenticator && !binding->authenticates && !by_certificate)
        return plr_fail(error, PLR_E_DENIED,
                        "host.authenticator is set, but this listener's protocol carries no "
                        "credentials; use TLS with client certificates, or turn it off");
    if (!loader->authenticator && !by_certificate && !loader->allow_anonymous &&
        !listener_is_loopback(binding->port->listener))
        return plr_fail(error, PLR_E_DENIED,
                        "%s is beyond loopback and nothing authenticates clients; set "
                        "host.authenticator, or host.allow_anonymous = true",
                        binding->address);
    return PLR_OK;
}

static void binding_free(struct binding *binding)
{
    struct port *port = binding->port;
    if (port && (!port->binding || port->binding == binding))
        handle_close(&port->handle);
    free(binding->group);
    free(binding->address);
    free(binding);
}

static plr_status add_binding(plr_host *host, const plr_listen_options *options,
                              const char *address, bool tls, plr_listener *listener)
{
    struct generation *caller = generation_of(host);
    struct binding *binding = malloc(sizeof *binding);
    if (!binding)
        return plr_fail_memory(host->error);
    *binding = (struct binding){
        .group = strdup(options->group ? options->group : ""),
        .address = strdup(address),
        .max_frame = options->max_frame,
        .tls = tls,
        .authenticates = options->authenticates,
    };
    plr_status status = binding->group && binding->address ? bind_port(host, binding, options->data)
                                                           : plr_fail_memory(host->error);
    if (status == PLR_OK)
        status = check_exposure(caller->loader, binding, host->error);
    if (status != PLR_OK) {
        binding_free(binding);
        return blame(host, options->group, "listen");
    }
    LL_APPEND(caller->bindings, binding);
    if (listener)
        listener->id = binding->port->handle.id;
    return PLR_OK;
}

plr_status conns_listen(plr_host *host, const plr_listen_options *options, plr_listener *listener)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_INIT));
    PLR_TRY(CHECK_CALLBACK(host, conns.on_data));
    options = SIZED_IN(plr_listen_options, options, host->error);
    if (!options)
        return PLR_E_INVALID;
    struct generation *caller = generation_of(host);
    const char *group = options->group;
    if (binding_find(caller, group ? group : ""))
        return plr_fail(host->error, PLR_E_EXISTS, "the plugin already listens for '%s'",
                        group ? group : caller->plugin->name);

    const char *address = options->default_address;
    bool tls = false;
    PLR_TRY(setting_service.text(host, group, "listen", &address));
    PLR_TRY(setting_service.flag(host, group, "tls", &tls));
    if (!address)
        return setting_service.refuse(host, group, "listen", "it must be set to HOST:PORT or off");
    if (!strcmp(address, "off")) {
        if (listener)
            listener->id = 0;
        return PLR_OK;
    }
    if (tls && listener_check_tls(caller->loader->net, host->error) != PLR_OK)
        return blame(host, group, "tls");
    return add_binding(host, options, address, tls, listener);
}

plr_status conns_each_listener(plr_host *host, plr_listener_visitor visit, void *context)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ANY));
    const struct plugin *plugin;
    const struct binding *binding;
    DL_FOREACH (generation_of(host)->loader->loaded, plugin) {
        LL_FOREACH (plugin->active->bindings, binding) {
            plr_listener_info info = {
                .size = sizeof info,
                .tls = binding->tls,
                .plugin = plugin->name,
                .group = binding->group,
                .address = listener_address(binding->port->listener),
            };
            if (!visit(context, &info))
                return PLR_OK;
        }
    }
    return PLR_OK;
}

static void resize_frames(const struct port *port, size_t max_frame)
{
    struct handle *handle;
    DL_FOREACH (port->handle.plugin->handles, handle) {
        struct client *client = (struct client *)handle;
        if (handle->kind == &client_kind && client->listener.id == port->handle.id)
            conn_set_max_frame(client->conn, max_frame);
    }
}

void bindings_commit(struct generation *generation)
{
    const struct binding *binding;
    LL_FOREACH (generation->bindings, binding) {
        struct port *port = binding->port;
        if (!port->binding)
            log_line(generation->loader->logger, PLR_LOG_INFO, generation->plugin->name,
                     "listening on %s%s", listener_address(port->listener),
                     binding->tls ? " with TLS" : "");
        else if (port->binding->max_frame != binding->max_frame)
            resize_frames(port, binding->max_frame);
        port->binding = binding;
        listener_start(port->listener, &(struct conn_options){
                                           .events = &accepted_events,
                                           .data = port,
                                           .max_frame = binding->max_frame,
                                           .tls = binding->tls,
                                           .has_handshake = binding->authenticates,
                                       });
    }
}

void bindings_free(struct generation *generation)
{
    struct binding *binding, *next;
    LL_FOREACH_SAFE (generation->bindings, binding, next)
        binding_free(binding);
    generation->bindings = NULL;
}

const struct handle_kind port_kind = {
    .name = "listener",
    .size = sizeof(struct port),
    .end = port_end,
};
