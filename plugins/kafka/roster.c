#include "roster.h"

enum { KEY_ROSTER = 'G', VALUE_VERSION = 1 };

/* Members that ended while the handler was away should not hold up their group for a whole
 * session. Clients that are alive have reconnected by then. */
enum { COMEBACK_MS = 10 * 1000 };

static const size_t stored_buffers[] = {
    offsetof(struct member, id),        offsetof(struct member, instance_id),
    offsetof(struct member, client_id), offsetof(struct member, client_host),
    offsetof(struct member, protocols), offsetof(struct member, assignment),
};

enum { STORED_BUFFERS = sizeof stored_buffers / sizeof *stored_buffers };

struct visit {
    roster_visitor visit;
    void *context;
};

struct revival {
    struct handler *handler;
    plr_bytes ns;
};

static plr_writer *stored_buffer(struct member *member, size_t index)
{
    return (void *)((char *)member + stored_buffers[index]);
}

static bool read_roster(plr_bytes value, struct roster *roster)
{
    plr_reader in = plr_reader_of(value);
    bool known = plr_read_u8(&in) == VALUE_VERSION;
    roster->stored_at = (int64_t)plr_read_u64(&in);
    roster->generation = (int32_t)plr_read_u32(&in);
    roster->protocol_type = plr_read_blob(&in);
    roster->protocol = plr_read_blob(&in);
    roster->members = in;
    return known && !in.failed;
}

static plr_status select_key(struct handler *handler, plr_bytes ns, plr_bytes id, bool create,
                             plr_topic *map)
{
    plr_write_bytes(scratch_begin(&handler->key, KEY_ROSTER), id);
    if (handler->key.failed)
        return plr_fail_memory(handler->host->error);
    return handler->host->keyed->open(handler->host, ns, OFFSETS_TOPIC, create, map);
}

bool roster_find(struct handler *handler, plr_bytes ns, plr_bytes id, struct roster *roster)
{
    plr_topic map;
    plr_bytes value;
    return select_key(handler, ns, id, false, &map) == PLR_OK &&
           scratch_get(handler, map, &value) == PLR_OK && read_roster(value, roster);
}

static bool visit_key(void *context, plr_bytes key, plr_bytes value)
{
    const struct visit *visit = context;
    struct roster roster;
    if (read_roster(value, &roster))
        visit->visit(visit->context, plr_bytes_at(key.data + 1, key.len - 1), &roster);
    return true;
}

void roster_each(struct handler *handler, plr_bytes ns, roster_visitor visit, void *context)
{
    static const uint8_t prefix = KEY_ROSTER;
    plr_host *host = handler->host;
    plr_topic map;
    if (host->keyed->open(host, ns, OFFSETS_TOPIC, false, &map) == PLR_OK)
        host->keyed->each(host, map, plr_bytes_at(&prefix, 1), visit_key,
                          &(struct visit){.visit = visit, .context = context});
}

static void store(struct handler *handler, plr_bytes ns, plr_bytes id, const struct group *group)
{
    plr_writer *out = scratch_begin(&handler->value, VALUE_VERSION);
    plr_write_u64(out, (uint64_t)handler_now(handler));
    plr_write_u32(out, (uint32_t)group->generation);
    plr_write_blob(out, plr_writer_bytes(&group->protocol_type));
    plr_write_blob(out, plr_writer_bytes(&group->protocol));
    struct member *member;
    DL_FOREACH (group->members, member) {
        plr_write_u32(out, (uint32_t)member->session_ms);
        plr_write_u32(out, (uint32_t)member->rebalance_ms);
        for (size_t i = 0; i < STORED_BUFFERS; i++)
            plr_write_blob(out, plr_writer_bytes(stored_buffer(member, i)));
    }

    plr_host *host = handler->host;
    plr_topic map;
    plr_status status =
        out->failed ? plr_fail_memory(host->error) : select_key(handler, ns, id, true, &map);
    if (status == PLR_OK)
        status =
            host->keyed->put(host, map, plr_writer_bytes(&handler->key), plr_writer_bytes(out));
    if (status != PLR_OK)
        host->log(host, PLR_LOG_WARNING, "group %.*s in %.*s is not stored: %s", PLR_PRINT(id),
                  PLR_PRINT(ns), host->error->reason);
}

void roster_store(const struct group *group)
{
    store(group->handler, group_ns(group), group_id(group), group);
}

void roster_ensure(struct handler *handler, plr_bytes ns, plr_bytes id)
{
    struct roster roster;
    if (!roster_find(handler, ns, id, &roster))
        store(handler, ns, id, &(struct group){0});
}

struct group *roster_open(struct handler *handler, plr_bytes ns, plr_bytes id,
                          plr_bytes protocol_type)
{
    struct group *group = group_create(handler, ns, id, protocol_type);
    if (!group)
        return NULL;
    struct roster roster;
    if (roster_find(handler, ns, id, &roster))
        group->generation = roster.generation;
    roster_store(group);
    return group;
}

plr_status roster_delete(struct handler *handler, plr_bytes ns, plr_bytes id)
{
    plr_topic map;
    PLR_TRY(select_key(handler, ns, id, false, &map));
    return handler->host->keyed->put(handler->host, map, plr_writer_bytes(&handler->key),
                                     PLR_NULL_BYTES);
}

static bool revive_member(struct group *group, plr_reader *in)
{
    struct member *member = member_create(group);
    if (!member)
        return false;
    member->knows_id = true;
    member->session_ms = (int32_t)plr_read_u32(in);
    member->rebalance_ms = (int32_t)plr_read_u32(in);
    for (size_t i = 0; i < STORED_BUFFERS; i++)
        if (!member_set(member, stored_buffer(member, i), plr_read_blob(in)))
            return false;
    return !in->failed;
}

/* A group that cannot be revived whole is formed anew when its members find themselves unknown. */
static void revive(void *context, plr_bytes id, const struct roster *roster)
{
    const struct revival *revival = context;
    plr_reader in = roster->members;
    struct group *group =
        in.rest.len ? group_create(revival->handler, revival->ns, id, roster->protocol_type) : NULL;
    if (!group)
        return;
    group->generation = roster->generation;
    bool whole = buffer_set(&group->protocol, roster->protocol);
    while (whole && in.rest.len)
        whole = revive_member(group, &in);
    if (!whole) {
        group_free(group);
        return;
    }

    struct member *member;
    DL_FOREACH (group->members, member) {
        bool patient = member->instance_id.len || member->session_ms < COMEBACK_MS;
        member_keep_alive(member, patient ? member->session_ms : COMEBACK_MS);
    }
}

void roster_revive(struct handler *handler, plr_bytes ns)
{
    roster_each(handler, ns, revive, &(struct revival){.handler = handler, .ns = ns});
}
