/* OffsetCommit and OffsetFetch. Each partition needs the right to consume from it. */
#include "apis.h"
#include "group_access.h"
#include "offsets.h"
#include "roster.h"
#include "seen.h"

enum { MAX_METADATA_BYTES = 4096, NO_OFFSET = -1 };

struct offsets_request {
    struct claim claim;
    int64_t retention_ms;
    struct array topics;
};

/* The offsets that a request names, as they are put. */
struct lookup {
    struct client *client;
    plr_bytes group;
    struct seen seen;
    enum error_code failure; /* of the request as a whole */
};

/* All of a group's offsets, as they are put. */
struct listing {
    struct client *client;
    struct tally topics, partitions;
    plr_topic topic; /* that `partitions` counts */
};

static const struct field committed_fields[] = {
    FIELD(INT32, struct partition, index),
    FIELD(INT64, struct partition, offset),
    SKIPPED(INT32, leader_epoch, .since = 6),
    FIELD(STRING, struct partition, metadata, .nullable = true),
    FIELDS_END,
};

static const struct field commit_topic_fields[] = TOPIC_FIELDS(committed_fields);

static const struct field commit_fields[] = {
    FIELD(STRING, struct offsets_request, claim.group),
    FIELD(INT32, struct offsets_request, claim.generation),
    FIELD(STRING, struct offsets_request, claim.member_id),
    FIELD(STRING, struct offsets_request, claim.instance_id, .since = 7, .nullable = true),
    FIELD(INT64, struct offsets_request, retention_ms, .before = 5),
    FIELD(ARRAY, struct offsets_request, topics, .of = commit_topic_fields),
    FIELDS_END,
};

static const struct field index_fields[] = {
    FIELD(INT32, struct partition, index),
    FIELDS_END,
};

static const struct field fetch_topic_fields[] = TOPIC_FIELDS(index_fields);

static const struct field fetch_fields[] = {
    FIELD(STRING, struct offsets_request, claim.group),
    FIELD(ARRAY, struct offsets_request, topics, .of = fetch_topic_fields, .nullable = true),
    FIELDS_END,
};

/* A group that has no members takes commits that claim no generation. */
static enum error_code check_committer(struct client *client, const struct claim *claim)
{
    if (claim->group.len > MAX_GROUP_ID_BYTES)
        return INVALID_GROUP_ID;
    if (claim->generation < 0 && !group_find(client->handler, client_ns(client), claim->group))
        return may_see_offsets(client, claim->group) ? NO_ERROR : GROUP_AUTHORIZATION_FAILED;
    struct member *member;
    enum error_code error = group_hear_from(client, claim, &member);
    return !error && member->group->state == GROUP_SYNCING ? REBALANCE_IN_PROGRESS : error;
}

static void commit_partition(struct client *client, const struct offsets_request *request,
                             const struct partition *partition)
{
    struct handler *handler = client->handler;
    struct commit commit = {
        .offset = partition->offset,
        .committed_at = handler_now(handler),
        .retention_ms = request->retention_ms,
        .metadata = partition->metadata,
    };
    plr_keyed_change change;
    roster_ensure(handler, client_ns(client), request->claim.group);
    if (offsets_change(handler, client_ns(client), request->claim.group, partition->info.topic,
                       &commit, &change))
        put_stored(client, &change);
    else
        put(client, INT16, COORDINATOR_NOT_AVAILABLE);
}

static plr_status serve_commit(struct client *client)
{
    struct offsets_request request = {.retention_ms = -1};
    PLR_TRY(client_read(client, commit_fields, &request));
    enum error_code refusal = check_committer(client, &request.claim);

    walk_begin(client, request.topics);
    for (struct partition partition;
         walk_next(client, commit_topic_fields, PLR_ACTION_CONSUME, &partition);) {
        if (partition.error || refusal)
            put(client, INT16, partition.error ? partition.error : refusal);
        else if (partition.metadata.len > MAX_METADATA_BYTES)
            put(client, INT16, OFFSET_METADATA_TOO_LARGE);
        else
            commit_partition(client, &request, &partition);
    }
    return PLR_OK;
}

/* `commit` is NULL if there is none. */
static void put_commit(struct client *client, const struct commit *commit, enum error_code error)
{
    put(client, INT64, commit ? commit->offset : NO_OFFSET);
    put_since(client, 5, INT32, -1); /* leader epoch */
    put_string(client, commit && commit->metadata.data ? commit->metadata : plr_bytes_of(""));
    put(client, INT16, error);
}

/* A failure must not look like "nothing committed", on which a consumer would start over. */
static enum error_code lookup_error(plr_status status)
{
    if (status == PLR_OK || status == PLR_E_NOT_FOUND)
        return NO_ERROR;
    return status == PLR_E_DAMAGED ? UNKNOWN_SERVER_ERROR : COORDINATOR_LOAD_IN_PROGRESS;
}

static void put_partition(struct lookup *lookup, const struct partition *partition)
{
    struct client *client = lookup->client;
    enum error_code error = partition->error;
    put(client, INT32, partition->index);
    if (lookup->group.len > MAX_GROUP_ID_BYTES)
        lookup->failure = error = INVALID_GROUP_ID;
    if (error) {
        put_commit(client, NULL, error == UNKNOWN_TOPIC_OR_PARTITION ? NO_ERROR : error);
        return;
    }
    struct commit commit;
    plr_status status = offsets_get(client->handler, client_ns(client), lookup->group,
                                    partition->info.topic, &commit);
    put_commit(client, status == PLR_OK ? &commit : NULL, lookup_error(status));
    if (!lookup->failure)
        lookup->failure = lookup_error(status);
}

/* The spellings of a topic differ in length. Each is answered, as the client looks for each. */
static bool is_repeat(struct lookup *lookup, plr_topic whole, plr_bytes name, int64_t index)
{
    uint64_t key[] = {whole.id, name.len, (uint64_t)index};
    return !seen_first(&lookup->seen, lookup->client, plr_bytes_at(key, sizeof key));
}

static void put_topic(struct lookup *lookup, struct topic_partitions topic)
{
    struct client *client = lookup->client;
    plr_topic whole;
    enum error_code error = topic_find(client, topic.name, PLR_ACTION_CONSUME, false, &whole);
    put_string(client, topic.name);
    struct tally partitions = put_tally(client);
    for (struct partition partition;
         array_next(&client->request, &topic.partitions, index_fields, &partition);) {
        partition.error = error ? error : topic_find_partition(client->host, whole, &partition);
        if (!partition.error && is_repeat(lookup, whole, topic.name, partition.index))
            continue;
        tally_add(client, &partitions);
        put_partition(lookup, &partition);
    }
}

static enum error_code put_named(struct client *client, plr_bytes group, struct array topics)
{
    struct lookup lookup = {.client = client, .group = group};
    put(client, INT32, topics.left);
    for (struct topic_partitions topic;
         array_next(&client->request, &topics, fetch_topic_fields, &topic);)
        put_topic(&lookup, topic);
    seen_free(&lookup.seen);
    return lookup.failure;
}

static bool put_listed(void *context, const plr_topic_info *partition, const struct commit *commit)
{
    struct listing *listing = context;
    struct client *client = listing->client;
    plr_topic_info whole = *partition;
    if (!topic_may_consume(client, partition->name) ||
        (partition->parent.id && topic_describe(client->host, partition->parent, &whole) != PLR_OK))
        return true;

    if (whole.topic.id != listing->topic.id) {
        listing->topic = whole.topic;
        tally_add(client, &listing->topics);
        put_string(client, topic_spelling(client, &whole));
        listing->partitions = put_tally(client);
    }
    tally_add(client, &listing->partitions);
    put(client, INT32, partition->parent.id ? partition->partition : 0);
    put_commit(client, commit, NO_ERROR);
    return true;
}

static enum error_code put_all(struct client *client, plr_bytes group)
{
    struct listing listing = {.client = client, .topics = put_tally(client)};
    return lookup_error(
        offsets_each(client->handler, client_ns(client), group, put_listed, &listing));
}

static plr_status serve_fetch(struct client *client)
{
    struct offsets_request request;
    PLR_TRY(client_read(client, fetch_fields, &request));
    enum error_code error = request.topics.null
                                ? put_all(client, request.claim.group)
                                : put_named(client, request.claim.group, request.topics);
    put_since(client, 2, INT16, error);
    return PLR_OK;
}

const struct api offset_commit_api = {
    .name = "OffsetCommit",
    .min_version = 2,
    .max_version = 7,
    .throttle_since = 3,
    .pipelined = true,
    .serve = serve_commit,
};

const struct api offset_fetch_api = {
    .name = "OffsetFetch",
    .min_version = 1,
    .max_version = 5,
    .throttle_since = 3,
    .serve = serve_fetch,
};
