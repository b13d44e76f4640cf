/* Whether a topic accepts a schema, given its earlier ones and its namespace's policy. */
#include "definition.h"
#include "schemas.h"

#include <inttypes.h>

enum {
    SCHEMA_MAX_BYTES = 1024 * 1024,
    HISTORY_MAX_BYTES = 8 * 1024 * 1024,
    VERSIONS_MAX = 10000,
    COMPARISON_STEPS = 1000 * 1000,
};

/* A schema being compared with a topic's versions. */
struct trial {
    struct definition offered;
    struct strategy rule;
    int64_t latest, next;
    int64_t same; /* the version that equals it, or NONE */
    size_t versions, bytes, steps;
    plr_error *error;
};

typedef plr_status (*comparison)(struct trial *trial, const struct definition *stored,
                                 int64_t number);

static plr_status compare(struct trial *trial, const struct schema_version *version, comparison how)
{
    struct pulsar_arena arena;
    struct definition stored;
    pulsar_arena_init(&arena);
    plr_status status = definition_read(&arena, version->schema, &stored, trial->error);
    if (status == PLR_OK)
        status = how(trial, &stored, version->number);
    definition_release(&stored);
    pulsar_arena_reset(&arena);
    return status;
}

static plr_status note_if_same(struct trial *trial, const struct definition *stored, int64_t number)
{
    if (definition_equal(&trial->offered, stored))
        trial->same = number;
    return PLR_OK;
}

static plr_status survey(void *context, const struct schema_version *version)
{
    struct trial *trial = context;
    trial->versions++;
    trial->bytes += version->size;
    return trial->same == NONE ? compare(trial, version, note_if_same) : PLR_OK;
}

static plr_status apply_rule(struct trial *trial, const struct definition *stored, int64_t number)
{
    plr_error *error = trial->error;
    plr_status status = PLR_OK;
    if (trial->rule.backward &&
        (status = definition_can_read(&trial->offered, stored, &trial->steps, error)) != PLR_OK)
        return plr_fail(error, status, "the schema cannot read what version %" PRId64 " wrote: %s",
                        number, error->reason);
    if (trial->rule.forward &&
        (status = definition_can_read(stored, &trial->offered, &trial->steps, error)) != PLR_OK)
        return plr_fail(error, status, "version %" PRId64 " cannot read what the schema writes: %s",
                        number, error->reason);
    return PLR_OK;
}

static plr_status check_version(void *context, const struct schema_version *version)
{
    struct trial *trial = context;
    bool counts = trial->rule.transitive || version->number == trial->latest;
    return counts ? compare(trial, version, apply_rule) : PLR_OK;
}

/* A producer's schema, or an uploaded one, is one of the topic's versions or becomes the next. */
static plr_status judge_writer(struct trial *trial, const PulsarSchema *schema, bool may_add,
                               struct schema_offer *offer)
{
    PLR_TRY(schemas_each(&offer->subject, survey, trial));
    offer->version = trial->same;
    if (trial->same != NONE)
        return PLR_OK;
    if (!may_add)
        return plr_fail(trial->error, PLR_E_CONFLICT,
                        "the schema is new, and the namespace does not let clients add one");
    if (trial->rule.frozen && trial->latest != NONE)
        return plr_fail(trial->error, PLR_E_CONFLICT, "under %s, a topic's schema cannot change",
                        trial->rule.name);
    if (trial->versions >= VERSIONS_MAX ||
        trial->bytes + protobuf_c_message_get_packed_size(&schema->base) > HISTORY_MAX_BYTES)
        return plr_fail(trial->error, PLR_E_INVALID,
                        "a topic may have %d schema versions, of %d bytes in all", VERSIONS_MAX,
                        HISTORY_MAX_BYTES);
    PLR_TRY(schemas_each(&offer->subject, check_version, trial));
    offer->schema = schema;
    offer->version = trial->next;
    return PLR_OK;
}

/* A consumer's schema need only be able to read. */
static plr_status judge_reader(struct trial *trial, const struct schema_offer *offer)
{
    struct strategy *rule = &trial->rule;
    rule->transitive = rule->transitive && rule->backward;
    rule->backward = rule->backward || rule->forward || rule->frozen;
    rule->forward = false;
    return schemas_each(&offer->subject, check_version, trial);
}

enum sender { UPLOADER, PRODUCER, FIRST_CONSUMER, CONSUMER };

static plr_status check_size(plr_host *host, const PulsarSchema *schema)
{
    if (protobuf_c_message_get_packed_size(&schema->base) > SCHEMA_MAX_BYTES)
        return plr_fail(host->error, PLR_E_INVALID, "a schema may have %d bytes", SCHEMA_MAX_BYTES);
    json_t *shown = json_object();
    plr_status status =
        pairs_to_json(host, schema->properties, schema->n_properties, shown, "properties");
    json_decref(shown);
    return status;
}

static plr_status decide(struct trial *trial, const PulsarSchema *schema, enum sender sender,
                         const struct schema_policy *policy, struct schema_offer *offer)
{
    if (sender == UPLOADER || sender == PRODUCER)
        return judge_writer(trial, schema, sender == UPLOADER || policy->auto_update, offer);
    if (trial->latest != NONE)
        return judge_reader(trial, offer);
    if (sender == FIRST_CONSUMER)
        return judge_writer(trial, schema, policy->auto_update, offer);
    /* Other protocols write without schemas, and a consumer may well know what they write. */
    return policy->validation_enforced
               ? plr_fail(trial->error, PLR_E_CONFLICT, "the topic has messages, but no schema")
               : PLR_OK;
}

static plr_status begin(struct handler *handler, plr_bytes topic, struct schema_offer *offer,
                        struct schema_policy *policy, struct trial *trial)
{
    *offer = (struct schema_offer){.version = NONE};
    *trial = (struct trial){.same = NONE, .steps = COMPARISON_STEPS, .error = handler->host->error};
    PLR_TRY(subject_find(handler, topic, &offer->subject));
    PLR_TRY(schema_policy_read(handler->host, offer->subject.ns, policy));
    offer->strategy = policy->strategy;
    trial->rule = *policy->strategy;
    return subject_numbers(&offer->subject, &trial->latest, &trial->next);
}

static plr_status judge(struct handler *handler, plr_bytes topic, const PulsarSchema *schema,
                        enum sender sender, struct schema_offer *offer)
{
    struct schema_policy policy;
    struct trial trial;
    PLR_TRY(begin(handler, topic, offer, &policy, &trial));
    PLR_TRY(check_size(handler->host, schema));
    plr_status status = definition_read(&handler->arena, schema, &trial.offered, trial.error);
    if (status == PLR_OK)
        status = decide(&trial, schema, sender, &policy, offer);
    definition_release(&trial.offered);
    return status;
}

static bool says_nothing(const PulsarSchema *schema)
{
    return !schema || schema->type == PULSAR_SCHEMA__TYPE__NONE ||
           schema->type == PULSAR_SCHEMA__TYPE__AUTO_CONSUME;
}

plr_status schema_judge_upload(struct handler *handler, plr_bytes topic, const PulsarSchema *schema,
                               struct schema_offer *offer)
{
    if (says_nothing(schema))
        return plr_fail(handler->host->error, PLR_E_INVALID, "type %s describes no messages",
                        schema_type_name(schema->type));
    return judge(handler, topic, schema, UPLOADER, offer);
}

plr_status schema_judge_producer(struct handler *handler, plr_bytes topic,
                                 const PulsarSchema *schema, bool replicator,
                                 struct schema_offer *offer)
{
    if (!says_nothing(schema))
        return judge(handler, topic, schema, PRODUCER, offer);
    struct schema_policy policy;
    struct trial trial;
    PLR_TRY(begin(handler, topic, offer, &policy, &trial));
    if (policy.validation_enforced && trial.latest != NONE && !replicator)
        return plr_fail(trial.error, PLR_E_CONFLICT, "the topic's producers must have a schema");
    return PLR_OK;
}

plr_status schema_judge_consumer(struct handler *handler, const plr_topic_info *topic,
                                 const PulsarSchema *schema, struct schema_offer *offer)
{
    *offer = (struct schema_offer){.version = NONE};
    if (says_nothing(schema))
        return PLR_OK;
    /* A system topic's owner decides what it holds. */
    bool first = !topic->tail_entry && !topic->system;
    return judge(handler, topic->name, schema, first ? FIRST_CONSUMER : CONSUMER, offer);
}

plr_status schema_accept(const struct schema_offer *offer)
{
    return offer->schema ? schemas_store(&offer->subject, offer->version, offer->schema) : PLR_OK;
}
