/* HOST:PORT, as text and as socket addresses. */
#ifndef NET_ADDRESS_H
#define NET_ADDRESS_H

#include <plerion/address.h>

#include <netdb.h>

enum { ADDRESS_BYTES = sizeof "[]:65535" + INET6_ADDRSTRLEN };

struct address {
    char host[PLR_ADDRESS_HOST_MAX + 1];
    char port[sizeof "65535"];
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

plr_status address_parse(const char *text, struct address *address, plr_error *error);

/* May block. Free `*found` with freeaddrinfo. [any thread] */
plr_status address_resolve(const struct address *address, struct addrinfo **found,
                           plr_error *error);

void address_format(const union socket_address *address, char text[ADDRESS_BYTES]);
bool address_is_loopback(const union socket_address *address);

#endif
