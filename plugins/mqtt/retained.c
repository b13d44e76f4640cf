#include "retained.h"

#define RETAINED_TOPIC "__mqtt_retained"

static plr_status open_map(plr_host *host, plr_bytes space, bool create, plr_topic *map)
{
    return host->keyed->open(host, space_namespace(space), RETAINED_TOPIC, create, map);
}

static plr_status write_key(struct mqtt *mqtt, plr_bytes space, plr_bytes topic, plr_bytes *key)
{
    plr_write_bytes(scratch(&mqtt->key), space);
    plr_write_bytes(&mqtt->key, topic);
    *key = written(&mqtt->key);
    return key->data ? PLR_OK : plr_fail_memory(mqtt->host->error);
}

plr_status retained_change(struct mqtt *mqtt, const struct address *topic, plr_bytes stored,
                           plr_keyed_change *change)
{
    change->value = stored;
    PLR_TRY(open_map(mqtt->host, topic->space, true, &change->map));
    return write_key(mqtt, topic->space, topic->topic, &change->key);
}

void retained_cancel(struct subscription *subscription)
{
    if (subscription->prev_replay)
        DL_DELETE2(subscription->session->replays, subscription, prev_replay, next_replay);
    subscription->prev_replay = NULL;
    subscription->replay_at = 0;
    plr_writer_free(&subscription->replay);
}

void retained_request(struct subscription *subscription)
{
    retained_cancel(subscription);
    DL_APPEND2(subscription->session->replays, subscription, prev_replay, next_replay);
}

static bool note_match(void *context, plr_bytes key, plr_bytes value)
{
    (void)value;
    struct subscription *subscription = context;
    const struct address *filter = &subscription->filter.address;
    plr_bytes topic = bytes_after(key, filter->space.len);
    if (filter_matches(filter->topic, topic))
        plr_write_blob(&subscription->replay, topic);
    return has_wildcards(filter->topic); /* an exact name would come first */
}

static plr_status note_matches(struct subscription *subscription, plr_topic map)
{
    struct mqtt *mqtt = subscription->session->mqtt;
    const struct address *filter = &subscription->filter.address;
    plr_bytes prefix;
    PLR_TRY(write_key(mqtt, filter->space, filter_prefix(filter->topic), &prefix));
    PLR_TRY(mqtt->host->keyed->each(mqtt->host, map, prefix, note_match, subscription));
    return subscription->replay.failed ? plr_fail_memory(mqtt->host->error) : PLR_OK;
}

static plr_status read_next(struct subscription *subscription, struct message *message)
{
    struct mqtt *mqtt = subscription->session->mqtt;
    plr_host *host = mqtt->host;
    plr_bytes space = subscription->filter.address.space;
    plr_topic map;
    PLR_TRY(open_map(host, space, false, &map));
    if (!subscription->replay.len)
        PLR_TRY(note_matches(subscription, map));
    if (subscription->replay_at >= subscription->replay.len)
        return PLR_OK;

    plr_reader in =
        plr_reader_of(bytes_after(written(&subscription->replay), subscription->replay_at));
    plr_bytes key, value;
    PLR_TRY(write_key(mqtt, space, plr_read_blob(&in), &key));
    subscription->replay_at = subscription->replay.len - in.rest.len;
    PLR_TRY(host->keyed->get(host, map, key, &value));
    if (!message_read(value, message))
        return PLR_OK;

    if (message->expires_at && message->expires_at <= now(mqtt))
        return host->keyed->put(host, map, key, PLR_NULL_BYTES);
    message->topic = key;
    return PLR_OK;
}

plr_status retained_take(struct subscription *subscription, struct message *message)
{
    message->topic = PLR_NULL_BYTES;
    plr_status status = read_next(subscription, message);
    if (status != PLR_OK || subscription->replay_at >= subscription->replay.len)
        retained_cancel(subscription);
    return status == PLR_E_NOT_FOUND ? PLR_OK : status;
}
