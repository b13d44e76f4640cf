/* Admin operations in both directions: calls that plugins make, and requests that they answer. */
#include "loader/client.h"

#include <stdlib.h>

enum { OPERATION_NAME_MAX = 127, OPEN_CALLS_MAX = 65536 };

/* It may delete a topic, so it waits for the top of the loop. So does its answer, which may be
 * given inside another plugin's call. */
struct call {
    struct call *prev, *next;
    struct plugin *plugin;
    uint64_t life;
    plr_conn client;
    uint64_t tag;
    struct actor actor; /* a copy, as the client may close first */
    const char *operation;
    plr_bytes json;
    plr_writer texts; /* holds the text of the three fields above */
    plr_status status;
    plr_writer answer; /* terminated */
};

struct operation {
    struct plugin_operation shown;
    struct operation *next;
    struct plugin *plugin;
    uint64_t tag;
    char texts[]; /* the name and the summary */
};

struct request {
    struct handle handle;
    operation_done done;
    void *context;
};

static void call_free(struct call *call)
{
    call->plugin->loader->open_calls--;
    plr_writer_free(&call->texts);
    plr_writer_free(&call->answer);
    free(call);
}

static void on_answer(void *context, plr_status status, plr_bytes text)
{
    struct call *call = context;
    struct loader *loader = call->plugin->loader;
    if (loader->stopped) {
        call_free(call);
        return;
    }
    call->status = status;
    plr_write_bytes(&call->answer, text);
    plr_write_u8(&call->answer, 0);
    DL_APPEND(loader->answered_calls, call);
    net_wake(loader->net);
}

static void run_call(struct loader *loader, struct call *call)
{
    if (loader->admin.call && !loader->stopped)
        loader->admin.call(loader->admin.context, &call->actor, call->operation, call->json,
                           on_answer, call);
    else
        on_answer(call, PLR_E_UNSUPPORTED, plr_bytes_of("this host has no admin operations"));
}

static void give_answer(const struct call *call)
{
    struct plugin *plugin = call->plugin;
    if (plugin->life != call->life ||
        (call->client.id && !handle_find(plugin, &client_kind, call->client.id)))
        return;

    plr_admin_result result = {
        .size = sizeof result,
        .status = call->answer.failed ? PLR_E_NO_MEMORY : call->status,
        .reason = call->answer.failed ? "out of memory" : "",
        .client = call->client,
        .tag = call->tag,
    };
    if (result.status == PLR_OK)
        result.json = plr_bytes_at(call->answer.data, call->answer.len - 1);
    else if (!call->answer.failed)
        result.reason = (const char *)call->answer.data;
    NOTIFY(plugin, admin.on_result, &result);
}

void admin_calls_turn(struct loader *loader)
{
    /* Each list is taken whole, so what is added meanwhile waits for the next turn. */
    struct call *calls = loader->calls, *call, *next;
    loader->calls = NULL;
    DL_FOREACH_SAFE (calls, call, next)
        run_call(loader, call);

    calls = loader->answered_calls;
    loader->answered_calls = NULL;
    DL_FOREACH_SAFE (calls, call, next) {
        give_answer(call);
        call_free(call);
    }
}

/* Copies all that the call points to into its own buffer. */
static bool keep_texts(struct call *call)
{
    const char **texts[] = {&call->operation, &call->actor.plugin, &call->actor.role,
                            &call->actor.address};
    size_t starts[sizeof texts / sizeof *texts];
    plr_write_bytes(&call->texts, call->json);
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        starts[i] = call->texts.len;
        plr_write_bytes(&call->texts, plr_bytes_of(*texts[i]));
        plr_write_u8(&call->texts, 0);
    }
    if (call->texts.failed)
        return false;
    call->json.data = call->texts.data;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        if (*texts[i])
            *texts[i] = (const char *)call->texts.data + starts[i];
    return true;
}

static plr_status admin_call(plr_host *host, plr_conn client, const char *operation, plr_bytes json,
                             uint64_t tag)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_ACTIVE));
    PLR_TRY(CHECK_CALLBACK(host, admin.on_result));
    struct party party;
    PLR_TRY(party_find(host, client, &party));
    struct plugin *plugin = plugin_of(host);
    struct loader *loader = plugin->loader;
    if (!operation)
        return plr_fail(host->error, PLR_E_INVALID, "a call needs an operation's name");
    if (loader->open_calls == OPEN_CALLS_MAX)
        return plr_fail(host->error, PLR_E_AGAIN, "%d admin calls are waiting", OPEN_CALLS_MAX);

    struct call *call = malloc(sizeof *call);
    if (!call)
        return plr_fail_memory(host->error);
    *call = (struct call){
        .plugin = plugin,
        .life = plugin->life,
        .client = client,
        .tag = tag,
        .actor = *party.actor,
        .operation = operation,
        .json = json,
    };
    loader->open_calls++;
    if (!keep_texts(call)) {
        call_free(call);
        return plr_fail_memory(host->error);
    }
    DL_APPEND(loader->calls, call);
    net_wake(loader->net);
    return PLR_OK;
}

static const struct operation *find_operation(const struct generation *generation, const char *name)
{
    const struct operation *operation;
    LL_FOREACH (generation->operations, operation)
        if (!strcmp(operation->shown.name, name))
            return operation;
    return NULL;
}

const struct plugin_operation *loader_find_operation(const struct loader *loader, const char *name)
{
    const struct plugin *plugin;
    DL_FOREACH (loader->loaded, plugin) {
        const struct operation *operation = find_operation(plugin->active, name);
        if (operation)
            return &operation->shown;
    }
    return NULL;
}

void loader_each_operation(const struct loader *loader,
                           void (*visit)(void *context, const struct plugin_operation *operation),
                           void *context)
{
    const struct plugin *plugin;
    const struct operation *operation;
    DL_FOREACH (loader->loaded, plugin)
        LL_FOREACH (plugin->active->operations, operation)
            visit(context, &operation->shown);
}

static plr_status check_operation(const struct generation *caller, const plr_operation *wanted,
                                  plr_error *error)
{
    const char *name = wanted->name;
    if (!is_lower_case_word(name, "._-") || !strchr(name, '.') || strlen(name) > OPERATION_NAME_MAX)
        return plr_fail(error, PLR_E_INVALID,
                        "an operation's name is noun.verb, of at most %d of a-z, 0-9, _ and -",
                        OPERATION_NAME_MAX);
    if ((unsigned)wanted->needs > PLR_ACTION_OPERATE || !wanted->summary ||
        !plr_bytes_are_utf8(plr_bytes_of(wanted->summary)))
        return plr_fail(error, PLR_E_INVALID, "operation %s needs an action and a summary", name);

    const struct loader_admin *admin = &caller->loader->admin;
    const struct plugin_operation *held = loader_find_operation(caller->loader, name);
    if (admin->is_reserved && admin->is_reserved(admin->context, name))
        return plr_fail(error, PLR_E_CONFLICT, "operation %s is the host's own", name);
    if (held && held->plugin != caller->plugin->name)
        return plr_fail(error, PLR_E_CONFLICT, "operation %s belongs to plugin %s", name,
                        held->plugin);
    if (find_operation(caller, name))
        return plr_fail(error, PLR_E_EXISTS, "operation %s was added twice", name);
    return PLR_OK;
}

static plr_status admin_add_operation(plr_host *host, const plr_operation *wanted)
{
    PLR_TRY(CHECK_PHASE(host, PHASE_INIT));
    PLR_TRY(CHECK_CALLBACK(host, admin.on_request));
    wanted = SIZED_IN(plr_operation, wanted, host->error);
    if (!wanted)
        return PLR_E_INVALID;
    struct generation *caller = generation_of(host);
    PLR_TRY(check_operation(caller, wanted, host->error));

    size_t name_size = strlen(wanted->name) + 1, summary_size = strlen(wanted->summary) + 1;
    struct operation *operation = malloc(sizeof *operation + name_size + summary_size);
    if (!operation)
        return plr_fail_memory(host->error);
    *operation = (struct operation){
        .shown = {.plugin = caller->plugin->name, .needs = wanted->needs},
        .plugin = caller->plugin,
        .tag = wanted->tag,
    };
    operation->shown.name = memcpy(operation->texts, wanted->name, name_size);
    operation->shown.summary = memcpy(operation->texts + name_size, wanted->summary, summary_size);
    LL_APPEND(caller->operations, operation);
    return PLR_OK;
}

void operations_free(struct generation *generation)
{
    struct operation *operation, *next;
    LL_FOREACH_SAFE (generation->operations, operation, next)
        free(operation);
    generation->operations = NULL;
}

static void request_end(struct handle *handle)
{
    struct request *request = (struct request *)handle;
    request->done(request->context, PLR_E_CLOSED,
                  plr_bytes_of("the plugin was stopped before it answered"));
}

static const struct handle_kind request_kind = {
    .name = "request",
    .size = sizeof(struct request),
    .end = request_end,
};

void loader_call_operation(const struct plugin_operation *shown, plr_bytes json,
                           operation_done done, void *context)
{
    const struct operation *operation = CONTAINER_OF(shown, const struct operation, shown);
    struct generation *generation = operation->plugin->active;
    struct request *request = handle_new(generation, &request_kind, NULL, NULL);
    if (!request) {
        done(context, generation->error.status, plr_bytes_of(generation->error.reason));
        return;
    }
    request->done = done;
    request->context = context;
    NOTIFY(operation->plugin, admin.on_request, (plr_request){request->handle.id}, operation->tag,
           json);
}

static plr_status check_json(plr_bytes text, size_t flags, json_t **parsed, plr_error *error)
{
    json_error_t problem;
    *parsed = json_loadb(text.len ? (const char *)text.data : "", text.len, flags, &problem);
    return *parsed ? PLR_OK : plr_fail(error, PLR_E_INVALID, "bad JSON: %s", problem.text);
}

static plr_status admin_reply(plr_host *host, plr_request id, plr_status status, plr_bytes text)
{
    struct request *request = CHECK_HANDLE(host, PHASE_ACTIVE, &request_kind, id.id);
    if (!request)
        return host->error->status;
    if (status == PLR_OK) {
        json_t *parsed;
        PLR_TRY(check_json(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, &parsed, host->error));
        json_decref(parsed);
    }
    request->done(request->context, status, text);
    handle_free(&request->handle);
    return PLR_OK;
}

static plr_status admin_describe(plr_host *host, uint64_t id, plr_bytes json)
{
    struct handle *handle = CHECK_HANDLE(host, PHASE_ACTIVE, NULL, id);
    if (!handle)
        return host->error->status;
    char **details = producer_details(handle) ? producer_details(handle) : consumer_details(handle);
    if (!details)
        return plr_fail(host->error, PLR_E_INVALID, "a %s has no statistics to be described in",
                        handle->kind->name);

    json_t *parsed;
    PLR_TRY(check_json(json, 0, &parsed, host->error));
    bool is_object = json_is_object(parsed);
    json_decref(parsed);
    if (!is_object)
        return plr_fail(host->error, PLR_E_INVALID, "a description must be a JSON object");
    char *copy = plr_bytes_copy(json);
    if (!copy)
        return plr_fail_memory(host->error);
    free(*details);
    *details = copy;
    return PLR_OK;
}

const plr_admin_service admin_service = {
    .size = sizeof admin_service,
    .call = admin_call,
    .add_operation = admin_add_operation,
    .reply = admin_reply,
    .describe = admin_describe,
};
