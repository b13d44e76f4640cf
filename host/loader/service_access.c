#include "loader/client.h"

#include <stdio.h>
#include <stdlib.h>

static const char expired[] = "its credentials have expired";

static void on_expiry(struct timer *timer)
{
    struct client *client = CONTAINER_OF(timer, struct client, expiry);
    const char *reason =
        client->ousted ? "it failed to renew its credentials while attached" : expired;
    const struct plugin *plugin = client->handle.plugin;
    log_line(plugin->loader->logger, PLR_LOG_INFO, plugin->name, "closing the connection of %s: %s",
             conn_peer_address(client->conn), reason);
    conn_close(client->conn, PLR_E_UNAUTHENTICATED, reason);
}

static bool has_passed(const struct loader *loader, int64_t expires_at)
{
    return expires_at && expires_at <= clock_now(loader->clock);
}

plr_status client_check_expiry(const struct client *client, plr_error *error)
{
    if (has_passed(client->handle.plugin->loader, client->expires_at))
        return plr_fail(error, PLR_E_UNAUTHENTICATED, expired);
    return PLR_OK;
}

static plr_status ask_authenticator(struct generation *generation, plr_bytes credentials,
                                    plr_identity *identity, plr_error *error)
{
    plr_status status;
    enum phase phase = generation->phase;
    generation->phase = PHASE_QUIET;
    ASK_PLUGIN(generation, "access.verify", status,
               generation->code.access.verify(generation->state, credentials, identity));
    generation->phase = phase;
    if (status != PLR_OK)
        return plr_fail(error, PLR_E_UNAUTHENTICATED, "%s", generation->error.reason);
    return PLR_OK;
}

static plr_status take_role(plr_identity *identity, const char *role, plr_error *error)
{
    if (!role)
        return plr_fail(error, PLR_E_UNAUTHENTICATED, "credentials are required");
    if (snprintf(identity->role, sizeof identity->role, "%s", role) > PLR_ROLE_MAX)
        return plr_fail(error, PLR_E_UNAUTHENTICATED, "the role is longer than %d bytes",
                        PLR_ROLE_MAX);
    return PLR_OK;
}

static plr_status identify(const struct client *client, plr_bytes credentials,
                           plr_identity *identity, plr_error *error)
{
    struct loader *loader = client->handle.plugin->loader;
    const char *certified = conn_certificate_name(client->conn);
    if (!loader->authenticator)
        return take_role(identity, certified ? certified : "", error);

    const struct plugin *authenticator = plugin_find(loader, loader->authenticator);
    if (!authenticator && strcmp(loader->authenticator, "tls") != 0)
        return plr_fail(error, PLR_E_UNAUTHENTICATED, "the authenticator '%s' is not loaded",
                        loader->authenticator);

    if (!credentials.len) {
        PLR_TRY(take_role(identity, certified ? certified : loader->anonymous_role, error));
        identity->expires_at = conn_certificate_expiry(client->conn);
    } else if (authenticator) {
        PLR_TRY(ask_authenticator(authenticator->active, credentials, identity, error));
    } else {
        return plr_fail(error, PLR_E_UNAUTHENTICATED,
                        "this host takes TLS client certificates, and no other credentials");
    }
    if (has_passed(loader, identity->expires_at))
        return plr_fail(error, PLR_E_UNAUTHENTICATED, "the credentials have expired");

    plr_bytes role = plr_bytes_at(identity->role, strnlen(identity->role, sizeof identity->role));
    if (!role.len || role.len > PLR_ROLE_MAX || !plr_bytes_are_utf8(role))
        return plr_fail(error, PLR_E_UNAUTHENTICATED, "a role must be 1 to %d bytes of UTF-8",
                        PLR_ROLE_MAX);
    return PLR_OK;
}

static bool is_attached(const struct client *client)
{
    const struct handle *child;
    DL_FOREACH (client->children, child)
        if (child->kind->tally == TALLY_PRODUCERS || child->kind->tally == TALLY_CONSUMERS)
            return true;
    return client->held != NULL;
}

static plr_status renew(struct client *client, plr_bytes credentials, plr_error *error)
{
    plr_identity identity = {.size = sizeof identity};
    PLR_TRY(identify(client, credentials, &identity, error));
    client->expires_at = identity.expires_at;
    if (client->role && !strcmp(client->role, identity.role))
        return PLR_OK;
    if (client->role && is_attached(client))
        return plr_fail(error, PLR_E_UNAUTHENTICATED,
                        "the role cannot change while the client has producers or consumers");
    free(client->role);
    client->actor.role = client->role = strdup(identity.role);
    return client->role ? PLR_OK : plr_fail_memory(error);
}

plr_status client_authenticate(struct client *client, plr_bytes credentials, plr_error *error)
{
    struct loader *loader = client->handle.plugin->loader;
    if (client->ousted)
        return plr_fail(error, PLR_E_UNAUTHENTICATED, "the connection is closing");
    client->expiry.fire = on_expiry;
    timer_stop(loader->net, &client->expiry);

    plr_status status = renew(client, credentials, error);
    if (status == PLR_OK) {
        conn_handshake_done(client->conn);
        int64_t left = client->expires_at - clock_now(loader->clock);
        if (client->expires_at)
            timer_start(loader->net, &client->expiry, left > 0 ? (uint64_t)left : 0);
        return PLR_OK;
    }

    free(client->role);
    client->actor.role = client->role = NULL;
    client->expires_at = 0;
    /* What it attached under its old rights goes with the connection, once the plugin has had the
     * chance to send a refusal. */
    client->ousted = is_attached(client);
    if (client->ousted)
        timer_start(loader->net, &client->expiry, 0);
    return status;
}

static plr_status access_authenticate(plr_host *host, plr_conn conn, plr_bytes credentials)
{
    struct client *client = CHECK_HANDLE(host, PHASE_ACTIVE, &client_kind, conn.id);
    if (!client)
        return host->error->status;
    if (!client->actor.is_client)
        return plr_fail(host->error, PLR_E_INVALID, "an outbound connection has no client");
    return client_authenticate(client, credentials, host->error);
}

static plr_status access_identity(plr_host *host, plr_conn conn, plr_identity *identity)
{
    struct client *client = CHECK_HANDLE(host, PHASE_ANY, &client_kind, conn.id);
    if (!client)
        return host->error->status;
    plr_identity full = {.authenticated = client->role != NULL, .expires_at = client->expires_at};
    if (client->role)
        memcpy(full.role, client->role, strlen(client->role));
    return SIZED_OUT(plr_identity, identity, &full, host->error);
}

static plr_status check_action(plr_host *host, plr_conn conn, plr_action action,
                               struct party *party)
{
    PLR_TRY(phase_check(host, PHASE_ANY, "access_check"));
    if ((unsigned)action > PLR_ACTION_OPERATE)
        return plr_fail(host->error, PLR_E_INVALID, "%u is not an action", (unsigned)action);
    return party_find(host, conn, party);
}

static plr_status check_topic(plr_host *host, plr_conn conn, plr_action action, plr_bytes topic)
{
    struct party party = {0};
    PLR_TRY(check_action(host, conn, action, &party));
    if (action == PLR_ACTION_OPERATE)
        return access_check_host(broker_of(host), party.actor, host->error);
    return access_check_name(broker_of(host), party.actor, action, topic, host->error);
}

static plr_status check_namespace(plr_host *host, plr_conn conn, plr_action action, plr_bytes ns)
{
    struct party party = {0};
    PLR_TRY(check_action(host, conn, action, &party));
    if (action == PLR_ACTION_OPERATE)
        return access_check_host(broker_of(host), party.actor, host->error);
    return access_check_namespace(broker_of(host), party.actor, action, ns, host->error);
}

const plr_access_service access_service = {
    .size = sizeof access_service,
    .authenticate = access_authenticate,
    .identity = access_identity,
    .check_topic = check_topic,
    .check_namespace = check_namespace,
};
