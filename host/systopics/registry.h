/* The inside of <plerion/registry.h>, for the broker. */
#ifndef SYSTOPICS_REGISTRY_H
#define SYSTOPICS_REGISTRY_H

#include "systopics/index.h"

#include <plerion/registry.h>

struct plr_rule_batch {
    plr_registry *registry;
    struct draft draft;
    struct index *index; /* the next version */
};

/* The published version, until the next commit. Only for the one thread that commits. */
const struct index *registry_index(plr_registry *registry);

/* Whether Pulsar takes every topic in the namespace for a system topic. */
bool namespace_is_system(const plr_namespace_name *ns);

#endif
