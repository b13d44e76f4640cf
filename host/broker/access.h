/* The one authorization check, for every protocol. */
#ifndef BROKER_ACCESS_H
#define BROKER_ACCESS_H

#include "broker/broker.h"

/* Who is asking. A producer or a consumer keeps a pointer to its actor until it is closed. */
struct actor {
    const char *plugin;  /* NULL for the operator, on the control socket */
    bool is_client;      /* the plugin acts for a client, and not for itself */
    const char *role;    /* the client's; NULL until it has authenticated */
    const char *address; /* the client's, for statistics; may be NULL */
};

/* Whether clients need roles and grants: true if `host.authenticator` is set. */
bool access_is_enforced(const struct broker *broker);

/* Each gives PLR_OK, PLR_E_UNAUTHENTICATED or PLR_E_DENIED; or PLR_E_INVALID for a bad name. What
 * is named need not exist. Only its owner, acting for itself, may produce to or consume from a
 * system topic beyond what the rule gives clients: the operator may not. */
plr_status access_check_host(const struct broker *broker, const struct actor *actor,
                             plr_error *error);
plr_status access_check_tenant(const struct broker *broker, const struct actor *actor,
                               plr_bytes tenant, plr_error *error);
plr_status access_check_namespace(const struct broker *broker, const struct actor *actor,
                                  plr_action action, plr_bytes ns, plr_error *error);
plr_status access_check_name(const struct broker *broker, const struct actor *actor,
                             plr_action action, plr_bytes topic, plr_error *error);
plr_status access_check_topic(const struct actor *actor, plr_action action,
                              const struct topic *topic, plr_error *error);

/* Applies {role: ["produce", "consume"] or null, ...} to a copy of `grants`. Either may be NULL. */
plr_status grants_update(const json_t *grants, const json_t *changes, json_t **updated,
                         plr_error *error);

/* The rest is for the broker's own use. */

plr_status access_open(struct broker *broker, struct settings *settings, plr_error *error);
void access_close(struct broker *broker);

/* For a replicator, which reaches a system topic only if both its rule and the settings agree. */
plr_status access_check_replicator(const struct actor *actor, plr_action action,
                                   const struct topic *topic, plr_error *error);

/* Closes the producers and consumers that have lost their right to the topic. */
void access_recheck(struct topic *topic);
void access_recheck_namespace(struct ns *ns);

plr_status role_check(plr_bytes role, plr_error *error);

#endif
