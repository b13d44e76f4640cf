#include "offsets.h"

#include "roster.h"

enum { KEY_COMMIT = 'O', VALUE_VERSION = 1 };

/* A pass over one group's commits. */
struct pass {
    struct handler *handler;
    plr_bytes ns;
    plr_topic map;
    plr_status status;

    commit_visitor visit;
    void *context;

    int64_t empty_since; /* INT64_MAX while the group has members */
    bool kept_any;
};

static plr_writer *begin_key(plr_writer *key, plr_bytes group)
{
    wire_write_string(scratch_begin(key, KEY_COMMIT), group);
    return key;
}

static plr_topic partition_of(plr_bytes key)
{
    plr_reader in = plr_reader_of(key);
    plr_read_u8(&in);
    wire_read_string(&in);
    return (plr_topic){plr_read_u64(&in)};
}

static bool read_commit(plr_bytes value, struct commit *commit)
{
    plr_reader in = plr_reader_of(value);
    bool known = plr_read_u8(&in) == VALUE_VERSION;
    commit->offset = (int64_t)plr_read_u64(&in);
    commit->committed_at = (int64_t)plr_read_u64(&in);
    commit->retention_ms = (int64_t)plr_read_u64(&in);
    commit->metadata = plr_read_blob(&in);
    return known && !in.failed;
}

plr_status offsets_get(struct handler *handler, plr_bytes ns, plr_bytes group, plr_topic partition,
                       struct commit *commit)
{
    plr_topic map;
    plr_bytes value;
    PLR_TRY(handler->host->keyed->open(handler->host, ns, OFFSETS_TOPIC, false, &map));
    plr_write_u64(begin_key(&handler->key, group), partition.id);
    PLR_TRY(scratch_get(handler, map, &value));
    if (!value.data)
        return PLR_E_NOT_FOUND;
    return read_commit(value, commit) ? PLR_OK : PLR_E_DAMAGED;
}

bool offsets_change(struct handler *handler, plr_bytes ns, plr_bytes group, plr_topic partition,
                    const struct commit *commit, plr_keyed_change *change)
{
    plr_write_u64(begin_key(&handler->key, group), partition.id);
    plr_writer *value = scratch_begin(&handler->value, VALUE_VERSION);
    plr_write_u64(value, (uint64_t)commit->offset);
    plr_write_u64(value, (uint64_t)commit->committed_at);
    plr_write_u64(value, (uint64_t)commit->retention_ms);
    plr_write_blob(value, commit->metadata);

    plr_topic map;
    return handler->host->keyed->open(handler->host, ns, OFFSETS_TOPIC, true, &map) == PLR_OK &&
           scratch_change(handler, map, change);
}

static plr_status run_pass(struct pass *pass, plr_bytes group, plr_keyed_visitor visit)
{
    plr_host *host = pass->handler->host;
    plr_status status = host->keyed->open(host, pass->ns, OFFSETS_TOPIC, false, &pass->map);
    if (status != PLR_OK)
        return status == PLR_E_NOT_FOUND ? PLR_OK : status;

    plr_writer prefix = {0}; /* not the scratch key, which a visitor may use */
    status = begin_key(&prefix, group)->failed
                 ? plr_fail_memory(host->error)
                 : host->keyed->each(host, pass->map, plr_writer_bytes(&prefix), visit, pass);
    plr_writer_free(&prefix);
    return status != PLR_OK ? status : pass->status;
}

static bool visit_commit(void *context, plr_bytes key, plr_bytes value)
{
    const struct pass *pass = context;
    plr_topic_info partition;
    struct commit commit;
    return topic_describe(pass->handler->host, partition_of(key), &partition) != PLR_OK ||
           !read_commit(value, &commit) || pass->visit(pass->context, &partition, &commit);
}

plr_status offsets_each(struct handler *handler, plr_bytes ns, plr_bytes group,
                        commit_visitor visit, void *context)
{
    struct pass pass = {.handler = handler, .ns = ns, .visit = visit, .context = context};
    return run_pass(&pass, group, visit_commit);
}

static bool delete_commit(void *context, plr_bytes key, plr_bytes value)
{
    (void)value;
    struct pass *pass = context;
    plr_host *host = pass->handler->host;
    pass->status = host->keyed->put(host, pass->map, key, PLR_NULL_BYTES);
    return pass->status == PLR_OK;
}

plr_status offsets_delete(struct handler *handler, plr_bytes ns, plr_bytes group)
{
    return run_pass(&(struct pass){.handler = handler, .ns = ns}, group, delete_commit);
}

static bool has_expired(const struct pass *pass, const struct commit *commit)
{
    int64_t since =
        commit->committed_at > pass->empty_since ? commit->committed_at : pass->empty_since;
    int64_t retention_ms = commit->retention_ms >= 0
                               ? commit->retention_ms
                               : pass->handler->offsets_retention_seconds * 1000;
    return handler_now(pass->handler) - since > retention_ms;
}

static bool sweep_commit(void *context, plr_bytes key, plr_bytes value)
{
    struct pass *pass = context;
    plr_topic_info partition;
    struct commit commit;
    if (topic_describe(pass->handler->host, partition_of(key), &partition) == PLR_E_NOT_FOUND ||
        (read_commit(value, &commit) && has_expired(pass, &commit)))
        return delete_commit(pass, key, value);
    pass->kept_any = true;
    return true;
}

static void sweep_group(void *context, plr_bytes id, const struct roster *roster)
{
    struct pass pass = *(const struct pass *)context;
    bool active = group_find(pass.handler, pass.ns, id) != NULL;
    pass.empty_since = active ? INT64_MAX : roster->stored_at;
    if (run_pass(&pass, id, sweep_commit) == PLR_OK && !active && !pass.kept_any)
        roster_delete(pass.handler, pass.ns, id);
}

void offsets_sweep(struct handler *handler, plr_bytes ns)
{
    roster_each(handler, ns, sweep_group, &(struct pass){.handler = handler, .ns = ns});
}
