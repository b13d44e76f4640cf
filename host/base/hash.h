/* uthash and utlist, set up so that running out of memory is reported, and nothing exits. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

/* utlist asserts its preconditions, and the library must not print or abort. UBSan checks these. */
#undef assert
#define assert(condition) ((condition) ? (void)0 : __builtin_unreachable())

/* After HASH_ADD: whether the item went in. */
#define HASH_ADDED(item, handle) ((item)->handle.tbl != NULL)

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#endif
