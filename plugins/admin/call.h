/* What a route's handler works with.
 *
 * A handler reads as straight-line code, but never waits. When it asks for an operation that has
 * not answered yet, it fails, and is run again from its start once the answer is in. So all that a
 * request in flight has to carry across a reload is itself and the answers so far. */
#ifndef ADMIN_CALL_H
#define ADMIN_CALL_H

#include "http.h"
#include "json.h"

#include <plerion/plugin.h>

/* One run of a handler. The reason for a failure is in `host->error`. */
struct call {
    plr_host *host;
    plr_conn conn;
    const struct http_request *request;
    plr_bytes answers; /* as call_note_operation and call_note_answer wrote them */
    const char *asked; /* the operation that this run has started, if any */
    bool waiting;      /* for that, or for a read */

    const struct route *route;
    json_t *path, *query; /* their parameters, decoded */
    json_t *subject;      /* such as {"topic": NAME}: the argument that every operation is given */
    json_t *body;         /* NULL if it is empty or null */
    json_t *kept;         /* freed when the run ends */
    struct http_response response;
};

static inline const char *call_path(const struct call *call, const char *name)
{
    return text_at(call->path, name);
}

static inline const char *call_query(const struct call *call, const char *name)
{
    return text_at(call->query, name);
}

/* Whether the query has `name`=true. */
bool call_flag(const struct call *call, const char *name);

/* Reads a whole number, zero or more, from the parameters of the path or of the query. */
plr_status call_number(struct call *call, const json_t *parameters, const char *name,
                       json_int_t *number);

/* As json_unpack, on `value`: part of the body, whose nulls have been dropped. */
plr_status call_unpack(struct call *call, json_t *value, const char *format, ...);

/* Takes over `value` until the run ends. NULL means that memory ran out. */
plr_status call_keep(struct call *call, json_t *value);

/* Runs an operation with the client's rights, at most once a request. Its arguments are the subject
 * and, unless `format` is NULL, the object that json_pack makes of the rest. `*result` lives until
 * the run ends; `result` may be NULL. */
plr_status call_ask(struct call *call, const char *operation, json_t **result, const char *format,
                    ...);

/* The same for "namespace.show", with the plugin's own rights. It is for deciding on an answer, and
 * not to be passed on. */
plr_status call_consult_namespace(struct call *call, plr_bytes ns, json_t **shown);

/* Record an operation that a run has started, and later how it went. */
void call_note_operation(plr_writer *answers, const char *operation);
void call_note_answer(plr_writer *answers, const plr_admin_result *result);

/* Answers 200 with `value`, which it takes over. A handler that gives no answer gives 204. */
plr_status call_reply(struct call *call, json_t *value);
plr_status call_reply_text(struct call *call, const char *content_type, plr_bytes text);

/* Fails with an HTTP code. Any other failure gets the usual code for its status. */
plr_status call_refuse(struct call *call, int code, const char *format, ...) PLR_PRINTF(3, 4);

/* Returns `status`, and if it is `unusual` has it answered with `code`. */
plr_status call_recode(struct call *call, plr_status status, plr_status unusual, int code);

/* Completes the response to a run that ended with `status`. */
void call_conclude(struct call *call, plr_status status);

void call_release(struct call *call);

#endif
