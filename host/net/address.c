#include "net/address.h"

#include <plerion/helpers.h>

#include <arpa/inet.h>
#include <stdio.h>

plr_status address_parse(const char *text, struct address *address, plr_error *error)
{
    plr_address parts;
    PLR_TRY(plr_address_parse(text, &parts, error));
    snprintf(address->host, sizeof address->host, "%.*s", PLR_PRINT(parts.host));
    snprintf(address->port, sizeof address->port, "%u", parts.port);
    return PLR_OK;
}

plr_status address_resolve(const struct address *address, struct addrinfo **found, plr_error *error)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int failure = getaddrinfo(address->host, address->port, &hints, found);
    if (failure)
        return plr_fail(error, PLR_E_IO, "cannot resolve %s: %s", address->host,
                        gai_strerror(failure));
    return PLR_OK;
}

void address_format(const union socket_address *address, char text[ADDRESS_BYTES])
{
    char host[INET6_ADDRSTRLEN] = "";
    if (address->any.sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
        snprintf(text, ADDRESS_BYTES, "[%s]:%u", host, ntohs(address->v6.sin6_port));
    } else {
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
        snprintf(text, ADDRESS_BYTES, "%s:%u", host, ntohs(address->v4.sin_port));
    }
}

bool address_is_loopback(const union socket_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}
