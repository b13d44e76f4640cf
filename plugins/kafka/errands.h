/* Requests whose elements each take one of the host's admin operations. Those run one after
 * another, with the client's rights. */
#ifndef KAFKA_ERRANDS_H
#define KAFKA_ERRANDS_H

#include "client.h"

#include <jansson.h>

/* One element. Each API fills the members that it has. */
struct errand {
    plr_bytes name; /* first, for string_element */
    int64_t resource_type, partitions, replicas;
    struct array assignments, configs;
};

struct errands_request {
    struct array errands;
    int64_t validate_only;
};

struct outcome {
    enum error_code error;
    const char *reason;   /* NULL on success */
    const json_t *result; /* NULL unless the operation ran and succeeded */
};

struct errand_kind {
    const struct field *request_fields; /* of a struct errands_request; the array comes first */
    const char *operation;

    /* Checks all that can be checked, and sets the arguments besides "topic". A refusal leaves its
     * reason in `host->error`. */
    enum error_code (*prepare)(const struct client *client, const struct errand *errand,
                               json_t *arguments);

    void (*put)(struct client *client, const struct errand *errand, const struct outcome *outcome);
};

/* The `serve` of an API that has `errands`. */
plr_status errands_serve(struct client *client);

void errands_on_result(struct client *client, const plr_admin_result *result);

/* Takes over `value`, where NULL means that memory ran out. */
enum error_code errand_set(const struct client *client, json_t *object, const char *key,
                           json_t *value);

#define ERRAND_REFUSE(client, code, ...)                                                           \
    (plr_fail((client)->host->error, PLR_E_INVALID, __VA_ARGS__), (code))

#endif
