/* HOST:PORT, as settings and conns.h write it. Part of the helper library. */
#ifndef PLERION_ADDRESS_H
#define PLERION_ADDRESS_H

#include <plerion/base.h>

PLR_BEGIN_DECLS

#define PLR_ADDRESS_HOST_MAX 255

typedef struct plr_address {
    plr_bytes host; /* in the parsed text; without the brackets of [IPV6]:PORT */
    uint16_t port;
} plr_address;

/* Resolves nothing. Fails with PLR_E_INVALID, leaving `address` alone. `error` may be NULL. */
plr_status plr_address_parse(const char *text, plr_address *address, plr_error *error);

PLR_END_DECLS

#endif
