/* The parts that names are made of. */
#ifndef NAMES_PART_H
#define NAMES_PART_H

#include <plerion/base.h>

/* Checks the name of a tenant or a cluster, or a namespace's own part. `what` says which, as in
 * "tenant", for the reason of PLR_E_INVALID. */
plr_status name_part_check(plr_bytes text, const char *what, plr_error *error);

/* The next two give NULL, or a static text that continues a sentence, such as "is empty". */
const char *name_part_fault(plr_bytes text);
/* For a local name or a piece of one: it must be UTF-8 with no control characters. */
const char *name_text_fault(plr_bytes text);

/* Whether text that has no fault is empty or all white space. */
bool name_text_is_blank(plr_bytes text);

/* The N of a final "-partition-N", or -1. `base` gets what comes before it, or all of `local`. */
int32_t name_split_partition(plr_bytes local, plr_bytes *base);

/* Anyone's bytes, made fit for a reason: in quotes, cut short, and with \xHH for what is not text.
 * Use it as `name_quote(bytes).text`, within one expression. */
struct quoted {
    char text[144];
};
struct quoted name_quote(plr_bytes text);

#endif
