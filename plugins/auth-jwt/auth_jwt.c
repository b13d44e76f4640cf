/* An authenticator for JSON Web Tokens, as Apache Pulsar issues them: signed with a shared secret
 * or a private key, and naming a role. No reason that it gives repeats any part of a token. */
#include "token_key.h"

#include <plerion/plugin.h>

#include <jansson.h>
#include <openssl/err.h>

#include <ctype.h>
#include <stdlib.h>

enum { TOKEN_MAX = 16 * 1024 };

/* The end of the year 9999, in seconds. */
#define LATEST_TIME 253402300799.0

struct authenticator {
    plr_host *host;
    const char *role_claim;
    const char *audience; /* or NULL */
    struct token_key key;
};

static plr_status refuse(const struct authenticator *self, const char *why)
{
    return plr_fail(self->host->error, PLR_E_UNAUTHENTICATED, "the token %s", why);
}

/* Signatures */

/* A token is often read from a file, with the end of its line. */
static plr_bytes trim_end(plr_bytes token)
{
    while (token.len && isspace(token.data[token.len - 1]))
        token.len--;
    return token;
}

/* Three parts in base64url, none empty. libjwt overruns its buffer on an empty part, and ignores
 * what follows a character that it does not know. */
static bool is_well_formed(const char *token, size_t len)
{
    static const char base64url[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    const char *at = token;
    for (int part = 1; part <= 3; part++) {
        size_t part_len = strspn(at, base64url);
        at += part_len;
        if (!part_len || (part < 3 && *at++ != '.'))
            return false;
    }
    return at == token + len;
}

/* Sets `*claims` to those of a token that the key has signed. */
static plr_status open_token(const struct authenticator *self, plr_bytes token, json_t **claims)
{
    if (token.len > TOKEN_MAX)
        return refuse(self, "is longer than 16 KiB");
    char text[TOKEN_MAX + 1];
    snprintf(text, sizeof text, "%.*s", PLR_PRINT(token));
    if (!is_well_formed(text, token.len))
        return refuse(self, "is not a signed JSON Web Token");

    /* libjwt believes the token's header, so it would check an HMAC made with our public key. */
    jwt_t *jwt = NULL;
    bool genuine = jwt_decode(&jwt, text, self->key.bytes, self->key.len) == 0 &&
                   jwt_get_alg(jwt) >= self->key.first && jwt_get_alg(jwt) <= self->key.last;
    char *json = genuine ? jwt_get_grants_json(jwt, NULL) : NULL;
    jwt_free(jwt);
    ERR_clear_error();
    if (!genuine)
        return refuse(self, "was not signed with this host's key");

    *claims = json ? json_loads(json, 0, NULL) : NULL;
    free(json);
    return *claims ? PLR_OK : plr_fail_memory(self->host->error);
}

/* Claims */

/* Leaves `*ms` alone if there is no such claim. Never gives zero, which stands for "never". */
static bool read_time(const json_t *claims, const char *name, int64_t *ms)
{
    const json_t *claim = json_object_get(claims, name);
    double seconds = json_number_value(claim);
    if (json_is_number(claim))
        *ms = seconds < 1 ? 1 : (int64_t)(1000 * (seconds < LATEST_TIME ? seconds : LATEST_TIME));
    return !claim || json_is_number(claim);
}

static plr_status check_times(const struct authenticator *self, const json_t *claims,
                              int64_t *expires_at)
{
    int64_t not_before = 0;
    if (!read_time(claims, "exp", expires_at) || !read_time(claims, "nbf", &not_before))
        return refuse(self, "has an \"exp\" or \"nbf\" that is not a number");
    if (not_before > self->host->tasks->now(self->host))
        return refuse(self, "is not valid yet");
    return PLR_OK;
}

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && !strcmp(json_string_value(value), text);
}

static plr_status check_audience(const struct authenticator *self, const json_t *claims)
{
    const json_t *audience = json_object_get(claims, "aud");
    bool named = !self->audience || is_text(audience, self->audience);
    for (size_t i = 0; !named && i < json_array_size(audience); i++)
        named = is_text(json_array_get(audience, i), self->audience);
    return named ? PLR_OK : refuse(self, "is not meant for this host's audience");
}

/* Of a list of roles, Pulsar takes the first. */
static plr_status take_role(const struct authenticator *self, const json_t *claims,
                            plr_identity *identity)
{
    const json_t *role = json_object_get(claims, self->role_claim);
    if (json_is_array(role))
        role = json_array_get(role, 0);
    size_t len = json_string_length(role);
    if (!len || len > PLR_ROLE_MAX)
        return plr_fail(self->host->error, PLR_E_UNAUTHENTICATED,
                        "the token's \"%s\" is not a role of 1 to %d bytes", self->role_claim,
                        PLR_ROLE_MAX);
    memcpy(identity->role, json_string_value(role), len + 1);
    return PLR_OK;
}

static plr_status judge_claims(const struct authenticator *self, const json_t *claims,
                               plr_identity *identity)
{
    PLR_TRY(check_times(self, claims, &identity->expires_at));
    PLR_TRY(check_audience(self, claims));
    return take_role(self, claims, identity);
}

static plr_status verify(void *state, plr_bytes credentials, plr_identity *identity)
{
    json_t *claims = NULL;
    PLR_TRY(open_token(state, trim_end(credentials), &claims));
    plr_status status = judge_claims(state, claims, identity);
    json_decref(claims);
    return status;
}

/* The plugin */

static plr_status read_key(struct authenticator *self)
{
    plr_host *host = self->host;
    const char *secret = NULL, *public = NULL;
    PLR_TRY(host->settings->text(host, NULL, "secret_key", &secret));
    PLR_TRY(host->settings->text(host, NULL, "public_key", &public));
    if (!secret == !public)
        return plr_fail(host->error, PLR_E_INVALID,
                        "set one of auth-jwt.secret_key and auth-jwt.public_key to a key's file; "
                        "`plerion token key` makes one");

    plr_error error;
    if (token_key_read(secret ? secret : public, secret ? TOKEN_KEY_SECRET : TOKEN_KEY_PUBLIC,
                       &self->key, &error) == PLR_OK)
        return PLR_OK;
    return host->settings->refuse(host, NULL, secret ? "secret_key" : "public_key", error.reason);
}

static plr_status init(plr_host *host, void **state)
{
    struct authenticator *self = *state = calloc(1, sizeof *self);
    if (!self)
        return plr_fail_memory(host->error);
    self->host = host;
    self->role_claim = "sub";
    PLR_TRY(host->settings->text(host, NULL, "role_claim", &self->role_claim));
    PLR_TRY(host->settings->text(host, NULL, "audience", &self->audience));
    return read_key(self);
}

static void destroy(void *state)
{
    struct authenticator *self = state;
    token_key_wipe(&self->key);
    free(self);
}

/* There is nothing to hand over: each generation reads the key afresh. */
static plr_status save(void *state, plr_writer *out)
{
    (void)state, (void)out;
    return PLR_OK;
}

static plr_status restore(void *state, uint32_t version, plr_bytes saved)
{
    (void)state, (void)version, (void)saved;
    return PLR_OK;
}

const plr_plugin *plr_plugin_entry(void)
{
    static const plr_access_events access = {.size = sizeof access, .verify = verify};
    static const plr_plugin plugin = {
        .size = sizeof plugin,
        .abi_version = PLR_ABI_VERSION,
        .name = "auth-jwt",
        .version = PLERION_VERSION,
        .init = init,
        .destroy = destroy,
        .state_version = 1,
        .save = save,
        .restore = restore,
        .access = &access,
    };
    return &plugin;
}
