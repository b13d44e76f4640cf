/* A key-value store that speaks lines, for `nc 127.0.0.1 7070`. Read it first if you are writing a
 * handler: it reserves a system topic, listens, answers once durable, and crosses a reload.
 *
 *     USE namespace     OK                   a client starts in public/default
 *     SET key value     OK                   the value is the rest of the line
 *     GET key           VALUE value, or NONE
 *     DEL key           OK
 *     KEYS [prefix]     KEY key for each, then END
 *     AUTH token        OK                   where the host asks for one
 *
 * Any command may be answered with ERR and a reason. */
#include <plerion/helpers.h>
#include <plerion/plugin.h>

#include <stdlib.h>
#include <strings.h>
#include <utlist.h>

#define KV_TOPIC "__example_kv"

enum { LINE_MAX_BYTES = 64 * 1024, STATE_VERSION = 1 };

struct example {
    plr_host *host;
    struct client *clients;
};

/* The keys and values are the host's keyed state, so this is all that a reload has to carry. */
struct client {
    struct client *prev, *next;
    plr_conn conn;
    plr_producer producer; /* opened by the first command that needs it */
    char *ns;              /* NULL until USE */
    plr_writer reply;      /* held until what it tells of is durable */
};

static const plr_field client_fields[] = {
    PLR_FIELD(1, struct client, conn),
    PLR_FIELD(2, struct client, producer),
    PLR_FIELD_TEXT(3, struct client, ns),
    PLR_FIELD_BUFFER(4, struct client, reply),
    PLR_FIELDS_END,
};

static struct client *add_client(struct example *example)
{
    struct client *client = calloc(1, sizeof *client);
    if (client)
        DL_APPEND(example->clients, client);
    return client;
}

static void remove_client(struct example *example, struct client *client)
{
    DL_DELETE(example->clients, client);
    plr_struct_release(client_fields, client);
    free(client);
}

static void write_line(plr_writer *out, const char *start, plr_bytes rest)
{
    plr_write_text(out, "%s", start);
    plr_write_bytes(out, rest);
    plr_write_u8(out, '\n');
}

/* Sends the reply, or in its place a `failure`. */
static void answer(plr_host *host, struct client *client, const char *failure)
{
    if (failure) {
        plr_writer_reset(&client->reply);
        write_line(&client->reply, "ERR ", plr_bytes_of(failure));
    }
    if (client->reply.failed)
        host->conns->close(host, client->conn);
    else
        host->conns->send(host, client->conn, plr_writer_bytes(&client->reply));
    plr_writer_free(&client->reply);
}

static plr_bytes take_word(plr_bytes *line)
{
    const uint8_t *space = memchr(line->data, ' ', line->len);
    plr_bytes word = plr_bytes_at(line->data, space ? (size_t)(space - line->data) : line->len);
    size_t taken = space ? word.len + 1 : word.len;
    *line = plr_bytes_at(line->data + taken, line->len - taken);
    return word;
}

static bool is_verb(plr_bytes word, const char *verb)
{
    return word.len == strlen(verb) && !strncasecmp((const char *)word.data, verb, word.len);
}

/* The map is the plugin's, so the host cannot know who it is used for: we ask. */
static plr_status open_map(plr_host *host, const struct client *client, plr_action action,
                           plr_bytes ns, plr_topic *map)
{
    PLR_TRY(host->access->check_namespace(host, client->conn, action, ns));
    return host->keyed->open(host, ns, KV_TOPIC, false, map);
}

static plr_status use_namespace(plr_host *host, struct client *client, plr_bytes ns)
{
    plr_topic map;
    PLR_TRY(open_map(host, client, PLR_ACTION_LOOK_UP, ns, &map));
    char *copy = plr_bytes_copy(ns);
    if (!copy)
        return plr_fail_memory(host->error);
    free(client->ns);
    client->ns = copy;
    return PLR_OK;
}

static bool list_key(void *reply, plr_bytes key, plr_bytes value)
{
    (void)value;
    write_line(reply, "KEY ", key);
    return true;
}

/* The pause keeps replies in order. A read waits too, with no change, as it may have seen another
 * client's write that is not durable yet. */
static plr_status answer_when_durable(plr_host *host, struct client *client,
                                      const plr_keyed_change *change)
{
    if (!client->producer.id)
        PLR_TRY(host->producers->open(
            host, PLR_OPTIONS(plr_producer_options, .client = client->conn, .data = client),
            &client->producer));
    PLR_TRY(host->producers->append(
        host, client->producer,
        PLR_OPTIONS(plr_append, .changes = change, .change_count = change ? 1 : 0)));
    return host->conns->pause(host, client->conn, true);
}

static plr_status run_on_map(plr_host *host, struct client *client, plr_bytes verb, plr_bytes rest)
{
    bool set = is_verb(verb, "SET"), writes = set || is_verb(verb, "DEL");
    bool lists = is_verb(verb, "KEYS");
    plr_keyed_change item = {.key = take_word(&rest), .value = set ? rest : PLR_NULL_BYTES};
    if (!(writes || lists || is_verb(verb, "GET")) || (!item.key.len && !lists) ||
        (rest.len && !set))
        return plr_fail(host->error, PLR_E_INVALID,
                        "expected USE namespace, SET key value, GET key, DEL key or KEYS [prefix]");

    PLR_TRY(open_map(host, client, writes ? PLR_ACTION_PRODUCE : PLR_ACTION_CONSUME,
                     plr_bytes_of(client->ns ? client->ns : "public/default"), &item.map));
    if (lists)
        PLR_TRY(host->keyed->each(host, item.map, item.key, list_key, &client->reply));
    else if (!writes)
        PLR_TRY(host->keyed->get(host, item.map, item.key, &item.value));

    if (writes || lists)
        write_line(&client->reply, writes ? "OK" : "END", PLR_NULL_BYTES);
    else
        write_line(&client->reply, item.value.data ? "VALUE " : "NONE", item.value);
    return answer_when_durable(host, client, writes ? &item : NULL);
}

static plr_status run_command(plr_host *host, struct client *client, plr_bytes line)
{
    plr_bytes verb = take_word(&line);
    if (is_verb(verb, "USE"))
        PLR_TRY(use_namespace(host, client, line));
    else if (is_verb(verb, "AUTH"))
        PLR_TRY(host->access->authenticate(host, client->conn, line));
    else
        return run_on_map(host, client, verb, line);

    write_line(&client->reply, "OK", PLR_NULL_BYTES);
    answer(host, client, NULL);
    return PLR_OK;
}

static plr_status on_open(void *state, plr_conn conn, void **data)
{
    struct example *example = state;
    struct client *client = *data = add_client(example);
    if (!client)
        return plr_fail_memory(example->host->error);
    client->conn = conn;
    /* If this is not enough, the client has no rights until AUTH. */
    example->host->access->authenticate(example->host, conn, PLR_NULL_BYTES);
    return PLR_OK;
}

/* The host keeps a half-received line, and offers it again with more. */
static plr_status on_data(void *state, plr_conn conn, void *client, plr_bytes bytes, size_t *used)
{
    (void)conn;
    plr_host *host = ((struct example *)state)->host;
    const uint8_t *end = memchr(bytes.data, '\n', bytes.len);
    plr_bytes line = plr_bytes_at(bytes.data, end ? (size_t)(end - bytes.data) : bytes.len);
    if (line.len > LINE_MAX_BYTES) {
        answer(host, client, "the line is longer than 64 KiB");
        return plr_fail(host->error, PLR_E_LIMIT, "a line is too long");
    }
    if (!end)
        return PLR_OK;

    *used = line.len + 1;
    line.len -= line.len && end[-1] == '\r';
    if (line.len && run_command(host, client, line) != PLR_OK)
        answer(host, client, host->error->reason);
    return PLR_OK;
}

static void on_close(void *state, plr_conn conn, void *client, plr_status cause, const char *reason)
{
    (void)conn, (void)cause, (void)reason;
    remove_client(state, client);
}

static void on_appended(void *state, plr_producer producer, void *data,
                        const plr_append_result *result)
{
    plr_host *host = ((struct example *)state)->host;
    struct client *client = data;
    if (result->status != PLR_OK) { /* a failure is lasting, so start afresh */
        host->producers->close(host, producer);
        client->producer.id = 0;
    }
    answer(host, client, result->status == PLR_OK ? NULL : result->reason);
    host->conns->pause(host, client->conn, false);
}

static plr_status save(void *state, plr_writer *out)
{
    struct client *client;
    DL_FOREACH (((struct example *)state)->clients, client)
        plr_struct_save(out, client_fields, client);
    return PLR_OK;
}

/* Handles stay valid, but their data slots are this generation's to fill. */
static plr_status restore(void *state, uint32_t version, plr_bytes saved)
{
    plr_host *host = ((struct example *)state)->host;
    if (version != STATE_VERSION)
        return plr_fail(host->error, PLR_E_UNSUPPORTED, "unknown state version %u", version);

    for (plr_reader in = plr_reader_of(saved); in.rest.len;) {
        struct client *client = add_client(state);
        if (!client)
            return plr_fail_memory(host->error);
        PLR_TRY(plr_struct_restore(&in, client_fields, client, host->error));
        PLR_TRY(host->set_data(host, client->conn.id, client));
        if (client->producer.id)
            PLR_TRY(host->set_data(host, client->producer.id, client));
    }
    return PLR_OK;
}

static plr_status init(plr_host *host, void **state)
{
    struct example *example = *state = calloc(1, sizeof *example);
    if (!example)
        return plr_fail_memory(host->error);
    example->host = host;

    /* By default a rule is for the exact name, in every namespace, and closed to clients. */
    PLR_TRY(host->system_topics->add(host, PLR_OPTIONS(plr_rule, .text = plr_bytes_of(KV_TOPIC),
                                                       .storage = PLR_STORAGE_COMPACTED,
                                                       .creation = PLR_CREATE_AT_ONCE)));
    return host->conns->listen(host,
                               PLR_OPTIONS(plr_listen_options, .default_address = "127.0.0.1:7070",
                                           .max_frame = LINE_MAX_BYTES, .authenticates = true),
                               NULL);
}

static void destroy(void *state)
{
    struct example *example = state;
    struct client *client, *next;
    DL_FOREACH_SAFE (example->clients, client, next)
        remove_client(example, client);
    free(example);
}

static const plr_conn_events conn_events = {
    .size = sizeof conn_events,
    .on_open = on_open,
    .on_data = on_data,
    .on_close = on_close,
};

static const plr_producer_events producer_events = {
    .size = sizeof producer_events,
    .on_appended = on_appended,
};

static const plr_plugin plugin = {
    .size = sizeof plugin,
    .abi_version = PLR_ABI_VERSION,
    .name = "example",
    .version = PLERION_VERSION,
    .init = init,
    .destroy = destroy,
    .state_version = STATE_VERSION,
    .save = save,
    .restore = restore,
    .conns = &conn_events,
    .producers = &producer_events,
};

const plr_plugin *plr_plugin_entry(void)
{
    return &plugin;
}
