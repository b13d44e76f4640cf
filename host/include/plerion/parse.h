/* The parser of topic and namespace names, for programs that link libplerion. It needs no host.
 * Plugins reach the same calls through plr_name_service, which <plerion/names.h> specifies.
 *
 * Nothing here allocates or keeps state. [any thread] */
#ifndef PLERION_PARSE_H
#define PLERION_PARSE_H

#include <plerion/names.h>

PLR_BEGIN_DECLS

/* As the members of plr_name_service. A parsed `name` points into `text`, which must outlive it. */
PLR_EXPORT plr_status plr_topic_name_parse(plr_bytes text, plr_topic_name *name, plr_error *error);
PLR_EXPORT plr_status plr_namespace_name_parse(plr_bytes text, plr_namespace_name *name,
                                               plr_error *error);
PLR_EXPORT size_t plr_topic_name_format(const plr_topic_name *name, char *out, size_t capacity);
PLR_EXPORT plr_status plr_topic_name_join(plr_bytes ns, plr_bytes local, bool persistent,
                                          char out[PLR_NAME_MAX + 1], plr_error *error);

PLR_END_DECLS

#endif
