/* The parser of topic and namespace names, for programs that link libplerion. It needs no host.
 * Plugins reach the same calls through plr_name_service; <plerion/names.h> has the forms.
 *
 * Nothing here allocates or keeps state. [any thread] */
#ifndef PLERION_PARSE_H
#define PLERION_PARSE_H

#include <plerion/names.h>

PLR_BEGIN_DECLS

/* On success `name` points into `text`, which must outlive it. PLR_E_INVALID says what is wrong
 * and which form was expected, and leaves `name` unspecified. `error` may be NULL. */
PLR_EXPORT plr_status plr_topic_name_parse(plr_bytes text, plr_topic_name *name, plr_error *error);
PLR_EXPORT plr_status plr_namespace_name_parse(plr_bytes text, plr_namespace_name *name,
                                               plr_error *error);

/* Write the full name as snprintf would: terminated, cut to `capacity`, and returning the whole
 * length. A topic is written from `persistent`, `ns` and `local`. */
PLR_EXPORT size_t plr_topic_name_format(const plr_topic_name *name, char *out, size_t capacity);
PLR_EXPORT size_t plr_namespace_name_format(const plr_namespace_name *name, char *out,
                                            size_t capacity);

PLR_END_DECLS

#endif
