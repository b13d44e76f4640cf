/* Random changes and questions, put to the registry and to a list that is searched naively.
 * The alphabet is tiny, so that texts overlap all the time. */
#include "check.h"

#include <plerion/registry.h>

#include <stdio.h>
#include <stdlib.h>

enum { SEEDS = 40, BATCHES = 150, QUESTIONS = 40, RULES_MAX = 1024, TEXT_MAX = 16 };

struct model_rule {
    const char *owner, *scope;
    plr_match match;
    char text[TEXT_MAX];
    bool dormant;
};

struct model {
    size_t count;
    struct model_rule rules[RULES_MAX];
};

static const char *const owners[] = {"one", "two", "three"};
static const char *const scopes[] = {"", "t", "tt", "t/n", "t/nn", "tt/n", "t/n/n"};
enum { FIRST_NAMESPACE = 3 };

static unsigned seed;
static unsigned short random_state[3];
static size_t refusals, hits, misses;

static size_t below(size_t limit)
{
    return (size_t)nrand48(random_state) % limit;
}

static void random_text(char text[static TEXT_MAX])
{
    /* A long piece makes labels that have to be split; the last is one two-byte character. */
    static const char *const pieces[] = {"a", "b", "a", "b", "aba", "\xc3\xa9"};
    char *end = text;
    for (size_t count = 1 + below(5); count; count--)
        end = stpcpy(end, pieces[below(COUNT_OF(pieces))]);
}

static size_t scope_parts(const char *scope)
{
    return strchr(scope, '/') ? 2 : *scope != '\0';
}

static bool scope_holds(const char *outer, const char *inner)
{
    size_t len = strlen(outer);
    return !len || !strcmp(outer, inner) ||
           (scope_parts(outer) == 1 && !strncmp(outer, inner, len) && inner[len] == '/');
}

static bool fits(const struct model_rule *rule, const char *name)
{
    size_t len = strlen(rule->text), name_len = strlen(name);
    if (rule->match == PLR_MATCH_PREFIX)
        return !strncmp(name, rule->text, len);
    if (rule->match == PLR_MATCH_SUFFIX)
        return name_len >= len && !strcmp(name + name_len - len, rule->text);
    return !strcmp(name, rule->text);
}

static bool reaches(const struct model_rule *a, const struct model_rule *b)
{
    return (b->match == a->match || b->match == PLR_MATCH_FULL_QUALITY) && fits(a, b->text);
}

static bool conflict(const struct model_rule *a, const struct model_rule *b)
{
    return a->owner != b->owner && (reaches(a, b) || reaches(b, a)) &&
           (scope_holds(a->scope, b->scope) || scope_holds(b->scope, a->scope));
}

static size_t rank(const struct model_rule *rule)
{
    return 1000 * (PLR_MATCH_SUFFIX - rule->match) + 10 * strlen(rule->text) +
           scope_parts(rule->scope);
}

static struct model_rule *model_find(struct model *model, const struct model_rule *like)
{
    for (struct model_rule *rule = model->rules; rule < model->rules + model->count; rule++)
        if (rule->owner == like->owner && rule->scope == like->scope &&
            rule->match == like->match && !strcmp(rule->text, like->text))
            return rule;
    return NULL;
}

static plr_status model_add(struct model *model, const struct model_rule *rule)
{
    for (size_t i = 0; i < model->count; i++)
        if (conflict(rule, &model->rules[i]))
            return PLR_E_CONFLICT;
    struct model_rule *slot = model_find(model, rule);
    slot = slot ? slot : &model->rules[model->count++];
    *slot = *rule;
    slot->dormant = false;
    return PLR_OK;
}

static plr_status model_remove(struct model *model, const struct model_rule *rule)
{
    struct model_rule *slot = model_find(model, rule);
    if (!slot)
        return PLR_E_NOT_FOUND;
    *slot = model->rules[--model->count];
    return PLR_OK;
}

static const struct model_rule *model_match(const struct model *model, const char *ns,
                                            const char *name)
{
    const struct model_rule *best = NULL;
    for (const struct model_rule *rule = model->rules; rule < model->rules + model->count; rule++)
        if (scope_holds(rule->scope, ns) && fits(rule, name) && (!best || rank(rule) > rank(best)))
            best = rule;
    return best;
}

static void change_both(struct model *model, plr_rule_batch *batch)
{
    struct model_rule rule = {0};
    rule.owner = owners[below(COUNT_OF(owners))];
    rule.scope = scopes[below(COUNT_OF(scopes))];
    rule.match = (plr_match)below(3);
    random_text(rule.text);
    size_t kind = below(20);
    if (model->count && kind % 2 && below(4))
        rule = model->rules[below(model->count)];

    if (kind == 0) {
        assert_ok(plr_rule_batch_make_dormant(batch, rule.owner, &error));
        for (size_t i = 0; i < model->count; i++)
            model->rules[i].dormant |= model->rules[i].owner == rule.owner;
        return;
    }
    bool adds = kind > 7;
    const plr_rule *real =
        PLR_OPTIONS(plr_rule, .match = rule.match, .text = plr_bytes_of(rule.text),
                    .scope = plr_bytes_of(rule.scope));
    plr_status expected = (adds ? model_add : model_remove)(model, &rule);
    if ((adds ? plr_rule_batch_add : plr_rule_batch_remove)(batch, rule.owner, real, NULL) !=
        expected)
        fail_msg("seed %u: changing \"%s\" in \"%s\" should give %s", seed, rule.text, rule.scope,
                 plr_status_name(expected));
    refusals += expected == PLR_E_CONFLICT;
}

static void ask_both(const struct model *model, plr_registry *registry)
{
    char local[TEXT_MAX], full[4 * TEXT_MAX];
    random_text(local);
    const char *ns = scopes[FIRST_NAMESPACE + below(COUNT_OF(scopes) - FIRST_NAMESPACE)];
    snprintf(full, sizeof full, "persistent://%s/%s%s", ns, local, below(4) ? "" : "-partition-1");

    plr_topic_name name;
    plr_rule_match match = {.size = sizeof match};
    assert_ok(plr_topic_name_parse(plr_bytes_of(full), &name, &error));
    bool system = plr_registry_match(registry, &name, &match);
    const struct model_rule *rule = model_match(model, ns, local);
    bool same = rule ? system && !strcmp(match.owner, rule->owner) && match.match == rule->match &&
                           match.text_len == strlen(rule->text) && match.dormant == rule->dormant &&
                           match.scope_parts == scope_parts(rule->scope)
                     : !system;
    if (!same)
        fail_msg("seed %u: %s should match \"%s\"", seed, full, rule ? rule->text : "");
    ++*(system ? &hits : &misses);
}

static bool count_rule(void *count, const char *owner, const plr_rule *rule, bool dormant)
{
    (void)rule, (void)dormant;
    *(size_t *)count += strcmp(owner, "host") != 0;
    return true;
}

static void compare(plr_registry *registry)
{
    static struct model model, next;
    model.count = 0;
    for (int i = 0; i < BATCHES; i++) {
        next = model;
        plr_rule_batch *batch = plr_registry_begin(registry);
        for (size_t changes = 1 + below(6); changes; changes--)
            change_both(&next, batch);
        ask_both(&model, registry); /* which must not see the open batch */
        if (below(5)) {
            plr_rule_batch_commit(batch);
            model = next;
        } else {
            plr_rule_batch_discard(batch);
        }

        for (int question = 0; question < QUESTIONS; question++)
            ask_both(&model, registry);
        size_t listed = 0;
        plr_registry_each(registry, count_rule, &listed);
        assert_int_equal(listed, model.count);
    }
}

TEST(the_registry_agrees_with_a_naive_one)
{
    for (seed = 1; seed <= SEEDS; seed++) {
        memcpy(random_state, (unsigned short[]){0, 0, (unsigned short)seed}, sizeof random_state);
        plr_registry *registry = plr_registry_new();
        compare(registry);
        plr_registry_free(registry);
    }
    /* The comparison means little unless each outcome is common. */
    assert_true(refusals > 1000 && hits > 10000 && misses > 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_registry_agrees_with_a_naive_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
