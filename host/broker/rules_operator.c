/* What an operator does with rules: look at them, add them, and end them. */
#include "broker/rules_change.h"

#include "names/part.h"

#include <stdlib.h>

/* The rules that pass some tests. A NULL or null field passes all. */
struct selection {
    const char *owner;
    plr_bytes text, scope;
    const plr_match *match;
    plr_writer found; /* an array of `struct rule *` */
};

struct configuration {
    struct rule_change change;
    struct settings *settings;
    json_t *groups; /* by the document name of their rule */
    plr_error *error;
};

static bool select_rule(void *context, struct rule *rule)
{
    struct selection *wanted = context;
    if ((!wanted->owner || rule_is_owned_by(rule, wanted->owner)) &&
        (!wanted->text.data || plr_bytes_equal(wanted->text, rule->spec.text)) &&
        (!wanted->scope.data || plr_bytes_equal(wanted->scope, rule->spec.scope)) &&
        (!wanted->match || *wanted->match == rule->spec.match))
        plr_write_bytes(&wanted->found, plr_bytes_at(&rule, sizeof rule));
    return !wanted->found.failed;
}

/* On success the caller frees `*rules`. */
static plr_status select_rules(const struct broker *broker, struct selection wanted,
                               struct rule ***rules, size_t *count, plr_error *error)
{
    if (!index_each(rules_index(broker), select_rule, &wanted)) {
        plr_writer_free(&wanted.found);
        return plr_fail_memory(error);
    }
    *rules = (struct rule **)wanted.found.data;
    *count = wanted.found.len / sizeof **rules;
    return PLR_OK;
}

static int compare_rules(const void *left, const void *right)
{
    const struct rule *a = *(struct rule *const *)left, *b = *(struct rule *const *)right;
    int order = strcmp(a->match.owner, b->match.owner);
    if (!order)
        order = strcmp(a->text, b->text);
    if (!order)
        order = strcmp((const char *)a->spec.scope.data, (const char *)b->spec.scope.data);
    return order ? order : (int)a->spec.match - (int)b->spec.match;
}

/* A partitioned topic counts as one. */
static void count_topics(const struct broker *broker, struct rule **rules, size_t count)
{
    for (size_t i = 0; i < count; i++)
        rules[i]->topics = 0;
    for (const struct topic *topic = broker->topics; topic; topic = topic->hh.next) {
        if (!topic->rule || topic->parent)
            continue;
        plr_topic_name name = topic_name(topic);
        struct rule *rule = index_match(rules_index(broker), &name);
        if (rule)
            rule->topics++;
    }
}

/* Takes `object` and `value`, either of which may be NULL; NULL if out of memory. */
static json_t *with(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *rules_list(const struct broker *broker)
{
    struct rule **rules;
    size_t count;
    if (select_rules(broker, (struct selection){0}, &rules, &count, NULL) != PLR_OK)
        return NULL;
    qsort(rules, count, sizeof *rules, compare_rules);
    count_topics(broker, rules, count);

    json_t *list = json_array();
    for (size_t i = 0; list && i < count; i++) {
        json_t *topics = json_integer((json_int_t)rules[i]->topics);
        if (json_array_append_new(list, with(rule_to_json(rules[i]), "topics", topics))) {
            json_decref(list);
            list = NULL;
        }
    }
    free(rules);
    return list;
}

/* Shown as the empty prefix, in that namespace. */
static json_t *system_namespace_to_json(const plr_namespace_name *ns)
{
    struct rule rule = {
        .match.owner = RULES_HOST,
        .spec = {.match = PLR_MATCH_PREFIX, .text = plr_bytes_of(""), .scope = ns->text},
    };
    return rule_to_json(&rule);
}

plr_status rules_explain(const struct broker *broker, plr_bytes topic, json_t **result,
                         plr_error *error)
{
    plr_topic_name name;
    char full[PLR_NAME_MAX + 1];
    PLR_TRY(plr_topic_name_parse(topic, &name, error));
    PLR_TRY(topic_name_check(&name, error));
    plr_topic_name_format(&name, full, sizeof full);

    const struct rule *rule = index_match(rules_index(broker), &name);
    bool system = rule || namespace_is_system(&name.ns);
    *result = json_pack("{s:s, s:b}", "topic", full, "system", system);
    if (system) {
        json_t *details = rule ? rule_to_json(rule) : system_namespace_to_json(&name.ns);
        if (json_object_update_new(*result, with(details, "by_namespace", json_boolean(!rule)))) {
            json_decref(*result);
            *result = NULL;
        }
    }
    return *result ? PLR_OK : plr_fail_memory(error);
}

static plr_status refuse_settings_rule(const struct rule *rule, plr_error *error)
{
    return plr_fail(error, PLR_E_CONFLICT, "%s comes from the settings; change it there",
                    rule_describe(rule).text);
}

plr_status rules_operator_add(struct broker *broker, const json_t *args, plr_error *error)
{
    struct rule *rule;
    PLR_TRY(rule_from_args(args, ORIGIN_COMMAND, &rule, error));
    const struct rule *present = index_get(rules_index(broker), rule);
    if (present && rule_origin(present) == ORIGIN_SETTINGS) {
        free(rule);
        return refuse_settings_rule(present, error);
    }
    return rules_put(broker, rule, error);
}

/* Deletes the topics that lose their rule, or leaves the commit to release them. Adds to `*count`.
 */
static plr_status part_with_topics(struct rule_change *change, const json_t *args, size_t *count,
                                   plr_error *error)
{
    bool deleting = json_flag(args, "delete_topics"), releasing = json_flag(args, "release_topics");
    if (deleting && releasing)
        return plr_fail(error, PLR_E_INVALID, "topics cannot be both deleted and released");

    for (size_t i = 0; i < change_topic_count(change); i++) {
        struct topic *topic = change_topic(change, i);
        if (!topic || topic->parent)
            continue;
        if (!deleting && !releasing)
            return plr_fail(error, PLR_E_BUSY,
                            "topics would lose their rule, such as %s; choose --delete-topics or "
                            "--release-topics",
                            name_quote(plr_bytes_of(topic->name)).text);
        if (deleting)
            PLR_TRY(topic_delete(topic, true, error));
        ++*count;
    }
    return PLR_OK;
}

static plr_status prepare_ending(struct rule_change *change, struct rule **rules, size_t count,
                                 const json_t *args, json_t **result, plr_error *error)
{
    for (size_t i = 0; i < count; i++)
        PLR_TRY(change_remove(change, rules[i], error));
    PLR_TRY(change_check(change, 0, error));

    /* Allocated first, so that nothing fails once topics are deleted. */
    json_t *counts = json_pack("{s:I, s:i}", "rules", (json_int_t)count, "topics", 0);
    if (!counts)
        return plr_fail_memory(error);
    size_t topics = 0;
    plr_status status = part_with_topics(change, args, &topics, error);
    if (status != PLR_OK) {
        json_decref(counts);
        return status;
    }
    json_integer_set(json_object_get(counts, "topics"), (json_int_t)topics);
    *result = counts;
    return PLR_OK;
}

static plr_status end_rules(struct broker *broker, struct rule **rules, size_t count,
                            const json_t *args, json_t **result, plr_error *error)
{
    struct rule_change change;
    PLR_TRY(change_begin(broker, &change, error));
    plr_status status = prepare_ending(&change, rules, count, args, result, error);
    (status == PLR_OK ? change_commit : change_discard)(&change);
    return status;
}

static plr_status check_removable(plr_bytes text, struct rule **rules, size_t count,
                                  plr_error *error)
{
    if (!count)
        return plr_fail(error, PLR_E_NOT_FOUND, "there is no such rule for %s",
                        name_quote(text).text);
    if (count > 1)
        return plr_fail(error, PLR_E_INVALID,
                        "%zu rules have the text %s; choose one with --match and --scope", count,
                        name_quote(text).text);

    const struct rule *rule = rules[0];
    if (rule->match.dormant || rule_origin(rule) == ORIGIN_COMMAND)
        return PLR_OK;
    if (rule_origin(rule) == ORIGIN_BUILT_IN)
        return plr_fail(error, PLR_E_DENIED, "%s is built in", rule_describe(rule).text);
    if (rule_origin(rule) == ORIGIN_SETTINGS)
        return refuse_settings_rule(rule, error);
    return plr_fail(error, PLR_E_BUSY, "%s is in use by the plugin %s; unload that first",
                    rule_describe(rule).text, rule->match.owner);
}

plr_status rules_operator_remove(struct broker *broker, const json_t *args, json_t **result,
                                 plr_error *error)
{
    plr_rule spec;
    PLR_TRY(rule_keys_check(args, KEYS_IDENTITY | KEYS_ENDING, error));
    PLR_TRY(rule_spec_from_json(args, &spec, error));
    if (!spec.text.len)
        return plr_fail(error, PLR_E_INVALID, "the rule's text is missing");

    struct selection wanted = {.text = spec.text, .scope = spec.scope};
    if (json_object_get(args, "match"))
        wanted.match = &spec.match;
    struct rule **rules;
    size_t count;
    PLR_TRY(select_rules(broker, wanted, &rules, &count, error));
    plr_status status = check_removable(spec.text, rules, count, error);
    if (status == PLR_OK)
        status = end_rules(broker, rules, count, args, result, error);
    free(rules);
    return status;
}

static bool holds_a_namespace(const struct broker *broker, const char *owner)
{
    const struct ns *ns = broker->namespaces;
    while (ns && !json_object_get(ns->holders, owner))
        ns = ns->hh.next;
    return ns != NULL;
}

static plr_status check_forgettable(const struct broker *broker, const char *owner,
                                    plr_error *error)
{
    if (strcmp(owner, RULES_HOST) == 0 || strcmp(owner, RULES_OPERATOR) == 0)
        return plr_fail(error, PLR_E_DENIED, "only a plugin can be forgotten, and %s is not one",
                        owner);
    if (broker->hooks.is_loaded && broker->hooks.is_loaded(broker->hooks.context, owner))
        return plr_fail(error, PLR_E_BUSY, "the plugin %s is loaded; unload it first", owner);
    if (!rules_count(broker, owner) && !holds_a_namespace(broker, owner))
        return plr_fail(error, PLR_E_NOT_FOUND, "nothing is kept for a plugin named %s", owner);
    return PLR_OK;
}

static plr_status release_holds(struct broker *broker, const char *owner, plr_error *error)
{
    for (struct ns *ns = broker->namespaces; ns; ns = ns->hh.next)
        if (json_object_get(ns->holders, owner))
            PLR_TRY(namespace_hold_new_topics(ns, owner, false, error));
    return PLR_OK;
}

plr_status rules_operator_forget(struct broker *broker, const json_t *args, json_t **result,
                                 plr_error *error)
{
    PLR_TRY(rule_keys_check(args, KEYS_OWNER | KEYS_ENDING, error));
    PLR_TRY(name_part_check(json_text(args, "owner"), "owner", error));
    const char *owner = json_string_value(json_object_get(args, "owner"));
    PLR_TRY(check_forgettable(broker, owner, error));

    struct rule **rules;
    size_t count;
    PLR_TRY(select_rules(broker, (struct selection){.owner = owner}, &rules, &count, error));
    json_t *counts = NULL;
    plr_status status = end_rules(broker, rules, count, args, &counts, error);
    free(rules);
    if (status == PLR_OK)
        status = release_holds(broker, owner, error);
    if (status == PLR_OK)
        *result = counts;
    else
        json_decref(counts);
    return status;
}

static plr_status put_group(struct configuration *config, const char *group, plr_error *error)
{
    struct rule *rule;
    PLR_TRY(rule_from_settings(config->settings, group, &rule, error));
    size_t before = json_object_size(config->groups);
    plr_status status = rule_note(config->groups, rule, json_true(), error);
    if (status == PLR_OK && json_object_size(config->groups) == before)
        status =
            plr_fail(error, PLR_E_INVALID, "an earlier group has the same text, match and scope");
    if (status == PLR_OK)
        return change_put(&config->change, rule, error);
    free(rule);
    return status;
}

static plr_status visit_group(void *context, const char *group)
{
    struct configuration *config = context;
    plr_error cause;
    plr_status status = put_group(config, group, &cause);
    if (status != PLR_OK)
        plr_fail(config->error, status, "[system-topic.%s]: %s", group, cause.reason);
    return status;
}

static plr_status put_groups(struct configuration *config, plr_error *error)
{
    plr_status status = settings_each_group(config->settings, "system-topic", visit_group, config);
    if (status != PLR_OK)
        return status == PLR_E_NO_MEMORY ? plr_fail_memory(error) : status;
    PLR_TRY(settings_check_read(config->settings, "system-topic", error));
    return change_withdraw_rest(&config->change, RULES_OPERATOR, ORIGIN_SETTINGS, config->groups,
                                error);
}

plr_status rules_configure(struct broker *broker, struct settings *settings, plr_error *error)
{
    struct configuration config = {.settings = settings, .error = error};
    PLR_TRY(change_begin(broker, &config.change, error));
    config.groups = json_object();
    plr_status status = config.groups ? put_groups(&config, error) : plr_fail_memory(error);
    json_decref(config.groups);
    return change_finish(&config.change, status, error);
}
