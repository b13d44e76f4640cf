/* The keyed state that the handler keeps in each namespace. */
#ifndef PULSAR_MAPS_H
#define PULSAR_MAPS_H

#include "handler.h"

#define MAP_POSITIONS "__pulsar_positions" /* see dedup.c */
#define MAP_SCHEMAS "__pulsar_schemas"     /* see schemas.c */

/* The first byte of every value. */
#define MAP_FORMAT 1

/* Reads past a value's first byte. A value of a later format gives a reader that has failed. */
static inline plr_reader map_value(plr_bytes value)
{
    plr_reader in = plr_reader_of(value);
    if (plr_read_u8(&in) != MAP_FORMAT)
        plr_reader_fail(&in);
    return in;
}

#endif
