#ifndef ADMIN_SUBSCRIPTIONS_H
#define ADMIN_SUBSCRIPTIONS_H

#include "admin/operation.h"

/* Fails the calls that are still looking for a position in a topic. */
void searches_cancel(struct admin *admin);

#endif
