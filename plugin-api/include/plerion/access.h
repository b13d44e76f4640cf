/* Who a client is, and what it may do.
 *
 * Services that take a client check its rights themselves, and close its producers and consumers
 * with PLR_E_DENIED when a right is revoked. A handler passes on credentials, and calls
 * `check_topic` or `check_namespace` for state that it keeps on a client's behalf. PLR_SELF may do
 * anything, except what another owner's system-topic rule keeps from clients. */
#ifndef PLERION_ACCESS_H
#define PLERION_ACCESS_H

#include <plerion/base.h>

PLR_BEGIN_DECLS

#define PLR_ROLE_MAX 255

typedef enum plr_action {
    PLR_ACTION_PRODUCE = 0,
    PLR_ACTION_CONSUME = 1,
    PLR_ACTION_LOOK_UP = 2,    /* either of those */
    PLR_ACTION_ADMINISTER = 3, /* an admin of the tenant */
    PLR_ACTION_OPERATE = 4,    /* a super-user; needs no resource */
} plr_action;

typedef struct plr_identity {
    uint32_t size;      /* set by the caller */
    bool authenticated; /* the last `authenticate` succeeded; `role` may still be empty */
    int64_t expires_at; /* milliseconds since the Unix epoch; zero is never */
    char role[PLR_ROLE_MAX + 1];
} plr_identity;

typedef struct plr_access_service {
    uint32_t size;

    /* Ends a connection's handshake. On a listener that `authenticates`, call it for every client,
     * with empty `credentials` if it gave none: until a call succeeds the client has no rights, and
     * it is closed if that takes too long. Where a protocol has no handshake, try with none in
     * `on_open`, and again if the client logs in. On other listeners the host makes that one try.
     *
     * A host with no authentication admits everyone. Otherwise the role comes from the operator's
     * authenticator, or with no credentials from a TLS client certificate or the anonymous role.
     * Calling it again renews or replaces the identity; the role cannot change while the client
     * has producers or consumers. The connection is closed when its identity expires.
     *
     * PLR_E_UNAUTHENTICATED takes away the rights that the client had. If it has producers or
     * consumers, its connection then closes, after what this callback sends. The reason holds no
     * secret. [active] */
    plr_status (*authenticate)(plr_host *host, plr_conn client, plr_bytes credentials);

    /* [any phase] */
    plr_status (*identity)(plr_host *host, plr_conn client, plr_identity *identity);

    /* Whether `client` may do `action` to a topic, which need not exist: PLR_OK,
     * PLR_E_UNAUTHENTICATED or PLR_E_DENIED. [any phase] */
    plr_status (*check_topic)(plr_host *host, plr_conn client, plr_action action, plr_bytes topic);

    /* The same, for a whole namespace. [any phase] */
    plr_status (*check_namespace)(plr_host *host, plr_conn client, plr_action action, plr_bytes ns);
} plr_access_service;

typedef struct plr_access_events {
    uint32_t size;

    /* Makes the plugin an authenticator, used if `host.authenticator` names it. Set `role` and
     * `expires_at`, or fail with a reason. It runs inside a handler's `authenticate` call, and so
     * may use only what is legal in any phase. While it is not loaded, nobody gets in. */
    plr_status (*verify)(void *state, plr_bytes credentials, plr_identity *identity);
} plr_access_events;

PLR_END_DECLS

#endif
