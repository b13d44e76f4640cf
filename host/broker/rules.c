/* The life of the broker's registry, and the rules of active plugins. */
#include "broker/rules_change.h"

#include <stdlib.h>

struct creation {
    struct broker *broker;
    const struct ns *ns;
};

struct tally {
    const char *owner;
    size_t rules;
};

struct dormancy {
    struct rule_change change;
    const char *owner;
    plr_status status;
    plr_error error;
};

plr_status rules_open(struct broker *broker, plr_error *error)
{
    struct rules *rules = calloc(1, sizeof *rules);
    broker->rules = rules;
    if (!rules)
        return plr_fail_memory(error);
    rules->registry = plr_registry_new();
    rules->pending = json_object();
    return rules->registry && rules->pending ? PLR_OK : plr_fail_memory(error);
}

void rules_close(struct broker *broker)
{
    if (!broker->rules)
        return;
    plr_registry_free(broker->rules->registry);
    json_decref(broker->rules->pending);
    free(broker->rules);
    broker->rules = NULL;
}

static plr_status load_rule(plr_rule_batch *batch, const json_t *document, plr_error *error)
{
    struct rule *rule;
    PLR_TRY(rule_from_document(document, &rule, error));
    /* The others wake when their plugin, or the settings, add them again. */
    rule->match.dormant = rule_origin(rule) != ORIGIN_COMMAND;
    return index_put(&batch->draft, batch->index, rule, error);
}

plr_status rules_load(struct broker *broker, const char *name, const json_t *document,
                      plr_error *error)
{
    if (json_flag(document, "pending")) {
        int failed = json_object_set_new(broker->rules->pending, name, json_deep_copy(document));
        return failed ? plr_fail_memory(error) : PLR_OK;
    }

    plr_rule_batch *batch = plr_registry_begin(broker->rules->registry);
    if (!batch)
        return plr_fail_memory(error);
    plr_error cause;
    plr_status status = load_rule(batch, document, &cause);
    plr_rule_batch_commit(batch);
    if (status != PLR_OK)
        return plr_fail(error, status, "cannot load the stored rule \"%s\": %s", name,
                        cause.reason);
    return PLR_OK;
}

/* The host stopped during a reload, on either side of the commit. To be safe with data, the rule
 * counts as added and then withdrawn: it stays only if it has topics. */
static plr_status recover_pending(struct broker *broker, const char *name, const json_t *document,
                                  plr_error *error)
{
    struct rule *rule;
    PLR_TRY(rule_from_document(document, &rule, error));
    rule->match.dormant = true;
    rule->tag = ORIGIN_WITHDRAWN | TAG_ADOPT;

    plr_error cause;
    plr_status status = rules_put(broker, rule, &cause);
    if (status == PLR_E_CONFLICT) /* so it was never committed */
        broker_store_meta(broker, RULE_KIND, name, NULL);
    else if (status != PLR_OK)
        return plr_fail(error, status, "%s", cause.reason);
    return PLR_OK;
}

static bool create_topics(void *context, struct rule *rule)
{
    const struct creation *creation = context;
    rule_create_topics(creation->broker, rule, creation->ns);
    return true;
}

plr_status rules_start(struct broker *broker, struct settings *settings, plr_error *error)
{
    const char *name;
    const json_t *document;
    json_object_foreach (broker->rules->pending, name, document)
        PLR_TRY(recover_pending(broker, name, document, error));
    json_decref(broker->rules->pending);
    broker->rules->pending = NULL;

    index_each(rules_index(broker), create_topics, &(struct creation){broker, NULL});
    return rules_configure(broker, settings, error);
}

void rules_namespace_created(struct ns *ns)
{
    bool started = !ns->broker->rules->pending;
    if (started)
        index_each(rules_index(ns->broker), create_topics, &(struct creation){ns->broker, ns});
}

bool rules_match(const struct broker *broker, const plr_topic_name *name, plr_rule_match *match)
{
    return plr_registry_match(broker->rules->registry, name, match);
}

plr_status rules_add(struct broker *broker, const char *owner, const plr_rule *rule,
                     plr_error *error)
{
    struct rule *added;
    PLR_TRY(rule_new(owner, rule, &added, error));
    added->tag = ORIGIN_RUN_TIME;
    return rules_put(broker, added, error);
}

plr_status rules_withdraw(struct broker *broker, const char *owner, const plr_rule *rule,
                          plr_error *error)
{
    struct rule *found;
    struct rule_change change;
    PLR_TRY(index_require(rules_index(broker), owner, rule, &found, error));
    PLR_TRY(change_begin(broker, &change, error));
    return change_finish(&change, change_withdraw(&change, found, error), error);
}

static bool make_dormant(void *context, struct rule *rule)
{
    struct dormancy *dormancy = context;
    if (rule_is_owned_by(rule, dormancy->owner))
        dormancy->status = change_put(&dormancy->change, rule_copy_dormant(rule), &dormancy->error);
    return dormancy->status == PLR_OK;
}

void rules_owner_unloaded(struct broker *broker, const char *owner)
{
    struct dormancy dormancy = {.owner = owner};
    plr_status status = change_begin(broker, &dormancy.change, &dormancy.error);
    if (status == PLR_OK) {
        index_each(rules_index(broker), make_dormant, &dormancy);
        status = change_finish(&dormancy.change, dormancy.status, &dormancy.error);
    }
    /* They are in force either way, so their data is safe. */
    if (status != PLR_OK)
        log_line(broker->logger, PLR_LOG_WARNING, owner, "its rules are not marked as dormant: %s",
                 dormancy.error.reason);
}

static bool count_rule(void *context, struct rule *rule)
{
    struct tally *tally = context;
    tally->rules += rule_is_owned_by(rule, tally->owner);
    return true;
}

size_t rules_count(const struct broker *broker, const char *owner)
{
    struct tally tally = {owner, 0};
    index_each(rules_index(broker), count_rule, &tally);
    return tally.rules;
}

plr_status rules_for_topic(const plr_topic_name *name, const plr_rule *behaviour, plr_rule *rule,
                           plr_error *error)
{
    if (!name)
        return plr_fail(error, PLR_E_INVALID, "the topic's name is missing");
    PLR_TRY(rule_widen(behaviour ? behaviour : PLR_OPTIONS(plr_rule), rule, error));
    if (rule->text.len || rule->scope.len || rule->match != PLR_MATCH_FULL_QUALITY)
        return plr_fail(error, PLR_E_INVALID,
                        "a rule for one topic takes its text, match and scope from the name");
    if (name->ns.text.len > PLR_NAME_MAX)
        return plr_fail(error, PLR_E_INVALID, "a rule's scope may have %d bytes", PLR_NAME_MAX);
    rule->text = name->base;
    rule->scope = name->ns.text;
    return PLR_OK;
}
