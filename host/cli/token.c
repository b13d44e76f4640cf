/* `plerion token`: makes keys and tokens for the auth-jwt plugin, with no host. */
#include "cli/print.h"

#include "token_key.h"

#include <openssl/pem.h>
#include <openssl/rand.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Keys */

/* Never replaces a file: that would void every token that its key has signed. */
static plr_status write_new_file(const char *path, mode_t mode, plr_bytes content, plr_error *error)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file < 0)
        return plr_fail(error, errno == EEXIST ? PLR_E_EXISTS : PLR_E_IO, "cannot create %s: %s",
                        path, strerror(errno));

    plr_status status = PLR_OK;
    errno = ENOSPC; /* a short write sets none */
    if (write(file, content.data, content.len) != (ssize_t)content.len || fsync(file)) {
        status = plr_fail(error, PLR_E_IO, "cannot write %s: %s", path, strerror(errno));
        unlink(path);
    }
    close(file);
    return status;
}

static plr_status make_secret(const char *path, plr_error *error)
{
    unsigned char secret[TOKEN_SECRET_MIN];
    if (RAND_priv_bytes(secret, sizeof secret) != 1)
        return plr_fail(error, PLR_E_IO, "the system gave no random bytes");
    return write_new_file(path, 0600, plr_bytes_at(secret, sizeof secret), error);
}

static plr_bytes content_of(BIO *memory)
{
    char *data;
    long len = BIO_get_mem_data(memory, &data);
    return plr_bytes_at(data, (size_t)len);
}

static plr_status write_pair(const char *private_path, BIO *private, const char *public_path,
                             BIO *public, plr_error *error)
{
    PLR_TRY(write_new_file(private_path, 0600, content_of(private), error));
    plr_status status = write_new_file(public_path, 0644, content_of(public), error);
    if (status != PLR_OK)
        unlink(private_path);
    return status;
}

static plr_status make_pair(const char *private_path, const char *public_path, plr_error *error)
{
    EVP_PKEY *pair = EVP_EC_gen("P-256");
    BIO *private = BIO_new(BIO_s_secmem()), *public = BIO_new(BIO_s_mem());
    bool made = pair && private && public && PEM_write_bio_PUBKEY(public, pair) &&
                PEM_write_bio_PrivateKey(private, pair, NULL, NULL, 0, NULL, NULL);
    plr_status status = made ? write_pair(private_path, private, public_path, public, error)
                             : plr_fail(error, PLR_E_IO, "OpenSSL could not make a P-256 key");
    BIO_free(public);
    BIO_free(private);
    EVP_PKEY_free(pair);
    return status;
}

static plr_status make_key(const struct invocation *invocation, plr_error *error)
{
    const char *path = argument_text(invocation->arguments, "file");
    const char *public_path = argument_text(invocation->arguments, "public_key");
    PLR_TRY(public_path ? make_pair(path, public_path, error) : make_secret(path, error));
    json_t *files = public_path ? json_pack("{so so}", "private_key", text_or_null(path),
                                            "public_key", text_or_null(public_path))
                                : json_pack("{so}", "secret_key", text_or_null(path));
    return print_result(invocation, files, NULL, error);
}

/* Tokens */

static plr_status read_expiry(const char *lifetime, time_t *expiry, plr_error *error)
{
    static const struct {
        const char *name;
        int64_t seconds;
    } units[] = {{"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}, {"y", 365 * 86400}};
    const int64_t longest = INT64_C(1000) * 365 * 86400;

    char *unit;
    int64_t count = strtoimax(lifetime, &unit, 10);
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (!strcmp(unit, units[i].name) && count > 0 && count <= longest / units[i].seconds) {
            *expiry = time(NULL) + count * units[i].seconds;
            return PLR_OK;
        }
    }
    return plr_fail(error, PLR_E_INVALID,
                    "--expires-in takes a whole number and s, m, h, d or y, from 1s to 1000y");
}

static plr_status read_signing_key(const json_t *arguments, struct token_key *key, plr_error *error)
{
    const char *secret = argument_text(arguments, "secret_key");
    const char *private = argument_text(arguments, "private_key");
    if (!secret == !private)
        return plr_fail(error, PLR_E_INVALID, "give one of --secret-key and --private-key");
    const char *path = secret ? secret : private;
    plr_status status =
        token_key_read(path, secret ? TOKEN_KEY_SECRET : TOKEN_KEY_PRIVATE, key, error);
    return status == PLR_OK ? PLR_OK : plr_fail(error, status, "%s: %s", path, error->reason);
}

/* A new string, or NULL. */
static char *sign(const struct token_key *key, const char *role, const char *audience,
                  time_t expiry)
{
    jwt_t *jwt = NULL;
    bool failed = jwt_new(&jwt) || jwt_set_alg(jwt, key->first, key->bytes, key->len) ||
                  jwt_add_grant(jwt, "sub", role) ||
                  (audience && jwt_add_grant(jwt, "aud", audience)) ||
                  (expiry && jwt_add_grant_int(jwt, "exp", expiry));
    char *token = failed ? NULL : jwt_encode_str(jwt);
    jwt_free(jwt);
    return token;
}

static plr_status print_token(const struct invocation *invocation, const char *token, time_t expiry,
                              plr_error *error)
{
    if (!token)
        return plr_fail(error, PLR_E_INVALID, "the key could not sign the token");
    if (invocation->json)
        return print_result(invocation,
                            json_pack("{ss so}", "token", token, "expires_at",
                                      expiry ? json_integer(1000 * expiry) : json_null()),
                            NULL, error);
    puts(token);
    return PLR_OK;
}

static plr_status make_token(const struct invocation *invocation, plr_error *error)
{
    const json_t *arguments = invocation->arguments;
    const char *role = argument_text(arguments, "role");
    if (!*role || strlen(role) > PLR_ROLE_MAX || !plr_bytes_are_utf8(plr_bytes_of(role)))
        return plr_fail(error, PLR_E_INVALID, "a role must be 1 to %d bytes of UTF-8",
                        PLR_ROLE_MAX);
    time_t expiry = 0;
    if (argument_given(arguments, "expires_in"))
        PLR_TRY(read_expiry(argument_text(arguments, "expires_in"), &expiry, error));

    struct token_key key;
    plr_status status = read_signing_key(arguments, &key, error);
    if (status == PLR_OK) {
        char *token = sign(&key, role, argument_text(arguments, "audience"), expiry);
        status = print_token(invocation, token, expiry, error);
        free(token);
    }
    token_key_wipe(&key);
    return status;
}

const struct command token_key_command = {
    .words = "token key",
    .operands = "file",
    .summary = "Make a key that signs tokens, with no host",
    .arguments = ARGUMENTS(
        {"file", ARGUMENT_PATH, .summary = "A new file for the secret, or for the private key"},
        {"public_key", ARGUMENT_PATH, .summary = "Make a key pair, with its public key here"}),
    .run = make_key,
};

const struct command token_create_command = {
    .words = "token create",
    .operands = "role",
    .summary = "Print a token for a role, with no host",
    .arguments = ARGUMENTS(
        {"role", ARGUMENT_TEXT, .summary = "Who its holder is"},
        {"secret_key", ARGUMENT_PATH, .summary = "Sign with this secret"},
        {"private_key", ARGUMENT_PATH, .summary = "Sign with this private key"},
        {"expires_in", ARGUMENT_TEXT, .summary = "Such as 90s, 12h or 30d; by default never"},
        {"audience", ARGUMENT_TEXT, .summary = "For a host that sets auth-jwt.audience"}),
    .run = make_token,
};
