/* Showing one entry, without acknowledging it. */
#ifndef ADMIN_PEEK_H
#define ADMIN_PEEK_H

#include "call.h"

/* Answers a request whose handler has started a read. */
plr_status peek_reply(struct call *call, const plr_read_result *result);

#endif
