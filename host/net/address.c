#include "net/address.h"

#include <plerion/helpers.h>

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

static bool is_port(const char *text)
{
    size_t len = strlen(text);
    return len && len <= 5 && strspn(text, "0123456789") == len &&
           strtol(text, NULL, 10) <= UINT16_MAX;
}

plr_status address_parse(const char *text, struct address *address, plr_error *error)
{
    const char *colon = strrchr(text, ':');
    plr_bytes host = plr_bytes_at(text, colon ? (size_t)(colon - text) : 0);
    bool bracketed = host.len >= 2 && text[0] == '[' && colon[-1] == ']';
    if (bracketed)
        host = plr_bytes_at(text + 1, host.len - 2);

    if (!host.len || host.len >= sizeof address->host || !is_port(colon + 1) ||
        (!bracketed && memchr(host.data, ':', host.len)))
        return plr_fail(error, PLR_E_INVALID,
                        "\"%.300s\" is not HOST:PORT or [IPV6]:PORT, with a port up to 65535",
                        text);
    snprintf(address->host, sizeof address->host, "%.*s", PLR_PRINT(host));
    snprintf(address->port, sizeof address->port, "%s", colon + 1);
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
