/* The SQLite file that holds the checkpoint: tables of checksummed values under an id and a key.
 *
 * Failure is sticky. After the first, calls do nothing and find nothing until db_end reports it. */
#ifndef STORE_DB_H
#define STORE_DB_H

#include "store/folder.h"

enum table {
    TABLE_META,     /* under 0 and the item's key */
    TABLE_TOPICS,   /* under the topic: its marks, and its newest extents */
    TABLE_CURSORS,  /* under the topic and the cursor's key */
    TABLE_CHUNKS,   /* under the topic and the last id that the chunk may hold: older extents */
    TABLE_SEGMENTS, /* under the segment: its size, and how much of it is live */
    TABLE_LOG,      /* under 0: the log's identity, and the address that the checkpoint covers */
    TABLE_COUNT,
};

enum db_mode {
    DB_WRITE,
    DB_READ,    /* beside a writer */
    DB_INSPECT, /* with no writer, creating and changing no file */
};

struct row {
    uint64_t id;
    plr_bytes key, value;
};

/* For one thread at a time. */
struct db;

/* Creates the file if neither it nor a segment exists. */
plr_status db_create(const struct folder *folder, plr_error *error);
/* PLR_E_NOT_FOUND if the folder holds no store. */
plr_status db_open(const struct folder *folder, enum db_mode mode, struct db **db,
                   plr_error *error);
/* `db` may be NULL. */
void db_close(struct db *db);

/* All calls below go between these two. A commit is durable when it returns. */
void db_begin(struct db *db);
plr_status db_end(struct db *db, bool commit, plr_error *error);
/* Like db_begin, for changes that will not be committed. They need no room on the disk. */
void db_begin_trial(struct db *db);

bool db_ok(const struct db *db);
void db_fail_memory(struct db *db);
void db_fail_row(struct db *db, enum table table, uint64_t id);

/* The first row of `id` whose key is at least `key`. It is borrowed until the next seek. */
bool db_seek(struct db *db, enum table table, uint64_t id, plr_bytes key, struct row *row);
/* Gives each row in order, borrowed until the next call. Stop early only to end the transaction. */
bool db_next(struct db *db, enum table table, struct row *row);
/* A null value deletes the row. */
void db_put(struct db *db, enum table table, struct row row);
void db_delete_all(struct db *db, enum table table, uint64_t id);
/* Runs SQLite's own check of the file's structure. */
void db_check(struct db *db);

/* Between transactions: moves all commits from the write-ahead file to the main one, and syncs. */
plr_status db_flush(struct db *db, plr_error *error);
/* Between transactions: frees cached pages. */
void db_shrink(struct db *db);

/* The row of TABLE_LOG. Returns the address. */
uint64_t db_get_checkpoint(struct db *db, uint64_t *identity);
void db_put_checkpoint(struct db *db, uint64_t identity, uint64_t address);

#endif
