#include "systopics/index.h"

#include <plerion/helpers.h>

#include <stdlib.h>

/* Where the index keeps a rule. */
struct home {
    struct trie **trie;
    struct place place;
};

struct rival_search {
    const char *owner;
    const struct rule *found;
};

static struct place from_start(const struct rule *rule)
{
    return (struct place){{rule->spec.text, false}, &rule->scope};
}

static struct place from_end(const struct rule *rule)
{
    return (struct place){{rule->spec.text, true}, &rule->scope};
}

struct rule *index_get(const struct index *index, const struct rule *like)
{
    switch (like->spec.match) {
    case PLR_MATCH_PREFIX:
        return trie_get(index->prefixes, from_start(like));
    case PLR_MATCH_SUFFIX:
        return trie_get(index->suffixes, from_end(like));
    default:
        return trie_get(index->exact, from_start(like));
    }
}

plr_status index_require(const struct index *index, const char *owner, const plr_rule *given,
                         struct rule **rule, plr_error *error)
{
    plr_rule spec;
    struct rule *like;
    PLR_TRY(rule_widen(given, &spec, error));
    spec = *PLR_OPTIONS(plr_rule, .match = spec.match, .text = spec.text, .scope = spec.scope);
    PLR_TRY(rule_new(owner, &spec, &like, error));

    plr_status status = PLR_OK;
    *rule = index_get(index, like);
    if (!*rule || !rule_is_owned_by(*rule, owner))
        status = plr_fail(error, PLR_E_NOT_FOUND, "%s has no rule for %s", owner,
                          rule_describe(like).text);
    free(like);
    return status;
}

bool index_each(const struct index *index, rule_visitor visit, void *context)
{
    return trie_each(index->exact, visit, context) && trie_each(index->prefixes, visit, context) &&
           trie_each(index->suffixes, visit, context);
}

static bool stop_at_rival(void *context, struct rule *rule)
{
    struct rival_search *search = context;
    if (!rule_is_owned_by(rule, search->owner))
        search->found = rule;
    return !search->found;
}

static void search_near(struct rival_search *search, const struct trie *trie, struct place place,
                        unsigned also)
{
    if (!search->found)
        trie_each_near(trie, place, also, stop_at_rival, search);
}

/* A prefix and a suffix never conflict: any two share some name, and the prefix wins it. */
static plr_status index_check(const struct index *index, const struct rule *rule, plr_error *error)
{
    struct rival_search search = {.owner = rule->match.owner};
    switch (rule->spec.match) {
    case PLR_MATCH_PREFIX:
        search_near(&search, index->prefixes, from_start(rule), TRIE_SHORTER | TRIE_LONGER);
        search_near(&search, index->exact, from_start(rule), TRIE_LONGER);
        break;
    case PLR_MATCH_SUFFIX:
        search_near(&search, index->suffixes, from_end(rule), TRIE_SHORTER | TRIE_LONGER);
        search_near(&search, index->exact_from_end, from_end(rule), TRIE_LONGER);
        break;
    default:
        search_near(&search, index->exact, from_start(rule), 0);
        search_near(&search, index->prefixes, from_start(rule), TRIE_SHORTER);
        search_near(&search, index->suffixes, from_end(rule), TRIE_SHORTER);
    }
    if (!search.found)
        return PLR_OK;
    return plr_fail(error, PLR_E_CONFLICT, "%s conflicts with %s, a %srule of %s",
                    rule_describe(rule).text, rule_describe(search.found).text,
                    search.found->match.dormant ? "dormant " : "", search.found->match.owner);
}

/* Returns how many there are. */
static size_t find_homes(struct index *index, const struct rule *rule, struct home homes[static 2])
{
    switch (rule->spec.match) {
    case PLR_MATCH_PREFIX:
        homes[0] = (struct home){&index->prefixes, from_start(rule)};
        return 1;
    case PLR_MATCH_SUFFIX:
        homes[0] = (struct home){&index->suffixes, from_end(rule)};
        return 1;
    default:
        homes[0] = (struct home){&index->exact, from_start(rule)};
        homes[1] = (struct home){&index->exact_from_end, from_end(rule)};
        return 2;
    }
}

/* Writes `value`, which may be NULL, in every home of `like` or in none. */
static plr_status set(struct draft *draft, struct index *index, const struct rule *like,
                      struct rule *value, plr_error *error)
{
    struct home homes[2];
    struct rule **slots[2];
    size_t count = find_homes(index, like, homes);
    for (size_t i = 0; i < count; i++) {
        slots[i] = trie_open(draft, homes[i].trie, homes[i].place);
        if (!slots[i])
            return plr_fail_memory(error);
    }
    if (*slots[0])
        draft_release(draft, &(*slots[0])->block);
    for (size_t i = 0; i < count; i++) {
        *slots[i] = value;
        if (!value)
            trie_prune(draft, homes[i].trie, homes[i].place);
    }
    return PLR_OK;
}

plr_status index_put(struct draft *draft, struct index *index, struct rule *rule, plr_error *error)
{
    if (!rule)
        return plr_fail_memory(error);
    draft_take(draft, &rule->block);
    plr_status status = index_check(index, rule, error);
    if (status == PLR_OK)
        status = set(draft, index, rule, rule, error);
    if (status != PLR_OK)
        draft_release(draft, &rule->block);
    return status;
}

plr_status index_remove(struct draft *draft, struct index *index, struct rule *rule,
                        plr_error *error)
{
    return set(draft, index, rule, NULL, error);
}

static bool free_rule(void *context, struct rule *rule)
{
    (void)context;
    free(rule);
    return true;
}

void index_free(struct index *index)
{
    index_each(index, free_rule, NULL);
    trie_free(index->exact);
    trie_free(index->prefixes);
    trie_free(index->suffixes);
    trie_free(index->exact_from_end);
    free(index);
}
