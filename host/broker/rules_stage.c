/* The rules of a candidate generation, from its `init` to the commit. */
#include "broker/rules_change.h"

#include <stdlib.h>

struct rule_stage {
    struct broker *broker;
    uint32_t tag;
    json_t *documents; /* by name */
    bool checked;
    struct rule_change change; /* open if `checked` */
    char owner[];
};

struct rule_stage *rules_stage_new(struct broker *broker, const char *owner,
                                   struct rule_consent consent)
{
    size_t owner_size = strlen(owner) + 1;
    struct rule_stage *stage = calloc(1, sizeof *stage + owner_size);
    json_t *documents = json_object();
    if (!stage || !documents) {
        free(stage);
        json_decref(documents);
        return NULL;
    }
    stage->broker = broker;
    stage->tag = rule_tag(ORIGIN_INIT, consent);
    stage->documents = documents;
    memcpy(stage->owner, owner, owner_size);
    return stage;
}

/* Loss is left to the last check, because a rule staged later may take the topic back. */
static plr_status try_out(struct broker *broker, const struct rule *rule, plr_error *error)
{
    struct rule_change change;
    PLR_TRY(change_begin(broker, &change, error));
    plr_status status = change_put(&change, rule_copy(rule), error);
    if (status == PLR_OK)
        status = change_check(&change, REFUSE_CAPTURE, error);
    change_discard(&change);
    return status;
}

plr_status rules_stage_add(struct rule_stage *stage, const plr_rule *rule, plr_error *error)
{
    struct rule *staged;
    PLR_TRY(rule_new(stage->owner, rule, &staged, error));
    staged->tag = stage->tag;
    plr_status status = try_out(stage->broker, staged, error);
    if (status == PLR_OK)
        status = rule_note(stage->documents, staged, rule_to_document(staged), error);
    free(staged);
    return status;
}

/* Whether the rule is in force already, and so has a stored document of its own. */
static bool is_in_force(const struct rule_stage *stage, const json_t *document)
{
    plr_rule spec;
    struct rule *rule;
    return rule_spec_from_json(document, &spec, NULL) == PLR_OK &&
           index_require(rules_index(stage->broker), stage->owner, &spec, &rule, NULL) !=
               PLR_E_NOT_FOUND;
}

plr_status rules_stage_store(struct rule_stage *stage, plr_error *error)
{
    const char *name;
    json_t *document;
    json_object_foreach (stage->documents, name, document) {
        if (is_in_force(stage, document))
            continue;
        if (json_object_set_new(document, "pending", json_true()))
            return plr_fail_memory(error);
        broker_store_meta(stage->broker, RULE_KIND, name, document);
    }
    return PLR_OK;
}

static plr_status prepare(struct rule_stage *stage, plr_error *error)
{
    const char *name;
    const json_t *document;
    json_object_foreach (stage->documents, name, document) {
        struct rule *rule;
        PLR_TRY(rule_from_document(document, &rule, error));
        rule->tag = stage->tag;
        PLR_TRY(change_put(&stage->change, rule, error));
    }
    PLR_TRY(
        change_withdraw_rest(&stage->change, stage->owner, ORIGIN_INIT, stage->documents, error));
    return change_check(&stage->change, REFUSE_BOTH, error);
}

plr_status rules_stage_check(struct rule_stage *stage, plr_error *error)
{
    PLR_TRY(change_begin(stage->broker, &stage->change, error));
    plr_status status = prepare(stage, error);
    stage->checked = status == PLR_OK;
    if (!stage->checked)
        change_discard(&stage->change);
    return status;
}

static void stage_free(struct rule_stage *stage)
{
    json_decref(stage->documents);
    free(stage);
}

void rules_stage_commit(struct rule_stage *stage)
{
    change_commit(&stage->change);
    stage_free(stage);
}

void rules_stage_discard(struct rule_stage *stage)
{
    if (!stage)
        return;
    if (stage->checked)
        change_discard(&stage->change);

    const char *name;
    const json_t *document;
    json_object_foreach (stage->documents, name, document)
        if (json_flag(document, "pending") && !is_in_force(stage, document))
            broker_store_meta(stage->broker, RULE_KIND, name, NULL);
    stage_free(stage);
}
