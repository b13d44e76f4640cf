#include "store/folder.h"

#include "store/record.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_directory(int at, const char *path)
{
    return openat(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool make_directory(const char *path)
{
    if (mkdir(path, 0700) != 0)
        return errno == EEXIST;
    int fd = open_directory(AT_FDCWD, path);
    int parent = open_directory(fd, "..");
    bool synced = parent >= 0 && fsync(parent) == 0;
    if (parent >= 0)
        close(parent);
    if (fd >= 0)
        close(fd);
    return synced;
}

static bool make_directories(char *path)
{
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        bool made = make_directory(path);
        *slash = '/';
        if (!made)
            return false;
    }
    return make_directory(path);
}

plr_status folder_open(struct folder *folder, const char *path, bool to_write, plr_error *error)
{
    *folder = (struct folder){.fd = -1, .path = strdup(path)};
    if (!folder->path)
        return plr_fail_memory(error);
    if (to_write && !make_directories(folder->path))
        return plr_fail(error, PLR_E_IO, "cannot create %s: %s", path, strerror(errno));

    folder->fd = open_directory(AT_FDCWD, path);
    if (folder->fd < 0)
        return plr_fail(error, errno == ENOENT ? PLR_E_NOT_FOUND : PLR_E_IO, "cannot open %s: %s",
                        path, strerror(errno));
    if (flock(folder->fd, (to_write ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0)
        return PLR_OK;
    if (errno == EWOULDBLOCK)
        return plr_fail(error, PLR_E_BUSY, "%s is in use by %s", path,
                        to_write ? "another host" : "a running host; stop it first");
    return plr_fail(error, PLR_E_IO, "cannot lock %s: %s", path, strerror(errno));
}

void folder_close(struct folder *folder)
{
    if (folder->fd >= 0)
        close(folder->fd);
    free(folder->path);
}

plr_status folder_fail(const struct folder *folder, const char *verb, const char *name,
                       plr_error *error)
{
    return plr_fail(error, PLR_E_IO, "cannot %s %s/%s: %s", verb, folder->path, name,
                    strerror(errno));
}

plr_status folder_check_version(const struct folder *folder, const char *name, uint32_t version,
                                plr_error *error)
{
    if (version <= STORE_FORMAT_VERSION)
        return PLR_OK;
    return plr_fail(error, PLR_E_UNSUPPORTED,
                    "%s/%s was written by a newer Plerion: its format is %" PRIu32
                    ", and this release reads up to %d",
                    folder->path, name, version, STORE_FORMAT_VERSION);
}

plr_status folder_sync(const struct folder *folder, plr_error *error)
{
    return fsync(folder->fd) == 0 ? PLR_OK : folder_fail(folder, "sync", "", error);
}

plr_status folder_publish(const struct folder *folder, int fd, const char *draft, const char *name,
                          plr_error *error)
{
    if (fdatasync(fd) != 0 || renameat(folder->fd, draft, folder->fd, name) != 0)
        return folder_fail(folder, "create", name, error);
    return folder_sync(folder, error);
}

struct segment_name segment_name(uint32_t segment)
{
    struct segment_name name;
    snprintf(name.text, sizeof name.text, "%010" PRIu32 ".log", segment);
    return name;
}

uint64_t segment_size(const struct folder *folder, uint32_t segment)
{
    struct stat status;
    if (fstatat(folder->fd, segment_name(segment).text, &status, 0) != 0)
        return 0;
    return (uint64_t)status.st_size;
}

plr_status segment_last(const struct folder *folder, uint32_t *segment, plr_error *error)
{
    DIR *listing = opendir(folder->path);
    if (!listing)
        return folder_fail(folder, "list", "", error);
    *segment = 0;
    const struct dirent *file;
    while (errno = 0, (file = readdir(listing))) {
        uint32_t number = (uint32_t)strtoul(file->d_name, NULL, 10);
        if (number > *segment && !strcmp(file->d_name, segment_name(number).text))
            *segment = number;
    }
    plr_status status = errno ? folder_fail(folder, "list", "", error) : PLR_OK;
    closedir(listing);
    return status;
}

plr_status segment_open(const struct folder *folder, uint32_t segment, int flags, int *fd,
                        plr_error *error)
{
    struct segment_name name = segment_name(segment);
    *fd = openat(folder->fd, name.text, flags | O_CLOEXEC);
    if (*fd >= 0)
        return PLR_OK;
    if (errno == ENOENT)
        return plr_fail(error, PLR_E_DAMAGED, "%s is missing", name.text);
    return folder_fail(folder, "open", name.text, error);
}

bool file_write(int fd, plr_bytes bytes, uint64_t offset)
{
    for (size_t done = 0; done < bytes.len;) {
        ssize_t len = pwrite(fd, bytes.data + done, bytes.len - done, (off_t)(offset + done));
        if (len < 0 && errno != EINTR)
            return false;
        done += len > 0 ? (size_t)len : 0;
    }
    return true;
}
