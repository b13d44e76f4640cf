#include "wire.h"

/* Over all of a request's arrays. It bounds the time that one request can hold the loop. */
enum { MAX_ELEMENTS = 200000 };

struct decoder {
    const struct request *request;
    plr_reader in;
    size_t elements;
    const char *culprit; /* the field that failed */
};

static void read_fields(struct decoder *decoder, const struct field *fields, void *object);

static int64_t read_signed(plr_reader *in, size_t width)
{
    uint64_t sign = UINT64_C(1) << (8 * width - 1);
    return (int64_t)((plr_read_number(in, width) ^ sign) - sign);
}

/* A length or a count, where -1 is null. */
static int64_t read_length(plr_reader *in, size_t width, bool nullable)
{
    int64_t length = read_signed(in, width);
    if (length < (nullable ? -1 : 0))
        plr_reader_fail(in);
    return length;
}

static plr_bytes read_sized(plr_reader *in, size_t width, bool nullable)
{
    int64_t length = read_length(in, width, nullable);
    return length < 0 ? PLR_NULL_BYTES : plr_read_bytes(in, (size_t)length);
}

static uint32_t position(const struct decoder *decoder)
{
    return (uint32_t)(decoder->request->body.len - decoder->in.rest.len);
}

static struct array read_array(struct decoder *decoder, const struct field *field)
{
    int64_t count = read_length(&decoder->in, INT32, field->nullable);
    struct array array = {
        .at = position(decoder),
        .left = count < 0 ? 0 : (uint32_t)count,
        .null = count < 0,
    };
    decoder->elements += array.left;
    if (decoder->elements > MAX_ELEMENTS)
        plr_reader_fail(&decoder->in);
    for (uint32_t i = 0; i < array.left && !decoder->in.failed; i++)
        read_fields(decoder, field->of, NULL);
    return array;
}

static void read_field(struct decoder *decoder, const struct field *field, void *member)
{
    if (field->kind == ARRAY)
        *(struct array *)member = read_array(decoder, field);
    else if (field->kind == STRING || field->kind == BYTES)
        *(plr_bytes *)member =
            read_sized(&decoder->in, field->kind == STRING ? INT16 : INT32, field->nullable);
    else
        *(int64_t *)member = read_signed(&decoder->in, field->kind);
}

/* With no `object`, it only checks. */
static void read_fields(struct decoder *decoder, const struct field *fields, void *object)
{
    union {
        int64_t number;
        plr_bytes bytes;
        struct array array;
    } dropped;

    int version = decoder->request->version;
    for (const struct field *field = fields; field->name && !decoder->in.failed; field++) {
        if (version < field->since || (field->before && version >= field->before))
            continue;
        read_field(decoder, field,
                   object && field->kept ? (char *)object + field->at : (void *)&dropped);
        if (decoder->in.failed && !decoder->culprit)
            decoder->culprit = field->name;
    }
}

/* Bytes after the last field are let through, as Apache Kafka does. */
plr_status request_read(const struct request *request, const struct field *fields, void *object,
                        plr_error *error)
{
    struct decoder decoder = {.request = request, .in = plr_reader_of(request->body)};
    read_fields(&decoder, fields, object);
    if (decoder.elements > MAX_ELEMENTS)
        return plr_fail(error, PLR_E_LIMIT, "its arrays have more than %d elements", MAX_ELEMENTS);
    if (decoder.in.failed)
        return plr_fail(error, PLR_E_INVALID, "field \"%s\" is malformed", decoder.culprit);
    return PLR_OK;
}

bool array_next(const struct request *request, struct array *array, const struct field *fields,
                void *element)
{
    if (!array->left)
        return false;
    struct decoder decoder = {.request = request, .in = plr_reader_of(request->body)};
    plr_read_bytes(&decoder.in, array->at);
    read_fields(&decoder, fields, element);
    array->at = position(&decoder);
    array->left--;
    return true;
}

plr_bytes wire_read_string(plr_reader *in)
{
    return read_sized(in, INT16, true);
}

void wire_write_string(plr_writer *out, plr_bytes text)
{
    plr_write_u16(out, text.data ? (uint16_t)text.len : UINT16_MAX);
    plr_write_bytes(out, text);
}

void wire_write_bytes(plr_writer *out, plr_bytes bytes)
{
    plr_write_u32(out, bytes.data ? (uint32_t)bytes.len : UINT32_MAX);
    plr_write_bytes(out, bytes);
}

const struct field int32_element[] = {
    {.name = "element", .kind = INT32, .kept = true},
    FIELDS_END,
};

const struct field string_element[] = {
    {.name = "element", .kind = STRING, .kept = true},
    FIELDS_END,
};
