#include "watches.h"

#include <stdlib.h>

struct watch {
    UT_hash_handle hh;
    plr_topic partition;
    plr_writer conns; /* an array of plr_conn */
};

static plr_conn *conns_of(const struct watch *watch)
{
    return (plr_conn *)(void *)watch->conns.data;
}

static size_t count_of(const struct watch *watch)
{
    return watch->conns.len / sizeof(plr_conn);
}

static struct watch *find(const struct handler *handler, plr_topic partition)
{
    struct watch *watch;
    HASH_FIND(hh, handler->watches, &partition, sizeof partition, watch);
    return watch;
}

static struct watch *create(struct handler *handler, plr_topic partition)
{
    struct watch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return NULL;
    watch->partition = partition;
    HASH_ADD(hh, handler->watches, partition, sizeof partition, watch);
    if (watch->hh.tbl)
        return watch;
    free(watch);
    return NULL;
}

static void destroy(struct handler *handler, struct watch *watch)
{
    HASH_DEL(handler->watches, watch);
    plr_writer_free(&watch->conns);
    free(watch);
}

static void drop_closed(plr_host *host, struct watch *watch)
{
    plr_conn *conns = conns_of(watch);
    size_t open = 0;
    for (size_t i = 0; i < count_of(watch); i++)
        if (host->data(host, conns[i].id))
            conns[open++] = conns[i];
    watch->conns.len = open * sizeof(plr_conn);
}

void watches_add(struct client *client, plr_topic partition)
{
    struct watch *watch = find(client->handler, partition);
    if (!watch && !(watch = create(client->handler, partition)))
        return;
    for (size_t i = 0; i < count_of(watch); i++)
        if (conns_of(watch)[i].id == client->conn.id)
            return;

    if (watch->conns.len == watch->conns.capacity)
        drop_closed(client->host, watch);
    if (client->host->topics->await_entries(client->host, partition) != PLR_OK)
        return;
    plr_write_bytes(&watch->conns, plr_bytes_at(&client->conn, sizeof client->conn));
    watch->conns.failed = false;
}

void watches_on_change(struct handler *handler, const plr_change *change)
{
    bool relevant = change->kind == PLR_TOPIC_GREW || change->kind == PLR_TOPIC_DELETED;
    struct watch *watch = relevant ? find(handler, change->topic) : NULL;
    if (!watch)
        return;

    /* A woken fetch may list its connection again, which overwrites only a place already passed. */
    size_t count = count_of(watch);
    plr_writer_reset(&watch->conns);
    for (size_t i = 0; i < count; i++) {
        struct client *client = handler->host->data(handler->host, conns_of(watch)[i].id);
        if (client)
            fetch_wake(client);
    }
}

void watches_sweep(struct handler *handler)
{
    struct watch *watch, *next;
    HASH_ITER (hh, handler->watches, watch, next) {
        drop_closed(handler->host, watch);
        if (!count_of(watch))
            destroy(handler, watch);
    }
}

void watches_free(struct handler *handler)
{
    while (handler->watches)
        destroy(handler, handler->watches);
}
