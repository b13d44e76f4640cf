/* The store that keeps everything in a folder. docs/storage.md describes its files. */
#ifndef STORE_DISK_H
#define STORE_DISK_H

#include "base/log.h"
#include "base/settings.h"

#include <plerion/store.h>

/* Creates `dir` and its parents if need be, for their owner only, and recovers what is there.
 * Reads its own `host.*` settings, and keeps no pointer to `settings`; `logger` must outlive it.
 *
 * PLR_E_BUSY if another host has the folder, PLR_E_UNSUPPORTED if a newer release wrote it, and
 * PLR_E_DAMAGED if recovery would lose acknowledged writes. None of these changes stored data. */
plr_status disk_store_open(const char *dir, struct settings *settings, const struct logger *logger,
                           plr_store *store, plr_error *error);

/* Something that fails its checks. All of it is borrowed for the call. */
struct store_finding {
    const char *file; /* within the folder */
    uint64_t offset;  /* within the file */
    const char *problem;
    const char *const *topics; /* the names of those known to be affected */
    size_t topic_count;
};

/* Either callback may be NULL. */
struct store_verifier {
    void *context;
    void (*progress)(void *context, uint64_t bytes_done, uint64_t bytes_total);
    void (*finding)(void *context, const struct store_finding *finding);
};

/* Checks every checksum and index in a folder, changing nothing. PLR_E_DAMAGED if there was any
 * finding, PLR_E_BUSY while a host has the folder, and PLR_E_NOT_FOUND if it holds no store. */
plr_status disk_store_verify(const char *dir, const struct store_verifier *verifier,
                             plr_error *error);

#endif
