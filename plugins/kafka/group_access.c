#include "group_access.h"

#include "offsets.h"

struct findings {
    const struct client *client;
    bool allowed, denied; /* whether some topic was */
};

static void weigh(struct findings *findings, plr_bytes topic)
{
    plr_host *host = findings->client->host;
    plr_status status =
        host->access->check_topic(host, findings->client->conn, PLR_ACTION_CONSUME, topic);
    findings->allowed |= status == PLR_OK;
    findings->denied |= status != PLR_OK && status != PLR_E_INVALID;
}

static bool conclude(const struct findings *findings)
{
    const struct client *client = findings->client;
    if (findings->allowed || findings->denied)
        return !findings->denied;
    return client->host->access->check_namespace(client->host, client->conn, PLR_ACTION_CONSUME,
                                                 client_ns(client)) == PLR_OK;
}

static void weigh_subscription(struct findings *findings, plr_bytes metadata)
{
    struct listed topics = subscription_list(metadata);
    struct full_name full;
    for (plr_bytes name; !findings->denied && subscription_next(&topics, &name);)
        if (!topic_expand(findings->client, name, &full))
            weigh(findings, full.bytes);
}

bool may_offer(const struct client *client, plr_bytes protocol_type, plr_bytes protocols)
{
    struct findings findings = {.client = client};
    struct listed offers = protocols_list(protocols);
    if (plr_bytes_equal(protocol_type, plr_bytes_of(CONSUMER_PROTOCOL_TYPE)))
        for (struct protocol offer; protocols_next(&offers, &offer);)
            weigh_subscription(&findings, offer.metadata);
    return conclude(&findings);
}

bool may_act_as(const struct client *client, const struct member *member)
{
    return may_offer(client, plr_writer_bytes(&member->group->protocol_type),
                     plr_writer_bytes(&member->protocols));
}

bool may_see_members(const struct client *client, const struct group *group)
{
    const struct member *member;
    DL_FOREACH (group->members, member)
        if (!may_act_as(client, member))
            return false;
    return true;
}

static bool weigh_commit(void *context, const plr_topic_info *partition,
                         const struct commit *commit)
{
    (void)commit;
    struct findings *findings = context;
    weigh(findings, partition->name);
    return !findings->denied;
}

bool may_see_offsets(const struct client *client, plr_bytes id)
{
    struct findings findings = {.client = client};
    offsets_each(client->handler, client_ns(client), id, weigh_commit, &findings);
    return !findings.denied;
}

bool may_see_group(const struct client *client, plr_bytes id)
{
    const struct group *group = group_find(client->handler, client_ns(client), id);
    if (group && !may_see_members(client, group))
        return false;
    struct findings findings = {.client = client, .allowed = group != NULL};
    offsets_each(client->handler, client_ns(client), id, weigh_commit, &findings);
    return conclude(&findings);
}
