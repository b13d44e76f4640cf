#include "broker/rules_json.h"

#include "names/part.h"

#include <stdio.h>
#include <stdlib.h>

enum { DOCUMENT_VERSION = 1 };

enum { KEYS_ARGS = KEYS_IDENTITY | KEYS_BEHAVIOUR | KEYS_CONSENT };

enum key_type { TEXT, NUMBER, FLAG };

struct rule_key {
    const char *name;
    enum key_type type;
    unsigned set;
};

static const struct rule_key keys[] = {
    {"text", TEXT, KEYS_IDENTITY},         {"match", TEXT, KEYS_IDENTITY},
    {"scope", TEXT, KEYS_IDENTITY},        {"clients", TEXT, KEYS_BEHAVIOUR},
    {"storage", TEXT, KEYS_BEHAVIOUR},     {"max_age_ms", NUMBER, KEYS_BEHAVIOUR},
    {"max_bytes", NUMBER, KEYS_BEHAVIOUR}, {"creation", TEXT, KEYS_BEHAVIOUR},
    {"replicated", FLAG, KEYS_BEHAVIOUR},  {"adopt", FLAG, KEYS_CONSENT},
    {"force", FLAG, KEYS_CONSENT},         {"delete_topics", FLAG, KEYS_ENDING},
    {"release_topics", FLAG, KEYS_ENDING}, {"owner", TEXT, KEYS_OWNER},
    {"origin", TEXT, KEYS_STORED},         {"pending", FLAG, KEYS_STORED},
    {"version", NUMBER, KEYS_STORED},      {NULL, TEXT, 0},
};

/* Each in the order of its enum. */
static const char *const clients_words[] = {"none", "read", "read-write", NULL};
static const char *const storage_words[] = {"whole", "compacted", "bounded", NULL};
static const char *const creation_words[] = {"on-use", "at-once", NULL};
static const char *const origin_words[] = {
    "built-in", "init", "run-time", "withdrawn", "settings", "command", NULL,
};

static const char *type_fault(enum key_type type, const json_t *value)
{
    if (type == TEXT)
        return json_is_string(value) ? NULL : "text";
    if (type == FLAG)
        return json_is_boolean(value) ? NULL : "true or false";
    return json_is_integer(value) && json_integer_value(value) >= 0 ? NULL : "0 or more";
}

plr_status rule_keys_check(const json_t *object, unsigned sets, plr_error *error)
{
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)object, name, value) {
        const struct rule_key *key = keys;
        while (key->name && strcmp(key->name, name) != 0)
            key++;
        if (!(key->set & sets))
            return plr_fail(error, PLR_E_INVALID, "unknown argument %s",
                            name_quote(plr_bytes_of(name)).text);
        const char *expected = type_fault(key->type, value);
        if (expected)
            return plr_fail(error, PLR_E_INVALID, "%s must be %s", name, expected);
    }
    return PLR_OK;
}

/* The first word is the default. */
static plr_status read_word(const json_t *object, const char *key, const char *const *words,
                            unsigned *value, plr_error *error)
{
    plr_bytes text = json_text(object, key);
    for (*value = 0; words[*value]; ++*value)
        if (!text.data || plr_bytes_equal(text, plr_bytes_of(words[*value])))
            return PLR_OK;

    char choices[96];
    for (int i = 0, len = 0; words[i]; i++)
        len += snprintf(choices + len, sizeof choices - len, "%s%s", i ? ", " : "", words[i]);
    return plr_fail(error, PLR_E_INVALID, "%s is %s, but must be one of: %s", key,
                    name_quote(text).text, choices);
}

plr_status rule_spec_from_json(const json_t *object, plr_rule *spec, plr_error *error)
{
    unsigned match, clients, storage, creation;
    PLR_TRY(read_word(object, "match", rule_match_words, &match, error));
    PLR_TRY(read_word(object, "clients", clients_words, &clients, error));
    PLR_TRY(read_word(object, "storage", storage_words, &storage, error));
    PLR_TRY(read_word(object, "creation", creation_words, &creation, error));
    *spec = (plr_rule){
        .size = sizeof *spec,
        .match = match,
        .text = json_text(object, "text"),
        .scope = json_text(object, "scope"),
        .clients = clients,
        .storage = storage,
        .max_age_ms = json_integer_value(json_object_get(object, "max_age_ms")),
        .max_bytes = json_integer_value(json_object_get(object, "max_bytes")),
        .creation = creation,
        .replicated = json_flag(object, "replicated"),
    };
    return PLR_OK;
}

static plr_status read_rule(const json_t *object, const char *owner, enum origin origin,
                            struct rule **rule, plr_error *error)
{
    plr_rule spec;
    PLR_TRY(rule_spec_from_json(object, &spec, error));
    PLR_TRY(rule_new(owner, &spec, rule, error));
    (*rule)->tag = rule_tag(origin, (struct rule_consent){.adopt = json_flag(object, "adopt"),
                                                          .force = json_flag(object, "force")});
    return PLR_OK;
}

plr_status rule_from_args(const json_t *args, enum origin origin, struct rule **rule,
                          plr_error *error)
{
    PLR_TRY(rule_keys_check(args, KEYS_ARGS, error));
    return read_rule(args, RULES_OPERATOR, origin, rule, error);
}

plr_status rule_from_document(const json_t *document, struct rule **rule, plr_error *error)
{
    if (json_integer_value(json_object_get(document, "version")) != DOCUMENT_VERSION)
        return plr_fail(error, PLR_E_UNSUPPORTED, "its format is not version %d", DOCUMENT_VERSION);
    unsigned origin;
    PLR_TRY(rule_keys_check(document, KEYS_IDENTITY | KEYS_BEHAVIOUR | KEYS_OWNER | KEYS_STORED,
                            error));
    PLR_TRY(read_word(document, "origin", origin_words, &origin, error));
    return read_rule(document, json_string_value(json_object_get(document, "owner")), origin, rule,
                     error);
}

/* Puts the value of `setting` into `args`, if it is set. */
static plr_status copy_setting(struct settings *settings, const char *setting,
                               const struct rule_key *key, json_t *args, plr_error *error)
{
    const char *text = NULL;
    settings_text(settings, setting, &text);
    if (!text)
        return PLR_OK;

    json_t *value;
    if (key->type == NUMBER) {
        int64_t number = 0;
        PLR_TRY(settings_number(settings, setting, 0, INT64_MAX, &number, error));
        value = json_integer(number);
    } else if (key->type == FLAG) {
        bool flag = false;
        PLR_TRY(settings_flag(settings, setting, &flag, error));
        value = json_boolean(flag);
    } else {
        value = json_string_nocheck(text); /* rule_new says what is wrong with it */
    }
    return json_object_set_new(args, key->name, value) ? plr_fail_memory(error) : PLR_OK;
}

static plr_status copy_group(struct settings *settings, const char *group, json_t *args,
                             plr_error *error)
{
    plr_writer setting = {0};
    plr_status status = PLR_OK;
    for (const struct rule_key *key = keys; key->set & KEYS_ARGS && status == PLR_OK; key++) {
        plr_writer_reset(&setting);
        plr_write_text(&setting, "system-topic.%s.%s", group, key->name);
        status = setting.failed ? plr_fail_memory(error)
                                : copy_setting(settings, (char *)setting.data, key, args, error);
    }
    plr_writer_free(&setting);
    return status;
}

plr_status rule_from_settings(struct settings *settings, const char *group, struct rule **rule,
                              plr_error *error)
{
    json_t *args = json_pack("{s:o}", "text", json_string_nocheck(group));
    if (!args)
        return plr_fail_memory(error);
    plr_status status = copy_group(settings, group, args, error);
    if (status == PLR_OK)
        status = rule_from_args(args, ORIGIN_SETTINGS, rule, error);
    json_decref(args);
    return status;
}

/* The keys that are both stored and shown, and one more. */
static json_t *write_rule(const struct rule *rule, const char *key, json_t *value)
{
    const plr_rule *spec = &rule->spec;
    /* clang-format off */
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:I, s:I, s:s, s:b, s:s, s:o}",
                     "owner", rule->match.owner,
                     "text", (const char *)spec->text.data,
                     "match", rule_match_words[spec->match],
                     "scope", (const char *)spec->scope.data,
                     "clients", clients_words[spec->clients],
                     "storage", storage_words[spec->storage],
                     "max_age_ms", (json_int_t)spec->max_age_ms,
                     "max_bytes", (json_int_t)spec->max_bytes,
                     "creation", creation_words[spec->creation],
                     "replicated", spec->replicated,
                     "origin", origin_words[rule_origin(rule)],
                     key, value);
    /* clang-format on */
}

json_t *rule_to_document(const struct rule *rule)
{
    return write_rule(rule, "version", json_integer(DOCUMENT_VERSION));
}

json_t *rule_to_json(const struct rule *rule)
{
    return write_rule(rule, "dormant", json_boolean(rule->match.dormant));
}

/* Only the text can hold a space, so no two rules have the same name. */
char *rule_document_name(const struct rule *rule)
{
    char *name;
    int len = asprintf(&name, "%s %s %.*s %s", rule->match.owner,
                       rule_match_words[rule->spec.match], PLR_PRINT(rule->spec.scope), rule->text);
    return len < 0 ? NULL : name;
}

plr_status rule_note(json_t *object, const struct rule *rule, json_t *value, plr_error *error)
{
    char *name = rule_document_name(rule);
    int failed = json_object_set_new(object, name, value);
    free(name);
    return failed ? plr_fail_memory(error) : PLR_OK;
}
