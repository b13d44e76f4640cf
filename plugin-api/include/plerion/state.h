/* Saving and restoring structs across a reload. Part of the helper library.
 *
 *     static const plr_field client_fields[] = {
 *         PLR_FIELD(1, struct client, conn),
 *         PLR_FIELD_TEXT(2, struct client, name),
 *         PLR_FIELDS_END,
 *     };
 *
 * Fields are matched by number, so a new build may add, drop and reorder them under the same
 * `state_version`. A field that changes its type or meaning needs a new number.
 *
 * Saved structs follow one another. For a list, write its length first with plr_write_varint. */
#ifndef PLERION_STATE_H
#define PLERION_STATE_H

#include <plerion/bytes.h>

PLR_BEGIN_DECLS

typedef enum plr_field_kind {
    PLR_FIELD_KIND_VALUE = 0,
    PLR_FIELD_KIND_TEXT = 1,
    PLR_FIELD_KIND_BUFFER = 2,
    PLR_FIELD_KIND_FLAG = 3, /* a bool, which must be restored as 0 or 1 */
} plr_field_kind;

typedef struct plr_field {
    uint32_t number; /* from 1 */
    plr_field_kind kind;
    size_t offset;
    size_t width;
} plr_field;

/* clang-format off */
#ifdef __cplusplus
#define PLR_FIELD_KIND_OF(value) PLR_FIELD_KIND_VALUE
#else
#define PLR_FIELD_KIND_OF(value) \
    _Generic((value), bool: PLR_FIELD_KIND_FLAG, default: PLR_FIELD_KIND_VALUE)
#endif

/* A member with no pointers in it: a number, a handle, or an array or a struct of those. */
#define PLR_FIELD(number, type, member) \
    {number, PLR_FIELD_KIND_OF(((type *)0)->member), offsetof(type, member), \
     sizeof(((type *)0)->member)}
/* A `char *` from malloc, or NULL. */
#define PLR_FIELD_TEXT(number, type, member) \
    {number, PLR_FIELD_KIND_TEXT, offsetof(type, member), 0}
/* A plr_writer on the heap. */
#define PLR_FIELD_BUFFER(number, type, member) \
    {number, PLR_FIELD_KIND_BUFFER, offsetof(type, member), 0}
#define PLR_FIELDS_END {0, PLR_FIELD_KIND_VALUE, 0, 0}
/* clang-format on */

/* Writes `object`. The host notices if `out` fails, so `save` need not check. */
void plr_struct_save(plr_writer *out, const plr_field *fields, const void *object);

/* Reads one saved struct into `object`, leaving alone the members that were not saved.
 * PLR_E_INVALID if the input is malformed or a member changed its width, or PLR_E_NO_MEMORY.
 * Even then `object` owns what was allocated for it. */
plr_status plr_struct_restore(plr_reader *in, const plr_field *fields, void *object,
                              plr_error *error);

/* Frees the text and buffer members of `object`, but not `object`. */
void plr_struct_release(const plr_field *fields, void *object);

PLR_END_DECLS

#endif
