#include "sequences.h"

#include "topics.h"

/* Ids must be unique across namespaces, and this one cannot be deleted. */
#define COUNTER_NAMESPACE "pulsar/system"

enum { KEY_COUNTER = 'N', KEY_HISTORY = 'S', VALUE_VERSION = 1 };

/* As many batches as a client may have in flight. */
enum { REMEMBERED = 5 };

/* A batch may bring an id that was not issued here, or was before a backup was restored. Issuing
 * that id again would make a new producer's batches look like repeats, so ids follow the clock. */
enum { IDS_PER_MS = 1000 };

struct written {
    int32_t first_sequence;
    uint32_t count;
    uint64_t offset;
};

struct history {
    int16_t epoch;
    int64_t written_at;
    size_t count;
    struct written batches[REMEMBERED]; /* oldest first */
};

struct sweep {
    struct handler *handler;
    plr_topic map;
    int64_t silent_since;
};

static bool read_history(plr_bytes value, struct history *history)
{
    plr_reader in = plr_reader_of(value);
    bool known = plr_read_u8(&in) == VALUE_VERSION;
    history->epoch = (int16_t)plr_read_u16(&in);
    history->written_at = (int64_t)plr_read_u64(&in);
    for (history->count = 0; in.rest.len && history->count < REMEMBERED; history->count++) {
        struct written *written = &history->batches[history->count];
        written->first_sequence = (int32_t)plr_read_u32(&in);
        written->count = plr_read_u32(&in);
        written->offset = plr_read_u64(&in);
    }
    return known && !in.failed;
}

static void write_history(plr_writer *out, const struct history *history)
{
    scratch_begin(out, VALUE_VERSION);
    plr_write_u16(out, (uint16_t)history->epoch);
    plr_write_u64(out, (uint64_t)history->written_at);
    for (size_t i = 0; i < history->count; i++) {
        plr_write_u32(out, (uint32_t)history->batches[i].first_sequence);
        plr_write_u32(out, history->batches[i].count);
        plr_write_u64(out, history->batches[i].offset);
    }
}

static const struct written *find_repeat(const struct history *history, const struct batch *batch)
{
    if (batch->producer_epoch != history->epoch)
        return NULL;
    for (size_t i = 0; i < history->count; i++) {
        const struct written *written = &history->batches[i];
        if (written->first_sequence == batch->first_sequence && written->count == batch->count)
            return written;
    }
    return NULL;
}

/* An unknown producer may start anywhere: its state may have expired, or gone with a topic. */
static enum error_code check_order(const struct history *history, const struct batch *batch)
{
    if (!history->count)
        return NO_ERROR;
    if (batch->producer_epoch < history->epoch)
        return INVALID_PRODUCER_EPOCH;

    const struct written *last = &history->batches[history->count - 1];
    uint32_t next = ((uint32_t)last->first_sequence + last->count) & INT32_MAX;
    uint32_t expected = batch->producer_epoch > history->epoch ? 0 : next;
    return (uint32_t)batch->first_sequence == expected ? NO_ERROR : OUT_OF_ORDER_SEQUENCE_NUMBER;
}

static void remember(struct history *history, const struct batch *batch, uint64_t offset)
{
    if (batch->producer_epoch != history->epoch)
        history->count = 0;
    if (history->count == REMEMBERED)
        memmove(history->batches, history->batches + 1, --history->count * sizeof(struct written));
    history->epoch = batch->producer_epoch;
    history->batches[history->count++] = (struct written){
        .first_sequence = batch->first_sequence,
        .count = batch->count,
        .offset = offset,
    };
}

enum error_code sequences_judge(struct handler *handler, const plr_topic_info *partition,
                                const struct batch *batch, struct verdict *verdict)
{
    plr_host *host = handler->host;
    plr_writer *key = scratch_begin(&handler->key, KEY_HISTORY);
    plr_write_u64(key, partition->topic.id);
    plr_write_u64(key, (uint64_t)batch->producer_id);

    plr_topic map;
    plr_bytes stored;
    if (host->keyed->open(host, partition->ns, PRODUCERS_TOPIC, true, &map) != PLR_OK ||
        scratch_get(handler, map, &stored) != PLR_OK)
        return KAFKA_STORAGE_ERROR;
    struct history history = {0};
    if (stored.data && !read_history(stored, &history))
        return UNKNOWN_SERVER_ERROR;

    const struct written *first = find_repeat(&history, batch);
    verdict->repeat = first != NULL;
    verdict->midstream = !history.count && batch->first_sequence;
    verdict->offset = first ? first->offset : partition->tail_offset;
    if (first)
        return NO_ERROR;
    enum error_code error = check_order(&history, batch);
    if (error)
        return error;

    remember(&history, batch, verdict->offset);
    history.written_at = handler_now(handler);
    write_history(&handler->value, &history);
    return scratch_change(handler, map, &verdict->change) ? NO_ERROR : KAFKA_STORAGE_ERROR;
}

bool sequences_take_id(struct handler *handler, int64_t *id, plr_keyed_change *change)
{
    plr_host *host = handler->host;
    plr_topic map;
    plr_bytes stored;
    scratch_begin(&handler->key, KEY_COUNTER);
    if (host->keyed->open(host, plr_bytes_of(COUNTER_NAMESPACE), PRODUCERS_TOPIC, true, &map) !=
            PLR_OK ||
        scratch_get(handler, map, &stored) != PLR_OK)
        return false;

    plr_reader in = plr_reader_of(stored);
    bool known = plr_read_u8(&in) == VALUE_VERSION;
    uint64_t next = plr_read_u64(&in);
    if (stored.data && (!known || in.failed))
        return false;

    uint64_t least = (uint64_t)handler_now(handler) * IDS_PER_MS;
    if (next < least)
        next = least;
    *id = (int64_t)next;
    plr_write_u64(scratch_begin(&handler->value, VALUE_VERSION), next + 1);
    return scratch_change(handler, map, change);
}

static bool sweep_history(void *context, plr_bytes key, plr_bytes value)
{
    const struct sweep *sweep = context;
    plr_host *host = sweep->handler->host;
    plr_reader in = plr_reader_of(key);
    plr_read_u8(&in);
    plr_topic partition = {plr_read_u64(&in)};

    plr_topic_info info;
    struct history history;
    if (topic_describe(host, partition, &info) == PLR_E_NOT_FOUND ||
        (read_history(value, &history) && history.written_at < sweep->silent_since))
        host->keyed->put(host, sweep->map, key, PLR_NULL_BYTES);
    return true;
}

void sequences_sweep(struct handler *handler, plr_bytes ns)
{
    static const uint8_t prefix = KEY_HISTORY;
    plr_host *host = handler->host;
    struct sweep sweep = {
        .handler = handler,
        .silent_since = handler_now(handler) - handler->producer_expiry_seconds * 1000,
    };
    if (host->keyed->open(host, ns, PRODUCERS_TOPIC, false, &sweep.map) == PLR_OK)
        host->keyed->each(host, sweep.map, plr_bytes_at(&prefix, 1), sweep_history, &sweep);
}
