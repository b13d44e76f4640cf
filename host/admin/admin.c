/* Finding an operation, checking its caller, and answering once its changes are durable. */
#include "admin/control.h"
#include "admin/subscriptions.h"

#include <stdlib.h>

const struct actor operator_actor = {.address = "control socket"};

static const struct operation *const tables[] = {
    host_operations,
    plugin_operations,
    rule_operations,
    catalog_operations,
    topic_operations,
    subscription_operations,
    NULL,
};

const struct operation *operation_find(const char *name)
{
    for (const struct operation *const *table = tables; *table; table++)
        for (const struct operation *operation = *table; operation->name; operation++)
            if (!strcmp(operation->name, name))
                return operation;
    return NULL;
}

void operation_each(void (*visit)(void *context, const struct operation *operation), void *context)
{
    for (const struct operation *const *table = tables; *table; table++)
        for (const struct operation *operation = *table; operation->name; operation++)
            visit(context, operation);
}

/* Access */

static bool names_a_subject(const json_t *arguments)
{
    return argument_text(arguments, "topic") || argument_text(arguments, "namespace") ||
           argument_text(arguments, "tenant");
}

static plr_status check_right(const struct broker *broker, const struct actor *actor,
                              plr_action needs, const json_t *arguments, plr_error *error)
{
    plr_bytes topic = argument_bytes(arguments, "topic");
    plr_bytes ns = argument_bytes(arguments, "namespace");

    if (!actor->plugin)
        return PLR_OK;
    if (needs == PLR_ACTION_OPERATE || !names_a_subject(arguments))
        return access_check_host(broker, actor, error);
    if (topic.data)
        return access_check_name(broker, actor, needs, topic, error);
    if (ns.data)
        return access_check_namespace(broker, actor, needs, ns, error);
    return access_check_tenant(broker, actor, argument_bytes(arguments, "tenant"), error);
}

static plr_status check_caller(const struct call *call)
{
    const struct operation *operation = call->operation;
    if (operation->local && call->actor->plugin)
        return plr_fail(call->error, PLR_E_DENIED, "%s answers only on the control socket",
                        operation->name);

    plr_status status =
        check_right(call->broker, call->actor, operation->needs, call->arguments, call->error);
    if (status != PLR_E_DENIED)
        return status;
    if (operation->lists && !names_a_subject(call->arguments))
        return PLR_OK;
    /* No operation shows a topic's entries, so its admins may ask about a closed one too. */
    if (operation->needs != PLR_ACTION_OPERATE &&
        check_right(call->broker, call->actor, PLR_ACTION_ADMINISTER, call->arguments, NULL) ==
            PLR_OK)
        return PLR_OK;
    return status;
}

bool call_may_see(const struct call *call, const struct topic *topic)
{
    return !call->actor->plugin ||
           access_check_topic(call->actor, PLR_ACTION_LOOK_UP, topic, NULL) == PLR_OK ||
           access_check_tenant(call->broker, call->actor, topic->ns->parts.tenant, NULL) == PLR_OK;
}

bool call_acts_for(const struct call *call, const char *owner)
{
    const struct actor *actor = call->actor;
    return !actor->plugin || (!actor->is_client && !strcmp(actor->plugin, owner));
}

plr_status call_topic(struct call *call, struct topic **topic)
{
    PLR_TRY(topic_find(call->broker, argument_bytes(call->arguments, "topic"), topic, call->error));
    const plr_rule_match *rule = (*topic)->rule;
    if (rule && call->operation->changes && !call_acts_for(call, rule->owner))
        return plr_fail(call->error, PLR_E_DENIED,
                        "%s is a system topic, which only the operator may change", (*topic)->name);
    return PLR_OK;
}

json_t *call_fields(const struct call *call, const char *subject)
{
    json_t *fields = json_copy(call->arguments);
    json_object_del(fields, subject);
    return fields;
}

/* Answering */

static void refuse(const plr_error *error, operation_done done, void *context)
{
    done(context, error->status, plr_bytes_of(error->reason));
}

static void answer(struct call *call)
{
    plr_writer text = {0};
    if (call->result)
        write_json(&text, call->result);
    else
        plr_write_text(&text, "{}");
    if (call->status == PLR_OK && text.failed)
        call->status = plr_fail_memory(call->error);

    call->done(call->context, call->status,
               call->status == PLR_OK ? plr_writer_bytes(&text)
                                      : plr_bytes_of(call->error->reason));
    plr_writer_free(&text);
    json_decref(call->arguments);
    json_decref(call->result);
    free(call);
}

static void on_durable(void *context, plr_status status, const char *reason)
{
    struct call *call = context;
    if (status != PLR_OK)
        call->status = plr_fail(call->error, status,
                                "the change is in force, but is not stored yet: %s", reason);
    answer(call);
}

void call_hold(struct call *call)
{
    call->holds++;
}

void call_release(struct call *call, plr_status status)
{
    if (status != PLR_OK)
        call->status = status;
    if (--call->holds)
        return;
    if (call->status == PLR_OK && call->operation->changes) {
        call->status = broker_when_durable(call->broker, on_durable, call, call->error);
        if (call->status == PLR_OK)
            return;
    }
    answer(call);
}

plr_status call_return(struct call *call, json_t *result)
{
    call->result = result;
    return result ? PLR_OK : plr_fail_memory(call->error);
}

/* Calling */

static plr_status run(struct call *call)
{
    plr_status status = arguments_check(call->operation->arguments, call->arguments, call->error);
    if (status != PLR_OK)
        return plr_fail(call->error, status, "%s: %s", call->operation->name, call->error->reason);
    PLR_TRY(check_caller(call));
    return call->operation->run(call);
}

static plr_status call_host(struct admin *admin, const struct actor *actor,
                            const struct operation *operation, json_t *arguments,
                            operation_done done, void *context, plr_error *error)
{
    struct call *call = malloc(sizeof *call);
    if (!call)
        return plr_fail_memory(error);
    *call = (struct call){
        .admin = admin,
        .broker = admin->broker,
        .actor = actor,
        .operation = operation,
        .arguments = json_incref(arguments),
        .error = &call->failure,
        .holds = 1,
        .done = done,
        .context = context,
    };
    call_release(call, run(call));
    return PLR_OK;
}

static plr_status call_plugin(struct admin *admin, const struct actor *actor, const char *name,
                              const json_t *arguments, operation_done done, void *context,
                              plr_error *error)
{
    const struct plugin_operation *operation = loader_find_operation(admin->loader, name);
    if (!operation)
        return plr_fail(error, PLR_E_UNSUPPORTED, "there is no operation \"%s\"", name);
    if (!json_is_object(arguments))
        return plr_fail(error, PLR_E_INVALID, "%s: the arguments must be a JSON object", name);
    PLR_TRY(check_right(admin->broker, actor, operation->needs, arguments, error));

    plr_writer text = {0};
    write_json(&text, arguments);
    plr_status status = text.failed ? plr_fail_memory(error) : PLR_OK;
    if (status == PLR_OK)
        loader_call_operation(operation, plr_writer_bytes(&text), done, context);
    plr_writer_free(&text);
    return status;
}

void admin_call_parsed(struct admin *admin, const struct actor *actor, const char *operation,
                       json_t *arguments, operation_done done, void *context)
{
    const struct operation *own = operation_find(operation);
    plr_error error;
    plr_status status;

    if (!arguments && !(arguments = json_object()))
        status = plr_fail_memory(&error);
    else if (own)
        status = call_host(admin, actor, own, arguments, done, context, &error);
    else
        status = call_plugin(admin, actor, operation, arguments, done, context, &error);
    json_decref(arguments);
    if (status != PLR_OK)
        refuse(&error, done, context);
}

void admin_call(struct admin *admin, const struct actor *actor, const char *operation,
                plr_bytes json, operation_done done, void *context)
{
    json_t *arguments = NULL;
    plr_error error;
    if (json.len && parse_object(json, "the arguments", &arguments, &error) != PLR_OK)
        refuse(&error, done, context);
    else
        admin_call_parsed(admin, actor ? actor : &operator_actor, operation, arguments, done,
                          context);
}

static void on_plugin_call(void *admin, const struct actor *actor, const char *operation,
                           plr_bytes json, operation_done done, void *context)
{
    admin_call(admin, actor, operation, json, done, context);
}

static bool is_reserved(void *admin, const char *operation)
{
    (void)admin;
    return operation_find(operation) != NULL;
}

plr_status admin_open(const struct admin_config *config, struct admin **admin, plr_error *error)
{
    struct admin *opened = malloc(sizeof *opened);
    if (!opened)
        return plr_fail_memory(error);
    *opened = (struct admin){
        .broker = config->broker,
        .net = config->net,
        .loader = config->loader,
        .started_at = clock_steady(config->broker->clock),
    };

    plr_status status = config->data_dir ? control_open(opened, config->data_dir, error) : PLR_OK;
    if (status != PLR_OK) {
        free(opened);
        return status;
    }
    loader_set_admin(config->loader, &(struct loader_admin){
                                         .context = opened,
                                         .call = on_plugin_call,
                                         .is_reserved = is_reserved,
                                     });
    *admin = opened;
    return PLR_OK;
}

void admin_stop(struct admin *admin)
{
    if (!admin)
        return;
    control_close(admin);
    searches_cancel(admin);
}

void admin_free(struct admin *admin)
{
    free(admin);
}
