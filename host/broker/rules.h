/* The system-topic registry inside the broker: rules that are stored, and that know about topics.
 * The contracts are those of <plerion/system_topics.h>.
 *
 * Only rules_match may be called off the loop thread. A change shows at once and is stored with
 * the next write; wait for that with broker_when_durable. A plr_rule is copied, and may be of any
 * size. */
#ifndef BROKER_RULES_H
#define BROKER_RULES_H

#include "broker/catalog.h"

/* The two owners that are not plugins. No plugin may have these names. */
#define RULES_HOST "host"
#define RULES_OPERATOR "operator"

/* For the broker itself, in this order. */

plr_status rules_open(struct broker *broker, plr_error *error);
/* For each stored document of kind "rule", before any topic. Plugins' rules start dormant. */
plr_status rules_load(struct broker *broker, const char *name, const json_t *document,
                      plr_error *error);
/* Once everything is loaded. Includes rules_configure. */
plr_status rules_start(struct broker *broker, struct settings *settings, plr_error *error);
/* Creates the topics that rules want at once. */
void rules_namespace_created(struct ns *ns);
/* Also after a failed rules_open, or with none. */
void rules_close(struct broker *broker);

/* `match` may be NULL; otherwise the caller sets its size. `match->owner` is RULES_HOST for a
 * built-in rule and for a system namespace. [any thread] */
bool rules_match(const struct broker *broker, const plr_topic_name *name, plr_rule_match *match);

/* For the loader: the rules that a candidate generation adds in `init`. Call add for each, then
 * store, check and commit; or discard at any point, after a failure too. Nothing is visible
 * before the commit. */

struct rule_stage;

struct rule_consent {
    bool adopt; /* to capture existing topics that are not the owner's */
    bool force; /* to keep less of the owner's existing data */
};

/* NULL if out of memory. `owner` is copied. */
struct rule_stage *rules_stage_new(struct broker *broker, const char *owner,
                                   struct rule_consent consent);
/* Refuses what can be told already: a bad rule, a conflict, a capture. */
plr_status rules_stage_add(struct rule_stage *stage, const plr_rule *rule, plr_error *error);
/* Stores the new rules as pending. Wait for broker_when_durable before going on. */
plr_status rules_stage_store(struct rule_stage *stage, plr_error *error);
/* The last check, which also allocates all that the commit needs. After success, commit or
 * discard in the same turn of the loop; until then other changes of rules get PLR_E_BUSY. */
plr_status rules_stage_check(struct rule_stage *stage, plr_error *error);
/* Replaces the rules of the owner's previous `init`, and frees the stage. Commit an empty stage
 * too: it withdraws them. */
void rules_stage_commit(struct rule_stage *stage);
/* Frees the stage, which may be NULL. */
void rules_stage_discard(struct rule_stage *stage);

/* For the loader: an active plugin. These rules cross reloads. */

plr_status rules_add(struct broker *broker, const char *owner, const plr_rule *rule,
                     plr_error *error);
plr_status rules_withdraw(struct broker *broker, const char *owner, const plr_rule *rule,
                          plr_error *error);
/* Makes all of its rules dormant. For an unload, and not for a reload. */
void rules_owner_unloaded(struct broker *broker, const char *owner);
/* How many rules it has, dormant ones included. */
size_t rules_count(const struct broker *broker, const char *owner);

/* The rule that `add_topic` stands for. It points into `name`. */
plr_status rules_for_topic(const plr_topic_name *name, const plr_rule *behaviour, plr_rule *rule,
                           plr_error *error);

/* For the operator. In JSON a rule has these keys, of which only "text" is needed:
 *
 *     "text"
 *     "match"        "full-quality", "prefix" or "suffix"
 *     "scope"        "", a tenant or a namespace
 *     "clients"      "none", "read" or "read-write"
 *     "storage"      "whole", "compacted" or "bounded"
 *     "max_age_ms", "max_bytes"   numbers, for "bounded"
 *     "creation"     "on-use" or "at-once"
 *     "replicated"   true or false
 *
 * The first value shown is the default. Arguments with an unknown key are refused. */

/* A new array of all rules, by owner and then text; NULL if out of memory. Each also has "owner",
 * "dormant", "topics" (a count) and "origin": "built-in", "init", "run-time", "withdrawn",
 * "settings" or "command". */
json_t *rules_list(const struct broker *broker);

/* Sets `*result` to a new object: {"topic": the full name, "system": a boolean}, and for a system
 * topic also "by_namespace" and its rule's keys, as in rules_list but with no "topics". */
plr_status rules_explain(const struct broker *broker, plr_bytes topic, json_t **result,
                         plr_error *error);

/* Adds or changes a rule of RULES_OPERATOR. `args` is a rule, with "adopt" and "force" optional. */
plr_status rules_operator_add(struct broker *broker, const json_t *args, plr_error *error);

/* The next two end rules. Where those have topics, `args` needs "delete_topics" or
 * "release_topics" set to true, or they fail with PLR_E_BUSY. They set `*result` to a new object:
 * {"rules": how many ended, "topics": how many were deleted or released}. They may delete topics,
 * so must not be called from the broker's callbacks. */

/* One rule that is dormant, or that rules_operator_add made. `args` has "text", and also "match"
 * and "scope" if the text alone fits several. */
plr_status rules_operator_remove(struct broker *broker, const json_t *args, json_t **result,
                                 plr_error *error);
/* All rules of "owner", a plugin that is not loaded, and its holds on namespaces' new topics. */
plr_status rules_operator_forget(struct broker *broker, const json_t *args, json_t **result,
                                 plr_error *error);

/* Makes the groups [system-topic.NAME] the rules that come from settings, all or nothing. Their
 * keys are the arguments of rules_operator_add, and "text" defaults to NAME. Any other key under
 * "system-topic" is refused. Call it again when the settings have been reread. */
plr_status rules_configure(struct broker *broker, struct settings *settings, plr_error *error);

#endif
