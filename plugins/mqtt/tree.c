/* Most lookups here miss, and a filter of 2^20 bits spares them the walk along a chain. It changes
 * the layout of a table, so no other file may look into that of the nodes. */
#define HASH_BLOOM 20

#include "tree.h"

struct walk {
    struct mqtt *mqtt;
    tree_topic_visitor visit_topic;
    tree_node_visitor visit_node;
    void *context;
};

struct listing {
    struct mqtt *mqtt;
    plr_status status;
};

static plr_bytes level_of(const struct node *node)
{
    return plr_bytes_at(node->level, node->hh.keylen - sizeof node->parent);
}

static struct node *find_child(struct mqtt *mqtt, struct node *parent, plr_bytes level)
{
    struct {
        struct node *parent;
        uint8_t level[PLR_NAME_MAX];
    } key;
    if (level.len > sizeof key.level)
        return NULL;
    key.parent = parent;
    memcpy(key.level, level.data, level.len);

    struct node *node;
    HASH_FIND(hh, mqtt->nodes, &key, sizeof parent + level.len, node);
    return node;
}

static struct node *add_child(struct mqtt *mqtt, struct node *parent, plr_bytes level)
{
    struct node *node = calloc(1, sizeof *node + level.len);
    if (!node)
        return NULL;
    node->parent = parent;
    memcpy(node->level, level.data, level.len);
    HASH_ADD_KEYPTR(hh, mqtt->nodes, (uint8_t *)node + offsetof(struct node, parent),
                    sizeof parent + level.len, node);
    if (!HASH_ADDED(node)) {
        free(node);
        return NULL;
    }
    if (parent)
        DL_APPEND(parent->children, node);
    return node;
}

struct node *tree_root(struct mqtt *mqtt, plr_bytes space)
{
    return find_child(mqtt, NULL, space);
}

struct node *tree_add(struct mqtt *mqtt, const struct address *address)
{
    struct node *parent = NULL;
    for (plr_bytes level = address->space, rest = address->topic;; level = level_take(&rest)) {
        struct node *node = find_child(mqtt, parent, level);
        if (!node)
            node = add_child(mqtt, parent, level);
        if (!node)
            tree_prune(mqtt, parent);
        if (!node || !rest.data)
            return node;
        parent = node;
    }
}

void tree_prune(struct mqtt *mqtt, struct node *node)
{
    while (node && !node->children && !node->subscriptions && !node->topic.id) {
        struct node *parent = node->parent;
        if (parent)
            DL_DELETE(parent->children, node);
        HASH_DELETE(hh, mqtt->nodes, node);
        free(node);
        node = parent;
    }
}

void tree_free(struct mqtt *mqtt)
{
    HASH_RELEASE(mqtt->nodes, free);
}

plr_status tree_add_topic(struct mqtt *mqtt, const struct address *address, plr_topic topic)
{
    struct node *root = tree_root(mqtt, address->space);
    if (!root || !root->has_topics)
        return PLR_OK;
    struct node *node = tree_add(mqtt, address);
    if (!node) {
        root->has_topics = false;
        return plr_fail_memory(mqtt->host->error);
    }
    node->topic = topic;
    return PLR_OK;
}

void tree_remove_topic(struct mqtt *mqtt, const struct address *address, plr_topic topic)
{
    struct node *node = tree_root(mqtt, address->space);
    for (plr_bytes rest = address->topic; node && rest.data;)
        node = find_child(mqtt, node, level_take(&rest));
    if (node && node->topic.id == topic.id) {
        node->topic.id = 0;
        tree_prune(mqtt, node);
    }
}

static bool add_listed(void *context, const plr_topic_info *topic)
{
    struct listing *listing = context;
    struct name buffer;
    struct address address;
    if (address_of(listing->mqtt->host, topic->name, &buffer, &address))
        listing->status = tree_add_topic(listing->mqtt, &address, topic->topic);
    return listing->status == PLR_OK;
}

/* A missing namespace has no topics, and any that it gains are announced. */
static plr_status list_topics(struct mqtt *mqtt, struct node *root)
{
    plr_host *host = mqtt->host;
    struct listing listing = {mqtt, PLR_OK};
    root->has_topics = true;
    host->topics->each(host, PLR_SELF, space_namespace(level_of(root)), 0, add_listed, &listing);
    return listing.status;
}

static plr_status walk_topics(const struct walk *walk, struct node *node, plr_bytes filter)
{
    walk->mqtt->nodes_searched++;
    plr_bytes rest = filter;
    plr_bytes level = filter.data ? level_take(&rest) : filter;
    bool takes_all = level_is(level, '#');
    if ((takes_all || !filter.data) && node->topic.id)
        PLR_TRY(walk->visit_topic(walk->context, node->topic));
    if (!filter.data)
        return PLR_OK;

    struct node *child;
    if (!takes_all && !level_is(level, '+')) {
        child = find_child(walk->mqtt, node, level);
        return child ? walk_topics(walk, child, rest) : PLR_OK;
    }
    DL_FOREACH (node->children, child)
        if (node->parent || !topic_is_hidden(level_of(child)))
            PLR_TRY(walk_topics(walk, child, takes_all ? filter : rest));
    return PLR_OK;
}

plr_status tree_each_topic(struct mqtt *mqtt, const struct address *filter,
                           tree_topic_visitor visit, void *context)
{
    plr_host *host = mqtt->host;
    if (!has_wildcards(filter->topic)) {
        struct name name;
        plr_topic topic;
        bool exists = name_of(host, filter, &name) == PLR_OK &&
                      host->topics->open(host, PLR_SELF, name_bytes(&name), 0, &topic) == PLR_OK;
        return exists ? visit(context, topic) : PLR_OK;
    }

    struct node *root = tree_root(mqtt, filter->space);
    if (!root->has_topics)
        PLR_TRY(list_topics(mqtt, root));
    return walk_topics(&(struct walk){mqtt, .visit_topic = visit, .context = context}, root,
                       filter->topic);
}

static plr_status walk_filters(const struct walk *walk, struct node *node, plr_bytes topic)
{
    if (!node)
        return PLR_OK;
    bool open_to_wildcards = node->parent || !topic_is_hidden(topic);
    struct node *all = open_to_wildcards ? find_child(walk->mqtt, node, plr_bytes_of("#")) : NULL;
    if (all)
        PLR_TRY(walk->visit_node(walk->context, all));
    if (!topic.data)
        return walk->visit_node(walk->context, node);

    plr_bytes level = level_take(&topic);
    if (open_to_wildcards)
        PLR_TRY(walk_filters(walk, find_child(walk->mqtt, node, plr_bytes_of("+")), topic));
    return walk_filters(walk, find_child(walk->mqtt, node, level), topic);
}

plr_status tree_each_filter(struct mqtt *mqtt, const struct address *topic, tree_node_visitor visit,
                            void *context)
{
    return walk_filters(&(struct walk){mqtt, .visit_node = visit, .context = context},
                        tree_root(mqtt, topic->space), topic->topic);
}
