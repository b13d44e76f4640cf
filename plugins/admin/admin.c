/* Apache Pulsar's admin REST API, served by the host's admin operations. This file has the
 * connections, each of which takes one request at a time. */
#include "peek.h"
#include "router.h"

#include <openssl/evp.h>

#include <stdlib.h>
#include <strings.h>
#include <utlist.h>

enum { IDLE_MS = 120 * 1000 };

struct admin {
    plr_host *host;
    struct client *clients;
};

struct client {
    struct client *prev, *next;
    plr_conn conn;
    struct http_reader *reader; /* not saved: the host offers an unfinished request again */
    struct http_request request;
    plr_writer answers;
    bool waiting; /* its input is paused until `request` is answered */
};

static const plr_field client_fields[] = {
    PLR_FIELD(1, struct client, conn),
    PLR_FIELD(2, struct client, waiting),
    PLR_FIELD(3, struct client, request.method),
    PLR_FIELD(4, struct client, request.keep_alive),
    PLR_FIELD_BUFFER(5, struct client, request.target),
    PLR_FIELD_BUFFER(6, struct client, request.headers),
    PLR_FIELD_BUFFER(7, struct client, request.body),
    PLR_FIELD_BUFFER(8, struct client, answers),
    PLR_FIELDS_END,
};

static struct client *add_client(struct admin *admin)
{
    struct client *client = calloc(1, sizeof *client);
    if (client)
        DL_APPEND(admin->clients, client);
    return client;
}

static void remove_client(struct admin *admin, struct client *client)
{
    DL_DELETE(admin->clients, client);
    plr_struct_release(client_fields, client);
    free(client->reader);
    free(client);
}

/* Answering */

static struct call call_for(plr_host *host, const struct client *client)
{
    return (struct call){
        .host = host,
        .conn = client->conn,
        .request = &client->request,
        .answers = plr_writer_bytes(&client->answers),
    };
}

static void respond(plr_host *host, struct client *client, const struct http_response *response)
{
    plr_writer head = {0};
    http_write_head(&head, response, client->request.keep_alive);
    bool failed = head.failed || response->headers.failed || response->body.failed;
    if (!failed)
        host->conns->send(host, client->conn, plr_writer_bytes(&head));
    if (!failed && !http_method_is(&client->request, "HEAD"))
        host->conns->send(host, client->conn, plr_writer_bytes(&response->body));
    if (failed || !client->request.keep_alive)
        host->conns->close(host, client->conn);
    plr_writer_free(&head);
    plr_struct_release(client_fields, client);
}

static void end_run(struct client *client, struct call *call, plr_status status)
{
    plr_host *host = call->host;
    client->waiting = call->waiting;
    host->conns->pause(host, client->conn, client->waiting);
    if (call->asked)
        call_note_operation(&client->answers, call->asked);
    if (!call->waiting) {
        call_conclude(call, status);
        respond(host, client, &call->response);
    }
    call_release(call);
}

/* A call with the plugin's own rights has its connection only in its tag, and may outlive it. */
static void on_result(void *state, const plr_admin_result *result)
{
    plr_host *host = ((struct admin *)state)->host;
    struct client *client = host->data(host, result->client.id ? result->client.id : result->tag);
    if (!client)
        return;
    call_note_answer(&client->answers, result);
    struct call call = call_for(host, client);
    end_run(client, &call,
            client->answers.failed ? plr_fail_memory(host->error) : router_run(&call));
}

static void on_read(void *state, const plr_read_result *result)
{
    plr_host *host = ((struct admin *)state)->host;
    struct client *client = host->data(host, result->client.id);
    struct call call = call_for(host, client);
    end_run(client, &call, peek_reply(&call, result));
}

/* Admitting */

/* What follows `scheme` in an Authorization header, or null bytes if it names another. */
static plr_bytes after_scheme(const char *header, const char *scheme)
{
    size_t len = strlen(scheme);
    if (strncasecmp(header, scheme, len) != 0 || header[len] != ' ')
        return PLR_NULL_BYTES;
    const char *rest = header + len + strspn(header + len, " ");
    return plr_bytes_at(rest, strcspn(rest, " \t"));
}

/* The password stands for a token, as it does in the other protocols. */
static plr_status authenticate_basic(const struct call *call, plr_bytes encoded)
{
    plr_host *host = call->host;
    char *pair = calloc(encoded.len + 1, 1);
    if (!pair)
        return plr_fail_memory(host->error);
    bool decoded = EVP_DecodeBlock((uint8_t *)pair, encoded.data, (int)encoded.len) >= 0;
    const char *colon = decoded ? strchr(pair, ':') : NULL;
    plr_status status = colon
                            ? host->access->authenticate(host, call->conn, plr_bytes_of(colon + 1))
                            : plr_fail(host->error, PLR_E_UNAUTHENTICATED,
                                       "Basic credentials must be USER:TOKEN, in base64");
    free(pair);
    return status;
}

/* Each request stands on its own credentials, as a proxy may mix its users on one connection. */
static plr_status authenticate(const struct call *call)
{
    const char *header = http_header(call->request, "Authorization");
    plr_bytes basic = after_scheme(header, "Basic"), token = after_scheme(header, "Bearer");
    if (basic.data)
        return authenticate_basic(call, basic);
    if (*header && !token.data)
        return plr_fail(call->host->error, PLR_E_UNAUTHENTICATED,
                        "the Authorization header must be Bearer or Basic");
    return call->host->access->authenticate(call->host, call->conn, token);
}

static plr_status admit_and_run(struct call *call)
{
    /* A browser lets any page post to a port on its user's machine. */
    if (!http_method_is(call->request, "GET") &&
        !strcmp(http_header(call->request, "Sec-Fetch-Site"), "cross-site"))
        return call_refuse(call, 403, "another site's page may not make changes");
    PLR_TRY(authenticate(call));
    return router_run(call);
}

/* Connections */

static plr_status on_open(void *state, plr_conn conn, void **data)
{
    plr_host *host = ((struct admin *)state)->host;
    PLR_TRY(host->conns->set_idle_time(host, conn, IDLE_MS));
    struct client *client = *data = add_client(state);
    if (!client)
        return plr_fail_memory(host->error);
    client->conn = conn;
    return PLR_OK;
}

static plr_status on_data(void *state, plr_conn conn, void *data, plr_bytes bytes, size_t *used)
{
    plr_host *host = ((struct admin *)state)->host;
    struct client *client = data;
    if (!client->reader && !(client->reader = http_reader_new(&client->request)))
        return plr_fail_memory(host->error);

    struct http_progress progress;
    plr_status status = http_read(client->reader, bytes, &progress, host->error);
    if (progress.wants_continue)
        host->conns->send(host, conn, plr_bytes_of("HTTP/1.1 100 Continue\r\n\r\n"));
    if (status == PLR_OK && !progress.used)
        return PLR_OK;

    *used = progress.used;
    free(client->reader);
    client->reader = NULL;
    client->request.keep_alive &= status == PLR_OK;
    struct call call = call_for(host, client);
    call.response.code = progress.refusal;
    end_run(client, &call, status == PLR_OK ? admit_and_run(&call) : status);
    return PLR_OK;
}

static void on_idle(void *state, plr_conn conn, void *data)
{
    plr_host *host = ((struct admin *)state)->host;
    if (!((struct client *)data)->waiting)
        host->conns->close(host, conn);
}

static void on_close(void *state, plr_conn conn, void *client, plr_status cause, const char *reason)
{
    (void)conn, (void)cause, (void)reason;
    remove_client(state, client);
}

/* The plugin */

static void list_routes(void *state, plr_request request, uint64_t tag, plr_bytes json)
{
    (void)tag, (void)json;
    plr_host *host = ((struct admin *)state)->host;
    json_t *routes = router_list();
    char *text = json_dumps(routes, JSON_COMPACT);
    host->admin->reply(host, request, text ? PLR_OK : PLR_E_NO_MEMORY,
                       plr_bytes_of(text ? text : "out of memory"));
    json_decref(routes);
    free(text);
}

static plr_status save(void *state, plr_writer *out)
{
    struct client *client;
    DL_FOREACH (((struct admin *)state)->clients, client)
        plr_struct_save(out, client_fields, client);
    return PLR_OK;
}

static plr_status restore(void *state, uint32_t version, plr_bytes saved)
{
    (void)version;
    plr_host *host = ((struct admin *)state)->host;

    for (plr_reader in = plr_reader_of(saved); in.rest.len;) {
        struct client *client = add_client(state);
        if (!client)
            return plr_fail_memory(host->error);
        PLR_TRY(plr_struct_restore(&in, client_fields, client, host->error));
        PLR_TRY(host->set_data(host, client->conn.id, client));
    }
    return PLR_OK;
}

static plr_status listen_for_group(void *context, const char *group)
{
    plr_host *host = context;
    return host->conns->listen(host,
                               PLR_OPTIONS(plr_listen_options, .group = group,
                                           .default_address = group ? NULL : "127.0.0.1:8080",
                                           .max_frame = HTTP_REQUEST_MAX, .authenticates = true),
                               NULL);
}

static plr_status init(plr_host *host, void **state)
{
    struct admin *admin = *state = calloc(1, sizeof *admin);
    if (!admin)
        return plr_fail_memory(host->error);
    admin->host = host;
    PLR_TRY(host->admin->add_operation(
        host, PLR_OPTIONS(plr_operation, .name = "admin.routes", .needs = PLR_ACTION_OPERATE,
                          .summary = "List the REST routes, in both forms")));
    return host->settings->each_group(host, listen_for_group, host);
}

static void destroy(void *state)
{
    struct admin *admin = state;
    struct client *client, *next;
    DL_FOREACH_SAFE (admin->clients, client, next)
        remove_client(admin, client);
    free(admin);
}

static const plr_conn_events conn_events = {
    .size = sizeof conn_events,
    .on_open = on_open,
    .on_data = on_data,
    .on_close = on_close,
    .on_idle = on_idle,
};

static const plr_entry_events entry_events = {.size = sizeof entry_events, .on_read = on_read};

static const plr_admin_events admin_events = {
    .size = sizeof admin_events,
    .on_result = on_result,
    .on_request = list_routes,
};

static const plr_plugin plugin = {
    .size = sizeof plugin,
    .abi_version = PLR_ABI_VERSION,
    .name = "admin",
    .version = PLERION_VERSION,
    .init = init,
    .destroy = destroy,
    .state_version = 1,
    .save = save,
    .restore = restore,
    .conns = &conn_events,
    .entries = &entry_events,
    .admin = &admin_events,
};

const plr_plugin *plr_plugin_entry(void)
{
    return &plugin;
}
