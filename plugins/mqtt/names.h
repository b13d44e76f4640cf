/* MQTT topics and filters, and the host topics that they stand for.
 *
 * A space is the start of a full host name, such as "persistent://public/default/". The MQTT topic
 * "plant/line 1" in that space is the host's "persistent://public/default/plant.line%201". */
#ifndef MQTT_NAMES_H
#define MQTT_NAMES_H

#include <plerion/plugin.h>

struct address {
    plr_bytes space;
    plr_bytes topic; /* or filter */
    bool qualified;  /* the client wrote the space before the topic */
};

struct name {
    size_t len;
    uint8_t text[PLR_NAME_MAX];
};

static inline plr_bytes name_bytes(const struct name *name)
{
    return plr_bytes_at(name->text, name->len);
}

/* These take text that is known to be UTF-8. */
bool has_wildcards(plr_bytes text);
bool topic_is_valid(plr_bytes topic);
bool filter_is_valid(plr_bytes filter);

/* Takes the first level off `rest`, which becomes null after the last. */
plr_bytes level_take(plr_bytes *rest);

static inline bool level_is(plr_bytes level, char wildcard)
{
    return level.len == 1 && level.data[0] == (uint8_t)wildcard;
}

/* A filter that starts with a wildcard does not match such a topic. */
static inline bool topic_is_hidden(plr_bytes topic)
{
    return topic.len && topic.data[0] == '$';
}

/* `topic` may be a filter too: the answer is then whether `filter` matches all that it does. */
bool filter_matches(plr_bytes filter, plr_bytes topic);

bool space_is_persistent(plr_bytes space);
plr_bytes space_namespace(plr_bytes space);

/* Splits a topic or a filter as a client wrote it. PLR_E_INVALID if it starts like a space but has
 * none, or has too many levels. */
plr_status address_parse(plr_host *host, plr_bytes home, plr_bytes text, struct address *address);

/* The address of the host topic `full`, decoded into `buffer`. False if no MQTT topic has that
 * name, as for a partition. */
bool address_of(plr_host *host, plr_bytes full, struct name *buffer, struct address *address);

/* The host's name for a topic. PLR_E_INVALID if too long; PLR_E_DENIED for a system topic. */
plr_status name_of(plr_host *host, const struct address *topic, struct name *name);

/* Whether `client` may do `action` to a topic. */
plr_status address_check(plr_host *host, plr_conn client, plr_action action,
                         const struct address *topic);

/* What every topic that `filter` matches starts with. */
plr_bytes filter_prefix(plr_bytes filter);

/* PLR_E_NOT_FOUND if the namespace of `space` is missing. */
plr_status space_check_exists(plr_host *host, plr_bytes space);

/* PLR_E_DENIED unless `client` has a grant on the namespace of `space`, or on a topic in it. */
plr_status space_check_member(plr_host *host, plr_conn client, plr_bytes space);

#endif
