#include "call.h"

#include "admin_json.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* The request */

bool call_flag(const struct call *call, const char *name)
{
    const char *value = call_query(call, name);
    return value && !strcasecmp(value, "true");
}

plr_status call_number(struct call *call, const json_t *parameters, const char *name,
                       json_int_t *number)
{
    const char *text = text_at(parameters, name);
    if (text && isdigit((unsigned char)*text)) {
        char *end;
        errno = 0;
        *number = strtoll(text, &end, 10);
        if (!errno && !*end)
            return PLR_OK;
    }
    return call_refuse(call, 412, "\"%s\" must be a whole number, zero or more", name);
}

plr_status call_unpack(struct call *call, json_t *value, const char *format, ...)
{
    if (!value)
        return call_refuse(call, 400, "the request needs a body");
    json_error_t problem;
    va_list values;
    va_start(values, format);
    int failed = json_vunpack_ex(value, &problem, 0, format, values);
    va_end(values);
    return failed ? call_refuse(call, 400, "the body does not fit: %s", problem.text) : PLR_OK;
}

plr_status call_keep(struct call *call, json_t *value)
{
    if (!call->kept)
        call->kept = json_array();
    return json_array_append_new(call->kept, value) ? plr_fail_memory(call->host->error) : PLR_OK;
}

/* Operations */

void call_note_operation(plr_writer *answers, const char *operation)
{
    plr_write_blob(answers, plr_bytes_of(operation));
}

void call_note_answer(plr_writer *answers, const plr_admin_result *result)
{
    plr_write_varint(answers, result->status);
    plr_write_blob(answers, result->status == PLR_OK ? result->json : plr_bytes_of(result->reason));
}

static bool find_answer(const struct call *call, const char *operation, plr_status *status,
                        plr_bytes *text)
{
    for (plr_reader in = plr_reader_of(call->answers); in.rest.len;) {
        plr_bytes name = plr_read_blob(&in);
        *status = (plr_status)plr_read_varint(&in);
        *text = plr_read_blob(&in);
        if (plr_bytes_equal(name, plr_bytes_of(operation)))
            return true;
    }
    return false;
}

/* Takes over `arguments`. */
static plr_status start_operation(struct call *call, plr_conn caller, const char *operation,
                                  json_t *arguments)
{
    PLR_TRY(admin_call(call->host, caller, operation, arguments, call->conn.id));
    call->asked = operation;
    call->waiting = true;
    return PLR_E_AGAIN;
}

static plr_status take_answer(struct call *call, plr_status status, plr_bytes text, json_t **result)
{
    if (status != PLR_OK)
        return plr_fail(call->host->error, status, "%.*s", PLR_PRINT(text));
    if (!result)
        return PLR_OK;
    *result = admin_answer(text);
    return call_keep(call, *result);
}

plr_status call_ask(struct call *call, const char *operation, json_t **result, const char *format,
                    ...)
{
    plr_status status;
    plr_bytes text;
    if (find_answer(call, operation, &status, &text))
        return take_answer(call, status, text, result);
    va_list values;
    va_start(values, format);
    json_t *arguments = format ? json_vpack_ex(NULL, 0, format, values) : json_object();
    va_end(values);
    object_extend(&arguments, json_incref(call->subject));
    return start_operation(call, call->conn, operation, arguments);
}

plr_status call_consult_namespace(struct call *call, plr_bytes ns, json_t **shown)
{
    static const char operation[] = "namespace.show";
    plr_status status;
    plr_bytes text;
    if (find_answer(call, operation, &status, &text))
        return take_answer(call, status, text, shown);
    return start_operation(call, PLR_SELF, operation, json_pack("{so}", "namespace", text_of(ns)));
}

/* The response */

plr_status call_reply_text(struct call *call, const char *content_type, plr_bytes text)
{
    struct http_response *response = &call->response;
    response->content_type = content_type;
    plr_writer_reset(&response->body);
    plr_write_bytes(&response->body, text);
    return response->body.failed ? plr_fail_memory(call->host->error) : PLR_OK;
}

plr_status call_reply(struct call *call, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(value);
    plr_status status = text ? call_reply_text(call, "application/json", plr_bytes_of(text))
                             : plr_fail_memory(call->host->error);
    free(text);
    return status;
}

plr_status call_refuse(struct call *call, int code, const char *format, ...)
{
    char reason[sizeof call->host->error->reason + 1];
    va_list values;
    va_start(values, format);
    vsnprintf(reason, sizeof reason, format, values);
    va_end(values);
    call->response.code = code;
    plr_fail(call->host->error, PLR_E_INVALID, "%s", reason);
    return PLR_E_INVALID;
}

plr_status call_recode(struct call *call, plr_status status, plr_status unusual, int code)
{
    if (status == unusual)
        call->response.code = code;
    return status;
}

static int code_of(plr_status status)
{
    switch (status) {
    case PLR_E_UNAUTHENTICATED:
        return 401;
    case PLR_E_DENIED:
        return 403;
    case PLR_E_NOT_FOUND:
        return 404;
    case PLR_E_UNSUPPORTED:
        return 405;
    case PLR_E_EXISTS:
    case PLR_E_BUSY:
    case PLR_E_CONFLICT:
        return 409;
    case PLR_E_INVALID:
    case PLR_E_LIMIT:
    case PLR_E_QUOTA:
    case PLR_E_TERMINATED:
        return 412;
    case PLR_E_AGAIN:
    case PLR_E_CLOSED:
    case PLR_E_NO_MEMORY:
        return 503;
    default:
        return 500;
    }
}

void call_conclude(struct call *call, plr_status status)
{
    struct http_response *response = &call->response;
    if (!response->code && status == PLR_OK)
        response->code = response->content_type ? 200 : 204;
    if (status == PLR_OK)
        return;

    if (!response->code)
        response->code = code_of(status);
    if (response->code == 401)
        plr_write_text(&response->headers, "WWW-Authenticate: Bearer\r\n");
    call_reply(call, json_pack("{so}", "reason", text_of(plr_bytes_of(call->host->error->reason))));
}

void call_release(struct call *call)
{
    json_decref(call->path);
    json_decref(call->query);
    json_decref(call->subject);
    json_decref(call->body);
    json_decref(call->kept);
    plr_writer_free(&call->response.headers);
    plr_writer_free(&call->response.body);
}
