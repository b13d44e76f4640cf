/* HOST:PORT, as Kafka's two fields. */
#ifndef KAFKA_ADDRESS_H
#define KAFKA_ADDRESS_H

#include <plerion/base.h>

struct address {
    plr_bytes host; /* in the text; an IPv6 address is without its brackets */
    uint16_t port;
};

bool address_parse(const char *text, struct address *address);

#endif
