/* ListOffsets: the ends of a partition, and the first record at or after a time. */
#include "apis.h"
#include "batch.h"

enum { LATEST = -1, EARLIEST = -2, NOT_FOUND = -1 };

/* Past this, a search stops at the start of the batch and does not look inside. */
enum { MAX_SEARCHED_BYTES = 16 * 1024 * 1024 };

struct list_request {
    struct array topics;
};

struct found {
    int64_t offset, time;
};

static const struct found nothing = {.offset = NOT_FOUND, .time = NOT_FOUND};

static const struct field partition_fields[] = {
    FIELD(INT32, struct partition, index),
    SKIPPED(INT32, current_leader_epoch, .since = 4),
    FIELD(INT64, struct partition, time),
    FIELDS_END,
};

static const struct field topic_fields[] = TOPIC_FIELDS(partition_fields);

static const struct field list_fields[] = {
    SKIPPED(INT32, replica_id),
    SKIPPED(INT8, isolation_level, .since = 2),
    FIELD(ARRAY, struct list_request, topics, .of = topic_fields),
    FIELDS_END,
};

static void put_found(struct client *client, enum error_code error, struct found found)
{
    put(client, INT16, error);
    put(client, INT64, found.time);
    put(client, INT64, found.offset);
    put_since(client, 4, INT32, -1); /* leader epoch */
}

/* The entry's newest record is at or after `time`. */
static struct found search_entry(const plr_entry *entry, int64_t time)
{
    plr_writer decoded = {0};
    plr_reader in = plr_reader_of(entry->bytes);
    if (entry->format == FORMAT_KAFKA) {
        bool whole = batch_decode(entry, MAX_SEARCHED_BYTES, &decoded, NULL) == PLR_OK;
        in = plr_reader_of(whole ? plr_writer_bytes(&decoded) : PLR_NULL_BYTES);
    }

    struct found found = {
        .offset = (int64_t)entry->offset,
        .time = entry->time ? entry->time : entry->appended_at,
    };
    plr_record record;
    for (int64_t offset = found.offset; batch_next_plain(entry, &in, &record); offset++) {
        if (record.time >= time) {
            found = (struct found){.offset = offset, .time = record.time};
            break;
        }
    }
    plr_writer_free(&decoded);
    return found;
}

/* Puts the partition, or else starts a read of it and returns false. */
static bool visit(struct client *client, const struct partition *partition)
{
    const plr_topic_info *info = &partition->info;
    if (partition->error || partition->time < EARLIEST) {
        put_found(client, partition->error ? partition->error : UNSUPPORTED_VERSION, nothing);
        return true;
    }
    if (partition->time < 0) {
        uint64_t offset = partition->time == LATEST ? info->end_offset : info->first_offset;
        put_found(client, NO_ERROR, (struct found){.offset = (int64_t)offset, .time = NOT_FOUND});
        return true;
    }
    client->walk.position = partition->time;
    plr_read read = {
        .size = sizeof read,
        .by = PLR_READ_BY_TIME,
        .from = (uint64_t)partition->time,
        .topic = info->topic,
        .client = client->conn,
        .format = FORMAT_KAFKA,
        .max_entries = 1,
        .max_bytes = 1,
    };
    plr_status status = client->host->entries->read(client->host, &read);
    if (status != PLR_OK)
        put_found(client, topic_error(status), nothing);
    return status != PLR_OK;
}

static void advance(struct client *client)
{
    for (struct partition partition;
         walk_next(client, topic_fields, PLR_ACTION_LOOK_UP, &partition);)
        if (!visit(client, &partition))
            return;
    client_respond(client);
}

static void on_read(struct client *client, const plr_read_result *result)
{
    put_found(client, topic_error(result->status),
              result->count ? search_entry(result->entries[0], client->walk.position) : nothing);
    advance(client);
}

static plr_status serve_list_offsets(struct client *client)
{
    struct list_request request;
    PLR_TRY(client_read(client, list_fields, &request));
    client_wait(client);
    walk_begin(client, request.topics);
    advance(client);
    return PLR_OK;
}

const struct api list_offsets_api = {
    .name = "ListOffsets",
    .min_version = 1,
    .max_version = 5,
    .throttle_since = 2,
    .serve = serve_list_offsets,
    .on_read = on_read,
};
