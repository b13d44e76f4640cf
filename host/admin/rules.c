/* Operations on system-topic rules. */
#include "broker/rules.h"
#include "admin/operation.h"

static plr_status list_rules(struct call *call)
{
    return call_return(call, rules_list(call->broker));
}

static plr_status match_topic(struct call *call)
{
    return rules_explain(call->broker, argument_bytes(call->arguments, "topic"), &call->result,
                         call->error);
}

static plr_status add_rule(struct call *call)
{
    return rules_operator_add(call->broker, call->arguments, call->error);
}

static plr_status remove_rule(struct call *call)
{
    return rules_operator_remove(call->broker, call->arguments, &call->result, call->error);
}

static plr_status forget_owner(struct call *call)
{
    return rules_operator_forget(call->broker, call->arguments, &call->result, call->error);
}

/* clang-format off */
#define RULE_ARGUMENTS \
    {"text", ARGUMENT_TEXT, "A local name, or its start or end", .required = true}, \
    {"match", ARGUMENT_TEXT, "How the text is compared with a name", \
     .choices = "full-quality|prefix|suffix"}, \
    {"scope", ARGUMENT_TEXT, .summary = "One tenant or namespace; by default all"}
#define ENDING_ARGUMENTS \
    {"delete_topics", ARGUMENT_FLAG, .summary = "Delete the topics that it covers"}, \
    {"release_topics", ARGUMENT_FLAG, .summary = "Make those topics ordinary"}
/* clang-format on */

const struct operation rule_operations[] = {
    {
        .name = "system-topic.list",
        .summary = "List the system-topic rules",
        .run = list_rules,
        .needs = PLR_ACTION_OPERATE,
    },
    {
        .name = "system-topic.match",
        .summary = "Say whether a name is a system topic's, and by whose rule",
        .arguments = ARGUMENTS({"topic", ARGUMENT_TEXT, "It need not exist", .required = true}),
        .run = match_topic,
        .needs = PLR_ACTION_ADMINISTER,
    },
    {
        .name = "system-topic.add",
        .summary = "Add a rule of the operator's, or change one",
        .arguments = ARGUMENTS(
            RULE_ARGUMENTS,
            {"clients", ARGUMENT_TEXT, "What clients may do", .choices = "none|read|read-write"},
            {"storage", ARGUMENT_TEXT, "What is kept", .choices = "whole|compacted|bounded"},
            {"max_age_ms", ARGUMENT_NUMBER, .summary = "The age that bounded storage keeps"},
            {"max_bytes", ARGUMENT_NUMBER, .summary = "The size that bounded storage keeps"},
            {"creation", ARGUMENT_TEXT, "When topics are created", .choices = "on-use|at-once"},
            {"replicated", ARGUMENT_FLAG, .summary = "Replicate its topics with their namespace"},
            {"adopt", ARGUMENT_FLAG, .summary = "Capture topics that exist"},
            {"force", ARGUMENT_FLAG, .summary = "Keep less of its topics' data than before"}),
        .run = add_rule,
        .local = true,
        .changes = true,
    },
    {
        .name = "system-topic.remove",
        .summary = "End a rule that is the operator's, or dormant",
        .arguments = ARGUMENTS(RULE_ARGUMENTS, ENDING_ARGUMENTS),
        .run = remove_rule,
        .local = true,
        .changes = true,
    },
    {
        .name = "system-topic.forget",
        .summary = "End all the rules of a plugin that is not loaded",
        .arguments = ARGUMENTS({"owner", ARGUMENT_TEXT, "The plugin's name", .required = true},
                               ENDING_ARGUMENTS),
        .run = forget_owner,
        .local = true,
        .changes = true,
    },
    {0},
};
