/* The queue of loads, reloads and unloads. */
#ifndef LOADER_ORDERS_H
#define LOADER_ORDERS_H

#include "loader/core.h"

/* Takes the first order as far as it can go without waiting. */
void orders_turn(struct loader *loader);

/* Fails them all. */
void orders_cancel(struct loader *loader);

/* loader_run, with the choice of leaving the new generation for the caller to start. */
plr_status orders_run_now(struct loader *loader, const struct plugin_order *order,
                          bool defers_start, plr_error *error);

/* The load or reload that has taken its settings and has yet to hand over, or NULL. */
const struct transaction *orders_prepared(const struct loader *loader);

#endif
