#include "member.h"

#include "group.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

/* An id starts with the client's, unless that is longer: assignors order members by id. */
enum { MAX_ID_PREFIX = 255 };

static const plr_field member_fields[] = {
    PLR_FIELD_BUFFER(1, struct member, id),
    PLR_FIELD_BUFFER(2, struct member, instance_id),
    PLR_FIELD_BUFFER(3, struct member, client_id),
    PLR_FIELD_BUFFER(4, struct member, client_host),
    PLR_FIELD_BUFFER(5, struct member, protocols),
    PLR_FIELD_BUFFER(6, struct member, assignment),
    PLR_FIELD(7, struct member, session_ms),
    PLR_FIELD(8, struct member, rebalance_ms),
    PLR_FIELD(9, struct member, session),
    PLR_FIELD(10, struct member, parked),
    PLR_FIELD(11, struct member, knows_id),
    PLR_FIELD(12, struct member, weight),
    PLR_FIELDS_END,
};

const struct field protocol_fields[] = {
    FIELD(STRING, struct protocol, name),
    FIELD(BYTES, struct protocol, metadata),
    FIELDS_END,
};

static const struct field protocols_fields[] = {
    FIELD(ARRAY, struct listed, array, .of = protocol_fields),
    FIELDS_END,
};

/* Every version of a subscription starts so. */
static const struct field subscription_fields[] = {
    SKIPPED(INT16, version),
    FIELD(ARRAY, struct listed, array, .of = string_element),
    FIELDS_END,
};

static struct listed list(plr_bytes encoded, const struct field *fields)
{
    struct listed listed = {.source.body = encoded};
    if (request_read(&listed.source, fields, &listed, NULL) != PLR_OK)
        listed.array.left = 0;
    return listed;
}

struct listed protocols_list(plr_bytes encoded)
{
    return list(encoded, protocols_fields);
}

bool protocols_next(struct listed *protocols, struct protocol *protocol)
{
    return array_next(&protocols->source, &protocols->array, protocol_fields, protocol);
}

plr_bytes protocols_find(plr_bytes encoded, plr_bytes name)
{
    struct listed protocols = protocols_list(encoded);
    for (struct protocol protocol; protocols_next(&protocols, &protocol);)
        if (plr_bytes_equal(protocol.name, name))
            return protocol.metadata;
    return PLR_NULL_BYTES;
}

struct listed subscription_list(plr_bytes metadata)
{
    return list(metadata, subscription_fields);
}

bool subscription_next(struct listed *topics, plr_bytes *name)
{
    return array_next(&topics->source, &topics->array, string_element, name);
}

static plr_host *host_of(const struct member *member)
{
    return member->group->handler->host;
}

static void set_weight(struct member *member, size_t weight)
{
    member->group->handler->group_bytes += weight - member->weight;
    member->weight = weight;
}

struct member *member_create(struct group *group)
{
    struct member *member = calloc(1, sizeof *member);
    if (!member)
        return NULL;
    member->group = group;
    /* Each counts its group too, since a group may be all one member's. */
    set_weight(member, sizeof *member + sizeof *group + group->key.len + group->protocol_type.len);
    DL_APPEND(group->members, member);
    group->size++;
    return member;
}

void member_free(struct member *member)
{
    set_weight(member, 0);
    DL_DELETE(member->group->members, member);
    member->group->size--;
    plr_struct_release(member_fields, member);
    free(member);
}

bool member_set(struct member *member, plr_writer *buffer, plr_bytes bytes)
{
    const struct handler *handler = member->group->handler;
    size_t old_len = buffer->len;
    if (bytes.len > old_len &&
        handler->group_bytes + bytes.len - old_len > (size_t)handler->max_group_bytes)
        return false;
    if (!buffer_set(buffer, bytes))
        return false;
    set_weight(member, member->weight + bytes.len - old_len);
    return true;
}

bool member_name(struct member *member)
{
    uint64_t secret[2];
    if (getentropy(secret, sizeof secret) != 0)
        return false;
    plr_bytes prefix = plr_writer_bytes(&member->client_id);
    if (prefix.len > MAX_ID_PREFIX)
        prefix.len = 0;

    char id[MAX_ID_PREFIX + sizeof "-" + 2 * sizeof secret];
    snprintf(id, sizeof id, "%.*s-%016" PRIx64 "%016" PRIx64, PLR_PRINT(prefix), secret[0],
             secret[1]);
    return member_set(member, &member->id, plr_bytes_of(id));
}

void member_keep_alive(struct member *member, int64_t ms)
{
    if (!member->parked.id)
        timer_restart(host_of(member), &member->session, TIMER_SESSION, ms, member);
}

void member_park(struct member *member, struct client *client)
{
    timer_cancel(client->host, &member->session);
    member->parked = client->conn;
    client->member = member;
    client_wait(client);
}

struct client *member_unpark(struct member *member)
{
    if (!member->parked.id)
        return NULL;
    struct client *client = host_of(member)->data(host_of(member), member->parked.id);
    client->member = NULL;
    member->parked = (plr_conn){0};
    member_keep_alive(member, member->session_ms);
    return client;
}

void member_save(const struct member *member, plr_writer *out)
{
    plr_struct_save(out, member_fields, member);
}

plr_status member_restore(struct group *group, plr_reader *in)
{
    plr_host *host = group->handler->host;
    struct member *member = member_create(group);
    if (!member)
        return plr_fail_memory(host->error);
    set_weight(member, 0);
    plr_status status = plr_struct_restore(in, member_fields, member, host->error);
    group->handler->group_bytes += member->weight;
    PLR_TRY(status);
    if (!member->parked.id)
        return timer_restore(host, member->session, member);

    struct client *client = host->data(host, member->parked.id);
    if (!client)
        return plr_fail(host->error, PLR_E_INVALID, "a saved member waits on no connection");
    client->member = member;
    return PLR_OK;
}
