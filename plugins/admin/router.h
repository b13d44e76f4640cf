/* Routes. Each is written once, beneath a resource, and is served under both forms of its name. */
#ifndef ADMIN_ROUTER_H
#define ADMIN_ROUTER_H

#include "call.h"

enum resource {
    AT_ROOT,
    AT_BROKERS,
    AT_CLUSTERS,
    AT_CLUSTER,
    AT_TENANTS,
    AT_TENANT,
    AT_NAMESPACES,
    AT_CLUSTER_NAMESPACES,
    AT_NAMESPACE,
    AT_DOMAIN,
    AT_TOPIC,
    AT_SCHEMA,
    AT_LOOKUP,
};

struct route {
    const char *method;
    enum resource resource;
    const char *path; /* what follows the resource's, with a {name} for each parameter */
    plr_status (*handle)(struct call *call);
    const void *detail;   /* for a handler that serves several routes */
    const char *old_path; /* if it differs in the old form */
};

/* Each ends with a route that has no method. */
extern const struct route host_routes[], catalog_routes[], policy_routes[], permission_routes[],
    topic_routes[], subscription_routes[], stats_routes[], peek_routes[], schema_routes[];

/* Finds the request's route, fills in the rest of `call`, and runs the handler. */
plr_status router_run(struct call *call);

/* A new array of each route's "method", "path" and "old_path"; NULL if out of memory. */
json_t *router_list(void);

/* Serves a route whose `detail` names an operation on its subject, with no answer. */
plr_status run_operation(struct call *call);

/* The call's namespace or topic: what the operation that shows it gives, and the operation that
 * changes it. */
plr_status subject_show(struct call *call, json_t **shown);
const char *subject_updater(const struct call *call);

#endif
