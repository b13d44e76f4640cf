/* The helper library: optional, static, and linked by the plerion-plugin package. It keeps no
 * state of its own, so it may be used on any thread. */
#ifndef PLERION_HELPERS_H
#define PLERION_HELPERS_H

#include <plerion/address.h>
#include <plerion/bytes.h>
#include <plerion/plain.h>
#include <plerion/state.h>

PLR_BEGIN_DECLS

/* Fills `error`, unless it is NULL, and returns `status`. The arguments may include
 * `error->reason`, to put context in front of it. */
plr_status plr_fail(plr_error *error, plr_status status, const char *format, ...) PLR_PRINTF(3, 4);

static inline plr_status plr_fail_memory(plr_error *error)
{
    plr_fail(error, PLR_E_NO_MEMORY, "out of memory");
    return PLR_E_NO_MEMORY;
}

/* Returns from the calling function if `call` fails. For code with nothing to undo. */
#define PLR_TRY(call)                                                                              \
    do {                                                                                           \
        plr_status plr_try_status = (call);                                                        \
        if (plr_try_status != PLR_OK)                                                              \
            return plr_try_status;                                                                 \
    } while (0)

/* A pointer to a temporary options struct with its size set, in C:
 *     host->conns->listen(host, PLR_OPTIONS(plr_listen_options, .max_frame = 4096), NULL); */
#define PLR_OPTIONS(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})

PLR_END_DECLS

#endif
