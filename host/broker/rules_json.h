/* Rules as JSON: for the operator, and in the store. rules.h lists the keys. */
#ifndef BROKER_RULES_JSON_H
#define BROKER_RULES_JSON_H

#include "broker/rules.h"
#include "systopics/rule.h"

/* The kind of the stored documents. */
#define RULE_KIND "rule"

/* How a rule came to be, which decides what can end it. */
enum origin {
    ORIGIN_BUILT_IN,
    ORIGIN_INIT,
    ORIGIN_RUN_TIME,
    ORIGIN_WITHDRAWN, /* by its owner, while it had topics */
    ORIGIN_SETTINGS,
    ORIGIN_COMMAND,
};

/* A rule's `tag` is its origin, and the consent with which it was added. */
enum { TAG_ORIGIN = 0xff, TAG_ADOPT = 0x100, TAG_FORCE = 0x200 };

static inline uint32_t rule_tag(enum origin origin, struct rule_consent consent)
{
    return origin | (consent.adopt ? TAG_ADOPT : 0) | (consent.force ? TAG_FORCE : 0);
}

static inline enum origin rule_origin(const struct rule *rule)
{
    return rule->tag & TAG_ORIGIN;
}

/* Sets of keys. */
enum {
    KEYS_IDENTITY = 1 << 0,  /* text, match, scope */
    KEYS_BEHAVIOUR = 1 << 1, /* the rest of a rule */
    KEYS_CONSENT = 1 << 2,   /* adopt, force */
    KEYS_ENDING = 1 << 3,    /* delete_topics, release_topics */
    KEYS_OWNER = 1 << 4,
    KEYS_STORED = 1 << 5,
};

/* Refuses a key that is in none of `sets`, and a value of the wrong type. */
plr_status rule_keys_check(const json_t *object, unsigned sets, plr_error *error);

static inline bool json_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* Null bytes if it is not there. */
static inline plr_bytes json_text(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return plr_bytes_at(json_string_value(value), json_string_length(value));
}

/* From an object that passed rule_keys_check, which `spec` points into. */
plr_status rule_spec_from_json(const json_t *object, plr_rule *spec, plr_error *error);

/* These three make a rule for the caller to free. */
plr_status rule_from_args(const json_t *args, enum origin origin, struct rule **rule,
                          plr_error *error);
/* `group` is the NAME of [system-topic.NAME]. */
plr_status rule_from_settings(struct settings *settings, const char *group, struct rule **rule,
                              plr_error *error);
plr_status rule_from_document(const json_t *document, struct rule **rule, plr_error *error);

/* Sets `value`, which it takes, under the rule's document name in `object`. NULL for either stands
 * for a failed allocation. */
plr_status rule_note(json_t *object, const struct rule *rule, json_t *value, plr_error *error);

/* Each of these is NULL if out of memory. */

/* What is stored. */
json_t *rule_to_document(const struct rule *rule);
/* The name to store it under, for the caller to free. */
char *rule_document_name(const struct rule *rule);
/* What is shown. */
json_t *rule_to_json(const struct rule *rule);

#endif
