/* Produce and InitProducerId. */
#include "apis.h"
#include "sequences.h"

enum { ACKS_ALL = -1, ACKS_NONE = 0, ACKS_LEADER = 1 };
enum { KEPT_INFLATION_SPACE = 4 * 1024 * 1024 };

/* For this long after a failure, a producer that appears in midstream may be one whose first batch
 * was lost. Storing what was sent behind that batch would leave no place for its retry. */
enum { WARY_MS = 10 * 1000 };

struct produce_request {
    plr_bytes transactional_id;
    int64_t acks;
    struct array topics;
};

static const struct field partition_fields[] = {
    FIELD(INT32, struct partition, index),
    FIELD(BYTES, struct partition, records, .nullable = true),
    FIELDS_END,
};

static const struct field topic_fields[] = TOPIC_FIELDS(partition_fields);

static const struct field produce_fields[] = {
    FIELD(STRING, struct produce_request, transactional_id, .since = 3, .nullable = true),
    FIELD(INT16, struct produce_request, acks),
    SKIPPED(INT32, timeout_ms),
    FIELD(ARRAY, struct produce_request, topics, .of = topic_fields),
    FIELDS_END,
};

static const struct field init_fields[] = {
    FIELD(STRING, struct produce_request, transactional_id, .nullable = true),
    SKIPPED(INT32, transaction_timeout_ms),
    FIELDS_END,
};

/* On success, the partition's error code has been put, and `*offset` is set. */
static enum error_code store_batch(struct client *client, const struct partition *partition,
                                   struct inflation *inflation, bool quiet, uint64_t *offset)
{
    struct batch batch;
    struct verdict verdict = {.offset = partition->info.tail_offset};
    enum error_code error = batch_check(partition->records, inflation, &batch);
    if (!error && batch.producer_id >= 0)
        error = sequences_judge(client->handler, &partition->info, &batch, &verdict);
    if (error)
        return error;
    if (verdict.midstream && handler_now(client->handler) - client->failed_at < WARY_MS)
        return KAFKA_STORAGE_ERROR;

    plr_entry entry = {
        .size = sizeof entry,
        .format = FORMAT_KAFKA,
        .bytes = partition->records,
        .records = batch.count,
        .time = batch.max_time > 0 ? batch.max_time : 0,
    };
    plr_append append = {
        .topic = partition->info.topic,
        .entry = &entry,
        .changes = &verdict.change,
        .change_count = batch.producer_id >= 0,
    };
    /* A repeat stores nothing, but its first copy may not be durable yet. */
    if (verdict.repeat) {
        append = (plr_append){0};
        client->handler->repeated_batches++;
    }

    plr_status status = quiet ? client_append_quietly(client, append)
                              : put_outcome(client, append, KAFKA_STORAGE_ERROR);
    *offset = verdict.offset;
    if (status != PLR_OK)
        client_log_refusal(client, client->host->error->reason);
    if (topic_error(status) == KAFKA_STORAGE_ERROR)
        client->failed_at = handler_now(client->handler);
    return status == PLR_E_LIMIT ? MESSAGE_TOO_LARGE : topic_error(status);
}

static enum error_code check_request(const struct produce_request *request)
{
    if (request->transactional_id.data)
        return TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
    return request->acks < ACKS_ALL || request->acks > ACKS_LEADER ? INVALID_REQUIRED_ACKS
                                                                   : NO_ERROR;
}

/* With acks=1 too, the response waits for the sync. */
static plr_status serve_produce(struct client *client)
{
    struct produce_request request = {0};
    PLR_TRY(client_read(client, produce_fields, &request));
    enum error_code refusal = check_request(&request), last_error = NO_ERROR;
    bool quiet = request.acks == ACKS_NONE;
    struct inflation inflation = {
        .space = &client->handler->inflated,
        .allowance = (size_t)client->handler->max_inflated_bytes,
    };

    walk_begin(client, request.topics);
    for (struct partition partition;
         walk_next(client, topic_fields, PLR_ACTION_PRODUCE, &partition);) {
        uint64_t offset = 0;
        enum error_code error = refusal ? refusal : partition.error;
        if (!error)
            error = store_batch(client, &partition, &inflation, quiet, &offset);
        if (error) {
            put(client, INT16, error);
            last_error = error;
        }
        put(client, INT64, error ? -1 : (int64_t)offset);
        put_since(client, 2, INT64, -1); /* no append time: records keep their own */
        put_since(client, 5, INT64, error ? -1 : (int64_t)partition.info.first_offset);
    }
    put_since(client, 1, INT32, 0); /* throttle time */
    if (inflation.space->capacity > KEPT_INFLATION_SPACE)
        plr_writer_free(inflation.space);

    if (quiet)
        client_omit_response(client);
    if (quiet && last_error)
        return plr_fail(client->host->error, PLR_E_INVALID,
                        "a batch sent with acks=0 was refused with error %d", last_error);
    return PLR_OK;
}

static plr_status serve_init_producer_id(struct client *client)
{
    struct produce_request request;
    PLR_TRY(client_read(client, init_fields, &request));

    int64_t id = -1;
    plr_keyed_change change;
    if (request.transactional_id.data)
        put(client, INT16, TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
    else if (sequences_take_id(client->handler, &id, &change))
        put_stored(client, &change);
    else
        put(client, INT16, COORDINATOR_NOT_AVAILABLE);
    put(client, INT64, id);
    put(client, INT16, id < 0 ? -1 : 0); /* epoch */
    return PLR_OK;
}

const struct api produce_api = {
    .name = "Produce",
    .max_version = 7,
    .throttle_since = NEVER,
    .pipelined = true,
    .serve = serve_produce,
};

const struct api init_producer_id_api = {
    .name = "InitProducerId",
    .max_version = 1,
    .throttle_since = 0,
    .pipelined = true,
    .serve = serve_init_producer_id,
};
