#include "topics.h"

#include "client.h"

enum { MAX_NEW_NAME = 249 };

enum error_code topic_error(plr_status status)
{
    switch (status) {
    case PLR_OK:
        return NO_ERROR;
    case PLR_E_INVALID:
        return INVALID_TOPIC;
    case PLR_E_NOT_FOUND:
        return UNKNOWN_TOPIC_OR_PARTITION;
    case PLR_E_EXISTS:
        return TOPIC_ALREADY_EXISTS;
    case PLR_E_UNAUTHENTICATED:
    case PLR_E_DENIED:
        return TOPIC_AUTHORIZATION_FAILED;
    case PLR_E_BUSY:
    case PLR_E_CONFLICT:
    case PLR_E_UNSUPPORTED:
    case PLR_E_LIMIT:
    case PLR_E_QUOTA:
    case PLR_E_FENCED:
    case PLR_E_TERMINATED:
        return POLICY_VIOLATION;
    default:
        return KAFKA_STORAGE_ERROR; /* which clients retry */
    }
}

static enum error_code refuse_name(const struct client *client, const char *why)
{
    return topic_error(plr_fail(client->host->error, PLR_E_INVALID, "%s", why));
}

enum error_code topic_expand(const struct client *client, plr_bytes name, struct full_name *full)
{
    const plr_host *host = client->host;
    if (name.len > PLR_NAME_MAX)
        return refuse_name(client, "the topic's name is too long");
    if (!plr_bytes_are_utf8(name))
        return refuse_name(client, "the topic's name is not UTF-8");
    bool bare = !memchr(name.data, '/', name.len);
    if (bare &&
        host->names->join(client_ns(client), name, true, full->space, host->error) != PLR_OK)
        return INVALID_TOPIC;
    full->bytes = bare ? plr_bytes_of(full->space) : name;

    if (host->names->parse_topic(full->bytes, &full->parts, host->error) != PLR_OK)
        return INVALID_TOPIC;
    if (!full->parts.persistent)
        return refuse_name(client, "a non-persistent topic has no offsets to read from");
    return NO_ERROR;
}

static bool is_legal(uint8_t c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           c == '_' || c == '-';
}

enum error_code topic_check_new(const struct client *client, const struct full_name *full)
{
    plr_bytes local = full->parts.local;
    bool legal = local.len <= MAX_NEW_NAME && !plr_bytes_start_with(plr_bytes_of(".."), local);
    for (size_t i = 0; legal && i < local.len; i++)
        legal = is_legal(local.data[i]);
    if (!legal)
        return refuse_name(client, "a new topic's name is up to 249 of A-Z, a-z, 0-9, '.', '_' and "
                                   "'-', and is not \".\" or \"..\"");
    if (full->parts.partition >= 0)
        return refuse_name(client, "a name that ends in -partition-N is kept for partitions");
    return NO_ERROR;
}

enum error_code topic_find(const struct client *client, plr_bytes name, plr_action action,
                           bool create, plr_topic *topic)
{
    plr_host *host = client->host;
    struct full_name full;
    enum error_code error = topic_expand(client, name, &full);
    if (error)
        return error;

    plr_status status = host->access->check_topic(host, client->conn, action, full.bytes);
    if (status == PLR_OK)
        status = host->topics->open(host, client->conn, full.bytes, 0, topic);
    if (status != PLR_E_NOT_FOUND || !create)
        return topic_error(status);

    error = topic_check_new(client, &full);
    if (error)
        return error;
    return topic_error(host->topics->open(host, client->conn, full.bytes, PLR_OPEN_CREATE, topic));
}

plr_status topic_describe(plr_host *host, plr_topic topic, plr_topic_info *info)
{
    info->size = sizeof *info;
    return host->topics->info(host, topic, info);
}

enum error_code topic_find_partition(plr_host *host, plr_topic whole, struct partition *partition)
{
    plr_topic topic;
    if (partition->index < 0 ||
        host->topics->partition(host, whole, (uint32_t)partition->index, &topic) != PLR_OK)
        return UNKNOWN_TOPIC_OR_PARTITION;
    return topic_error(topic_describe(host, topic, &partition->info));
}

bool topic_may_consume(const struct client *client, plr_bytes full_name)
{
    plr_host *host = client->host;
    return host->access->check_topic(host, client->conn, PLR_ACTION_CONSUME, full_name) == PLR_OK;
}

plr_bytes topic_spelling(const struct client *client, const plr_topic_info *info)
{
    if (memchr(info->local.data, '/', info->local.len))
        return info->name;
    if (plr_bytes_equal(info->ns, client_ns(client)))
        return info->local;

    plr_namespace_name ns;
    if (client->host->names->parse_namespace(info->ns, &ns, NULL) != PLR_OK || ns.cluster.len)
        return info->name;
    size_t len = info->ns.len + 1 + info->local.len;
    return plr_bytes_at(info->name.data + info->name.len - len, len);
}

void walk_begin(struct client *client, struct array topics)
{
    client->walk = (struct walk){.topics = topics};
    put(client, INT32, topics.left);
}

static bool enter_next_topic(struct client *client, const struct field *fields, plr_action action)
{
    struct walk *walk = &client->walk;
    struct topic_partitions topic;
    if (!array_next(&client->request, &walk->topics, fields, &topic))
        return false;
    walk->partitions = topic.partitions;
    walk->error = topic_find(client, topic.name, action, false, &walk->topic);
    put_string(client, topic.name);
    put(client, INT32, topic.partitions.left);
    return true;
}

bool walk_next(struct client *client, const struct field *topic_fields, plr_action action,
               struct partition *partition)
{
    const struct field *partition_fields = topic_fields[1].of;
    struct walk *walk = &client->walk;
    while (!array_next(&client->request, &walk->partitions, partition_fields, partition))
        if (!enter_next_topic(client, topic_fields, action))
            return false;
    partition->error =
        walk->error ? walk->error : topic_find_partition(client->host, walk->topic, partition);
    put(client, INT32, partition->index);
    return true;
}
