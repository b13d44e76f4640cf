#include "broker/rules_change.h"

#include "names/part.h"

#include <stdlib.h>

struct withdrawal {
    struct rule_change *change;
    const char *owner;
    enum origin origin;
    const json_t *kept;
    plr_status status;
    plr_error *error;
};

static size_t touched_count(const struct rule_change *change)
{
    return change->touched.len / sizeof(struct rule *);
}

static struct rule *touched(const struct rule_change *change, size_t index)
{
    return ((struct rule **)change->touched.data)[index];
}

static plr_status touch(struct rule_change *change, struct rule *rule, plr_error *error)
{
    plr_write_bytes(&change->touched, plr_bytes_at(&rule, sizeof rule));
    return change->touched.failed ? plr_fail_memory(error) : PLR_OK;
}

/* Steps through the namespaces in a rule's scope, from NULL to NULL. A NULL rule means all. */
static struct ns *next_in_scope(const struct broker *broker, const struct rule *rule,
                                const struct ns *after)
{
    struct ns *ns = after ? after->hh.next : broker->namespaces;
    if (rule && rule->match.scope_parts == 2)
        return !after && namespace_find(broker, rule->spec.scope, &ns, NULL) == PLR_OK ? ns : NULL;
    while (ns && rule && !rule_covers_namespace(rule, &ns->parts))
        ns = ns->hh.next;
    return ns;
}

static bool stored_alike(const struct rule *a, const struct rule *b)
{
    return rule_is_owned_by(a, b->match.owner) && rule_origin(a) == rule_origin(b) &&
           rule_behaves_as(a, b);
}

plr_status change_begin(struct broker *broker, struct rule_change *change, plr_error *error)
{
    if (broker->rules->changing)
        return plr_fail(error, PLR_E_BUSY, "rules cannot change while a reload is being committed");
    *change = (struct rule_change){.broker = broker,
                                   .batch = plr_registry_begin(broker->rules->registry)};
    if (!change->batch)
        return plr_fail_memory(error);
    broker->rules->changing = true;
    return PLR_OK;
}

plr_status change_put(struct rule_change *change, struct rule *rule, plr_error *error)
{
    /* Most reloads change no rule, and then need not look at any topic. */
    const struct rule *present = rule ? index_get(change->batch->index, rule) : NULL;
    if (present && stored_alike(present, rule) && present->match.dormant == rule->match.dormant) {
        free(rule);
        return PLR_OK;
    }
    PLR_TRY(index_put(&change->batch->draft, change->batch->index, rule, error));
    return touch(change, rule, error);
}

plr_status change_remove(struct rule_change *change, struct rule *rule, plr_error *error)
{
    PLR_TRY(index_remove(&change->batch->draft, change->batch->index, rule, error));
    return touch(change, rule, error);
}

plr_status change_withdraw(struct rule_change *change, const struct rule *rule, plr_error *error)
{
    struct rule *copy = rule_copy_dormant(rule);
    if (copy)
        copy->tag = ORIGIN_WITHDRAWN;
    return change_put(change, copy, error);
}

static bool withdraw_unless_kept(void *context, struct rule *rule)
{
    struct withdrawal *rest = context;
    if (rule_origin(rule) != rest->origin || !rule_is_owned_by(rule, rest->owner))
        return true;
    char *name = rule_document_name(rule);
    if (!name)
        rest->status = plr_fail_memory(rest->error);
    else if (!json_object_get(rest->kept, name))
        rest->status = change_withdraw(rest->change, rule, rest->error);
    free(name);
    return rest->status == PLR_OK;
}

plr_status change_withdraw_rest(struct rule_change *change, const char *owner, enum origin origin,
                                const json_t *kept, plr_error *error)
{
    struct withdrawal rest = {change, owner, origin, kept, PLR_OK, error};
    index_each(change->batch->index, withdraw_unless_kept, &rest);
    return rest.status;
}

static bool is_tighter(uint64_t bound, uint64_t old_bound)
{
    return bound && (!old_bound || bound < old_bound);
}

static bool keeps_less(const plr_rule *now, const plr_rule *was)
{
    return now->storage != PLR_STORAGE_WHOLE &&
           (now->storage != was->storage || is_tighter(now->max_age_ms, was->max_age_ms) ||
            is_tighter(now->max_bytes, was->max_bytes));
}

/* Whether `topic` may pass from the rule `was`, which may be NULL, to `now`. */
static plr_status check_handover(const struct topic *topic, const struct rule *was,
                                 const struct rule *now, unsigned refuse, plr_error *error)
{
    bool captures = !was || !rule_is_owned_by(was, now->match.owner);
    if (refuse & REFUSE_CAPTURE && captures && !(now->tag & TAG_ADOPT))
        return plr_fail(error, PLR_E_CONFLICT,
                        "%s would capture the existing topic %s, which belongs to %s; an operator "
                        "can allow that with --adopt",
                        rule_describe(now).text, name_quote(plr_bytes_of(topic->name)).text,
                        topic->rule ? topic->rule->owner : "clients");

    bool loses =
        was && topic->tail.entry > topic->first.entry && keeps_less(&now->spec, &was->spec);
    if (refuse & REFUSE_LOSS && loses && !(now->tag & TAG_FORCE))
        return plr_fail(error, PLR_E_CONFLICT,
                        "%s would keep less of the data in %s than is kept now; an operator can "
                        "allow that with --force",
                        rule_describe(now).text, name_quote(plr_bytes_of(topic->name)).text);
    return PLR_OK;
}

/* `only` is the one rule that was touched, or NULL if there are more. */
static plr_status check_topic(struct rule_change *change, const struct rule *only,
                              const struct topic *topic, unsigned refuse, plr_error *error)
{
    plr_topic_name name = topic_name(topic);
    if (only && !rule_covers(only, &name))
        return PLR_OK;
    const struct rule *was = index_match(rules_index(change->broker), &name);
    struct rule *now = index_match(change->batch->index, &name);
    if (now == was)
        return PLR_OK;

    if (now) {
        PLR_TRY(check_handover(topic, was, now, refuse, error));
        now->topics++;
    }
    plr_write_bytes(&change->topics, plr_bytes_at(&topic->id, sizeof topic->id));
    return change->topics.failed ? plr_fail_memory(error) : PLR_OK;
}

/* Drops `rule` if it was withdrawn and has no topics, and notes what to store of it. */
static plr_status settle(struct rule_change *change, const struct rule *rule, plr_error *error)
{
    struct rule *now = index_get(change->batch->index, rule);
    if (now && rule_origin(now) == ORIGIN_WITHDRAWN && !now->topics) {
        PLR_TRY(index_remove(&change->batch->draft, change->batch->index, now, error));
        now = NULL;
    }
    const struct rule *was = index_get(rules_index(change->broker), rule);
    if (now && was && stored_alike(now, was))
        return PLR_OK;
    return rule_note(change->writes, rule, now ? rule_to_document(now) : json_null(), error);
}

plr_status change_check(struct rule_change *change, unsigned refuse, plr_error *error)
{
    size_t count = touched_count(change);
    if (!count)
        return PLR_OK;

    const struct rule *only = count == 1 ? touched(change, 0) : NULL;
    for (const struct ns *ns = NULL; (ns = next_in_scope(change->broker, only, ns));)
        for (const struct topic *topic = ns->topics; topic; topic = topic->next)
            PLR_TRY(check_topic(change, only, topic, refuse, error));

    change->writes = json_object();
    for (size_t i = 0; i < count; i++)
        PLR_TRY(settle(change, touched(change, i), error));
    return PLR_OK;
}

struct topic *change_topic(const struct rule_change *change, size_t index)
{
    return topic_by_id(change->broker, ((const uint64_t *)change->topics.data)[index]);
}

static void create_topic(struct broker *broker, const struct rule *rule, const struct ns *ns)
{
    plr_topic_name name = {ns->parts, rule->spec.text, rule->spec.text, -1, true};
    if (index_match(rules_index(broker), &name) != rule)
        return;

    /* A name that is cut short here is still too long for topic_create. */
    char text[PLR_NAME_MAX + 2];
    plr_topic_name_format(&name, text, sizeof text);
    plr_error error;
    plr_status status = topic_create(broker, plr_bytes_of(text), 0, NULL, &error);
    if (status != PLR_OK && status != PLR_E_EXISTS)
        log_line(broker->logger, PLR_LOG_WARNING, rule->match.owner,
                 "cannot create the system topic %s: %s", text, error.reason);
}

void rule_create_topics(struct broker *broker, const struct rule *rule, const struct ns *ns)
{
    if (rule->spec.creation != PLR_CREATE_AT_ONCE || rule->match.dormant)
        return;
    if (ns)
        create_topic(broker, rule, ns);
    else
        while ((ns = next_in_scope(broker, rule, ns)))
            create_topic(broker, rule, ns);
}

static void change_end(struct rule_change *change)
{
    change->broker->rules->changing = false;
    plr_writer_free(&change->touched);
    plr_writer_free(&change->topics);
    json_decref(change->writes);
}

void change_commit(struct rule_change *change)
{
    /* The commit frees the rules that are gone, so forget those first. */
    struct rule **kept = (struct rule **)change->touched.data;
    size_t kept_count = 0;
    for (size_t i = 0; i < touched_count(change); i++)
        if (index_get(change->batch->index, touched(change, i)) == touched(change, i))
            kept[kept_count++] = touched(change, i);
    plr_rule_batch_commit(change->batch);

    const char *name;
    const json_t *document;
    json_object_foreach (change->writes, name, document)
        broker_store_meta(change->broker, RULE_KIND, name,
                          json_is_null(document) ? NULL : document);

    for (size_t i = 0; i < change_topic_count(change); i++) {
        struct topic *topic = change_topic(change, i);
        if (topic)
            topic_classify(topic);
    }
    for (size_t i = 0; i < kept_count; i++)
        rule_create_topics(change->broker, kept[i], NULL);
    change_end(change);
}

void change_discard(struct rule_change *change)
{
    plr_rule_batch_discard(change->batch);
    change_end(change);
}

plr_status change_finish(struct rule_change *change, plr_status status, plr_error *error)
{
    if (status == PLR_OK)
        status = change_check(change, REFUSE_BOTH, error);
    (status == PLR_OK ? change_commit : change_discard)(change);
    return status;
}

plr_status rules_put(struct broker *broker, struct rule *rule, plr_error *error)
{
    struct rule_change change;
    plr_status status = change_begin(broker, &change, error);
    if (status != PLR_OK) {
        free(rule);
        return status;
    }
    return change_finish(&change, change_put(&change, rule, error), error);
}
