/* The store's folder, its lock, and the files in it. */
#ifndef STORE_FOLDER_H
#define STORE_FOLDER_H

#include <plerion/helpers.h>

#define INDEX_FILE "index.db"

struct folder {
    int fd;
    char *path;
    uint64_t identity; /* random; ties segments to their index, and marks each frame */
};

struct segment_name {
    char text[sizeof "0123456789.log"];
};

/* To write, it creates the folder and excludes everyone else; otherwise it excludes writers. */
plr_status folder_open(struct folder *folder, const char *path, bool to_write, plr_error *error);
/* Also after a failure to open. */
void folder_close(struct folder *folder);

/* Fails with PLR_E_IO and errno's text: "cannot VERB PATH/NAME: ...". */
plr_status folder_fail(const struct folder *folder, const char *verb, const char *name,
                       plr_error *error);
/* Fails with PLR_E_UNSUPPORTED if `name` is in a format newer than this release's. */
plr_status folder_check_version(const struct folder *folder, const char *name, uint32_t version,
                                plr_error *error);

plr_status folder_sync(const struct folder *folder, plr_error *error);
/* Makes the finished file `draft`, open as `fd`, appear durably as `name`, or not at all. */
plr_status folder_publish(const struct folder *folder, int fd, const char *draft, const char *name,
                          plr_error *error);

struct segment_name segment_name(uint32_t segment);
/* Zero if it is missing. */
uint64_t segment_size(const struct folder *folder, uint32_t segment);
/* The highest segment number in the folder, or zero. */
plr_status segment_last(const struct folder *folder, uint32_t *segment, plr_error *error);
/* PLR_E_DAMAGED if it is missing. */
plr_status segment_open(const struct folder *folder, uint32_t segment, int flags, int *fd,
                        plr_error *error);

/* False with errno set. */
bool file_write(int fd, plr_bytes bytes, uint64_t offset);

#endif
