#include "errands.h"

#include "admin_json.h"
#include "apis.h"

static enum error_code fail_memory(const struct client *client)
{
    return topic_error(plr_fail_memory(client->host->error));
}

enum error_code errand_set(const struct client *client, json_t *object, const char *key,
                           json_t *value)
{
    return json_object_set_new(object, key, value) == 0 ? NO_ERROR : fail_memory(client);
}

static bool next_errand(const struct client *client, struct array *errands, struct errand *errand)
{
    *errand = (struct errand){0};
    return array_next(&client->request, errands, client->api->errands->request_fields->of, errand);
}

static enum error_code call(const struct client *client, plr_bytes name, json_t *arguments)
{
    struct full_name full;
    enum error_code error = topic_expand(client, name, &full);
    if (!error)
        error = errand_set(client, arguments, "topic",
                           json_stringn((const char *)full.bytes.data, full.bytes.len));
    if (error)
        return error;

    const char *operation = client->api->errands->operation;
    return topic_error(
        admin_call(client->host, client->conn, operation, json_incref(arguments), 0));
}

/* Starts the errand's operation, or else puts its outcome and returns false. */
static bool start(struct client *client, const struct errand *errand)
{
    const struct errand_kind *kind = client->api->errands;
    json_t *arguments = json_object();
    enum error_code error =
        arguments ? kind->prepare(client, errand, arguments) : fail_memory(client);
    if (!error && !client->validate_only)
        error = call(client, errand->name, arguments);
    json_decref(arguments);
    if (!error && !client->validate_only)
        return true;
    kind->put(
        client, errand,
        &(struct outcome){.error = error, .reason = error ? client->host->error->reason : NULL});
    return false;
}

/* An errand stays first in `client->errands` while its operation runs. */
static void advance(struct client *client)
{
    struct errand errand;
    for (struct array rest = client->errands; next_errand(client, &rest, &errand);
         client->errands = rest)
        if (start(client, &errand))
            return;
    client_respond(client);
}

void errands_on_result(struct client *client, const plr_admin_result *result)
{
    struct outcome outcome = {.error = topic_error(result->status), .reason = result->reason};
    json_t *json = NULL;
    if (!outcome.error) {
        json = admin_answer(result->json);
        outcome = json ? (struct outcome){.result = json}
                       : (struct outcome){.error = UNKNOWN_SERVER_ERROR, .reason = "out of memory"};
    }

    struct errand errand;
    next_errand(client, &client->errands, &errand);
    client->api->errands->put(client, &errand, &outcome);
    json_decref(json);
    advance(client);
}

plr_status errands_serve(struct client *client)
{
    struct errands_request request = {0};
    PLR_TRY(client_read(client, client->api->errands->request_fields, &request));
    client->errands = request.errands;
    client->validate_only = request.validate_only != 0;
    put(client, INT32, request.errands.left);
    client_wait(client);
    advance(client);
    return PLR_OK;
}
