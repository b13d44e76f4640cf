/* What an admin operation is made of. The command line builds its commands from the same table. */
#ifndef ADMIN_OPERATION_H
#define ADMIN_OPERATION_H

#include "admin/admin.h"
#include "admin/arguments.h"
#include "admin/json.h"
#include "broker/topic.h"

#define CONTROL_SOCKET "control.sock"

struct admin {
    struct broker *broker;
    struct net *net;
    struct loader *loader;
    struct control *control; /* or NULL */
    struct search *searches; /* the reads that calls wait for */
    int64_t started_at;
};

/* One run of an operation. */
struct call {
    struct admin *admin;
    struct broker *broker;
    const struct actor *actor;
    const struct operation *operation;
    json_t *arguments; /* checked against the operation's, and with no nulls */
    json_t *result;    /* NULL answers with an empty object */
    plr_error *error;  /* points at `failure` */
    plr_error failure;
    plr_status status;
    size_t holds;
    operation_done done;
    void *context;
};

struct operation {
    const char *name, *summary;
    const struct argument *arguments; /* may be NULL */
    plr_status (*run)(struct call *call);
    /* On the argument "topic", or else "namespace", or else "tenant". */
    plr_action needs;
    bool lists;   /* with none of those it needs only a role, and shows what the caller may see */
    bool changes; /* its answer waits for the store */
    bool local;   /* for the operator alone */
};

/* clang-format off */
#define TOPIC_ARGUMENT {"topic", ARGUMENT_TEXT, "A topic, in any form", .required = true}
#define POLICY_ARGUMENTS \
    {"policies", ARGUMENT_VALUE_MAP, .summary = "Policies to set or unset"}, \
    {"grants", ARGUMENT_LIST_MAP, .summary = "What a role may do: produce, consume or both"}
/* clang-format on */

/* Each ends with a nameless operation. */
extern const struct operation host_operations[], plugin_operations[], rule_operations[],
    catalog_operations[], topic_operations[], subscription_operations[];

extern const struct actor operator_actor;

/* These two know the host's own operations, and not plugins'. */
const struct operation *operation_find(const char *name);
void operation_each(void (*visit)(void *context, const struct operation *operation), void *context);

/* As admin_call, with arguments that are already parsed. It takes them over; NULL is none. */
void admin_call_parsed(struct admin *admin, const struct actor *actor, const char *operation,
                       json_t *arguments, operation_done done, void *context);

/* A call that has to wait takes a hold, and is answered when the last is released. It fails if any
 * release does, with the reason in `call->error`. */
void call_hold(struct call *call);
void call_release(struct call *call, plr_status status);

/* Takes over `result`, where NULL means that memory ran out. */
plr_status call_return(struct call *call, json_t *result);

/* Whether the caller may look at a topic: a closed system topic is for its tenant's admins. */
bool call_may_see(const struct call *call, const struct topic *topic);

/* Whether the caller is the operator, or the plugin `owner` acting for itself. */
bool call_acts_for(const struct call *call, const char *owner);

/* The topic that the argument "topic" names, if the caller may do this operation to it. */
plr_status call_topic(struct call *call, struct topic **topic);

/* A new object of the arguments but `subject`; NULL if out of memory. */
json_t *call_fields(const struct call *call, const char *subject);

static inline int64_t admin_uptime_ms(const struct admin *admin)
{
    return clock_steady(admin->broker->clock) - admin->started_at;
}

/* A topic's parts hold its entries: they are its partitions, or the topic itself. */
static inline uint32_t topic_part_count(const struct topic *topic)
{
    return topic->partition_count ? topic->partition_count : 1;
}

static inline struct topic *topic_part(struct topic *topic, uint32_t index)
{
    return topic->partition_count ? topic->partitions[index] : topic;
}

#endif
