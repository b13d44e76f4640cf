/* Entries, their formats, and reading them by position.
 *
 * An entry is what one producer sent in one piece: one or more records in its protocol's own
 * format, stored untouched. A reader names the format it understands. It gets entries of that
 * format as they were sent, and all others decoded into the plain format (see plain.h). */
#ifndef PLERION_ENTRIES_H
#define PLERION_ENTRIES_H

#include <plerion/base.h>

PLR_BEGIN_DECLS

/* A format is four letters of its plugin's choosing. Stored entries carry it, so it is for ever. */
#define PLR_FORMAT(a, b, c, d)                                                                     \
    ((uint32_t)(a) << 24 | (uint32_t)(b) << 16 | (uint32_t)(c) << 8 | (uint32_t)(d))
#define PLR_FORMAT_PLAIN PLR_FORMAT('P', 'L', 'A', 'N')

/* Flags of an entry. */
enum {
    /* On a shared subscription, goes to the consumer that holds other such entries with its key. */
    PLR_ENTRY_KEEP_TOGETHER = 1u << 0,
};

/* An append needs `size`, `format`, `bytes` and `records`. Times are milliseconds since the Unix
 * epoch; zero is none. */
typedef struct plr_entry {
    uint32_t size;
    uint32_t format;
    plr_bytes bytes;
    uint32_t records; /* how many `bytes` holds; at least 1 */
    uint32_t flags;
    plr_bytes key;      /* routes it on a key-shared subscription; at most 65,535 bytes */
    plr_bytes origin;   /* the cluster it was replicated from; empty if first written here */
    int64_t time;       /* its newest record's time, for reads by time; zero means `appended_at` */
    int64_t deliver_at; /* shared and key-shared subscriptions hold it back until then */
    int64_t expires_at; /* subscriptions pass over it from then on */

    /* Set by the host, and ignored in an append. */
    uint64_t id;     /* counts the topic's entries from 0; compaction leaves gaps */
    uint64_t offset; /* of its first record; counts the topic's records from 0 */
    int64_t appended_at;
} plr_entry;

typedef enum plr_read_by {
    PLR_READ_BY_ENTRY = 0,  /* from the first entry whose id is at least `from` */
    PLR_READ_BY_OFFSET = 1, /* from the entry that holds that offset, or the next that is kept */
    PLR_READ_BY_TIME = 2,   /* from the first entry whose `time` is at least `from` */
} plr_read_by;

typedef struct plr_read {
    uint32_t size;
    plr_read_by by;
    uint64_t from;
    plr_topic topic;
    plr_conn client;      /* whose access is checked; the result is dropped if it has closed */
    uint32_t format;      /* given untouched; zero gives every format untouched */
    uint32_t max_entries; /* zero is no limit */
    size_t max_bytes;     /* of stored bytes; the first entry comes whole even if larger */
    uint64_t tag;
} plr_read;

typedef struct plr_read_result {
    uint32_t size;
    /* PLR_E_AGAIN if the first entry's decoder is not loaded, PLR_E_NOT_FOUND if the topic was
     * deleted, or the store's failure. */
    plr_status status;
    const char *reason;
    plr_topic topic;
    plr_conn client;
    uint64_t tag;
    const plr_entry *const *entries; /* may stop short of the limits; none at the topic's end */
    size_t count;
    /* Where to go on: past `entries`, and past any that their decoder refused. */
    uint64_t next_entry, next_offset;
} plr_read_result;

typedef struct plr_entry_service {
    uint32_t size;

    /* Starts a read of durable entries. On success, `on_read` follows; reads may finish in any
     * order. PLR_E_DENIED without the right to consume; PLR_E_UNSUPPORTED on a partitioned or
     * non-persistent topic. [active] */
    plr_status (*read)(plr_host *host, const plr_read *read);

    /* Makes the plugin's `decode` the decoder of `format`. While a format has no decoder, readers
     * of other formats wait at its entries. PLR_E_CONFLICT if another plugin has it. [init] */
    plr_status (*add_decoder)(plr_host *host, uint32_t format);
} plr_entry_service;

typedef struct plr_entry_events {
    uint32_t size;

    void (*on_read)(void *state, const plr_read_result *result);

    /* Writes exactly `entry->records` records to `out` with plr_plain_write. It gets no state and
     * must call no service, as it may run on any thread. `out` fails past `max_bytes`, the host's
     * limit on decoded size, which should bound decompression too.
     *
     * An entry that it refuses, by returning a failure, is counted, logged and passed over by
     * other formats' readers; compaction keeps it. PLR_E_NO_MEMORY is tried again instead. */
    plr_status (*decode)(const plr_entry *entry, size_t max_bytes, plr_writer *out,
                         plr_error *error);
} plr_entry_events;

PLR_END_DECLS

#endif
