#include "group.h"

#include "group_access.h"
#include "membership.h"
#include "roster.h"

#include <stdlib.h>

/* A group whose static members are all away waits again and again, whatever they asked for. */
enum { MIN_DEADLINE_MS = 100 };

static const plr_field group_fields[] = {
    PLR_FIELD_BUFFER(1, struct group, key),
    PLR_FIELD_BUFFER(2, struct group, protocol_type),
    PLR_FIELD_BUFFER(3, struct group, protocol),
    PLR_FIELD(4, struct group, state),
    PLR_FIELD(5, struct group, generation),
    PLR_FIELD(6, struct group, deadline),
    PLR_FIELDS_END,
};

plr_bytes group_ns(const struct group *group)
{
    return plr_bytes_of((const char *)group->key.data);
}

plr_bytes group_id(const struct group *group)
{
    size_t at = group_ns(group).len + 1;
    return plr_bytes_at(group->key.data + at, group->key.len - at);
}

static bool write_key(plr_writer *key, plr_bytes ns, plr_bytes id)
{
    plr_writer_reset(key);
    plr_write_bytes(key, ns);
    plr_write_u8(key, 0);
    plr_write_bytes(key, id);
    return !key->failed;
}

struct group *group_find(struct handler *handler, plr_bytes ns, plr_bytes id)
{
    struct group *group = NULL;
    if (write_key(&handler->key, ns, id))
        HASH_FIND(hh, handler->groups, handler->key.data, handler->key.len, group);
    return group;
}

static void release(struct group *group)
{
    plr_struct_release(group_fields, group);
    free(group);
}

/* Moves a group into the table, or else releases its buffers. */
static struct group *enlist(struct handler *handler, struct group *draft)
{
    struct group *group = malloc(sizeof *group);
    if (!group) {
        plr_struct_release(group_fields, draft);
        return NULL;
    }
    *group = *draft;
    group->handler = handler;
    if (!group->key.failed && !group->protocol_type.failed)
        HASH_ADD_KEYPTR(hh, handler->groups, group->key.data, group->key.len, group);
    if (group->hh.tbl)
        return group;
    release(group);
    return NULL;
}

struct group *group_create(struct handler *handler, plr_bytes ns, plr_bytes id,
                           plr_bytes protocol_type)
{
    struct group draft = {.state = GROUP_STABLE};
    write_key(&draft.key, ns, id);
    plr_write_bytes(&draft.protocol_type, protocol_type);
    return enlist(handler, &draft);
}

void group_free(struct group *group)
{
    while (group->members)
        member_free(group->members);
    HASH_DEL(group->handler->groups, group);
    release(group);
}

struct member *group_member(const struct group *group, const struct claim *claim)
{
    struct member *member;
    DL_FOREACH (group ? group->members : NULL, member)
        if (claim->instance_id.len ? plr_bytes_equal(member_instance_id(member), claim->instance_id)
                                   : member_is(member, claim->member_id))
            break;
    return member;
}

enum error_code group_identify(struct client *client, const struct claim *claim,
                               struct member **member)
{
    *member = group_member(group_find(client->handler, client_ns(client), claim->group), claim);
    if (!*member)
        return UNKNOWN_MEMBER_ID;
    bool genuine = member_is(*member, claim->member_id);
    if (!may_act_as(client, *member))
        return genuine ? GROUP_AUTHORIZATION_FAILED : UNKNOWN_MEMBER_ID;
    return genuine ? NO_ERROR : FENCED_INSTANCE_ID;
}

enum error_code group_hear_from(struct client *client, const struct claim *claim,
                                struct member **member)
{
    enum error_code error = group_identify(client, claim, member);
    if (error)
        return error;
    if (claim->generation != (*member)->group->generation)
        return ILLEGAL_GENERATION;
    member_keep_alive(*member, (*member)->session_ms);
    return NO_ERROR;
}

static bool offered_by_all(const struct group *group, plr_bytes name, const struct member *except)
{
    const struct member *member;
    DL_FOREACH (group->members, member)
        if (member != except && !protocols_find(plr_writer_bytes(&member->protocols), name).data)
            return false;
    return true;
}

plr_bytes group_common_protocol(const struct group *group, plr_bytes protocols,
                                const struct member *except)
{
    struct listed offers = protocols_list(protocols);
    for (struct protocol offer; protocols_next(&offers, &offer);)
        if (offered_by_all(group, offer.name, except))
            return offer.name;
    return PLR_NULL_BYTES;
}

/* Each member votes for the first that it lists, of those that all offer. The leader breaks ties.
 */
static plr_bytes elect_protocol(const struct group *group)
{
    plr_bytes names[MAX_PROTOCOLS];
    size_t votes[MAX_PROTOCOLS] = {0}, count = 0, winner = 0;
    struct protocol offer;
    struct listed offers = protocols_list(plr_writer_bytes(&group->members->protocols));
    while (count < MAX_PROTOCOLS && protocols_next(&offers, &offer))
        if (offered_by_all(group, offer.name, NULL))
            names[count++] = offer.name;

    const struct member *member;
    DL_FOREACH (group->members, member) {
        size_t choice = count;
        offers = protocols_list(plr_writer_bytes(&member->protocols));
        while (choice == count && protocols_next(&offers, &offer))
            for (choice = 0; choice < count && !plr_bytes_equal(names[choice], offer.name);)
                choice++;
        if (choice < count)
            votes[choice]++;
    }
    for (size_t i = 1; i < count; i++)
        if (votes[i] > votes[winner])
            winner = i;
    return count ? names[winner] : PLR_NULL_BYTES;
}

static void enter(struct group *group, enum group_state state)
{
    int64_t longest = MIN_DEADLINE_MS;
    const struct member *member;
    DL_FOREACH (group->members, member)
        if (member->rebalance_ms > longest)
            longest = member->rebalance_ms;
    group->state = state;
    timer_restart(group->handler->host, &group->deadline, TIMER_REBALANCE, longest, group);
}

static void drop(struct member *member, enum error_code error)
{
    refuse_parked(member, error);
    timer_cancel(member->group->handler->host, &member->session);
    member_free(member);
}

static void disband(struct group *group)
{
    timer_cancel(group->handler->host, &group->deadline);
    roster_store(group);
    group_free(group);
}

/* The leader is shown every member's subscription, so one that may not see them all has to go. */
static bool seat_leader(struct group *group)
{
    plr_host *host = group->handler->host;
    struct member *member, *next;
    DL_FOREACH_SAFE (group->members, member, next) {
        if (!member->parked.id)
            continue;
        if (may_see_members(host->data(host, member->parked.id), group)) {
            DL_DELETE(group->members, member);
            DL_PREPEND(group->members, member);
            return true;
        }
        drop(member, GROUP_AUTHORIZATION_FAILED);
    }
    return false;
}

static void end_joining(struct group *group)
{
    if (!seat_leader(group) || !buffer_set(&group->protocol, elect_protocol(group))) {
        if (group->members)
            enter(group, GROUP_JOINING);
        else
            disband(group);
        return;
    }

    group->generation = group->generation < INT32_MAX ? group->generation + 1 : 1;
    group->handler->rebalances++;
    enter(group, GROUP_SYNCING);
    struct member *member;
    DL_FOREACH (group->members, member) {
        member_set(member, &member->assignment, PLR_NULL_BYTES);
        answer_join(member, plr_writer_bytes(&group->members->id));
    }
}

void group_rebalance(struct group *group)
{
    if (group->state != GROUP_JOINING)
        enter(group, GROUP_JOINING);

    bool complete = true;
    struct member *member;
    DL_FOREACH (group->members, member) {
        if (is_parked_in_sync(member))
            refuse_parked(member, REBALANCE_IN_PROGRESS);
        complete = complete && member->parked.id;
    }
    if (complete)
        end_joining(group);
}

void group_settle(struct group *group)
{
    timer_cancel(group->handler->host, &group->deadline);
    group->state = GROUP_STABLE;
    roster_store(group);
    struct member *member;
    DL_FOREACH (group->members, member)
        answer_sync(member);
}

void group_remove(struct member *member, enum error_code error)
{
    struct group *group = member->group;
    drop(member, error);
    group_rebalance(group);
}

/* One that never heard its id will come back as a stranger, so there is no use in waiting for it.
 */
void group_on_hang_up(struct member *member)
{
    member_unpark(member);
    if (!member->knows_id)
        group_remove(member, UNKNOWN_MEMBER_ID);
}

void group_on_session_end(struct member *member)
{
    plr_host *host = member->group->handler->host;
    host->log(host, PLR_LOG_INFO, "member %.*s of group %.*s in %.*s has fallen silent",
              PLR_PRINT(plr_writer_bytes(&member->id)), PLR_PRINT(group_id(member->group)),
              PLR_PRINT(group_ns(member->group)));
    group_remove(member, UNKNOWN_MEMBER_ID);
}

/* A static member keeps its place until its session ends. */
void group_on_deadline(struct group *group)
{
    if (group->state == GROUP_SYNCING) {
        group_remove(group->members, UNKNOWN_MEMBER_ID);
        return;
    }
    struct member *member, *next;
    DL_FOREACH_SAFE (group->members, member, next)
        if (!member->parked.id && !member->instance_id.len)
            drop(member, UNKNOWN_MEMBER_ID);
    end_joining(group);
}

void group_save(const struct group *group, plr_writer *out)
{
    plr_struct_save(out, group_fields, group);
    plr_write_varint(out, group->size);
    const struct member *member;
    DL_FOREACH (group->members, member)
        member_save(member, out);
}

plr_status group_restore(struct handler *handler, plr_reader *in)
{
    plr_host *host = handler->host;
    struct group draft = {0};
    plr_status status = plr_struct_restore(in, group_fields, &draft, host->error);
    uint64_t size = plr_read_varint(in);
    if (status == PLR_OK && (!size || !draft.key.len || !memchr(draft.key.data, 0, draft.key.len)))
        status = plr_fail(host->error, PLR_E_INVALID, "a saved group is incomplete");
    if (status != PLR_OK) {
        plr_struct_release(group_fields, &draft);
        return status;
    }

    struct group *group = enlist(handler, &draft);
    if (!group)
        return plr_fail_memory(host->error);
    while (size--)
        PLR_TRY(member_restore(group, in));
    return timer_restore(host, group->deadline, group);
}
