/* The admin service, with jansson's values in place of text. As in jansson, NULL stands for a value
 * that memory ran out for. */
#ifndef COMMON_ADMIN_JSON_H
#define COMMON_ADMIN_JSON_H

#include <plerion/helpers.h>
#include <plerion/plugin.h>

#include <jansson.h>

#include <stdlib.h>

/* As `admin->call`. Takes over `arguments`. */
static inline plr_status admin_call(plr_host *host, plr_conn client, const char *operation,
                                    json_t *arguments, uint64_t tag)
{
    char *text = json_dumps(arguments, JSON_COMPACT);
    json_decref(arguments);
    plr_status status = text ? host->admin->call(host, client, operation, plr_bytes_of(text), tag)
                             : plr_fail_memory(host->error);
    free(text);
    return status;
}

/* A new value, from the JSON of a result. */
static inline json_t *admin_answer(plr_bytes json)
{
    return json_loadb((const char *)json.data, json.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

#endif
