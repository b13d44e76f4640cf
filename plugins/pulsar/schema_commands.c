/* The commands that read and add schemas. */
#include "schemas.h"

struct asker {
    struct client *client;
    PulsarGetSchemaResponse response;
};

ProtobufCBinaryData schema_version_field(int64_t version, uint8_t space[static SCHEMA_VERSION_SIZE])
{
    plr_writer out = {.data = space, .capacity = SCHEMA_VERSION_SIZE};
    if (version != NONE)
        plr_write_u64(&out, (uint64_t)version);
    return pulsar_field(plr_writer_bytes(&out));
}

PulsarCode schema_code(plr_status status)
{
    return status == PLR_E_CONFLICT ? PULSAR_CODE__INCOMPATIBLE_SCHEMA : code_of(status);
}

/* Only the host knows a replicator's rights, and it has shown them by opening the producer. */
static plr_status check_access(struct client *client, plr_action action, plr_bytes name)
{
    plr_host *host = client->handler->host;
    plr_topic_info topic;
    if (host->access->check_topic(host, client->conn, action, name) == PLR_OK)
        return PLR_OK;
    if (lookup_topic(client, name, 0, &topic) == PLR_OK)
        for (const struct producer *own = client->producers; own; own = own->hh.next)
            if (own->replicator && own->topic.id == topic.topic.id)
                return PLR_OK;
    return host->access->check_topic(host, client->conn, action, name);
}

static plr_status send_schema(void *context, const struct schema_version *version)
{
    struct asker *asker = context;
    uint8_t number[SCHEMA_VERSION_SIZE];
    PulsarGetSchemaResponse response = asker->response;
    response.schema = (PulsarSchema *)version->schema;
    PULSAR_SET(response, version, schema_version_field(version->number, number));
    client_send(asker->client, PULSAR_COMMAND__GET_SCHEMA_RESPONSE, &response.base);
    return PLR_OK;
}

static plr_status get_schema(struct asker *asker, const PulsarGetSchema *request)
{
    struct client *client = asker->client;
    plr_bytes topic = pulsar_bytes(request->topic);
    plr_reader in = plr_reader_of(pulsar_bytes(request->version));
    int64_t number = in.rest.len ? (int64_t)plr_read_u64(&in) : NONE;
    struct subject subject;
    if (in.failed || in.rest.len)
        return plr_fail(client->handler->host->error, PLR_E_INVALID,
                        "a schema version has %d bytes", SCHEMA_VERSION_SIZE);
    PLR_TRY(check_access(client, PLR_ACTION_LOOK_UP, topic));
    PLR_TRY(subject_find(client->handler, topic, &subject));
    return schemas_visit(&subject, number, send_schema, asker);
}

plr_status on_get_schema(struct client *client, const void *body)
{
    const PulsarGetSchema *request = body;
    struct asker asker = {client, PULSAR_GET_SCHEMA_RESPONSE__INIT};
    asker.response.request_id = request->request_id;
    plr_status status = get_schema(&asker, request);
    if (status != PLR_OK) {
        PULSAR_SET(asker.response, code, code_of(status));
        asker.response.reason = latest_reason(client->handler->host);
        client_send(client, PULSAR_COMMAND__GET_SCHEMA_RESPONSE, &asker.response.base);
    }
    return PLR_OK;
}

static plr_status add_schema(struct client *client, const PulsarAddSchema *request,
                             struct schema_offer *offer)
{
    plr_bytes name = pulsar_bytes(request->topic);
    plr_topic_info topic;
    PLR_TRY(check_access(client, PLR_ACTION_PRODUCE, name));
    PLR_TRY(lookup_topic(client, name, 0, &topic));
    PLR_TRY(schema_judge_producer(client->handler, name, request->schema, false, offer));
    return schema_accept(offer);
}

plr_status on_add_schema(struct client *client, const void *body)
{
    const PulsarAddSchema *request = body;
    struct schema_offer offer = {0};
    uint8_t number[SCHEMA_VERSION_SIZE];
    PulsarAddSchemaResponse response = PULSAR_ADD_SCHEMA_RESPONSE__INIT;
    response.request_id = request->request_id;
    plr_status status = add_schema(client, request, &offer);
    if (status == PLR_OK) {
        PULSAR_SET(response, version, schema_version_field(offer.version, number));
    } else {
        PULSAR_SET(response, code, schema_code(status));
        response.reason = latest_reason(client->handler->host);
    }
    client_reply(client, PULSAR_COMMAND__ADD_SCHEMA_RESPONSE, &response.base);
    return PLR_OK;
}
