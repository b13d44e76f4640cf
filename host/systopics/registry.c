/* Publishing versions of the index, and freeing old ones.
 *
 * A reader writes the version that it is about to read into a free seat, and clears the seat when
 * it is done. A commit frees what no version from the oldest seated one on can reach. */
#include "systopics/registry.h"

#include <plerion/helpers.h>

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { CACHE_LINE = 64, SEAT_BITS = 6, SEATS = 1 << SEAT_BITS };

struct seat {
    alignas(CACHE_LINE) _Atomic uint64_t version; /* zero if free */
};

struct plr_registry {
    _Atomic(struct index *) index;
    _Atomic uint64_t version; /* never ahead of `index` */

    struct seat seats[SEATS];
    _Atomic size_t standing; /* readers that found no seat: nothing is freed while there are any */

    pthread_mutex_t writing; /* held for a batch; guards the rest */
    plr_rule_batch batch;
    struct retired retired;
};

struct listing {
    plr_rule_visitor visit;
    void *context;
};

struct dormancy {
    plr_rule_batch *batch;
    const char *owner;
};

typedef plr_status (*batch_change)(plr_rule_batch *batch, const char *owner, const plr_rule *rule,
                                   plr_error *error);

static const struct {
    const char *text;
    plr_match match;
} built_in[] = {
    {"__change_events", PLR_MATCH_FULL_QUALITY},
    {"__transaction_buffer_snapshot", PLR_MATCH_FULL_QUALITY},
    {"__transaction_buffer_snapshot_segments", PLR_MATCH_FULL_QUALITY},
    {"__transaction_buffer_snapshot_indexes", PLR_MATCH_FULL_QUALITY},
    {"__transaction_pending_ack", PLR_MATCH_SUFFIX},
};

static const plr_rule_match by_namespace = {
    .size = sizeof by_namespace,
    .clients = PLR_CLIENTS_NONE,
    .storage = PLR_STORAGE_WHOLE,
    .scope_parts = 2,
    .by_namespace = true,
    .owner = RULE_BUILT_IN_OWNER,
};

/* Returns the seat for stop_reading, which may be NULL. */
static inline struct seat *start_reading(plr_registry *registry)
{
    uint64_t version = atomic_load(&registry->version);
    /* Threads have different stacks, so each tends to keep a seat, and a cache line, of its own. */
    uint64_t stack_page = (uintptr_t)__builtin_frame_address(0) >> 12;
    size_t first = stack_page * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SEAT_BITS);

    for (size_t i = 0; i < SEATS; i++) {
        struct seat *seat = &registry->seats[(first + i) % SEATS];
        uint64_t vacant = 0;
        if (atomic_compare_exchange_strong(&seat->version, &vacant, version))
            return seat;
    }
    atomic_fetch_add(&registry->standing, 1);
    return NULL;
}

static inline void stop_reading(plr_registry *registry, struct seat *seat)
{
    if (seat)
        atomic_store_explicit(&seat->version, 0, memory_order_release);
    else
        atomic_fetch_sub(&registry->standing, 1);
}

/* A reader that this misses took its seat later, and so finds the newest index. */
static uint64_t oldest_in_use(plr_registry *registry)
{
    uint64_t oldest = atomic_load(&registry->standing) ? 0 : UINT64_MAX;
    for (size_t i = 0; i < SEATS; i++) {
        uint64_t version = atomic_load(&registry->seats[i].version);
        if (version && version < oldest)
            oldest = version;
    }
    return oldest;
}

static bool is_host_and_port(plr_bytes text)
{
    const uint8_t *end = text.data + text.len, *colon = memchr(text.data, ':', text.len);
    if (!colon || colon == text.data || colon + 1 == end)
        return false;
    for (const uint8_t *digit = colon + 1; digit < end; digit++)
        if (*digit < '0' || *digit > '9')
            return false;
    return true;
}

bool namespace_is_system(const plr_namespace_name *ns)
{
    if (plr_bytes_equal(ns->tenant, plr_bytes_of("pulsar")))
        return (!ns->cluster.len && plr_bytes_equal(ns->local, plr_bytes_of("system"))) ||
               is_host_and_port(ns->local);
    return ns->cluster.len && plr_bytes_equal(ns->tenant, plr_bytes_of("sla-monitor")) &&
           is_host_and_port(ns->local);
}

static void give_answer(const plr_rule_match *answer, plr_rule_match *match)
{
    uint32_t size = match->size;
    if (size >= sizeof *match)
        *match = *answer;
    else
        memcpy(match, answer, size);
    match->size = size;
}

bool plr_registry_match(plr_registry *registry, const plr_topic_name *name, plr_rule_match *match)
{
    struct seat *seat = start_reading(registry);
    const struct rule *rule = index_match(atomic_load(&registry->index), name);
    const plr_rule_match *answer = NULL;
    if (rule)
        answer = &rule->match;
    else if (namespace_is_system(&name->ns))
        answer = &by_namespace;
    if (answer && match)
        give_answer(answer, match);
    stop_reading(registry, seat);
    return answer != NULL;
}

static bool list_rule(void *context, struct rule *rule)
{
    const struct listing *listing = context;
    return listing->visit(listing->context, rule->match.owner, &rule->spec, rule->match.dormant);
}

void plr_registry_each(plr_registry *registry, plr_rule_visitor visit, void *context)
{
    struct seat *seat = start_reading(registry);
    index_each(atomic_load(&registry->index), list_rule, &(struct listing){visit, context});
    stop_reading(registry, seat);
}

const struct index *registry_index(plr_registry *registry)
{
    return atomic_load(&registry->index);
}

plr_rule_batch *plr_registry_begin(plr_registry *registry)
{
    struct index *next = calloc(1, sizeof *next);
    if (!next)
        return NULL;

    pthread_mutex_lock(&registry->writing);
    plr_rule_batch *batch = &registry->batch;
    *batch = (plr_rule_batch){registry, {.version = atomic_load(&registry->version) + 1}, next};
    struct index *current = atomic_load(&registry->index);
    if (current) {
        *next = *current;
        draft_release(&batch->draft, &current->block);
    }
    draft_take(&batch->draft, &next->block);
    return batch;
}

void plr_rule_batch_commit(plr_rule_batch *batch)
{
    plr_registry *registry = batch->registry;
    atomic_store(&registry->index, batch->index);
    atomic_store(&registry->version, batch->draft.version);
    draft_keep(&batch->draft, &registry->retired);
    retired_free(&registry->retired, oldest_in_use(registry));
    pthread_mutex_unlock(&registry->writing);
}

void plr_rule_batch_discard(plr_rule_batch *batch)
{
    draft_discard(&batch->draft);
    pthread_mutex_unlock(&batch->registry->writing);
}

static plr_status put(plr_rule_batch *batch, const char *owner, const plr_rule *given,
                      plr_error *error)
{
    struct rule *rule;
    PLR_TRY(rule_new(owner, given, &rule, error));
    return index_put(&batch->draft, batch->index, rule, error);
}

static plr_status check_owner(const char *owner, plr_error *error)
{
    if (!owner || strcmp(owner, RULE_BUILT_IN_OWNER) == 0)
        return plr_fail(error, PLR_E_INVALID, "a rule needs an owner other than \"%s\"",
                        RULE_BUILT_IN_OWNER);
    return PLR_OK;
}

plr_status plr_rule_batch_add(plr_rule_batch *batch, const char *owner, const plr_rule *rule,
                              plr_error *error)
{
    PLR_TRY(check_owner(owner, error));
    return put(batch, owner, rule, error);
}

plr_status plr_rule_batch_remove(plr_rule_batch *batch, const char *owner, const plr_rule *rule,
                                 plr_error *error)
{
    struct rule *found;
    PLR_TRY(check_owner(owner, error));
    PLR_TRY(index_require(batch->index, owner, rule, &found, error));
    return index_remove(&batch->draft, batch->index, found, error);
}

static bool make_dormant(void *context, struct rule *rule)
{
    const struct dormancy *dormancy = context;
    if (rule->match.dormant || !rule_is_owned_by(rule, dormancy->owner))
        return true;
    plr_rule_batch *batch = dormancy->batch;
    return index_put(&batch->draft, batch->index, rule_copy_dormant(rule), NULL) == PLR_OK;
}

plr_status plr_rule_batch_make_dormant(plr_rule_batch *batch, const char *owner, plr_error *error)
{
    PLR_TRY(check_owner(owner, error));
    bool done = index_each(batch->index, make_dormant, &(struct dormancy){batch, owner});
    return done ? PLR_OK : plr_fail_memory(error);
}

static plr_status change_alone(plr_registry *registry, batch_change change, const char *owner,
                               const plr_rule *rule, plr_error *error)
{
    plr_rule_batch *batch = plr_registry_begin(registry);
    if (!batch)
        return plr_fail_memory(error);
    plr_status status = change(batch, owner, rule, error);
    (status == PLR_OK ? plr_rule_batch_commit : plr_rule_batch_discard)(batch);
    return status;
}

plr_status plr_registry_add(plr_registry *registry, const char *owner, const plr_rule *rule,
                            plr_error *error)
{
    return change_alone(registry, plr_rule_batch_add, owner, rule, error);
}

plr_status plr_registry_remove(plr_registry *registry, const char *owner, const plr_rule *rule,
                               plr_error *error)
{
    return change_alone(registry, plr_rule_batch_remove, owner, rule, error);
}

plr_registry *plr_registry_new(void)
{
    plr_registry *registry = aligned_alloc(alignof(plr_registry), sizeof *registry);
    if (!registry)
        return NULL;
    *registry = (plr_registry){.writing = PTHREAD_MUTEX_INITIALIZER};

    for (size_t i = 0; i < sizeof built_in / sizeof built_in[0]; i++) {
        const plr_rule *rule = PLR_OPTIONS(plr_rule, .match = built_in[i].match,
                                           .text = plr_bytes_of(built_in[i].text));
        if (change_alone(registry, put, RULE_BUILT_IN_OWNER, rule, NULL) != PLR_OK) {
            plr_registry_free(registry);
            return NULL;
        }
    }
    return registry;
}

void plr_registry_free(plr_registry *registry)
{
    if (!registry)
        return;
    struct index *index = atomic_load(&registry->index);
    if (index)
        index_free(index);
    retired_free(&registry->retired, UINT64_MAX);
    pthread_mutex_destroy(&registry->writing);
    free(registry);
}
