/* A saved struct is a varint number and a blob for each field, and then a zero. */
#include <plerion/helpers.h>

#include <stdlib.h>

enum { ONE_BYTE_END = 0x80 }; /* varints below it take one byte */

static plr_bytes member_bytes(const plr_field *field, const void *member)
{
    switch (field->kind) {
    case PLR_FIELD_KIND_TEXT:
        return plr_bytes_of(*(char *const *)member);
    case PLR_FIELD_KIND_BUFFER:
        return plr_writer_bytes(member);
    default:
        return plr_bytes_at(member, field->width);
    }
}

/* Nearly every field has a number and a length of one byte each. */
static void write_field(plr_writer *out, uint32_t number, plr_bytes bytes)
{
    if (number >= ONE_BYTE_END || bytes.len + 1 >= ONE_BYTE_END || !bytes.data) {
        plr_write_varint(out, number);
        plr_write_blob(out, bytes);
        return;
    }
    uint8_t *space = plr_write_space(out, 2 + bytes.len);
    if (!space)
        return;
    space[0] = (uint8_t)number;
    space[1] = (uint8_t)(bytes.len + 1);
    memcpy(space + 2, bytes.data, bytes.len);
}

/* False after the last, and on failure. */
static bool read_field(plr_reader *in, uint64_t *number, plr_bytes *bytes)
{
    const uint8_t *head = in->rest.data;
    if (in->rest.len >= 2 && head[0] && head[1] && (head[0] | head[1]) < ONE_BYTE_END) {
        plr_read_bytes(in, 2);
        *number = head[0];
        *bytes = plr_read_bytes(in, head[1] - 1u);
    } else if ((*number = plr_read_varint(in))) {
        *bytes = plr_read_blob(in);
    }
    return *number && !in->failed;
}

void plr_struct_save(plr_writer *out, const plr_field *fields, const void *object)
{
    for (const plr_field *field = fields; field->number; field++)
        write_field(out, field->number, member_bytes(field, (const char *)object + field->offset));
    plr_write_varint(out, 0);
}

static plr_status restore_member(const plr_field *field, void *member, plr_bytes saved,
                                 plr_error *error)
{
    if (field->kind == PLR_FIELD_KIND_TEXT) {
        char **text = member;
        free(*text);
        *text = saved.data ? plr_bytes_copy(saved) : NULL;
        return saved.data && !*text ? plr_fail_memory(error) : PLR_OK;
    }
    if (field->kind == PLR_FIELD_KIND_BUFFER) {
        plr_writer *buffer = member;
        plr_writer_reset(buffer);
        plr_write_bytes(buffer, saved);
        return buffer->failed ? plr_fail_memory(error) : PLR_OK;
    }
    if (!saved.data || saved.len != field->width)
        return plr_fail(error, PLR_E_INVALID,
                        "saved field %u has %zu bytes, but its member has %zu", field->number,
                        saved.len, field->width);
    if (field->kind == PLR_FIELD_KIND_FLAG && saved.data[0] > 1)
        return plr_fail(error, PLR_E_INVALID, "saved field %u is neither true nor false",
                        field->number);
    memcpy(member, saved.data, saved.len);
    return PLR_OK;
}

plr_status plr_struct_restore(plr_reader *in, const plr_field *fields, void *object,
                              plr_error *error)
{
    const plr_field *next = fields; /* most often, they were saved in this order */
    uint64_t number;
    for (plr_bytes saved; read_field(in, &number, &saved);) {
        const plr_field *field = next->number == number ? next : fields;
        while (field->number && field->number != number)
            field++;
        if (field->number) {
            PLR_TRY(restore_member(field, (char *)object + field->offset, saved, error));
            next = field + 1;
        }
    }
    return in->failed ? plr_fail(error, PLR_E_INVALID, "the saved state is cut short") : PLR_OK;
}

void plr_struct_release(const plr_field *fields, void *object)
{
    for (const plr_field *field = fields; field->number; field++) {
        void *member = (char *)object + field->offset;
        if (field->kind == PLR_FIELD_KIND_BUFFER)
            plr_writer_free(member);
        if (field->kind == PLR_FIELD_KIND_TEXT) {
            free(*(char **)member);
            *(char **)member = NULL;
        }
    }
}
