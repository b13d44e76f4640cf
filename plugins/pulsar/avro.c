/* Written here because avro-c drops defaults and aliases, on which compatibility turns. */
#include "avro.h"

#include <stdio.h>

enum { DEPTH_MAX = 256, NAME_MAX_BYTES = 1024 };

enum kind {
    AVRO_NULL,
    AVRO_BOOLEAN,
    /* Each of these four can be read as those after it. */
    AVRO_INT,
    AVRO_LONG,
    AVRO_FLOAT,
    AVRO_DOUBLE,
    AVRO_BYTES,
    AVRO_STRING,
    AVRO_ARRAY,
    AVRO_MAP,
    AVRO_UNION,
    /* These have names. */
    AVRO_RECORD,
    AVRO_ENUM,
    AVRO_FIXED,
    AVRO_KINDS,
};

static const char *const kind_names[AVRO_KINDS] = {
    "null",   "boolean", "int", "long",  "float",  "double", "bytes",
    "string", "array",   "map", "union", "record", "enum",   "fixed",
};

struct avro_type {
    enum kind kind;
    const char *name; /* in full; for a type without one, its kind's */
    const json_t *json;
    /* A union's branches, a record's field types, or the one type in an array or a map. */
    const struct avro_type **members;
    size_t count;
};

struct parser {
    struct pulsar_arena *arena;
    json_t *named; /* full name to the address of its type */
    unsigned depth;
    plr_error *error;
};

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static const char *short_name(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static enum kind kind_of(const char *name)
{
    enum kind kind = 0;
    while (kind < AVRO_KINDS && strcmp(name, kind_names[kind]) != 0)
        kind++;
    return kind;
}

static plr_status allocate(struct parser *parser, size_t size, void *pointer)
{
    void *memory = pulsar_arena_alloc(parser->arena, size);
    memcpy(pointer, &memory, sizeof memory);
    if (memory)
        return PLR_OK;
    return parser->arena->exhausted ? plr_fail_memory(parser->error)
                                    : plr_fail(parser->error, PLR_E_INVALID, "it is too large");
}

static plr_status qualify(struct parser *parser, plr_bytes space, const char *name, char **full)
{
    if (strchr(name, '.'))
        space.len = 0;
    size_t size = space.len + strlen(name) + 2;
    if (size > NAME_MAX_BYTES + 2)
        return plr_fail(parser->error, PLR_E_INVALID, "a type's name may have %d bytes",
                        NAME_MAX_BYTES);
    PLR_TRY(allocate(parser, size, full));
    snprintf(*full, size, "%.*s%s%s", PLR_PRINT(space), space.len ? "." : "", name);
    return PLR_OK;
}

static plr_status find_named(struct parser *parser, plr_bytes space, const char *name,
                             const struct avro_type **type)
{
    char *full;
    PLR_TRY(qualify(parser, space, name, &full));
    const json_t *found = json_object_get(parser->named, full);
    if (!found)
        found = json_object_get(parser->named, name);
    *type = (const struct avro_type *)(intptr_t)json_integer_value(found);
    return found ? PLR_OK : plr_fail(parser->error, PLR_E_INVALID, "type %s is not defined", name);
}

/* Sets `*space` to the namespace that the type's members are in. */
static plr_status define(struct parser *parser, struct avro_type *type, plr_bytes *space)
{
    const char *name = text_at(type->json, "name"), *own_space = text_at(type->json, "namespace");
    char *full;
    if (!name || !*name)
        return plr_fail(parser->error, PLR_E_INVALID, "a %s type has no name", type->name);
    PLR_TRY(qualify(parser, own_space ? plr_bytes_of(own_space) : *space, name, &full));
    if (json_object_get(parser->named, full))
        return plr_fail(parser->error, PLR_E_INVALID, "type %s is defined twice", full);
    if (json_object_set_new(parser->named, full, json_integer((intptr_t)type)))
        return plr_fail_memory(parser->error);
    size_t prefix = (size_t)(short_name(full) - full);
    type->name = full;
    *space = plr_bytes_at(full, prefix ? prefix - 1 : 0);
    return PLR_OK;
}

static plr_status check_shape(struct parser *parser, const struct avro_type *type)
{
    const json_t *fields = json_object_get(type->json, "fields"), *item;
    const json_t *symbols = json_object_get(type->json, "symbols");
    const char *lacks = NULL;
    size_t i;
    if (type->kind == AVRO_RECORD) {
        bool named = json_is_array(fields);
        json_array_foreach (fields, i, item)
            named = named && text_at(item, "name");
        lacks = named ? NULL : "a list of named fields";
    } else if (type->kind == AVRO_ENUM) {
        bool texts = json_is_array(symbols);
        json_array_foreach (symbols, i, item)
            texts = texts && json_is_string(item);
        lacks = texts ? NULL : "a list of symbols";
    } else if (type->kind == AVRO_FIXED && !json_is_integer(json_object_get(type->json, "size"))) {
        lacks = "a size";
    }
    return lacks ? plr_fail(parser->error, PLR_E_INVALID, "%s needs %s", type->name, lacks)
                 : PLR_OK;
}

static const json_t *field_at(const struct avro_type *record, size_t index)
{
    return json_array_get(json_object_get(record->json, "fields"), index);
}

static const json_t *member_at(const struct avro_type *type, size_t index)
{
    if (type->kind == AVRO_UNION)
        return json_array_get(type->json, index);
    if (type->kind == AVRO_RECORD)
        return json_object_get(field_at(type, index), "type");
    return json_object_get(type->json, type->kind == AVRO_ARRAY ? "items" : "values");
}

static size_t count_members(const struct avro_type *type)
{
    if (type->kind == AVRO_UNION)
        return json_array_size(type->json);
    if (type->kind == AVRO_RECORD)
        return json_array_size(json_object_get(type->json, "fields"));
    return type->kind == AVRO_ARRAY || type->kind == AVRO_MAP;
}

static plr_status parse(struct parser *parser, const json_t *json, plr_bytes space,
                        const struct avro_type **parsed)
{
    const char *word = json_is_object(json) ? text_at(json, "type") : json_string_value(json);
    if (!word && !json_is_array(json))
        return plr_fail(parser->error, PLR_E_INVALID, "a type is missing or malformed");
    enum kind kind = word ? kind_of(strcmp(word, "error") == 0 ? "record" : word) : AVRO_UNION;
    if (word &&
        (kind == AVRO_KINDS || kind == AVRO_UNION || (kind >= AVRO_ARRAY && !json_is_object(json))))
        return find_named(parser, space, word, parsed);
    if (parser->depth == DEPTH_MAX)
        return plr_fail(parser->error, PLR_E_INVALID, "types nest deeper than %d", DEPTH_MAX);

    struct avro_type *type;
    PLR_TRY(allocate(parser, sizeof *type, &type));
    *type = (struct avro_type){.kind = kind, .name = kind_names[kind], .json = json};
    *parsed = type;
    if (kind >= AVRO_RECORD)
        PLR_TRY(define(parser, type, &space));
    PLR_TRY(check_shape(parser, type));

    type->count = count_members(type);
    PLR_TRY(allocate(parser, type->count * sizeof *type->members, &type->members));
    parser->depth++;
    for (size_t i = 0; i < type->count; i++) {
        PLR_TRY(parse(parser, member_at(type, i), space, &type->members[i]));
        if (kind == AVRO_UNION && type->members[i]->kind == AVRO_UNION)
            return plr_fail(parser->error, PLR_E_INVALID, "a union holds another union");
    }
    parser->depth--;
    return PLR_OK;
}

plr_status avro_parse(struct pulsar_arena *arena, const json_t *json, const struct avro_type **type,
                      plr_error *error)
{
    struct parser parser = {.arena = arena, .named = json_object(), .error = error};
    plr_status status =
        parser.named ? parse(&parser, json, PLR_NULL_BYTES, type) : plr_fail_memory(error);
    json_decref(parser.named);
    return status;
}

struct resolver {
    json_t *met; /* pairs of named types, by address; a pair that fails ends the whole check */
    size_t steps;
    unsigned depth;
    plr_error *error;
};

static plr_status resolve(struct resolver *resolver, const struct avro_type *reader,
                          const struct avro_type *writer);

/* Once the steps have run out every search fails, and avro_can_read gives the true reason. */
static bool take_step(struct resolver *resolver)
{
    resolver->steps -= resolver->steps > 0;
    return resolver->steps > 0;
}

static bool names_agree(struct resolver *resolver, const struct avro_type *reader,
                        const struct avro_type *writer)
{
    const json_t *aliases = json_object_get(reader->json, "aliases");
    const char *name = short_name(writer->name);
    bool agree = strcmp(short_name(reader->name), name) == 0;
    for (size_t i = 0; !agree && i < json_array_size(aliases) && take_step(resolver); i++) {
        const char *alias = json_string_value(json_array_get(aliases, i));
        agree = alias && strcmp(short_name(alias), name) == 0;
    }
    return agree;
}

static bool promotes(enum kind from, enum kind to)
{
    return (from >= AVRO_INT && from < to && to <= AVRO_DOUBLE) ||
           (from == AVRO_STRING && to == AVRO_BYTES) || (from == AVRO_BYTES && to == AVRO_STRING);
}

/* The branch with the same full name; failing that, the first that could do. */
static const struct avro_type *choose_branch(struct resolver *resolver,
                                             const struct avro_type *reader,
                                             const struct avro_type *writer)
{
    const struct avro_type *chosen = NULL;
    for (size_t i = 0; i < reader->count && take_step(resolver); i++) {
        const struct avro_type *branch = reader->members[i];
        bool same_kind = branch->kind == writer->kind;
        if (same_kind && strcmp(branch->name, writer->name) == 0)
            return branch;
        if (!chosen && (same_kind ? names_agree(resolver, branch, writer)
                                  : promotes(writer->kind, branch->kind)))
            chosen = branch;
    }
    return chosen;
}

/* Maps the names of a type's fields, or its symbols, to their places. */
static plr_status index_names(struct resolver *resolver, const struct avro_type *type,
                              json_t **index)
{
    bool record = type->kind == AVRO_RECORD;
    const json_t *item;
    size_t i;
    *index = json_object();
    json_array_foreach (json_object_get(type->json, record ? "fields" : "symbols"), i, item) {
        const char *name = record ? text_at(item, "name") : json_string_value(item);
        if (!take_step(resolver))
            return PLR_E_INVALID;
        if (json_object_set_new_nocheck(*index, name, json_integer((json_int_t)i)))
            return plr_fail_memory(resolver->error);
    }
    return PLR_OK;
}

static const json_t *find_field(struct resolver *resolver, const json_t *field, const json_t *index)
{
    const json_t *aliases = json_object_get(field, "aliases");
    const json_t *place = json_object_get(index, text_at(field, "name"));
    for (size_t i = 0; take_step(resolver) && !place && i < json_array_size(aliases); i++)
        place = json_object_get(index, json_string_value(json_array_get(aliases, i)));
    return place;
}

/* As in Pulsar, a record's name counts only in choosing a union's branch. */
static plr_status resolve_fields(struct resolver *resolver, const struct avro_type *reader,
                                 const struct avro_type *writer, const json_t *written)
{
    for (size_t i = 0; i < reader->count && resolver->steps; i++) {
        const json_t *field = field_at(reader, i), *place = find_field(resolver, field, written);
        const char *name = text_at(field, "name");
        if (!place && !json_object_get(field, "default"))
            return plr_fail(resolver->error, PLR_E_CONFLICT,
                            "field %s is not written, and has no default", name);
        if (!place)
            continue;
        plr_status status =
            resolve(resolver, reader->members[i], writer->members[json_integer_value(place)]);
        if (status != PLR_OK)
            return plr_fail(resolver->error, status, "in field %s, %s", name,
                            resolver->error->reason);
    }
    return PLR_OK;
}

static plr_status resolve_symbols(struct resolver *resolver, const struct avro_type *reader,
                                  const struct avro_type *writer, const json_t *known)
{
    const json_t *symbol;
    size_t i;
    if (json_object_get(reader->json, "default"))
        return PLR_OK;
    json_array_foreach (json_object_get(writer->json, "symbols"), i, symbol)
        if (!take_step(resolver) || !json_object_get(known, json_string_value(symbol)))
            return plr_fail(resolver->error, PLR_E_CONFLICT, "enum %s lacks the symbol %s",
                            reader->name, json_string_value(symbol));
    return PLR_OK;
}

static plr_status mismatch(struct resolver *resolver, const struct avro_type *reader,
                           const struct avro_type *writer)
{
    return plr_fail(resolver->error, PLR_E_CONFLICT, "%s cannot be read as %s", writer->name,
                    reader->name);
}

static plr_status resolve_named(struct resolver *resolver, const struct avro_type *reader,
                                const struct avro_type *writer)
{
    const struct avro_type *pair[] = {reader, writer};
    if (json_object_getn(resolver->met, (const char *)pair, sizeof pair))
        return PLR_OK;
    if (json_object_setn_new_nocheck(resolver->met, (const char *)pair, sizeof pair, json_true()))
        return plr_fail_memory(resolver->error);

    bool record = reader->kind == AVRO_RECORD;
    if (!record && !names_agree(resolver, reader, writer))
        return mismatch(resolver, reader, writer);
    if (reader->kind == AVRO_FIXED)
        return json_equal(json_object_get(reader->json, "size"),
                          json_object_get(writer->json, "size"))
                   ? PLR_OK
                   : plr_fail(resolver->error, PLR_E_CONFLICT, "%s changes its size", reader->name);

    json_t *index;
    plr_status status = index_names(resolver, record ? writer : reader, &index);
    if (status == PLR_OK)
        status = (record ? resolve_fields : resolve_symbols)(resolver, reader, writer, index);
    json_decref(index);
    return status;
}

static plr_status resolve_kinds(struct resolver *resolver, const struct avro_type *reader,
                                const struct avro_type *writer)
{
    if (writer->kind == AVRO_UNION) {
        for (size_t i = 0; i < writer->count; i++)
            PLR_TRY(resolve(resolver, reader, writer->members[i]));
        return PLR_OK;
    }
    if (reader->kind == AVRO_UNION) {
        const struct avro_type *branch = choose_branch(resolver, reader, writer);
        return branch ? resolve(resolver, branch, writer) : mismatch(resolver, reader, writer);
    }
    if (reader->kind != writer->kind)
        return promotes(writer->kind, reader->kind) ? PLR_OK : mismatch(resolver, reader, writer);
    if (reader->kind >= AVRO_RECORD)
        return resolve_named(resolver, reader, writer);
    return reader->count ? resolve(resolver, reader->members[0], writer->members[0]) : PLR_OK;
}

static plr_status resolve(struct resolver *resolver, const struct avro_type *reader,
                          const struct avro_type *writer)
{
    /* A step into a union on either side may come between two levels of nesting. */
    if (resolver->depth == 2 * DEPTH_MAX)
        resolver->steps = 0;
    if (!take_step(resolver))
        return PLR_E_INVALID;
    resolver->depth++;
    plr_status status = resolve_kinds(resolver, reader, writer);
    resolver->depth--;
    return status;
}

plr_status avro_can_read(const struct avro_type *reader, const struct avro_type *writer,
                         size_t *steps, plr_error *error)
{
    struct resolver resolver = {.met = json_object(), .steps = *steps, .error = error};
    plr_status status = resolver.met ? resolve(&resolver, reader, writer) : plr_fail_memory(error);
    json_decref(resolver.met);
    *steps = resolver.steps;
    return *steps ? status
                  : plr_fail(error, PLR_E_INVALID, "the schemas are too intricate to compare");
}
