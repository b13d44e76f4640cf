/* Avro schemas, as far as it takes to tell whether one can read what another wrote. */
#ifndef PULSAR_AVRO_H
#define PULSAR_AVRO_H

#include "pulsar_wire.h"

#include <jansson.h>

struct avro_type;

/* The result is in `arena`, and points into `json`. PLR_E_INVALID says what is wrong. */
plr_status avro_parse(struct pulsar_arena *arena, const json_t *json, const struct avro_type **type,
                      plr_error *error);

/* Applies the specification's rules of schema resolution. PLR_E_CONFLICT says what `reader` could
 * not read. The work is taken from `*steps`; PLR_E_INVALID if those run out. */
plr_status avro_can_read(const struct avro_type *reader, const struct avro_type *writer,
                         size_t *steps, plr_error *error);

#endif
