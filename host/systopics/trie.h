/* Rules by text, and then by scope, in a radix trie that is changed by copying the path.
 * NULL is an empty trie. */
#ifndef SYSTOPICS_TRIE_H
#define SYSTOPICS_TRIE_H

#include "systopics/rule.h"

struct trie;

/* Text as a trie reads it. One trie is always read in the same direction. */
struct key {
    plr_bytes text;
    bool from_end;
};

/* Where a rule goes. */
struct place {
    struct key key;
    const struct scope *scope;
};

/* The rule with exactly this text, or with the longest text that `text` starts or ends with; of
 * those, the one whose scope holds `ns` most narrowly. */
struct rule *trie_match_whole(const struct trie *trie, plr_bytes text,
                              const plr_namespace_name *ns);
struct rule *trie_match_start(const struct trie *trie, plr_bytes text,
                              const plr_namespace_name *ns);
struct rule *trie_match_end(const struct trie *trie, plr_bytes text, const plr_namespace_name *ns);

struct rule *trie_get(const struct trie *trie, struct place place);

/* Makes the path to `place` the draft's own, and returns where to write its rule; or NULL if out
 * of memory. The pointer lasts until the trie next changes. */
struct rule **trie_open(struct draft *draft, struct trie **trie, struct place place);

/* Drops what has become empty on a path that trie_open has just opened. */
void trie_prune(struct draft *draft, struct trie **trie, struct place place);

/* Return false to stop. It may replace or remove the rule that it is given. */
typedef bool (*rule_visitor)(void *context, struct rule *rule);

enum { TRIE_SHORTER = 1, TRIE_LONGER = 2 };

/* Visits the rules whose scope overlaps that of `place`, and whose text is its text; or, as `also`
 * asks, shortens or extends it. False if it was stopped. */
bool trie_each_near(const struct trie *trie, struct place place, unsigned also, rule_visitor visit,
                    void *context);
bool trie_each(const struct trie *trie, rule_visitor visit, void *context);

/* Frees the nodes, but not the rules. */
void trie_free(struct trie *trie);

#endif
