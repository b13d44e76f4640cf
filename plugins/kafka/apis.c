#include "apis.h"

enum { API_VERSIONS_FLEXIBLE = 3, KEY_COUNT = 43 };

static const struct api api_versions_api;

/* Ranges start as low as they can: librdkafka infers features from old versions being offered. */
static const struct api *const apis[KEY_COUNT] = {
    [0] = &produce_api,
    [1] = &fetch_api,
    [2] = &list_offsets_api,
    [3] = &metadata_api,
    [8] = &offset_commit_api,
    [9] = &offset_fetch_api,
    [10] = &find_coordinator_api,
    [11] = &join_group_api,
    [12] = &heartbeat_api,
    [13] = &leave_group_api,
    [14] = &sync_group_api,
    [15] = &describe_groups_api,
    [16] = &list_groups_api,
    [17] = &sasl_handshake_api,
    [18] = &api_versions_api,
    [19] = &create_topics_api,
    [20] = &delete_topics_api,
    [22] = &init_producer_id_api,
    [32] = &describe_configs_api,
    [36] = &sasl_authenticate_api,
    [37] = &create_partitions_api,
    [42] = &delete_groups_api,
};

const struct api *api_find(int16_t key)
{
    return key >= 0 && key < KEY_COUNT ? apis[key] : NULL;
}

static bool in_range(const struct api *api, int16_t version)
{
    return version >= api->min_version && version <= api->max_version;
}

bool api_serves(const struct api *api, int16_t version)
{
    return api == &api_versions_api || (api && in_range(api, version));
}

/* A version that is too new gets an error in the layout of v0, from which the client learns which
 * to ask for. The request's body only names the client's software. */
static plr_status serve_api_versions(struct client *client)
{
    bool known = in_range(&api_versions_api, client->request.version);
    if (!known)
        client->request.version = 0;
    put(client, INT16, known ? NO_ERROR : UNSUPPORTED_VERSION);

    int count = 0;
    for (int key = 0; key < KEY_COUNT; key++)
        count += apis[key] != NULL;
    if (client->request.version >= API_VERSIONS_FLEXIBLE)
        plr_write_varint(&client->out, (uint64_t)count + 1);
    else
        put(client, INT32, count);

    for (int key = 0; key < KEY_COUNT; key++) {
        if (!apis[key])
            continue;
        put(client, INT16, key);
        put(client, INT16, apis[key]->min_version);
        put(client, INT16, apis[key]->max_version);
        put_since(client, API_VERSIONS_FLEXIBLE, INT8, 0); /* tagged fields */
    }
    put_since(client, 1, INT32, 0);                    /* throttle time */
    put_since(client, API_VERSIONS_FLEXIBLE, INT8, 0); /* tagged fields */
    return PLR_OK;
}

static const struct api api_versions_api = {
    .name = "ApiVersions",
    .max_version = 3,
    .throttle_since = NEVER,
    .before_login = true,
    .serve = serve_api_versions,
};
