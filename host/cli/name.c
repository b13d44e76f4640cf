/* `plerion name`: takes topic names apart, with no host. */
#include "cli/print.h"

#include <plerion/registry.h>

#include <stdlib.h>

static json_t *part(plr_bytes text)
{
    return json_stringn(text.len ? (const char *)text.data : "", text.len);
}

static json_t *in_full(plr_topic_name name, plr_bytes local)
{
    name.local = local;
    size_t size = plr_topic_name_format(&name, NULL, 0) + 1;
    char *text = malloc(size);
    if (!text)
        return NULL;
    plr_topic_name_format(&name, text, size);
    json_t *string = json_string(text);
    free(text);
    return string;
}

static json_t *describe(const plr_topic_name *name, plr_registry *registry)
{
    return json_pack("{so ss so so so so si so sb}", "canonical", in_full(*name, name->local),
                     "domain", name->persistent ? "persistent" : "non-persistent", "tenant",
                     part(name->ns.tenant), "cluster", part(name->ns.cluster), "namespace",
                     part(name->ns.local), "local", part(name->local), "partition", name->partition,
                     "partitioned_topic", in_full(*name, name->base), "is_system",
                     plr_registry_match(registry, name, NULL));
}

static json_t *examine(const char *input, plr_registry *registry)
{
    plr_topic_name name;
    plr_error refusal;
    bool valid = plr_topic_name_parse(plr_bytes_of(input), &name, &refusal) == PLR_OK;
    json_t *row = json_pack("{so sb}", "input", text_or_null(input), "valid", valid);
    object_extend(&row,
                  valid ? describe(&name, registry) : json_pack("{ss}", "reason", refusal.reason));
    return row;
}

static plr_status print_rows(const struct invocation *invocation, json_t *rows, plr_error *error)
{
    plr_status status = PLR_OK;
    size_t index, shown = 0;
    json_t *row;
    json_array_foreach (rows, index, row) {
        if (!argument_flag(row, "valid")) {
            print_failure(argument_text(row, "reason"));
            status = fail_quietly(error, PLR_E_INVALID);
        }
        if (!invocation->json && !argument_flag(row, "valid"))
            continue;
        if (!invocation->json && shown++)
            putchar('\n');
        PLR_TRY(print_result(invocation, json_incref(row), NULL, error));
    }
    return status;
}

static plr_status show_names(const struct invocation *invocation, plr_error *error)
{
    plr_registry *registry = plr_registry_new();
    if (!registry)
        return plr_fail_memory(error);

    json_t *rows = json_array(), *input;
    size_t index;
    json_array_foreach (json_object_get(invocation->arguments, "name"), index, input) {
        list_add(&rows, examine(json_string_value(input), registry));
    }
    plr_registry_free(registry);

    plr_status status = rows ? print_rows(invocation, rows, error) : plr_fail_memory(error);
    json_decref(rows);
    return status;
}

const struct command name_command = {
    .words = "name",
    .operands = "name...",
    .summary = "Take topic names apart, with no host",
    .arguments = ARGUMENTS({"name", ARGUMENT_LIST, .summary = "A topic's name, in any form"}),
    .run = show_names,
};
