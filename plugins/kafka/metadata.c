/* Metadata and FindCoordinator: one broker, which leads and coordinates everything. */
#include "apis.h"
#include "seen.h"

enum { COORDINATOR_OF_GROUP = 0 };

struct metadata_request {
    struct array topics;
    int64_t create;
};

struct coordinator_request {
    int64_t key_type;
};

struct listing {
    struct client *client;
    struct tally topics;
};

static const struct field metadata_fields[] = {
    FIELD(ARRAY, struct metadata_request, topics, .of = string_element, .nullable = true),
    FIELD(INT8, struct metadata_request, create, .since = 4),
    SKIPPED(INT8, include_cluster_operations, .since = 8),
    SKIPPED(INT8, include_topic_operations, .since = 8),
    FIELDS_END,
};

static const struct field coordinator_fields[] = {
    SKIPPED(STRING, key),
    FIELD(INT8, struct coordinator_request, key_type, .since = 1),
    FIELDS_END,
};

static void put_broker(struct client *client)
{
    plr_address address = {.host = plr_bytes_of("")};
    plr_address_parse(client->advertised_address, &address, NULL);
    put(client, INT32, NODE_ID);
    put_string(client, address.host);
    put(client, INT32, address.port);
}

static void put_replicas(struct client *client)
{
    put(client, INT32, 1);
    put(client, INT32, NODE_ID);
}

/* With no `info` there are no partitions. An unpartitioned topic has one. */
static void put_topic(struct client *client, enum error_code error, plr_bytes name,
                      const plr_topic_info *info)
{
    uint32_t partitions = !info ? 0 : info->partitions ? info->partitions : 1;
    put(client, INT16, error);
    put_string(client, name);
    put_since(client, 1, INT8, info && info->system);
    put(client, INT32, partitions);
    for (uint32_t index = 0; index < partitions && !client->out.failed; index++) {
        put(client, INT16, NO_ERROR);
        put(client, INT32, index);
        put(client, INT32, NODE_ID);     /* leader */
        put_since(client, 7, INT32, -1); /* its epoch */
        put_replicas(client);
        put_replicas(client);           /* in sync */
        put_since(client, 5, INT32, 0); /* offline */
    }
    put_since(client, 8, INT32, OPERATIONS_NOT_GIVEN);
}

static bool put_listed_topic(void *context, const plr_topic_info *info)
{
    struct listing *listing = context;
    if (info->persistent && !info->parent.id) {
        tally_add(listing->client, &listing->topics);
        put_topic(listing->client, NO_ERROR, topic_spelling(listing->client, info), info);
    }
    return true;
}

/* A namespace that does not exist yet has no topics. */
static void put_all_topics(struct client *client)
{
    struct listing listing = {.client = client, .topics = put_tally(client)};
    client->host->topics->each(client->host, client->conn, client_ns(client), 0, put_listed_topic,
                               &listing);
}

static void put_named_topics(struct client *client, struct array names, bool create)
{
    struct tally topics = put_tally(client);
    struct seen seen = {0};
    for (plr_bytes name; array_next(&client->request, &names, string_element, &name);) {
        if (!seen_first(&seen, client, name))
            continue;
        tally_add(client, &topics);
        plr_topic topic;
        plr_topic_info info;
        enum error_code error = topic_find(client, name, PLR_ACTION_LOOK_UP, create, &topic);
        if (!error)
            error = topic_error(topic_describe(client->host, topic, &info));
        if (error && create)
            client_log_refusal(client, client->host->error->reason);
        put_topic(client, error, name, error ? NULL : &info);
    }
    seen_free(&seen);
}

static plr_status serve_metadata(struct client *client)
{
    struct metadata_request request = {.create = true};
    PLR_TRY(client_read(client, metadata_fields, &request));

    put(client, INT32, 1);
    put_broker(client);
    put_string_since(client, 1, PLR_NULL_BYTES); /* its rack */
    put_string_since(client, 2, plr_bytes_of(client->host->cluster));
    put_since(client, 1, INT32, NODE_ID); /* controller */

    if (request.topics.null || (!client->request.version && !request.topics.left))
        put_all_topics(client);
    else
        put_named_topics(client, request.topics, request.create);
    put_since(client, 8, INT32, OPERATIONS_NOT_GIVEN);
    return PLR_OK;
}

static plr_status serve_find_coordinator(struct client *client)
{
    struct coordinator_request request = {.key_type = COORDINATOR_OF_GROUP};
    PLR_TRY(client_read(client, coordinator_fields, &request));

    /* The only code here on which every client gives up, where it would otherwise retry. */
    bool refused = request.key_type != COORDINATOR_OF_GROUP;
    put(client, INT16, refused ? TRANSACTIONAL_ID_AUTHORIZATION_FAILED : NO_ERROR);
    put_string_since(client, 1, plr_bytes_of(refused ? "transactions are not supported" : NULL));
    put_broker(client);
    return PLR_OK;
}

const struct api metadata_api = {
    .name = "Metadata",
    .max_version = 8,
    .throttle_since = 3,
    .serve = serve_metadata,
};

const struct api find_coordinator_api = {
    .name = "FindCoordinator",
    .max_version = 2,
    .throttle_since = 1,
    .serve = serve_find_coordinator,
};
