/* A host on a store of your own: `store [SECTION.KEY=VALUE]...` serves until SIGTERM. This store
 * keeps its data in the memory store, and takes only so many bytes of entries. A real one would put
 * its engine behind the same five calls. */
#include <plerion/helpers.h>
#include <plerion/server.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

struct rationed {
    plr_store memory;
    size_t bytes_left;
};

static plr_status load(void *data, const plr_store_loader *loader, plr_error *error)
{
    plr_store *memory = &((struct rationed *)data)->memory;
    return memory->ops->load(memory->data, loader, error);
}

/* A write is all or nothing. One that adds no entries always goes through. */
static void write_records(void *data, plr_store_write *write)
{
    struct rationed *store = data;
    size_t bytes = 0;
    for (size_t i = 0; i < write->count; i++)
        if (write->records[i].action == PLR_STORE_ENTRY)
            bytes += write->records[i].as.entry->entry.bytes.len;

    if (bytes > store->bytes_left) {
        plr_fail(&write->outcome, PLR_E_IO, "only %zu bytes are left", store->bytes_left);
        write->done(write);
        return;
    }
    store->bytes_left -= bytes;
    store->memory.ops->write(store->memory.data, write);
}

static void read_entries(void *data, plr_store_read *read)
{
    plr_store *memory = &((struct rationed *)data)->memory;
    memory->ops->read(memory->data, read);
}

static void release(void *data, plr_store_read *read)
{
    plr_store *memory = &((struct rationed *)data)->memory;
    memory->ops->release(memory->data, read);
}

static void close_store(void *data)
{
    plr_store *memory = &((struct rationed *)data)->memory;
    memory->ops->close(memory->data);
}

static const plr_store_ops rationed_ops = {
    .size = sizeof rationed_ops,
    .load = load,
    .write = write_records,
    .read = read_entries,
    .release = release,
    .close = close_store,
};

static plr_server *server;

static void on_signal(int number)
{
    (void)number;
    plr_server_stop(server); /* NOLINT(bugprone-signal-handler): server.h allows it */
}

int main(int argc, const char **argv)
{
    (void)argc;
    struct rationed store = {.bytes_left = 4096};
    plr_server_options options = {
        .size = sizeof options,
        .store = {&rationed_ops, &store},
        .assignments = argv + 1,
    };
    plr_error error;
    if (plr_store_open_memory(&store.memory, &error) != PLR_OK ||
        plr_server_open(&options, &server, &error) != PLR_OK) {
        fprintf(stderr, "%s\n", error.reason);
        return 1;
    }
    signal(SIGTERM, on_signal);
    char *status;
    if (plr_server_call(server, "status", NULL, &status, NULL) == PLR_OK) {
        fprintf(stderr, "%s\n", status);
        free(status);
    }
    plr_server_run(server);
    signal(SIGTERM, SIG_DFL);
    plr_server_close(server);
    return 0;
}
