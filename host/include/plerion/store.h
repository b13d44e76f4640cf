/* The table through which a host reaches storage. Plerion brings a disk and a memory store; a
 * program that embeds the host may supply its own (see server.h).
 *
 * A store keeps three things: each topic's entries, each topic's cursors, and metadata. Cursors
 * and metadata are opaque values under opaque keys. The host assigns every id and offset.
 *
 * The size of a store's table tells a later host which release the store knows, and the host asks
 * of it no action, key or entry field that came after. Marks and records never grow. */
#ifndef PLERION_STORE_H
#define PLERION_STORE_H

#include <plerion/entries.h>

PLR_BEGIN_DECLS

/* A place between two entries of a topic. No field falls from one entry to the next. */
typedef struct plr_store_mark {
    uint64_t entry;      /* the id of the entry after it */
    uint64_t offset;     /* that entry's offset */
    uint64_t position;   /* the total length of the `bytes` of all entries before it */
    int64_t appended_at; /* no entry after it was appended earlier */
    int64_t peak_time;   /* at a topic's end, the last entry's; unused elsewhere */
} plr_store_mark;

/* Every field is stored and read back unchanged, but `entry.size`: a store sets that to the sizeof
 * it was built with. It is always passed by pointer, so `entry` can grow. */
typedef struct plr_stored_entry {
    uint64_t position; /* as in plr_store_mark */
    int64_t peak_time; /* the highest `time` of the topic's entries up to and including this one */
    plr_entry entry;
} plr_stored_entry;

typedef enum plr_store_action {
    PLR_STORE_ENTRY = 0,  /* add `entry` at the end of `topic` */
    PLR_STORE_CURSOR = 1, /* set a cursor of `topic`; a null value deletes it */
    PLR_STORE_META = 2,   /* set a metadata item; a null value deletes it */
    PLR_STORE_TRIM = 3,   /* remove the entries before `first`; the topic's end stays */
    PLR_STORE_ERASE = 4,  /* remove the entries in `range`; both of the topic's marks stay */
    PLR_STORE_DROP = 5,   /* forget `topic`, with its entries and cursors; the id never returns */
} plr_store_action;

typedef struct plr_store_record {
    plr_store_action action;
    uint64_t topic;
    union {
        const plr_stored_entry *entry;
        struct {
            plr_bytes key, value;
        } item;
        plr_store_mark first;
        struct {
            uint64_t first, end; /* ids, from `first` up to but not including `end` */
        } range;
    } as;
} plr_store_record;

/* The host owns a request, and keeps it and all it points to unchanged until `done`. The store
 * calls `done` exactly once, on any thread, perhaps before the call that started it returns.
 * `outcome.status` starts as PLR_OK, and the store fills `outcome` on failure. */
typedef struct plr_store_write plr_store_write;
struct plr_store_write {
    uint32_t size;
    const plr_store_record *records;
    size_t count;
    void (*done)(plr_store_write *write);
    plr_error outcome;
    /* Its entries are all changes to keyed state, which consumers need in order to work off a
     * backlog. A store that is short of space should refuse these last. */
    bool keyed_only;
};

/* Each finds the first kept entry whose named field is at least `from`, except as noted. */
typedef enum plr_store_key {
    PLR_STORE_BY_ENTRY = 0,
    PLR_STORE_BY_OFFSET = 1, /* the first with any record at or past `from` */
    PLR_STORE_BY_PEAK_TIME = 2,
    PLR_STORE_BY_APPENDED_AT = 3,
    PLR_STORE_BY_POSITION = 4,
} plr_store_key;

typedef struct plr_store_read plr_store_read;
struct plr_store_read {
    uint32_t size;
    plr_store_key by;
    uint64_t topic;
    uint64_t from;
    size_t max_entries; /* at least 1 */
    size_t max_bytes;   /* of the entries' `bytes`; the first entry comes whole even if larger */
    void (*done)(plr_store_read *read);

    /* Set by the store: that entry and the kept ones after it, with none left out. It may stop
     * short of the limits, but gives none only if there are none. */
    const plr_stored_entry *const *entries;
    size_t count;
    void *store_data; /* for the store's own use */
    plr_error outcome;
};

/* Receives what a store holds. Arguments are borrowed for the call; a failure ends the load. */
typedef struct plr_store_loader {
    uint32_t size;
    void *context;
    plr_status (*meta)(void *context, plr_bytes key, plr_bytes value);
    /* For each topic that has ever had an entry. `first` is its last TRIM's mark, or zeros. */
    plr_status (*topic)(void *context, uint64_t topic, const plr_store_mark *first,
                        const plr_store_mark *end);
    plr_status (*cursor)(void *context, uint64_t topic, plr_bytes key, plr_bytes value);
} plr_store_loader;

/* The host calls these from one thread at a time. Only `load` and `close` may block. */
typedef struct plr_store_ops {
    uint32_t size;

    /* Called once, first. Gives all metadata, in byte order of its keys; then the topics; then the
     * cursors. If the loader fails, return its status and leave `error` alone. */
    plr_status (*load)(void *store, const plr_store_loader *loader, plr_error *error);

    /* Applies the records in order, all or none, even across a crash. Report success only once
     * they are durable, and visible to reads. One write is in flight at a time, and the next holds
     * all that gathered meanwhile.
     *
     * After a failure, reads must not see the records, and the host gives their entry ids to other
     * entries. A store that is short of space should still take writes that add no entries, since
     * those are how space is freed. */
    void (*write)(void *store, plr_store_write *write);

    /* Any number may be in flight, beside the write. An unknown topic has no entries. */
    void (*read)(void *store, plr_store_read *read);

    /* Frees what a successful read returned. Called once for each, after its `done`. */
    void (*release)(void *store, plr_store_read *read);

    /* Called last, with nothing in flight and every read released. Frees `store`. */
    void (*close)(void *store);
} plr_store_ops;

typedef struct plr_store {
    const plr_store_ops *ops;
    void *data;
} plr_store;

/* A store that keeps everything on the heap until it is closed, and finishes each request before
 * returning. Fails only with PLR_E_NO_MEMORY. */
PLR_EXPORT plr_status plr_store_open_memory(plr_store *store, plr_error *error);

PLR_END_DECLS

#endif
