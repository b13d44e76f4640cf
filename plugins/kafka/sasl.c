/* SASL/PLAIN (RFC 4616). The password is the token, which alone decides the role. */
#include "apis.h"

#define MECHANISM "PLAIN"

struct sasl_request {
    plr_bytes mechanism, credentials;
};

static const struct field handshake_fields[] = {
    FIELD(STRING, struct sasl_request, mechanism),
    FIELDS_END,
};

static const struct field authenticate_fields[] = {
    FIELD(BYTES, struct sasl_request, credentials),
    FIELDS_END,
};

/* Leaves what follows the first NUL. */
static bool skip_part(plr_bytes *message)
{
    const uint8_t *end = memchr(message->data, '\0', message->len);
    if (end)
        *message = plr_bytes_at(end + 1, message->len - (size_t)(end + 1 - message->data));
    return end != NULL;
}

static plr_status log_in(struct client *client, plr_bytes message)
{
    plr_host *host = client->host;
    client->sasl = SASL_IDLE;
    client->admitted = false;
    for (int part = 0; part < 2; part++) /* the identity to act as, and the user name */
        if (!skip_part(&message))
            return plr_fail(host->error, PLR_E_INVALID, "the SASL/PLAIN message is malformed");
    PLR_TRY(host->access->authenticate(host, client->conn, message));
    client->admitted = true;
    return PLR_OK;
}

/* The time within which the client should log in again, or zero. */
static int64_t session_lifetime(const struct client *client)
{
    plr_identity identity = {.size = sizeof identity};
    if (client->host->access->identity(client->host, client->conn, &identity) != PLR_OK ||
        !identity.expires_at)
        return 0;
    int64_t left = identity.expires_at - handler_now(client->handler);
    return left > 0 ? left : 1;
}

static plr_status serve_handshake(struct client *client)
{
    struct sasl_request request;
    PLR_TRY(client_read(client, handshake_fields, &request));

    bool offered = plr_bytes_equal(request.mechanism, plr_bytes_of(MECHANISM));
    if (offered)
        client->sasl = client->request.version ? SASL_WANTS_REQUEST : SASL_WANTS_BARE_TOKEN;
    put(client, INT16, offered ? NO_ERROR : UNSUPPORTED_SASL_MECHANISM);
    put(client, INT32, 1);
    put_string(client, plr_bytes_of(MECHANISM));
    return PLR_OK;
}

static plr_status serve_authenticate(struct client *client)
{
    struct sasl_request request;
    PLR_TRY(client_read(client, authenticate_fields, &request));

    enum error_code code = NO_ERROR;
    plr_error failure;
    if (client->sasl != SASL_WANTS_REQUEST) {
        code = ILLEGAL_SASL_STATE;
        plr_fail(&failure, PLR_E_INVALID, "SaslHandshake must come first");
    } else if (log_in(client, request.credentials) != PLR_OK) {
        code = SASL_AUTHENTICATION_FAILED;
        failure = *client->host->error;
    }

    put(client, INT16, code);
    put_string(client, code ? plr_bytes_of(failure.reason) : PLR_NULL_BYTES);
    put(client, INT32, 0); /* bytes for the mechanism */
    put_since(client, 1, INT64, session_lifetime(client));
    if (!code)
        return PLR_OK;
    client_respond(client);
    return plr_fail(client->host->error, failure.status, "%s", failure.reason);
}

plr_status serve_bare_token(struct client *client, plr_bytes token)
{
    static const uint8_t empty_frame[INT32];
    PLR_TRY(log_in(client, token));
    return client->host->conns->send(client->host, client->conn,
                                     plr_bytes_at(empty_frame, sizeof empty_frame));
}

const struct api sasl_handshake_api = {
    .name = "SaslHandshake",
    .max_version = 1,
    .throttle_since = NEVER,
    .before_login = true,
    .serve = serve_handshake,
};

const struct api sasl_authenticate_api = {
    .name = "SaslAuthenticate",
    .max_version = 1,
    .throttle_since = NEVER,
    .before_login = true,
    .serve = serve_authenticate,
};
