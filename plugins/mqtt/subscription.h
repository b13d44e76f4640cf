/* A session's subscriptions, and keeping their feeds in step with the host's topics. */
#ifndef MQTT_SUBSCRIPTION_H
#define MQTT_SUBSCRIPTION_H

#include "session.h"
#include "tree.h"

/* The options byte of SUBSCRIBE. */
enum {
    OPTION_QOS = 0x03,
    OPTION_NO_LOCAL = 0x04,
    OPTION_RETAIN_AS_PUBLISHED = 0x08,
    OPTION_RETAIN_HANDLING = 0x30,
    OPTION_RETAIN_IF_NEW = 0x10,
    OPTION_RETAIN_NEVER = 0x20,
};

/* A filter as a client wrote it, and its parts. */
struct filter {
    plr_bytes text;
    plr_bytes share; /* the name of its group, or empty */
    struct address address;
};

struct subscription {
    UT_hash_handle hh;                /* by `key` */
    struct subscription *prev, *next; /* in its session */
    struct subscription *prev_at_node, *next_at_node;
    struct subscription *prev_replay, *next_replay; /* NULL unless it is owed retained messages */
    struct session *session;
    struct node *node;
    struct filter filter;

    uint8_t options;
    /* Its client could read all that the filter matches, when last asked. Only then does it gain
     * new topics while the client is away, and cannot be asked. */
    bool trusted;
    uint32_t identifier; /* or zero */
    uint64_t seen;       /* topics with a higher id were created after it */
    size_t feed_count;

    plr_writer replay; /* see retained.h */
    size_t replay_at;
    uint8_t key[]; /* its session's token, and its filter's text */
};

static inline bool subscription_is_shared(const struct subscription *subscription)
{
    return subscription->filter.share.len != 0;
}

/* Takes off any "$share/NAME/". False if what is left, or the name, is not well formed. */
bool filter_split(plr_bytes text, plr_bytes *share, plr_bytes *rest);
plr_status filter_parse(const struct session *session, plr_bytes text, struct filter *filter);

struct subscription *subscription_find(const struct session *session, plr_bytes text);

/* Makes one that the session does not have yet, in memory alone and with no feeds. */
plr_status subscription_new(struct session *session, plr_bytes text, struct subscription **made);

/* Frees the memory of one that no feed refers to, calling no service. */
void subscription_free(struct subscription *subscription);

/* Frees them all, when the plugin is destroyed. */
void subscriptions_free(struct mqtt *mqtt);

/* Stores one that its client has just made or changed, and opens its feeds. PLR_E_DENIED if the
 * client may read nothing that it matches. End it after any failure. */
plr_status subscription_start(struct subscription *subscription);

/* Asks again what an online session's subscription may read, and opens the feeds that it lacks. */
plr_status subscription_refresh(struct subscription *subscription);

/* The same, if its client has gained or lost the right to all that it matches. */
plr_status subscription_review(struct subscription *subscription);

/* Deletes it, with the feeds and host subscriptions that no other needs. */
void subscription_end(struct subscription *subscription);

/* Asks the host to keep new topics of `ns` whole while the plugin is away, if any session would
 * want them, and otherwise not to. */
plr_status subscriptions_hold_topics(struct mqtt *mqtt, plr_bytes ns);

#endif
