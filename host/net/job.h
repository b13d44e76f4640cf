/* Work that is too slow for the loop. */
#ifndef NET_JOB_H
#define NET_JOB_H

#include "net/net.h"

/* Runs `work` on another thread, and then `done` on the loop: at the latest in net_close. Fails
 * only for lack of memory. */
plr_status job_start(struct net *net, void (*work)(void *context), void (*done)(void *context),
                     void *context, plr_error *error);

#endif
