/* One tree of levels, under a root for each space, that answers both questions of routing: which
 * subscriptions match a topic, and which topics match a filter. Either costs what it finds.
 *
 * A space's topics are put in only when a wildcard first asks for them. */
#ifndef MQTT_TREE_H
#define MQTT_TREE_H

#include "mqtt.h"
#include "names.h"

struct node {
    UT_hash_handle hh;        /* by `parent` and `level` together */
    struct node *prev, *next; /* among its parent's children */
    struct node *children;
    struct subscription *subscriptions; /* whose filter ends here */
    plr_topic topic;                    /* whose name ends here, if any */
    uint32_t holders;                   /* at a root: the subscriptions of durable sessions */
    bool has_topics;                    /* at a root: its topics are in the tree */
    struct node *parent;
    uint8_t level[];
};

/* A visitor's failure ends the walk. It must not change the tree. */
typedef plr_status (*tree_topic_visitor)(void *context, plr_topic topic);
typedef plr_status (*tree_node_visitor)(void *context, const struct node *node);

/* NULL if there is none. */
struct node *tree_root(struct mqtt *mqtt, plr_bytes space);

/* Finds or makes the node of a filter or a topic. NULL if out of memory. */
struct node *tree_add(struct mqtt *mqtt, const struct address *address);

/* Frees `node` and its ancestors, as far as they hold nothing. */
void tree_prune(struct mqtt *mqtt, struct node *node);
void tree_free(struct mqtt *mqtt);

/* Keep the tree's topics up to date. */
plr_status tree_add_topic(struct mqtt *mqtt, const struct address *address, plr_topic topic);
void tree_remove_topic(struct mqtt *mqtt, const struct address *address, plr_topic topic);

/* Visits the topics that match `filter`, which must be in the tree. A partitioned topic counts as
 * one, and some may have been deleted since. */
plr_status tree_each_topic(struct mqtt *mqtt, const struct address *filter,
                           tree_topic_visitor visit, void *context);

/* Visits the nodes whose filters match `topic`. */
plr_status tree_each_filter(struct mqtt *mqtt, const struct address *topic, tree_node_visitor visit,
                            void *context);

#endif
