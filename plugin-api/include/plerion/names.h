/* Topic and namespace names, as Apache Pulsar writes them (PIP-10, PIP-11).
 *
 *   orders                             persistent://public/default/orders
 *   acme/shop/orders                   persistent://acme/shop/orders
 *   non-persistent://acme/shop/ticks   nothing is stored
 *   persistent://acme/west/shop/a      old style, with a cluster
 *
 * A local name is UTF-8 with no control characters, and in the new style no slash. One that ends
 * in "-partition-N" names a partition.
 *
 * Every service takes any of these forms, and reports names in the full one. */
#ifndef PLERION_NAMES_H
#define PLERION_NAMES_H

#include <plerion/base.h>

PLR_BEGIN_DECLS

/* The longest full name that a host accepts, in bytes. The parser itself has no limit. */
#define PLR_NAME_MAX 4096

/* The parts point into the parsed text, or at static text where a short name leaves them out. */
typedef struct plr_namespace_name {
    plr_bytes text; /* the whole name, as services take it */
    plr_bytes tenant;
    plr_bytes cluster; /* empty unless the name is old style */
    plr_bytes local;
    bool global; /* may replicate: new style, or old style under the cluster "global" */
} plr_namespace_name;

typedef struct plr_topic_name {
    plr_namespace_name ns;
    plr_bytes local;   /* with any "-partition-N" */
    plr_bytes base;    /* `local` without it */
    int32_t partition; /* N, or -1 */
    bool persistent;
} plr_topic_name;

/* These calls allocate nothing, and `error` may be NULL. A failure may leave their output half
 * written. [any thread] */
typedef struct plr_name_service {
    uint32_t size;

    /* PLR_E_INVALID says what is wrong and which form was expected. */
    plr_status (*parse_topic)(plr_bytes text, plr_topic_name *name, plr_error *error);
    plr_status (*parse_namespace)(plr_bytes text, plr_namespace_name *name, plr_error *error);

    /* Writes the full name, from `persistent`, `ns.text` and `local`, as snprintf would:
     * terminated, cut to `capacity`, and returning the whole length. */
    size_t (*format_topic)(const plr_topic_name *name, char *out, size_t capacity);

    /* Writes the full name of the topic `local` in `ns`, terminated. Use it where a client chooses
     * `local`: pasted in, a slash would name a topic of another namespace.
     * PLR_E_INVALID if a part is malformed; PLR_E_LIMIT if the name is too long. */
    plr_status (*join)(plr_bytes ns, plr_bytes local, bool persistent, char out[PLR_NAME_MAX + 1],
                       plr_error *error);
} plr_name_service;

PLR_END_DECLS

#endif
