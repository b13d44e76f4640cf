/* The APIs that are served. */
#ifndef KAFKA_APIS_H
#define KAFKA_APIS_H

#include "client.h"

enum { NEVER = -1 };

struct api {
    const char *name;
    int16_t min_version, max_version;
    int16_t throttle_since; /* the version from which a throttle time starts the response */
    bool pipelined;         /* see client.h; such a request never waits */
    bool before_login;

    /* Reads the request and puts the response's body. A failure closes the connection. */
    plr_status (*serve)(struct client *client);

    /* For a request that waits on the host. */
    void (*on_read)(struct client *client, const plr_read_result *result);
    const struct errand_kind *errands;
};

/* NULL for a key that is not served. */
const struct api *api_find(int16_t key);

/* `api` may be NULL. */
bool api_serves(const struct api *api, int16_t version);

/* After SaslHandshake v0, the credentials come as a frame with no header. */
plr_status serve_bare_token(struct client *client, plr_bytes token);

extern const struct api sasl_handshake_api, sasl_authenticate_api;
extern const struct api metadata_api, find_coordinator_api;
extern const struct api produce_api, init_producer_id_api;
extern const struct api fetch_api, list_offsets_api;
extern const struct api join_group_api, sync_group_api, heartbeat_api, leave_group_api;
extern const struct api offset_commit_api, offset_fetch_api;
extern const struct api list_groups_api, describe_groups_api, delete_groups_api;
extern const struct api create_topics_api, create_partitions_api, delete_topics_api;
extern const struct api describe_configs_api;

#endif
