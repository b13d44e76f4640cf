/* uthash and utlist, set up so that running out of memory is reported and never exits. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

/* After HASH_ADD: whether the item went in. */
#define HASH_ADDED(item, handle) ((item)->handle.tbl != NULL)

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#endif
