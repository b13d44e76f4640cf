/* Other clusters, and their addresses. */
#include "replicator.h"

#include "admin_json.h"

#include <stdio.h>
#include <stdlib.h>

struct scheme {
    const char *prefix, *port;
};

/* For each service, without TLS and with it. */
static const struct scheme schemes[][2] = {
    [SERVICE_BROKER] = {{"pulsar://", ":6650"}, {"pulsar+ssl://", ":6651"}},
    [SERVICE_ADMIN] = {{"http://", ":80"}, {"https://", ":443"}},
};

static bool give_names(struct remote *remote, plr_bytes name, const char *local)
{
    plr_writer cursor = {0}, producer = {0};
    plr_write_text(&cursor, PULSAR_REPLICATOR_PREFIX "%.*s", PLR_PRINT(name));
    plr_write_text(&producer, PULSAR_REPLICATOR_PREFIX "%s-->%.*s", local, PLR_PRINT(name));
    remote->name = plr_bytes_copy(name);
    remote->cursor = (char *)cursor.data;
    remote->producer = (char *)producer.data;
    return remote->name && !cursor.failed && !producer.failed;
}

struct remote *remote_named(struct replicator *self, plr_bytes name)
{
    struct remote *remote;
    LL_FOREACH (self->remotes, remote)
        if (plr_bytes_equal(name, plr_bytes_of(remote->name)))
            return remote;

    remote = calloc(1, sizeof *remote);
    if (!remote)
        return NULL;
    remote->replicator = self;
    if (!give_names(remote, name, self->host->cluster)) {
        remote_free(remote);
        return NULL;
    }
    LL_APPEND(self->remotes, remote);
    return remote;
}

void remote_free(struct remote *remote)
{
    while (remote->peers)
        peer_free(remote->peers);
    while (remote->links)
        link_free(remote->links);
    free(remote->name);
    free(remote->cursor);
    free(remote->producer);
    free(remote->url);
    free(remote->admin_url);
    free(remote->last_warning);
    free(remote);
}

void remote_warn(struct remote *remote, const char *warning)
{
    plr_host *host = remote->replicator->host;
    if (remote->last_warning && !strcmp(remote->last_warning, warning))
        return;
    host->log(host, PLR_LOG_WARNING, "replication to %s waits: %s", remote->name, warning);
    free(remote->last_warning);
    remote->last_warning = strdup(warning);
}

/* The host's list of clusters */

void remotes_refresh(struct replicator *self)
{
    plr_host *host = self->host;
    struct remote *remote;
    LL_FOREACH (self->remotes, remote)
        remote->listed = false;
    /* If this fails, the next link that needs an address asks again. */
    self->listing =
        host->admin->call(host, PLR_SELF, "cluster.list", plr_bytes_of("{}"), 0) == PLR_OK;
}

static const char *preferring_tls(const json_t *cluster, const char *tls_key, const char *key)
{
    const json_t *url = json_object_get(cluster, tls_key);
    return json_string_value(url ? url : json_object_get(cluster, key));
}

/* Returns whether it differs. Out of memory, the cluster is left to be listed again. */
static bool update_url(struct remote *remote, char **kept, const char *url)
{
    if (plr_bytes_equal(plr_bytes_of(*kept), plr_bytes_of(url)))
        return false;
    free(*kept);
    *kept = url ? strdup(url) : NULL;
    remote->listed &= !url || *kept;
    return true;
}

static void take_cluster(struct replicator *self, const json_t *cluster)
{
    const char *name = json_string_value(json_object_get(cluster, "name"));
    struct remote *remote =
        strcmp(name, self->host->cluster) != 0 ? remote_named(self, plr_bytes_of(name)) : NULL;
    if (!remote)
        return;

    remote->listed = true;
    bool moved = update_url(remote, &remote->url, preferring_tls(cluster, "tls_url", "url"));
    bool admin_moved = update_url(remote, &remote->admin_url,
                                  preferring_tls(cluster, "admin_tls_url", "admin_url"));
    for (struct link *link = remote->links; link; link = link->by_topic.next)
        if (moved || (admin_moved && link->phase == LINK_RESTING))
            link_restart(link);
    peers_close_unused(remote);
}

void remotes_take_list(struct replicator *self, const plr_admin_result *result)
{
    self->listing = false;
    if (result->status != PLR_OK) {
        self->host->log(self->host, PLR_LOG_ERROR, "cannot list the clusters: %s", result->reason);
        return;
    }
    json_t *clusters = admin_answer(result->json);
    for (size_t i = 0; i < json_array_size(clusters); i++)
        take_cluster(self, json_array_get(clusters, i));
    json_decref(clusters);
}

/* URLs */

/* One of the hosts in "a:1,b:2/path". */
static plr_bytes pick_host(const char *hosts, uint32_t turn)
{
    size_t end = strcspn(hosts, "/");
    uint32_t count = 1;
    for (size_t i = 0; i < end; i++)
        count += hosts[i] == ',';
    for (turn %= count; turn; turn--)
        hosts = strchr(hosts, ',') + 1;
    return plr_bytes_at(hosts, strcspn(hosts, ",/"));
}

bool remote_uses_tls(const struct remote *remote)
{
    return plr_bytes_start_with(plr_bytes_of(remote->url),
                                plr_bytes_of(schemes[SERVICE_BROKER][1].prefix));
}

plr_status remote_address(const struct remote *remote, enum service service, const char *url,
                          struct address *address)
{
    plr_error *error = remote->replicator->host->error;
    const struct scheme *plain = &schemes[service][0], *secure = &schemes[service][1];
    address->tls = plr_bytes_start_with(plr_bytes_of(url), plr_bytes_of(secure->prefix));
    const struct scheme *scheme = address->tls ? secure : plain;
    if (!plr_bytes_start_with(plr_bytes_of(url), plr_bytes_of(scheme->prefix)))
        return plr_fail(error, PLR_E_INVALID, "\"%.300s\" must start with %s or %s", url,
                        plain->prefix, secure->prefix);

    plr_bytes host = pick_host(url + strlen(scheme->prefix), remote->turn);
    bool has_port = memchr(host.data, ':', host.len) && host.data[host.len - 1] != ']';
    if (snprintf(address->text, sizeof address->text, "%.*s%s", PLR_PRINT(host),
                 has_port ? "" : scheme->port) >= (int)sizeof address->text)
        return plr_fail(error, PLR_E_INVALID, "the host in \"%.300s\" is too long", url);
    return PLR_OK;
}
