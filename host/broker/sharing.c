#include "broker/sharing.h"

enum { FIRST_CAPACITY = 16 };

/* The consumer that has entries of a sticky slot. */
struct holder {
    UT_hash_handle hh;
    uint16_t slot;
    bool awaited; /* an entry waits for it to let go */
    uint32_t entries;
    struct consumer *consumer;
};

static struct holder *holder_of(const struct sharing *sharing, uint16_t slot)
{
    struct holder *holder;
    HASH_FIND_BYHASHVALUE(hh, sharing->holders, &slot, sizeof slot, slot, holder);
    return holder;
}

static void set_state(struct sharing *sharing, struct pending *item, enum pending_state state)
{
    sharing->in_state[item->state]--;
    sharing->in_state[state]++;
    item->state = (uint8_t)state;
    if (state == PENDING_READY && item->entry < sharing->first_ready)
        sharing->first_ready = item->entry;
    if (state == PENDING_READY && item->entry < sharing->replay_from)
        sharing->replay_from = item->entry;
}

bool sharing_hold(struct sharing *sharing, struct pending *item, struct consumer *consumer)
{
    struct holder *holder = item->sticky ? holder_of(sharing, item->slot) : NULL;
    if (item->sticky && !holder) {
        holder = calloc(1, sizeof *holder);
        if (!holder)
            return false;
        holder->slot = item->slot;
        holder->consumer = consumer;
        HASH_ADD_BYHASHVALUE(hh, sharing->holders, slot, sizeof holder->slot, item->slot, holder);
        if (!HASH_ADDED(holder, hh)) {
            free(holder);
            return false;
        }
    }
    if (holder)
        holder->entries++;
    set_state(sharing, item, PENDING_HELD);
    item->consumer = sharing->last_served = consumer;
    consumer->held++;
    return true;
}

/* Returns whether anything waited for that. */
static bool let_go(struct sharing *sharing, const struct pending *item)
{
    bool awaited = item->consumer->held-- == MAX_HELD;
    struct holder *holder = item->sticky ? holder_of(sharing, item->slot) : NULL;
    if (holder && !--holder->entries) {
        awaited |= holder->awaited;
        HASH_DEL(sharing->holders, holder);
        free(holder);
    }
    if (awaited)
        sharing_reconsider(sharing);
    return awaited;
}

void sharing_release(struct sharing *sharing, struct pending *item)
{
    let_go(sharing, item);
    set_state(sharing, item, PENDING_READY);
}

void sharing_release_all(struct sharing *sharing, const struct consumer *consumer, bool count)
{
    for (size_t i = sharing->head; consumer->held && i < sharing->count; i++) {
        struct pending *item = &sharing->items[i];
        if (item->state == PENDING_HELD && item->consumer == consumer) {
            item->redeliveries += count;
            sharing_release(sharing, item);
        }
    }
}

/* The index of the first item from `entry` on. */
static size_t seek(const struct sharing *sharing, uint64_t entry)
{
    size_t low = sharing->head, high = sharing->count;
    if (low < high && sharing->items[low].entry >= entry)
        return low;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (sharing->items[middle].entry < entry)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct pending *sharing_find(struct sharing *sharing, uint64_t entry)
{
    size_t at = seek(sharing, entry);
    if (at == sharing->count)
        return NULL;
    struct pending *item = &sharing->items[at];
    return item->entry == entry && item->state != PENDING_DONE ? item : NULL;
}

bool sharing_acked(struct sharing *sharing, uint64_t first, uint64_t end)
{
    bool unblocked = false;
    for (size_t i = seek(sharing, first); i < sharing->count && sharing->items[i].entry < end;
         i++) {
        struct pending *item = &sharing->items[i];
        unblocked |=
            item->state == PENDING_HELD ? let_go(sharing, item) : item->state != PENDING_DONE;
        set_state(sharing, item, PENDING_DONE);
    }
    while (sharing->head < sharing->count && sharing->items[sharing->head].state == PENDING_DONE) {
        sharing->head++;
        sharing->in_state[PENDING_DONE]--;
    }
    return unblocked;
}

void sharing_clear(struct sharing *sharing)
{
    sharing_acked(sharing, 0, UINT64_MAX);
    sharing->first_ready = sharing->replay_from = 0;
}

void sharing_free(struct sharing *sharing)
{
    if (!sharing)
        return;
    sharing_clear(sharing);
    feed_free(&sharing->replays);
    free(sharing->items);
    free(sharing);
}

/* Moves the items that are not DONE to an array of twice their number. */
static bool repack(struct sharing *sharing)
{
    size_t live = sharing->count - sharing->head - sharing->in_state[PENDING_DONE];
    size_t capacity = live < FIRST_CAPACITY / 2 ? FIRST_CAPACITY : live * 2;
    struct pending *items = reallocarray(NULL, capacity, sizeof *items), *next = items;
    if (!items)
        return false;
    for (size_t i = sharing->head; i < sharing->count; i++)
        if (sharing->items[i].state != PENDING_DONE)
            *next++ = sharing->items[i];
    free(sharing->items);
    sharing->items = items;
    sharing->head = sharing->in_state[PENDING_DONE] = 0;
    sharing->count = live;
    sharing->capacity = capacity;
    return true;
}

struct pending *sharing_add(struct sharing *sharing, struct pending item, int64_t due)
{
    if (sharing->count == sharing->capacity && !repack(sharing))
        return NULL;
    if (due && (!sharing->in_state[PENDING_DELAYED] || due < sharing->next_due))
        sharing->next_due = due;
    struct pending *added = &sharing->items[sharing->count++];
    *added = item;
    added->due = due;
    added->state = PENDING_DONE;
    sharing->in_state[PENDING_DONE]++;
    set_state(sharing, added, due ? PENDING_DELAYED : PENDING_READY);
    return added;
}

void sharing_ripen(struct sharing *sharing, int64_t now)
{
    if (!sharing->in_state[PENDING_DELAYED] || now < sharing->next_due)
        return;
    sharing->next_due = INT64_MAX;
    for (size_t i = sharing->head; i < sharing->count; i++) {
        struct pending *item = &sharing->items[i];
        if (item->state == PENDING_DELAYED && item->due <= now)
            set_state(sharing, item, PENDING_READY);
        else if (item->state == PENDING_DELAYED && item->due < sharing->next_due)
            sharing->next_due = item->due;
    }
}

void sharing_consumers_changed(struct sharing *sharing, const struct subscription *subscription)
{
    sharing->last_served = NULL;
    sharing->top_priority = INT32_MAX;
    for (const struct consumer *each = subscription->consumers; each; each = each->next)
        if (each->priority < sharing->top_priority)
            sharing->top_priority = each->priority;
    sharing_reconsider(sharing);
}

static struct consumer *next_in_turn(const struct sharing *sharing, struct consumer *consumers)
{
    struct consumer *last = sharing->last_served ? sharing->last_served : consumers->prev;
    struct consumer *each = last, *best = NULL;
    do {
        each = each->next ? each->next : consumers;
        if (consumer_has_room(each) && (!best || each->priority < best->priority))
            best = each;
    } while (each != last && (!best || best->priority != sharing->top_priority));
    return best;
}

/* The mixing step of SplitMix64. */
static uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* Slots that nobody claims go by rendezvous hashing, so a consumer that comes or goes moves only
 * its own share. */
static struct consumer *owner_of(struct consumer *consumers, uint16_t slot)
{
    struct consumer *best = NULL;
    uint64_t best_weight = 0;
    for (struct consumer *each = consumers; each; each = each->next) {
        if (each->slot_count && consumer_takes_slot(each, slot))
            return each;
        uint64_t weight = scramble((each->serial + 1) << 16 | slot);
        if (!each->slot_count && weight >= best_weight) {
            best = each;
            best_weight = weight;
        }
    }
    return best;
}

struct consumer *sharing_route(struct sharing *sharing, const struct subscription *subscription,
                               const struct pending *item)
{
    struct holder *holder = item->sticky ? holder_of(sharing, item->slot) : NULL;
    struct consumer *chosen = subscription->type == PLR_SUBSCRIBE_KEY_SHARED
                                  ? owner_of(subscription->consumers, item->slot)
                              : holder ? holder->consumer
                                       : next_in_turn(sharing, subscription->consumers);
    if (chosen && consumer_has_room(chosen) && (!holder || holder->consumer == chosen))
        return chosen;
    if (holder)
        holder->awaited = true;
    return NULL;
}

/* An entry that cannot go blocks the later ones of its slot for the same reason, and whatever
 * unblocks it starts the search again. So a key's entries never overtake each other. */
struct pending *sharing_next(struct sharing *sharing, const struct subscription *subscription,
                             struct consumer **consumer)
{
    if (!sharing->in_state[PENDING_READY])
        sharing->first_ready = sharing->replay_from = UINT64_MAX;
    if (sharing->replay_from == UINT64_MAX)
        return NULL;

    bool from_first = sharing->replay_from <= sharing->first_ready;
    size_t i = seek(sharing, from_first ? sharing->first_ready : sharing->replay_from);
    for (; i < sharing->count; i++) {
        struct pending *item = &sharing->items[i];
        if (item->state != PENDING_READY)
            continue;
        if (from_first)
            sharing->first_ready = item->entry;
        from_first = false;
        sharing->replay_from = item->entry;
        *consumer = sharing_route(sharing, subscription, item);
        if (*consumer)
            return item;
    }
    sharing->replay_from = UINT64_MAX;
    return NULL;
}
