/* The client's end of the control socket. */
#ifndef CLI_CLIENT_H
#define CLI_CLIENT_H

#include "admin/json.h"

#define CLIENT_NO_TIMEOUT (-1)

struct client {
    int fd;
    plr_writer input, output;
    size_t taken, scanned; /* of `input`: handed out, and known to hold no further line end */
    size_t sent;           /* of `output` */
};

plr_status client_open(struct client *client, const char *data_dir, plr_error *error);
void client_close(struct client *client);

/* Queues {KIND: body}, taking over `body`. It is sent while client_receive waits. */
plr_status client_queue(struct client *client, const char *kind, json_t *body, plr_error *error);

/* Whether client_receive would not have to wait. */
bool client_has_message(struct client *client);

/* Sets `*body` to a new reference to that of the next message of `kind`, passing over others. The
 * host's refusal is this call's failure. */
plr_status client_receive(struct client *client, const char *kind, int timeout_ms, json_t **body,
                          plr_error *error);

/* `arguments` is borrowed, and may be NULL. `*result` is new. */
plr_status client_call(struct client *client, const char *operation, json_t *arguments,
                       json_t **result, plr_error *error);

#endif
