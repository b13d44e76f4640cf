/* A topic's statistics. Each call gives a new value, or NULL if out of memory. */
#ifndef ADMIN_STATS_H
#define ADMIN_STATS_H

#include "admin/operation.h"

/* Where the entries of a topic that is not partitioned begin and end. */
json_t *topic_extent(const struct topic *topic);

/* These two sum a partitioned topic's figures over its partitions. */
json_t *topic_stats(struct topic *topic, bool per_partition);
json_t *subscription_stats(struct topic *topic);

#endif
