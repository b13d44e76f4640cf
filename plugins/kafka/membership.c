/* JoinGroup, SyncGroup, Heartbeat and LeaveGroup. */
#include "membership.h"

#include "apis.h"
#include "group_access.h"
#include "roster.h"

enum { MIN_SESSION_MS = 1000, MAX_SESSION_MS = 30 * 60 * 1000, MAX_MEMBERS = 2000 };

/* It bounds the topics whose grants each heartbeat checks. */
enum { MAX_PROTOCOLS_BYTES = 1024 * 1024 };

/* From this version on, LeaveGroup takes several members. */
enum { LEAVE_BATCHED = 3 };

struct membership_request {
    struct claim claim;
    int64_t session_ms, rebalance_ms;
    plr_bytes protocol_type;
    struct array offers, assignments, leavers;
    plr_bytes protocols; /* `offers`, still encoded */
};

struct assignment {
    plr_bytes member_id, bytes;
};

#define REQUEST_FIELD(kind, member, ...) FIELD(kind, struct membership_request, member, __VA_ARGS__)

static const struct field join_fields[] = {
    REQUEST_FIELD(STRING, claim.group),
    REQUEST_FIELD(INT32, session_ms),
    REQUEST_FIELD(INT32, rebalance_ms, .since = 1),
    REQUEST_FIELD(STRING, claim.member_id),
    REQUEST_FIELD(STRING, claim.instance_id, .since = 5, .nullable = true),
    REQUEST_FIELD(STRING, protocol_type),
    REQUEST_FIELD(ARRAY, offers, .of = protocol_fields),
    FIELDS_END,
};

static const struct field assignment_fields[] = {
    FIELD(STRING, struct assignment, member_id),
    FIELD(BYTES, struct assignment, bytes),
    FIELDS_END,
};

static const struct field sync_fields[] = {
    REQUEST_FIELD(STRING, claim.group),
    REQUEST_FIELD(INT32, claim.generation),
    REQUEST_FIELD(STRING, claim.member_id),
    REQUEST_FIELD(STRING, claim.instance_id, .since = 3, .nullable = true),
    REQUEST_FIELD(ARRAY, assignments, .of = assignment_fields),
    FIELDS_END,
};

static const struct field heartbeat_fields[] = {
    FIELD(STRING, struct claim, group),
    FIELD(INT32, struct claim, generation),
    FIELD(STRING, struct claim, member_id),
    FIELD(STRING, struct claim, instance_id, .since = 3, .nullable = true),
    FIELDS_END,
};

static const struct field leaver_fields[] = {
    FIELD(STRING, struct claim, member_id),
    FIELD(STRING, struct claim, instance_id, .nullable = true),
    FIELDS_END,
};

static const struct field leave_fields[] = {
    REQUEST_FIELD(STRING, claim.group),
    REQUEST_FIELD(STRING, claim.member_id, .before = LEAVE_BATCHED),
    REQUEST_FIELD(ARRAY, leavers, .since = LEAVE_BATCHED, .of = leaver_fields),
    FIELDS_END,
};

static void put_refusal(struct client *client, enum error_code error)
{
    put(client, INT16, error);
    if (client->api == &join_group_api) {
        put(client, INT32, -1); /* generation */
        for (int i = 0; i < 3; i++)
            put_string(client, plr_bytes_of("")); /* protocol, leader, member */
    }
    put(client, INT32, 0); /* no members, or no assignment */
}

void refuse_parked(struct member *member, enum error_code error)
{
    struct client *client = member_unpark(member);
    if (!client)
        return;
    put_refusal(client, error);
    client_respond(client);
}

bool is_parked_in_sync(const struct member *member)
{
    plr_host *host = member->group->handler->host;
    const struct client *client = host->data(host, member->parked.id);
    return client && client->api == &sync_group_api;
}

void answer_join(struct member *member, plr_bytes leader_id)
{
    struct client *client = member_unpark(member);
    if (!client)
        return;
    const struct group *group = member->group;
    plr_bytes protocol = plr_writer_bytes(&group->protocol);
    put(client, INT16, NO_ERROR);
    put(client, INT32, group->generation);
    put_string(client, protocol);
    put_string(client, leader_id);
    put_string(client, plr_writer_bytes(&member->id));

    struct tally shown = put_tally(client);
    const struct member *other;
    DL_FOREACH (member_is(member, leader_id) ? group->members : NULL, other) {
        tally_add(client, &shown);
        put_string(client, plr_writer_bytes(&other->id));
        put_string_since(client, 5, member_instance_id(other));
        put_bytes(client, protocols_find(plr_writer_bytes(&other->protocols), protocol));
    }
    member->knows_id = true;
    client_respond(client);
}

void answer_sync(struct member *member)
{
    struct client *client = member_unpark(member);
    if (!client)
        return;
    put(client, INT16, NO_ERROR);
    put_bytes(client, plr_writer_bytes(&member->assignment));
    client_respond(client);
}

static enum error_code check_request(const struct client *client,
                                     const struct membership_request *request)
{
    if (!request->claim.group.len || request->claim.group.len > MAX_GROUP_ID_BYTES)
        return INVALID_GROUP_ID;
    if (!request->protocol_type.len || !request->offers.left ||
        request->offers.left > MAX_PROTOCOLS)
        return INCONSISTENT_GROUP_PROTOCOL;
    if (request->protocols.len > MAX_PROTOCOLS_BYTES)
        return MESSAGE_TOO_LARGE;
    if (!may_offer(client, request->protocol_type, request->protocols))
        return GROUP_AUTHORIZATION_FAILED;
    if (request->session_ms < MIN_SESSION_MS || request->session_ms > MAX_SESSION_MS)
        return INVALID_SESSION_TIMEOUT;
    return NO_ERROR;
}

/* `group` is NULL if it has no members. `*member` is left NULL for a newcomer. */
static enum error_code check_joiner(struct client *client, const struct membership_request *request,
                                    const struct group *group, struct member **member)
{
    enum error_code error = NO_ERROR;
    if (request->claim.member_id.len)
        error = group_identify(client, &request->claim, member);
    else if ((group && !may_see_members(client, group)) ||
             !may_see_offsets(client, request->claim.group))
        error = GROUP_AUTHORIZATION_FAILED;
    else
        *member = group_member(group, &request->claim);
    if (error || !group)
        return error;

    if (!plr_bytes_equal(plr_writer_bytes(&group->protocol_type), request->protocol_type) ||
        !group_common_protocol(group, request->protocols, *member).data)
        return INCONSISTENT_GROUP_PROTOCOL;
    return !*member && group->size >= MAX_MEMBERS ? GROUP_MAX_SIZE_REACHED : NO_ERROR;
}

static bool take_offers(struct member *member, const struct client *client,
                        const struct membership_request *request)
{
    member->session_ms = request->session_ms;
    member->rebalance_ms = client->request.version ? request->rebalance_ms : request->session_ms;
    return member_set(member, &member->protocols, request->protocols);
}

static bool take_identity(struct member *member, const struct client *client,
                          const struct membership_request *request)
{
    plr_conn_info info = {.size = sizeof info};
    plr_address peer = {0};
    if (client->host->conns->info(client->host, client->conn, &info) == PLR_OK)
        plr_address_parse(info.peer_address, &peer, NULL);
    member->knows_id = false;
    return member_set(member, &member->instance_id, request->claim.instance_id) &&
           member_set(member, &member->client_id, client->client_id) &&
           member_set(member, &member->client_host, peer.host) && member_name(member);
}

static enum error_code admit(struct client *client, const struct membership_request *request,
                             struct group *group)
{
    if (!group)
        group = roster_open(client->handler, client_ns(client), request->claim.group,
                            request->protocol_type);
    struct member *member = group ? member_create(group) : NULL;
    if (member && take_offers(member, client, request) && take_identity(member, client, request)) {
        member_park(member, client);
        group_rebalance(group);
        return NO_ERROR;
    }
    if (member)
        member_free(member);
    if (group && !group->members)
        group_free(group);
    return GROUP_MAX_SIZE_REACHED;
}

/* A follower with nothing new to say has only missed its answer. */
static enum error_code rejoin(struct client *client, const struct membership_request *request,
                              struct member *member)
{
    struct group *group = member->group;
    bool changed = !plr_bytes_equal(plr_writer_bytes(&member->protocols), request->protocols);
    if (!take_offers(member, client, request))
        return GROUP_MAX_SIZE_REACHED;
    refuse_parked(member, REBALANCE_IN_PROGRESS);
    member_park(member, client);
    if (changed || member == group->members || group->state == GROUP_JOINING)
        group_rebalance(group);
    else
        answer_join(member, plr_writer_bytes(&group->members->id));
    return NO_ERROR;
}

/* The rest of the metadata is the assignor's, and differs after any restart. */
static bool subscribes_alike(const struct member *member, plr_bytes protocols)
{
    plr_bytes protocol = plr_writer_bytes(&member->group->protocol);
    plr_bytes offered = protocols_find(protocols, protocol), old_name, new_name;
    struct listed before =
        subscription_list(protocols_find(plr_writer_bytes(&member->protocols), protocol));
    struct listed after = subscription_list(offered);
    bool alike = offered.data && before.array.left == after.array.left;
    while (alike && subscription_next(&before, &old_name) && subscription_next(&after, &new_name))
        alike = plr_bytes_equal(old_name, new_name);
    return alike;
}

/* A static member has restarted. Its new id fences the old process, and it keeps its assignment. */
static enum error_code replace(struct client *client, const struct membership_request *request,
                               struct member *member)
{
    struct group *group = member->group;
    bool seamless = group->state == GROUP_STABLE && subscribes_alike(member, request->protocols);
    if (!take_offers(member, client, request) || !take_identity(member, client, request)) {
        group_remove(member, FENCED_INSTANCE_ID);
        return GROUP_MAX_SIZE_REACHED;
    }
    refuse_parked(member, FENCED_INSTANCE_ID);
    member_park(member, client);
    if (!seamless) {
        group_rebalance(group);
        return NO_ERROR;
    }
    /* A leader is told that another leads, or it would make assignments that nobody fetches. */
    roster_store(group);
    answer_join(member, member == group->members ? plr_bytes_of("former-leader")
                                                 : plr_writer_bytes(&group->members->id));
    return NO_ERROR;
}

static enum error_code join(struct client *client, const struct membership_request *request)
{
    struct group *group = group_find(client->handler, client_ns(client), request->claim.group);
    struct member *member = NULL;
    enum error_code error = check_request(client, request);
    if (!error)
        error = check_joiner(client, request, group, &member);
    if (error)
        return error;
    if (!member)
        return admit(client, request, group);
    return (request->claim.member_id.len ? rejoin : replace)(client, request, member);
}

static plr_status serve_join(struct client *client)
{
    struct membership_request request = {0};
    PLR_TRY(client_read(client, join_fields, &request));
    plr_bytes body = client->request.body;
    size_t at = request.offers.at - INT32; /* the last field, from its count on */
    request.protocols = plr_bytes_at(body.data + at, body.len - at);

    enum error_code error = join(client, &request);
    if (error)
        put_refusal(client, error);
    return PLR_OK;
}

static bool assign(const struct client *client, struct group *group, struct array assignments)
{
    for (struct assignment assignment;
         array_next(&client->request, &assignments, assignment_fields, &assignment);) {
        struct member *member =
            group_member(group, &(struct claim){.member_id = assignment.member_id});
        if (member && !member_set(member, &member->assignment, assignment.bytes))
            return false;
    }
    return true;
}

static plr_status serve_sync(struct client *client)
{
    struct membership_request request = {0};
    PLR_TRY(client_read(client, sync_fields, &request));
    struct member *member;
    enum error_code error = group_hear_from(client, &request.claim, &member);
    if (!error && member->group->state == GROUP_JOINING)
        error = REBALANCE_IN_PROGRESS;
    if (!error && request.assignments.left > MAX_MEMBERS)
        error = INVALID_REQUEST;
    if (error) {
        put_refusal(client, error);
        return PLR_OK;
    }

    struct group *group = member->group;
    refuse_parked(member, REBALANCE_IN_PROGRESS);
    member_park(member, client);
    if (group->state == GROUP_STABLE)
        answer_sync(member);
    else if (member == group->members && assign(client, group, request.assignments))
        group_settle(group);
    else if (member == group->members)
        group_remove(member, GROUP_MAX_SIZE_REACHED);
    return PLR_OK;
}

static plr_status serve_heartbeat(struct client *client)
{
    struct claim claim = {0};
    PLR_TRY(client_read(client, heartbeat_fields, &claim));
    struct member *member;
    enum error_code error = group_hear_from(client, &claim, &member);
    put(client, INT16,
        !error && member->group->state == GROUP_JOINING ? REBALANCE_IN_PROGRESS : error);
    return PLR_OK;
}

/* An admin client names a static member by its instance id alone. */
static enum error_code leave(struct client *client, const struct claim *claim)
{
    struct member *member;
    enum error_code error = group_identify(client, claim, &member);
    if (error && (error != FENCED_INSTANCE_ID || claim->member_id.len))
        return error;
    group_remove(member, UNKNOWN_MEMBER_ID);
    return NO_ERROR;
}

static plr_status serve_leave(struct client *client)
{
    struct membership_request request = {0};
    PLR_TRY(client_read(client, leave_fields, &request));
    struct claim *claim = &request.claim;
    if (client->request.version < LEAVE_BATCHED) {
        put(client, INT16, leave(client, claim));
        return PLR_OK;
    }
    if (request.leavers.left > MAX_MEMBERS)
        return plr_fail(client->host->error, PLR_E_LIMIT, "it names more than %d members",
                        MAX_MEMBERS);

    put(client, INT16, NO_ERROR);
    put(client, INT32, request.leavers.left);
    while (array_next(&client->request, &request.leavers, leaver_fields, claim)) {
        put_string(client, claim->member_id);
        put_string(client, claim->instance_id);
        put(client, INT16, leave(client, claim));
    }
    return PLR_OK;
}

const struct api join_group_api = {
    .name = "JoinGroup",
    .max_version = 5,
    .throttle_since = 2,
    .serve = serve_join,
};

const struct api sync_group_api = {
    .name = "SyncGroup",
    .max_version = 3,
    .throttle_since = 1,
    .serve = serve_sync,
};

const struct api heartbeat_api = {
    .name = "Heartbeat",
    .max_version = 3,
    .throttle_since = 1,
    .pipelined = true,
    .serve = serve_heartbeat,
};

const struct api leave_group_api = {
    .name = "LeaveGroup",
    .max_version = 3,
    .throttle_since = 1,
    .serve = serve_leave,
};
