#include <plerion/helpers.h>

#include <stdlib.h>

static bool is_port(const char *text)
{
    size_t len = strlen(text);
    return len && len <= 5 && strspn(text, "0123456789") == len &&
           strtol(text, NULL, 10) <= UINT16_MAX;
}

plr_status plr_address_parse(const char *text, plr_address *address, plr_error *error)
{
    const char *colon = strrchr(text, ':');
    plr_bytes host = plr_bytes_at(text, colon ? (size_t)(colon - text) : 0);
    bool bracketed = host.len >= 2 && text[0] == '[' && colon[-1] == ']';
    if (bracketed)
        host = plr_bytes_at(text + 1, host.len - 2);

    if (!host.len || host.len > PLR_ADDRESS_HOST_MAX || !is_port(colon + 1) ||
        strpbrk(text, "/ ") || (!bracketed && memchr(host.data, ':', host.len)))
        return plr_fail(error, PLR_E_INVALID,
                        "\"%.300s\" is not HOST:PORT or [IPV6]:PORT, with a port up to 65535",
                        text);
    *address = (plr_address){host, (uint16_t)strtol(colon + 1, NULL, 10)};
    return PLR_OK;
}
