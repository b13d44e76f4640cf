#include "admin/control.h"

#include "net/listener.h"

#include <stdlib.h>

/* Room on a line for all but a record's bytes, which JSON can make six times as long. */
#define LINE_BASE_BYTES (1 << 20)
#define JSON_GROWTH 6

struct control {
    struct listener *listener;
    struct session *sessions;
};

/* Output */

static void send_line(struct session *session)
{
    plr_write_u8(&session->line, '\n');
    if (session->conn && session->line.failed)
        conn_close(session->conn, PLR_E_NO_MEMORY, "out of memory");
    else if (session->conn)
        conn_send(session->conn, plr_writer_bytes(&session->line), NULL);
    plr_writer_reset(&session->line);
}

void session_send(struct session *session, const char *kind, json_t *body)
{
    plr_write_text(&session->line, "{\"%s\":", kind);
    write_json(&session->line, body);
    plr_write_u8(&session->line, '}');
    json_decref(body);
    send_line(session);
}

static void send_failure(struct session *session, plr_status status, plr_bytes reason)
{
    plr_error error;
    plr_fail(&error, status, "%.*s", PLR_PRINT(reason));
    json_t *failure =
        json_pack("{ss ss}", "error", plr_status_name(status), "reason", error.reason);
    write_json(&session->line, failure);
    json_decref(failure);
    send_line(session);
}

void session_fail(struct session *session, plr_status status, const char *reason)
{
    send_failure(session, status, plr_bytes_of(reason));
    conn_close(session->conn, PLR_OK, reason);
}

/* A plugin's JSON may span lines, but in JSON a bare line end is only ever a space. */
static void send_result(struct session *session, plr_bytes json)
{
    plr_writer *line = &session->line;
    plr_write_text(line, "{\"result\":%.*s}", PLR_PRINT(json));
    for (size_t i = 0; i < line->len; i++)
        if (line->data[i] == '\n')
            line->data[i] = ' ';
    send_line(session);
}

/* Sessions */

static void free_if_unused(struct session *session)
{
    if (session->conn || session->calling)
        return;
    plr_writer_free(&session->line);
    free(session);
}

static void end_session(struct session *session)
{
    inflow_close(session->inflow);
    outflow_close(session->outflow);
    DL_DELETE(session->admin->control->sessions, session);
    session->conn = NULL;
    free_if_unused(session);
}

void session_regulate(struct session *session)
{
    conn_pause(session->conn,
               session->calling || (session->inflow && inflow_is_full(session->inflow)));
}

plr_status session_open_topic(struct session *session, const struct argument *declared,
                              json_t *arguments, struct topic **topic, plr_error *error)
{
    if (session->inflow || session->outflow)
        return plr_fail(error, PLR_E_BUSY, "this connection already produces or consumes");
    PLR_TRY(arguments_check(declared, arguments, error));
    return topic_open(session->admin->broker, &operator_actor, argument_bytes(arguments, "topic"),
                      PLR_OPEN_CREATE, topic, error);
}

/* Input */

static void on_answer(void *context, plr_status status, plr_bytes text)
{
    struct session *session = context;
    if (status == PLR_OK)
        send_result(session, text);
    else
        send_failure(session, status, text);
    session->calling = false;
    if (session->conn)
        session_regulate(session);
    free_if_unused(session);
}

static plr_status start_call(struct session *session, json_t *message, plr_error *error)
{
    PLR_TRY(arguments_check(ARGUMENTS({"operation", ARGUMENT_TEXT, .required = true},
                                      {"arguments", .type = ARGUMENT_VALUE_MAP}),
                            message, error));
    session->calling = true;
    session_regulate(session);
    admin_call_parsed(session->admin, &operator_actor, argument_text(message, "operation"),
                      json_incref(json_object_get(message, "arguments")), on_answer, session);
    return PLR_OK;
}

static const struct {
    const char *kind;
    plr_status (*handle)(struct session *session, json_t *body, plr_error *error);
} stream_messages[] = {
    {"produce", inflow_open},
    {"record", inflow_append},
    {"consume", outflow_open},
    {"ack", outflow_ack},
};

static plr_status handle_message(struct session *session, json_t *message, plr_error *error)
{
    for (size_t i = 0; i < sizeof stream_messages / sizeof *stream_messages; i++) {
        json_t *body = json_object_get(message, stream_messages[i].kind);
        if (body && json_object_size(message) == 1)
            return stream_messages[i].handle(session, body, error);
    }
    return start_call(session, message, error);
}

static size_t line_limit(const struct admin *admin)
{
    return LINE_BASE_BYTES + JSON_GROWTH * (size_t)admin->broker->limits.entry_bytes;
}

static plr_status take_line(struct session *session, plr_bytes bytes, size_t *used,
                            plr_error *error)
{
    const uint8_t *end = memchr(bytes.data + session->scanned, '\n', bytes.len - session->scanned);
    size_t len = end ? (size_t)(end - bytes.data) : bytes.len;
    session->scanned = end ? 0 : len;
    if (len >= line_limit(session->admin))
        return plr_fail(error, PLR_E_LIMIT, "a line must be shorter than %zu bytes",
                        line_limit(session->admin));
    if (!end)
        return PLR_OK;

    *used = len + 1;
    json_t *message;
    PLR_TRY(parse_object(plr_bytes_at(bytes.data, len), "each line", &message, error));
    plr_status status = handle_message(session, message, error);
    json_decref(message);
    return status;
}

static plr_status on_received(void *session, plr_bytes bytes, size_t *used, plr_error *error)
{
    *used = 0;
    plr_status status = take_line(session, bytes, used, error);
    if (status != PLR_OK)
        session_fail(session, status, error->reason);
    return PLR_OK;
}

static plr_status on_opened(void *data, struct conn *conn, plr_error *error)
{
    struct admin *admin = data;
    struct session *session = malloc(sizeof *session);
    if (!session)
        return plr_fail_memory(error);
    *session = (struct session){.admin = admin, .conn = conn};
    DL_APPEND(admin->control->sessions, session);
    conn_set_data(conn, session);
    return PLR_OK;
}

static void on_closed(void *session, plr_status cause, const char *reason)
{
    (void)cause, (void)reason;
    end_session(session);
}

static void on_drained(void *data)
{
    struct session *session = data;
    if (session->outflow)
        outflow_resume(session->outflow);
}

static const struct conn_events session_events = {
    .opened = on_opened,
    .received = on_received,
    .closed = on_closed,
    .drained = on_drained,
};

plr_status control_open(struct admin *admin, const char *data_dir, plr_error *error)
{
    struct control *control = calloc(1, sizeof *control);
    if (!control)
        return plr_fail_memory(error);
    plr_status status =
        listener_open_local(admin->net, data_dir, CONTROL_SOCKET, &control->listener, error);
    if (status != PLR_OK) {
        free(control);
        return status;
    }
    admin->control = control;
    listener_start(control->listener, &(struct conn_options){.events = &session_events,
                                                             .data = admin,
                                                             .max_frame = line_limit(admin)});
    return PLR_OK;
}

void control_close(struct admin *admin)
{
    struct control *control = admin->control;
    if (!control)
        return;
    listener_close(control->listener);
    while (control->sessions) {
        send_failure(control->sessions, PLR_E_CLOSED, plr_bytes_of("the host is stopping"));
        conn_release(control->sessions->conn);
        end_session(control->sessions);
    }
    free(control);
    admin->control = NULL;
}
