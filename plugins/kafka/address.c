#include "address.h"

#include <stdlib.h>

enum { MAX_HOST = 255 };

bool address_parse(const char *text, struct address *address)
{
    const char *colon = strrchr(text, ':');
    if (!colon || strspn(colon + 1, "0123456789") != strlen(colon + 1))
        return false;
    unsigned long port = strtoul(colon + 1, NULL, 10);

    plr_bytes host = plr_bytes_at(text, (size_t)(colon - text));
    if (host.len >= 2 && text[0] == '[' && colon[-1] == ']')
        host = plr_bytes_at(text + 1, host.len - 2);
    else if (memchr(text, ':', host.len))
        return false;

    *address = (struct address){.host = host, .port = (uint16_t)port};
    return host.len && host.len <= MAX_HOST && port && port <= UINT16_MAX;
}
