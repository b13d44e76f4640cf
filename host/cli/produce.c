/* `plerion produce`: sends messages ahead of their receipts, and ends once all are durable. */
#include "cli/client.h"
#include "cli/print.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#define READ_BYTES (64 << 10)
#define WINDOW_RECORDS 8192
#define WINDOW_BYTES (1 << 20)

struct production {
    struct client client;
    const json_t *arguments;
    json_t *headers;
    uint64_t max_bytes;
    uint64_t sent, stored;
    plr_writer input;
};

static plr_status await_receipts(struct production *production, uint64_t may_remain,
                                 plr_error *error)
{
    while (production->sent - production->stored > may_remain ||
           production->client.output.len > WINDOW_BYTES) {
        json_t *receipt;
        PLR_TRY(client_receive(&production->client, "receipt", CLIENT_NO_TIMEOUT, &receipt, error));
        json_decref(receipt);
        production->stored++;
    }
    return PLR_OK;
}

/* What was sent before still gets its receipts, so that the count of what is stored is right. */
static plr_status refuse_size(struct production *production, plr_error *error)
{
    PLR_TRY(await_receipts(production, 0, error));
    return plr_fail(error, PLR_E_LIMIT, "a message is over the host's limit of %" PRIu64 " bytes",
                    production->max_bytes);
}

static plr_status send_message(struct production *production, plr_bytes value, plr_error *error)
{
    if (value.len > production->max_bytes)
        return refuse_size(production, error);

    plr_bytes key = argument_bytes(production->arguments, "key");
    plr_bytes separator = argument_bytes(production->arguments, "key_separator");
    const uint8_t *split =
        separator.len ? memmem(value.data, value.len, separator.data, separator.len) : NULL;
    if (split) {
        key = plr_bytes_at(value.data, (size_t)(split - value.data));
        value = plr_bytes_at(split + separator.len, value.len - key.len - separator.len);
    }
    if (!value.len && argument_flag(production->arguments, "empty_is_null"))
        value = PLR_NULL_BYTES;

    json_t *record = json_pack("{sO}", "headers", production->headers);
    object_set_bytes(&record, "key", key);
    object_set_bytes(&record, "value", value);
    PLR_TRY(client_queue(&production->client, "record", record, error));
    production->sent++;
    return await_receipts(production, WINDOW_RECORDS, error);
}

/* Adds to `input`, whose length stays the same at the end of the file. */
static plr_status read_more(struct production *production, int fd, plr_error *error)
{
    plr_writer *input = &production->input;
    if (input->len > production->max_bytes)
        return refuse_size(production, error);
    /* Input that comes slowly must not wait, unsent, for more. */
    if (!poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0))
        PLR_TRY(await_receipts(production, 0, error));

    uint8_t *space = plr_write_space(input, READ_BYTES);
    if (!space)
        return plr_fail_memory(error);
    ssize_t got = read(fd, space, READ_BYTES);
    if (got < 0)
        return plr_fail(error, PLR_E_IO, "cannot read the input: %s", strerror(errno));
    input->len -= READ_BYTES - (size_t)got;
    return PLR_OK;
}

/* Sends the lines that end at or after `from`, and keeps the rest. */
static plr_status send_whole_lines(struct production *production, size_t from, plr_error *error)
{
    plr_writer *input = &production->input;
    size_t start = 0;
    for (uint8_t *end; (end = memchr(input->data + from, '\n', input->len - from)); start = from) {
        from = (size_t)(end - input->data) + 1;
        PLR_TRY(
            send_message(production, plr_bytes_at(input->data + start, from - 1 - start), error));
    }
    input->len -= start;
    memmove(input->data, input->data + start, input->len);
    return PLR_OK;
}

static plr_status send_input(struct production *production, int fd, bool by_line, plr_error *error)
{
    for (;;) {
        size_t had = production->input.len;
        PLR_TRY(read_more(production, fd, error));
        if (production->input.len == had)
            break;
        if (by_line)
            PLR_TRY(send_whole_lines(production, had, error));
    }
    if (by_line && !production->input.len)
        return PLR_OK;
    return send_message(production, plr_writer_bytes(&production->input), error);
}

static plr_status send_file(struct production *production, const char *path, plr_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return plr_fail(error, PLR_E_IO, "cannot open %s: %s", path, strerror(errno));
    plr_status status = send_input(production, fd, false, error);
    close(fd);
    return status;
}

static plr_status send_all(struct production *production, plr_error *error)
{
    const char *file = argument_text(production->arguments, "file");
    json_t *messages = json_object_get(production->arguments, "message"), *message;
    size_t index;
    if (file)
        PLR_TRY(send_file(production, file, error));
    json_array_foreach (messages, index, message) {
        PLR_TRY(send_message(production, plr_bytes_of(json_string_value(message)), error));
    }
    if (!file && !messages)
        PLR_TRY(send_input(production, STDIN_FILENO, true, error));
    return await_receipts(production, 0, error);
}

static json_t *headers_given(const json_t *arguments)
{
    json_t *headers = json_array(), *value;
    const char *name;
    json_object_foreach (json_object_get(arguments, "headers"), name, value) {
        json_t *header = json_object();
        object_set_bytes(&header, "name", plr_bytes_of(name));
        object_set_bytes(&header, "value",
                         plr_bytes_of(json_is_null(value) ? "" : json_string_value(value)));
        list_add(&headers, header);
    }
    return headers;
}

static plr_status produce_on(struct production *production, const struct invocation *invocation,
                             plr_error *error)
{
    struct client *client = &production->client;
    json_t *opened;
    PLR_TRY(client_queue(
        client, "produce",
        json_pack("{sO}", "topic", json_object_get(invocation->arguments, "topic")), error));
    PLR_TRY(client_receive(client, "result", CLIENT_NO_TIMEOUT, &opened, error));
    production->max_bytes = argument_number(opened, "max_bytes");

    plr_status status = send_all(production, error);
    if (status == PLR_OK)
        status = print_result(invocation,
                              json_pack("{sO so}", "topic", json_object_get(opened, "topic"),
                                        "messages", count_of(production->stored)),
                              NULL, error);
    else if (production->stored)
        plr_fail(error, status, "after %" PRIu64 " stored: %s", production->stored, error->reason);
    json_decref(opened);
    return status;
}

static plr_status produce(const struct invocation *invocation, plr_error *error)
{
    struct production production = {.arguments = invocation->arguments};
    PLR_TRY(client_open(&production.client, invocation->data_dir, error));
    production.headers = headers_given(invocation->arguments);
    plr_status status = produce_on(&production, invocation, error);
    json_decref(production.headers);
    plr_writer_free(&production.input);
    client_close(&production.client);
    return status;
}

const struct command produce_command = {
    .words = "produce",
    .operands = "topic [message...]",
    .summary = "Write messages to a topic: those given, or each line of standard input",
    .arguments =
        ARGUMENTS(TOPIC_ARGUMENT, {"message", ARGUMENT_LIST, .summary = "One message"},
                  {"file", ARGUMENT_PATH, .summary = "Send a whole file as one message"},
                  {"key", ARGUMENT_TEXT, .summary = "The messages' key"},
                  {"key_separator", ARGUMENT_TEXT,
                   .summary = "What comes before this in a message is its key"},
                  {"headers", ARGUMENT_TEXT_MAP, .summary = "A header for each message"},
                  {"empty_is_null", ARGUMENT_FLAG,
                   .summary = "Send an empty value as null, which deletes its key in compaction"}),
    .run = produce,
};
