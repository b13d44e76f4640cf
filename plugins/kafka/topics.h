/* Kafka's topic names in the host's terms, and the walk over a request's topics and partitions. */
#ifndef KAFKA_TOPICS_H
#define KAFKA_TOPICS_H

#include "handler.h"
#include "wire.h"

struct client;

struct full_name {
    plr_bytes bytes; /* in `space`, or the client's own spelling */
    plr_topic_name parts;
    char space[PLR_NAME_MAX + 1];
};

/* One element of a request's partitions. Each API fills the first members that it has. */
struct partition {
    int64_t index;
    int64_t offset, time, max_bytes;
    plr_bytes records, metadata;

    enum error_code error;
    plr_topic_info info; /* if there is no error */
};

struct topic_partitions {
    plr_bytes name;
    struct array partitions;
};

/* The fields of a request's topics, given those of its partitions. */
#define TOPIC_FIELDS(partition_fields)                                                             \
    {                                                                                              \
        FIELD(STRING, struct topic_partitions, name),                                              \
            FIELD(ARRAY, struct topic_partitions, partitions, .of = (partition_fields)),           \
            FIELDS_END,                                                                            \
    }

/* How far a request has got. It holds no pointers, so the request can wait, and cross a reload. */
struct walk {
    struct array topics, partitions;
    plr_topic topic;       /* the current one, as a whole */
    enum error_code error; /* of that topic */
    int64_t position;      /* what a read in flight was asked for */
};

/* What clients are told when the host refuses something on a topic. */
enum error_code topic_error(plr_status status);

/* The next three leave their reason in `host->error`. */

/* A bare name belongs to the client's namespace. */
enum error_code topic_expand(const struct client *client, plr_bytes name, struct full_name *full);

/* Whether Kafka's rules let a new topic have this name. */
enum error_code topic_check_new(const struct client *client, const struct full_name *full);

/* Finds a topic on which the client may do `action`. */
enum error_code topic_find(const struct client *client, plr_bytes name, plr_action action,
                           bool create, plr_topic *topic);

plr_status topic_describe(plr_host *host, plr_topic topic, plr_topic_info *info);

/* Fills the `info` of the partition that has `index`. */
enum error_code topic_find_partition(plr_host *host, plr_topic whole, struct partition *partition);

bool topic_may_consume(const struct client *client, plr_bytes full_name);

/* The shortest name by which the client can ask for a topic. */
plr_bytes topic_spelling(const struct client *client, const plr_topic_info *info);

void walk_begin(struct client *client, struct array topics);

/* Takes the next partition, and puts the response up to that partition's index. The caller puts
 * the rest of it. */
bool walk_next(struct client *client, const struct field *topic_fields, plr_action action,
               struct partition *partition);

#endif
