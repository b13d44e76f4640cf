/* Routes for schemas, whose operations are the Pulsar handler's. */
#include "policies.h"

static const struct word schema_keys[] = {
    {"version", "version"},       {"type", "type"},
    {"created_at", "timestamp"},  {"definition", "data"},
    {"properties", "properties"}, {0},
};

static plr_status show_latest(struct call *call)
{
    json_t *schema;
    PLR_TRY(call_ask(call, "schema.show", &schema, NULL));
    return call_reply(call, renamed(schema, schema_keys));
}

static plr_status show_version(struct call *call)
{
    json_int_t version;
    json_t *schema;
    PLR_TRY(call_number(call, call->path, "version", &version));
    PLR_TRY(call_ask(call, "schema.show", &schema, "{sI}", "version", version));
    return call_reply(call, renamed(schema, schema_keys));
}

static plr_status list_schemas(struct call *call)
{
    json_t *schemas, *schema;
    PLR_TRY(call_ask(call, "schema.list", &schemas, NULL));
    json_t *rows = json_array();
    size_t index;
    json_array_foreach (schemas, index, schema)
        list_add(&rows, renamed(schema, schema_keys));
    return call_reply(call, json_pack("{so}", "getSchemaResponses", rows));
}

/* Runs an operation on the schema in the body. */
static plr_status offer(struct call *call, const char *operation, json_t **result)
{
    const char *type, *definition = "";
    json_t *properties = NULL;
    PLR_TRY(call_unpack(call, call->body, "{ss s?s s?o}", "type", &type, "schema", &definition,
                        "properties", &properties));
    plr_status status = call_ask(call, operation, result, "{ss ss sO*}", "type", type, "definition",
                                 definition, "properties", properties);
    return call_recode(call, status, PLR_E_INVALID, 422);
}

static plr_status add_schema(struct call *call)
{
    json_t *added;
    PLR_TRY(offer(call, "schema.add", &added));
    return call_reply(call,
                      json_pack("{s{sI}}", "version", "version", number_at(added, "version")));
}

static plr_status check_schema(struct call *call)
{
    static const struct word keys[] = {
        {"compatible", "compatibility"}, {"compatibility", "schemaCompatibilityStrategy"}, {0}};
    json_t *verdict;
    PLR_TRY(offer(call, "schema.check", &verdict));
    PLR_TRY(call_reply(call, renamed(verdict, keys)));
    call->response.code = 202;
    return PLR_OK;
}

static plr_status delete_schema(struct call *call)
{
    json_t *deleted;
    PLR_TRY(call_ask(call, "schema.delete", &deleted, NULL));
    return call_reply(call, json_pack("{sI}", "version", number_at(deleted, "version")));
}

/* A namespace's policies for schemas */

enum { COMPATIBILITY, AUTO_UPDATE, VALIDATION };

const struct word schema_policy_keys[] = {
    [COMPATIBILITY] = {"compatibility", "schema_compatibility_strategy"},
    [AUTO_UPDATE] = {"auto_update", "is_allow_auto_update_schema"},
    [VALIDATION] = {"validation_enforced", "schema_validation_enforced"},
    {0},
};

static bool is_undefined(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && (!*text || !strcmp(text, "UNDEFINED"));
}

/* Clients always send the defaults, which need no Pulsar handler to be loaded. */
plr_status schema_policies_take(struct call *call, json_t **taken)
{
    *taken = json_object();
    for (const struct word *key = schema_policy_keys; key->ours; key++) {
        json_t *value = json_object_get(call->body, key->theirs);
        json_t *usual = json_boolean(key == &schema_policy_keys[AUTO_UPDATE]);
        if (value && !json_equal(value, usual) && !is_undefined(value))
            object_set(taken, key->ours, json_incref(value));
        json_object_del(call->body, key->theirs);
    }
    return call_keep(call, *taken);
}

static plr_status show_policy(struct call *call)
{
    const struct word *key = call->route->detail;
    json_t *policies;
    PLR_TRY(call_ask(call, "schema.policy", &policies, NULL));
    return call_reply(call, json_incref(json_object_get(policies, key->ours)));
}

static plr_status set_policy(struct call *call)
{
    const struct word *key = call->route->detail;
    json_t *value;
    PLR_TRY(call_unpack(call, call->body, "o", &value));
    return call_ask(call, "schema.policy", NULL, "{sO}", key->ours,
                    is_undefined(value) ? json_null() : value);
}

/* clang-format off */
#define POLICY_ROUTES(setter, path, which) \
    {"GET", AT_NAMESPACE, path, show_policy, .detail = &schema_policy_keys[which]}, \
    {setter, AT_NAMESPACE, path, set_policy, .detail = &schema_policy_keys[which]}
/* clang-format on */

const struct route schema_routes[] = {
    {"GET", AT_SCHEMA, "/schema", .handle = show_latest},
    {"POST", AT_SCHEMA, "/schema", .handle = add_schema},
    {"DELETE", AT_SCHEMA, "/schema", .handle = delete_schema},
    {"GET", AT_SCHEMA, "/schema/{version}", .handle = show_version},
    {"GET", AT_SCHEMA, "/schemas", .handle = list_schemas},
    {"POST", AT_SCHEMA, "/compatibility", .handle = check_schema},

    POLICY_ROUTES("PUT", "/schemaCompatibilityStrategy", COMPATIBILITY),
    POLICY_ROUTES("POST", "/isAllowAutoUpdateSchema", AUTO_UPDATE),
    POLICY_ROUTES("POST", "/schemaValidationEnforced", VALIDATION),
    {0},
};
