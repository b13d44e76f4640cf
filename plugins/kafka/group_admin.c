/* ListGroups, DescribeGroups and DeleteGroups. */
#include "apis.h"
#include "group_access.h"
#include "offsets.h"
#include "roster.h"
#include "seen.h"

/* Judging a group takes a pass over its members and offsets. */
enum { MAX_NAMED_GROUPS = 10000 };

struct groups_request {
    struct array ids;
};

struct listing {
    struct client *client;
    struct tally groups;
};

static const struct field describe_fields[] = {
    FIELD(ARRAY, struct groups_request, ids, .of = string_element),
    SKIPPED(INT8, include_operations, .since = 3),
    FIELDS_END,
};

static const struct field delete_fields[] = {
    FIELD(ARRAY, struct groups_request, ids, .of = string_element),
    FIELDS_END,
};

static const char *const state_names[] = {
    [GROUP_JOINING] = "PreparingRebalance",
    [GROUP_SYNCING] = "CompletingRebalance",
    [GROUP_STABLE] = "Stable",
};

static void put_listed(void *context, plr_bytes id, const struct roster *roster)
{
    struct listing *listing = context;
    if (!may_see_group(listing->client, id))
        return;
    tally_add(listing->client, &listing->groups);
    put_string(listing->client, id);
    put_string(listing->client, roster->protocol_type);
}

static plr_status serve_list(struct client *client)
{
    put(client, INT16, NO_ERROR);
    struct listing listing = {.client = client, .groups = put_tally(client)};
    roster_each(client->handler, client_ns(client), put_listed, &listing);
    return PLR_OK;
}

static plr_status serve_each(struct client *client, const struct field *fields,
                             void (*put_group)(struct client *client, plr_bytes id))
{
    struct groups_request request;
    PLR_TRY(client_read(client, fields, &request));
    if (request.ids.left > MAX_NAMED_GROUPS)
        return plr_fail(client->host->error, PLR_E_LIMIT, "it names more than %d groups",
                        MAX_NAMED_GROUPS);
    struct tally groups = put_tally(client);
    struct seen seen = {0};
    for (plr_bytes id; array_next(&client->request, &request.ids, string_element, &id);) {
        if (!seen_first(&seen, client, id))
            continue;
        tally_add(client, &groups);
        put_group(client, id);
    }
    seen_free(&seen);
    return PLR_OK;
}

/* During a rebalance there is no protocol to show, nor what depends on one. */
static void put_members(struct client *client, const struct group *group)
{
    bool stable = group->state == GROUP_STABLE;
    plr_bytes none = plr_bytes_of(""), protocol = plr_writer_bytes(&group->protocol);
    put_string(client, plr_bytes_of(state_names[group->state]));
    put_string(client, plr_writer_bytes(&group->protocol_type));
    put_string(client, stable ? protocol : none);
    put(client, INT32, (int64_t)group->size);
    const struct member *member;
    DL_FOREACH (group->members, member) {
        put_string(client, plr_writer_bytes(&member->id));
        put_string_since(client, 4, member_instance_id(member));
        put_string(client, plr_writer_bytes(&member->client_id));
        put_string(client, plr_writer_bytes(&member->client_host));
        put_bytes(client,
                  stable ? protocols_find(plr_writer_bytes(&member->protocols), protocol) : none);
        put_bytes(client, stable ? plr_writer_bytes(&member->assignment) : none);
    }
}

static void put_memberless(struct client *client, const char *state, plr_bytes protocol_type)
{
    put_string(client, plr_bytes_of(state));
    put_string(client, protocol_type);
    put_string(client, plr_bytes_of("")); /* protocol */
    put(client, INT32, 0);
}

static void put_description(struct client *client, plr_bytes id)
{
    bool visible = may_see_group(client, id);
    const struct group *group = group_find(client->handler, client_ns(client), id);
    struct roster roster;
    put(client, INT16, visible ? NO_ERROR : GROUP_AUTHORIZATION_FAILED);
    put_string(client, id);
    if (visible && group)
        put_members(client, group);
    else if (visible && roster_find(client->handler, client_ns(client), id, &roster))
        put_memberless(client, "Empty", roster.protocol_type);
    else
        put_memberless(client, visible ? "Dead" : "", plr_bytes_of(""));
    put_since(client, 3, INT32, OPERATIONS_NOT_GIVEN);
}

static enum error_code delete_group(struct client *client, plr_bytes id)
{
    struct handler *handler = client->handler;
    plr_bytes ns = client_ns(client);
    struct roster roster;
    if (!may_see_group(client, id))
        return GROUP_AUTHORIZATION_FAILED;
    if (group_find(handler, ns, id))
        return NON_EMPTY_GROUP;
    if (!roster_find(handler, ns, id, &roster))
        return GROUP_ID_NOT_FOUND;
    if (offsets_delete(handler, ns, id) != PLR_OK || roster_delete(handler, ns, id) != PLR_OK)
        return COORDINATOR_NOT_AVAILABLE;
    return NO_ERROR;
}

static void put_deletion(struct client *client, plr_bytes id)
{
    put_string(client, id);
    enum error_code error = delete_group(client, id);
    if (error)
        put(client, INT16, error);
    else
        put_stored(client, NULL);
}

static plr_status serve_describe(struct client *client)
{
    return serve_each(client, describe_fields, put_description);
}

static plr_status serve_delete(struct client *client)
{
    return serve_each(client, delete_fields, put_deletion);
}

const struct api list_groups_api = {
    .name = "ListGroups",
    .max_version = 2,
    .throttle_since = 1,
    .serve = serve_list,
};

const struct api describe_groups_api = {
    .name = "DescribeGroups",
    .max_version = 4,
    .throttle_since = 1,
    .serve = serve_describe,
};

const struct api delete_groups_api = {
    .name = "DeleteGroups",
    .max_version = 1,
    .throttle_since = 0,
    .serve = serve_delete,
};
