/* Kafka's topic configs, as the host's policies. */
#ifndef KAFKA_CONFIGS_H
#define KAFKA_CONFIGS_H

#include "errands.h"

/* A name and a value. */
extern const struct field config_fields[];

/* Sets the argument "policies" of a new topic, or refuses as an errand's `prepare` does. */
enum error_code configs_to_policies(const struct client *client, struct array configs,
                                    json_t *arguments);

#endif
