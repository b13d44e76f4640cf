#include "loader/orders.h"

#include "loader/transaction.h"

#include <stdlib.h>

enum progress {
    ORDER_QUEUED,
    /* On a thread of its own, so that plugins' long jobs cannot hold up a reload. */
    ORDER_EXAMINING,
    ORDER_EXAMINED,
    ORDER_STORING,
    ORDER_READY,
};

struct order {
    struct order *prev, *next;
    struct plugin_order wanted;
    struct transaction transaction;
    _Atomic enum progress progress;
    pthread_t examiner;
    order_done done;
    void *context;
    char *texts[]; /* the name, the file and the assignments */
};

enum { NAME_TEXT, FILE_TEXT, ASSIGNMENT_TEXTS };

static void order_free(struct order *order)
{
    for (size_t i = 0; i < ASSIGNMENT_TEXTS + order->wanted.assignment_count; i++)
        free(order->texts[i]);
    free(order);
}

static bool copy_text(char **copy, const char *text)
{
    *copy = text ? strdup(text) : NULL;
    return *copy || !text;
}

plr_status loader_submit(struct loader *loader, const struct plugin_order *wanted, order_done done,
                         void *context, plr_error *error)
{
    if (loader->stopped)
        return plr_fail(error, PLR_E_CLOSED, "the host is stopping");
    size_t count = ASSIGNMENT_TEXTS + wanted->assignment_count;
    struct order *order = calloc(1, sizeof *order + count * sizeof *order->texts);
    if (!order)
        return plr_fail_memory(error);
    order->wanted = *wanted;
    bool copied = copy_text(&order->texts[NAME_TEXT], wanted->name) &&
                  copy_text(&order->texts[FILE_TEXT], wanted->file);
    for (size_t i = 0; copied && i < wanted->assignment_count; i++)
        copied = copy_text(&order->texts[ASSIGNMENT_TEXTS + i], wanted->assignments[i]);
    if (!copied) {
        order_free(order);
        return plr_fail_memory(error);
    }
    order->wanted.name = order->texts[NAME_TEXT];
    order->wanted.file = order->texts[FILE_TEXT];
    order->wanted.assignments = (const char *const *)&order->texts[ASSIGNMENT_TEXTS];
    order->transaction.loader = loader;
    order->transaction.order = &order->wanted;
    order->done = done;
    order->context = context;
    DL_APPEND(loader->orders, order);
    net_wake(loader->net);
    return PLR_OK;
}

/* Takes the last steps. Gives the plugin's item of the listing, or NULL. */
static json_t *conclude(struct transaction *transaction, bool describes)
{
    bool unloads = transaction->order->kind == ORDER_UNLOAD;
    if (!unloads)
        transaction_hand_over(transaction);
    transaction_end(transaction);
    if (transaction_failed(transaction))
        return NULL;
    json_t *item = describes ? plugin_to_json(transaction->plugin) : NULL;
    if (unloads)
        plugin_unload(transaction->plugin);
    return item;
}

static void finish(struct loader *loader, struct order *order)
{
    const plr_error *error = &order->transaction.error;
    json_t *item = conclude(&order->transaction, order->done != NULL);
    if (error->status != PLR_OK)
        log_line(loader->logger, PLR_LOG_WARNING, "loader", "%s", error->reason);
    DL_DELETE(loader->orders, order);
    if (order->done)
        order->done(order->context, error->status, error->status == PLR_OK ? "" : error->reason,
                    item);
    json_decref(item);
    order_free(order);
}

static void *examine(void *context)
{
    struct order *order = context;
    transaction_examine(&order->transaction);
    order->progress = ORDER_EXAMINED;
    net_wake(order->transaction.loader->net);
    return NULL;
}

static void begin(struct order *order)
{
    struct transaction *transaction = &order->transaction;
    transaction_begin(transaction);
    order->progress = ORDER_EXAMINING;
    if (transaction_failed(transaction) || order->wanted.kind == ORDER_UNLOAD ||
        thread_start(&order->examiner, examine, order, &transaction->error) != PLR_OK)
        order->progress = ORDER_READY;
}

static void on_stored(void *context, plr_status status, const char *reason)
{
    struct loader *loader = context;
    struct order *order = loader->orders;
    if (!order)
        return; /* the host is stopping, and has cancelled it */
    if (status != PLR_OK)
        plr_fail(&order->transaction.error, status, "%s", reason);
    order->progress = ORDER_READY;
    net_wake(loader->net);
}

static void prepare(struct loader *loader, struct order *order)
{
    struct transaction *transaction = &order->transaction;
    pthread_join(order->examiner, NULL);
    transaction_prepare(transaction);
    order->progress = ORDER_STORING;
    if (transaction_failed(transaction) ||
        broker_when_durable(loader->broker, on_stored, loader, &transaction->error) != PLR_OK)
        order->progress = ORDER_READY;
}

void orders_turn(struct loader *loader)
{
    for (struct order *order; (order = loader->orders);) {
        if (order->progress == ORDER_QUEUED)
            begin(order);
        if (order->progress == ORDER_EXAMINED)
            prepare(loader, order);
        if (order->progress != ORDER_READY)
            return;
        finish(loader, order);
    }
}

const struct transaction *orders_prepared(const struct loader *loader)
{
    const struct order *order = loader->orders;
    bool prepared = order && order->progress >= ORDER_STORING && order->transaction.next &&
                    !transaction_failed(&order->transaction);
    return prepared ? &order->transaction : NULL;
}

void orders_cancel(struct loader *loader)
{
    for (struct order *order; (order = loader->orders);) {
        enum progress progress = order->progress;
        order->transaction.cancelled = true;
        if (progress == ORDER_QUEUED)
            transaction_begin(&order->transaction);
        if (progress == ORDER_EXAMINING || progress == ORDER_EXAMINED)
            pthread_join(order->examiner, NULL);
        plr_fail(&order->transaction.error, PLR_E_CLOSED, "the host is stopping");
        finish(loader, order);
    }
}

plr_status orders_run_now(struct loader *loader, const struct plugin_order *order,
                          bool defers_start, plr_error *error)
{
    if (loader->orders || loader->stopped)
        return plr_fail(error, PLR_E_BUSY, "another plugin is being loaded or unloaded");
    struct transaction transaction = {
        .loader = loader, .order = order, .skips_trial = true, .defers_start = defers_start};
    activity_claim(&loader->activity);
    transaction_begin(&transaction);
    if (order->kind != ORDER_UNLOAD) {
        transaction_examine(&transaction);
        transaction_prepare(&transaction);
    }
    conclude(&transaction, false);
    if (transaction_failed(&transaction))
        return plr_fail(error, transaction.error.status, "%s", transaction.error.reason);
    return PLR_OK;
}

plr_status loader_run(struct loader *loader, const struct plugin_order *order, plr_error *error)
{
    return orders_run_now(loader, order, false, error);
}
