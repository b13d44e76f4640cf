/* Subscriptions: their names, their cursors, and storing them. */
#include "broker/subscription.h"

#include "broker/dispatch.h"
#include "broker/journal.h"
#include "names/part.h"

enum { STORED_VERSION = 1, LINGER_MS = 60000 };

static struct broker *broker_of(const struct subscription *subscription)
{
    return topic_broker(subscription->topic);
}

static void store(const struct subscription *subscription, const plr_writer *value)
{
    uint8_t key[1 + PLR_NAME_MAX] = {CURSOR_OF_SUBSCRIPTION};
    size_t len = strlen(subscription->name);
    memcpy(key + 1, subscription->name, len);
    journal_add_cursor(subscription->topic, plr_bytes_at(key, 1 + len), value);
}

/* A version byte, a blob of the owner or null, and the cursor. */
static void save(struct chore *chore)
{
    const struct subscription *subscription = CONTAINER_OF(chore, struct subscription, save);
    plr_writer value = {0};
    plr_write_u8(&value, STORED_VERSION);
    plr_write_blob(&value, plr_bytes_of(subscription->owner));
    cursor_write(&subscription->cursor, &value);
    store(subscription, &value);
    plr_writer_free(&value);
}

static void save_soon(struct subscription *subscription)
{
    if (subscription->durable && !subscription->deleted && subscription->topic->persistent)
        journal_save_soon(broker_of(subscription), &subscription->save);
}

static void save_now(struct subscription *subscription)
{
    if (subscription->durable)
        save(&subscription->save);
}

static void run(struct chore *chore)
{
    struct subscription *subscription = CONTAINER_OF(chore, struct subscription, chore);
    if (!subscription->deleted) {
        dispatch_run(subscription);
        return;
    }
    dispatch_free(subscription);
    cursor_reset(&subscription->cursor, 0);
    topic_release(subscription->topic);
    free(subscription->owner);
    free(subscription);
}

plr_status subscription_find(const struct topic *topic, plr_bytes name,
                             struct subscription **subscription, plr_error *error)
{
    uint8_t key[sizeof topic->id + PLR_NAME_MAX];
    *subscription = NULL;
    if (name.len && name.len <= PLR_NAME_MAX) {
        memcpy(key, &topic->id, sizeof topic->id);
        memcpy(key + sizeof topic->id, name.data, name.len);
        HASH_FIND(hh, topic_broker(topic)->subscriptions, key, sizeof topic->id + name.len,
                  *subscription);
    }
    if (*subscription)
        return PLR_OK;
    return error ? plr_fail(error, PLR_E_NOT_FOUND, "%s has no subscription named %s", topic->name,
                            name_quote(name).text)
                 : PLR_E_NOT_FOUND;
}

/* In memory alone. NULL if out of memory. */
static struct subscription *add(struct topic *topic, plr_bytes name, plr_bytes owner, bool durable)
{
    struct subscription *subscription = calloc(1, sizeof *subscription + name.len + 1);
    if (!subscription)
        return NULL;
    subscription->topic_id = topic->id;
    subscription->owner = owner.data ? plr_bytes_copy(owner) : NULL;
    bool whole = !owner.data || subscription->owner;
    if (whole && name.len) {
        memcpy(subscription->name, name.data, name.len);
        HASH_ADD(hh, topic_broker(topic)->subscriptions, topic_id, sizeof topic->id + name.len,
                 subscription);
        whole = HASH_ADDED(subscription, hh);
    }
    if (!whole) {
        free(subscription->owner);
        free(subscription);
        return NULL;
    }
    subscription->topic = topic_hold(topic);
    subscription->durable = durable;
    subscription->chore.run = run;
    subscription->save.run = save;
    DL_APPEND(topic->subscriptions, subscription);
    return subscription;
}

/* The latest place is past the appends in flight too, since they were accepted first. */
static uint64_t within(const struct topic *topic, uint64_t entry)
{
    if (entry > topic->tail.entry)
        return topic->tail.entry;
    return entry < topic->first.entry ? topic->first.entry : entry;
}

plr_status subscription_add(struct topic *topic, plr_bytes name, const char *owner, bool durable,
                            uint64_t start, struct subscription **subscription, plr_error *error)
{
    PLR_TRY(label_check(name, "a subscription's name", error));
    if (durable && !name.len)
        return plr_fail(error, PLR_E_INVALID, "a durable subscription needs a name");
    *subscription = add(topic, name, plr_bytes_of(owner), durable);
    if (!*subscription)
        return plr_fail_memory(error);
    (*subscription)->cursor.floor = within(topic, start);
    save_now(*subscription);
    return PLR_OK;
}

plr_status subscription_create(struct topic *topic, plr_bytes name, uint64_t start,
                               plr_error *error)
{
    struct subscription *subscription;
    if (subscription_find(topic, name, &subscription, NULL) == PLR_OK)
        return plr_fail(error, PLR_E_EXISTS, "%s already has a subscription named %s", topic->name,
                        name_quote(name).text);
    return subscription_add(topic, name, NULL, true, start, &subscription, error);
}

plr_status subscription_load(struct topic *topic, plr_bytes name, plr_bytes stored,
                             plr_error *error)
{
    plr_reader in = plr_reader_of(stored);
    bool known = plr_read_u8(&in) == STORED_VERSION && name.len <= PLR_NAME_MAX;
    struct subscription *subscription = add(topic, name, plr_read_blob(&in), true);
    if (!subscription)
        return plr_fail_memory(error);
    if (!known || !cursor_read(&subscription->cursor, &in))
        return plr_fail(error, PLR_E_DAMAGED, "cannot load the subscription %s of %s",
                        name_quote(name).text, topic->name);
    if (subscription->cursor.floor > topic->end.entry)
        cursor_reset(&subscription->cursor, topic->end.entry);
    cursor_ack_before(&subscription->cursor, topic->first.entry);
    return PLR_OK;
}

void subscriptions_clamp(struct topic *topic)
{
    for (struct subscription *each = topic->subscriptions; each; each = each->next) {
        if (each->cursor.floor <= topic->end.entry)
            continue;
        cursor_reset(&each->cursor, topic->end.entry);
        dispatch_restart(each);
        save_soon(each);
        journal_save_now(topic_broker(topic));
    }
}

void subscription_drop(struct subscription *subscription, const char *reason)
{
    subscription->deleted = true;
    consumers_evict(subscription, PLR_E_NOT_FOUND, reason);
    if (subscription->name[0])
        HASH_DEL(broker_of(subscription)->subscriptions, subscription);
    DL_DELETE(subscription->topic->subscriptions, subscription);
    chore_remove(&subscription->save);
    agenda_add(broker_of(subscription), &subscription->chore);
}

plr_status subscription_delete(struct subscription *subscription, bool force, plr_error *error)
{
    if (subscription->consumers && !force)
        return plr_fail(error, PLR_E_BUSY, "subscription %s of %s has consumers",
                        name_quote(plr_bytes_of(subscription->name)).text,
                        subscription->topic->name);
    if (subscription->durable)
        store(subscription, NULL);
    subscription_drop(subscription, "the subscription was deleted");
    return PLR_OK;
}

plr_status subscription_seek(struct subscription *subscription, uint64_t entry, plr_bytes wanted,
                             plr_error *error)
{
    struct topic *topic = subscription->topic;
    if (!topic->persistent)
        return plr_fail(error, PLR_E_UNSUPPORTED, "%s keeps no entries to seek to", topic->name);

    struct cursor cursor = {.floor = within(topic, entry)};
    if (wanted.len && cursor.floor == entry && entry < topic->end.entry &&
        !cursor_ack_records(&cursor, entry, wanted))
        return plr_fail_memory(error);
    cursor_reset(&subscription->cursor, 0);
    subscription->cursor = cursor;
    save_now(subscription);

    if (subscription->name[0])
        subscription->linger_until = clock_steady(topic_broker(topic)->clock) + LINGER_MS;
    dispatch_restart(subscription);
    consumers_evict(subscription, PLR_E_AGAIN, "the subscription was moved");
    return PLR_OK;
}

bool subscription_ack_range(struct subscription *subscription, uint64_t first, uint64_t end)
{
    if (end > subscription->topic->end.entry)
        end = subscription->topic->end.entry;
    if (end <= subscription->cursor.floor || end <= first)
        return true;
    if (!cursor_ack_range(&subscription->cursor, first, end))
        return false;
    dispatch_acked(subscription, first, end);
    save_soon(subscription);
    return true;
}

bool subscription_ack(struct subscription *subscription, uint64_t entry, plr_bytes keep)
{
    if (entry >= subscription->topic->end.entry)
        return true;
    if (!keep.len)
        return subscription_ack_range(subscription, entry, entry + 1);
    if (!cursor_ack_records(&subscription->cursor, entry, keep))
        return false;
    if (cursor_is_acked(&subscription->cursor, entry))
        dispatch_acked(subscription, entry, entry + 1);
    save_soon(subscription);
    return true;
}

void subscription_skip_to(struct subscription *subscription, uint64_t entry)
{
    /* From the floor, which needs no memory. */
    subscription_ack_range(subscription, 0, entry);
}

uint64_t subscription_backlog(const struct subscription *subscription)
{
    const struct topic *topic = subscription->topic;
    return topic->persistent ? cursor_count_unacked(&subscription->cursor, topic->end.entry) : 0;
}

uint64_t topic_first_needed(const struct topic *topic)
{
    uint64_t first = topic->end.entry;
    for (const struct subscription *each = topic->subscriptions; each; each = each->next)
        if (each->durable && each->cursor.floor < first)
            first = each->cursor.floor;
    return first;
}

uint64_t topic_backlog_bytes(const struct topic *topic)
{
    uint64_t kept = topic->end.entry - topic->first.entry;
    uint64_t needed = topic->end.entry - topic_first_needed(topic);
    uint64_t bytes = topic->end.position - topic->first.position;
    return needed >= kept ? bytes : (uint64_t)((double)bytes / (double)kept * (double)needed);
}
