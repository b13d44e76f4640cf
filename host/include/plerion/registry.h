/* The system-topic registry on its own, for a broker that links libplerion and keeps its own
 * topics. <plerion/system_topics.h> describes rules. It lives in memory, and knows no topics: a
 * running host also stores its rules, and refuses one that would capture a topic.
 *
 * Every call is safe from any thread. Readers never wait or allocate; writers take turns. */
#ifndef PLERION_REGISTRY_H
#define PLERION_REGISTRY_H

#include <plerion/parse.h>
#include <plerion/system_topics.h>

PLR_BEGIN_DECLS

typedef struct plr_registry plr_registry;

/* A registry with Pulsar's built-in names, owned by "host". NULL if out of memory. */
PLR_EXPORT plr_registry *plr_registry_new(void);

/* No other call may be under way, and no batch open. `registry` may be NULL. */
PLR_EXPORT void plr_registry_free(plr_registry *registry);

/* Whether `name` is a system topic; if so, fills `match`, which may be NULL. The cost is bounded
 * by the length of the name, however many rules there are. */
PLR_EXPORT bool plr_registry_match(plr_registry *registry, const plr_topic_name *name,
                                   plr_rule_match *match);

/* The arguments are borrowed until it returns. Return false to stop. */
typedef bool (*plr_rule_visitor)(void *context, const char *owner, const plr_rule *rule,
                                 bool dormant);

/* Visits the rules as they were at one moment. */
PLR_EXPORT void plr_registry_each(plr_registry *registry, plr_rule_visitor visit, void *context);

/* Adds a rule, or changes the behaviour of one that `owner` has, which is then not dormant. All
 * text is copied. An owner's name is like a tenant's, has at most PLR_OWNER_MAX bytes, and is not
 * "host". Here and below, a failure changes nothing, and `error` may be NULL.
 *
 * PLR_E_INVALID   the text is empty or is no part of a local name, or the fields disagree
 * PLR_E_CONFLICT  it overlaps a rule of another owner, which the reason names */
PLR_EXPORT plr_status plr_registry_add(plr_registry *registry, const char *owner,
                                       const plr_rule *rule, plr_error *error);

/* Removes the rule of `owner` with this text, match and scope, or fails with PLR_E_NOT_FOUND. */
PLR_EXPORT plr_status plr_registry_remove(plr_registry *registry, const char *owner,
                                          const plr_rule *rule, plr_error *error);

/* Changes that readers see all at once or not at all. */
typedef struct plr_rule_batch plr_rule_batch;

/* NULL if out of memory. Other writers wait until this thread commits or discards the batch, so
 * until then it must change the registry only through the batch. */
PLR_EXPORT plr_rule_batch *plr_registry_begin(plr_registry *registry);

/* As plr_registry_add and plr_registry_remove. The batch stays usable after a failure. */
PLR_EXPORT plr_status plr_rule_batch_add(plr_rule_batch *batch, const char *owner,
                                         const plr_rule *rule, plr_error *error);
PLR_EXPORT plr_status plr_rule_batch_remove(plr_rule_batch *batch, const char *owner,
                                            const plr_rule *rule, plr_error *error);

/* Marks every rule of `owner` as dormant. They still match, and still conflict. After
 * PLR_E_NO_MEMORY only some are marked. */
PLR_EXPORT plr_status plr_rule_batch_make_dormant(plr_rule_batch *batch, const char *owner,
                                                  plr_error *error);

/* Each ends the batch, and cannot fail. */
PLR_EXPORT void plr_rule_batch_commit(plr_rule_batch *batch);
PLR_EXPORT void plr_rule_batch_discard(plr_rule_batch *batch);

PLR_END_DECLS

#endif
