/* Checking a folder while no host has it. */
#include "store/disk.h"
#include "store/index.h"
#include "store/replay.h"
#include "store/scan.h"

#include <unistd.h>

enum { PROGRESS_STEP = 4 << 20 };

struct verify {
    const struct store_verifier *verifier;
    struct folder folder;
    struct db *db;
    struct replay replay;
    uint64_t done, total;
    size_t findings;
};

/* The first thing wrong with a segment. */
struct flaw {
    uint64_t offset;
    plr_error problem;
};

static void show_progress(const struct verify *verify, uint64_t done)
{
    if (verify->verifier->progress)
        verify->verifier->progress(verify->verifier->context,
                                   done < verify->total ? done : verify->total, verify->total);
}

/* Frees `topics`. */
static plr_status report(struct verify *verify, const char *file, const struct flaw *flaw,
                         struct topic_names *topics, plr_error *error)
{
    const struct store_finding finding = {
        .file = file,
        .offset = flaw->offset,
        .problem = flaw->problem.reason,
        .topics = (const char *const *)topics->names,
        .topic_count = topics->count,
    };
    verify->findings++;
    if (verify->verifier->finding)
        verify->verifier->finding(verify->verifier->context, &finding);
    topic_names_free(topics);
    return topics->failed ? plr_fail_memory(error) : PLR_OK;
}

static void note_flaw(struct flaw *flaw, uint64_t offset, const char *problem)
{
    if (flaw->problem.status != PLR_OK)
        return;
    flaw->offset = offset;
    plr_fail(&flaw->problem, PLR_E_DAMAGED, "%s", problem);
}

static plr_status check_index(struct verify *verify, plr_error *error)
{
    db_begin(verify->db);
    db_check(verify->db);
    struct row row;
    struct chunk chunk;
    for (enum table table = 0; table < TABLE_COUNT; table++)
        while (db_next(verify->db, table, &row))
            if (table == TABLE_TOPICS || table == TABLE_CHUNKS)
                chunk_read(verify->db, table, &row, &chunk);
            else if (table == TABLE_SEGMENTS)
                verify->total += segment_use_read(verify->db, &row).size;
    return db_end(verify->db, false, error);
}

static bool is_readable(const struct scan *scan, uint64_t topic, const struct extent *extent,
                        plr_writer *buffer)
{
    plr_writer_reset(buffer);
    uint8_t *space = plr_write_space(buffer, extent->len);
    return space &&
           pread(scan->fd, space, extent->len, address_offset(extent->address)) == extent->len &&
           extent_visit(extent, topic, plr_writer_bytes(buffer), NULL, NULL);
}

/* Damaged bytes cannot say whose they were, so this asks the index, as a read would. */
static void name_unreadable(struct verify *verify, const struct scan *scan,
                            struct topic_names *topics)
{
    plr_writer buffer = {0};
    struct row row;
    while (db_next(verify->db, TABLE_TOPICS, &row)) {
        struct chunk chunk = {.bound = 0};
        bool readable = true;
        while (readable && chunk_find(verify->db, row.id, chunk.bound, &chunk))
            for (size_t i = 0; readable && i < chunk.count; i++)
                readable = address_segment(chunk.extents[i].address) != scan->segment ||
                           is_readable(scan, row.id, &chunk.extents[i], &buffer);
        if (!readable)
            topic_names_add(topics, &verify->replay, verify->db, row.id);
    }
    plr_writer_free(&buffer);
}

/* Checks the part that the checkpoint covers, and that the index agrees with it. */
static void check_records(struct verify *verify, struct scan *scan, struct segment_use use,
                          struct flaw *flaw)
{
    uint64_t live = 0, shown = 0;
    while (scan->at < use.size) {
        struct extent extent;
        enum scan_step step = scan_next(scan);
        if (step == SCAN_FAILED)
            note_flaw(flaw, address_offset(scan->address), scan->failure.reason);
        if (step == SCAN_END || step == SCAN_FAILED)
            break;
        if (step == SCAN_DAMAGE)
            note_flaw(flaw, address_offset(scan->address), "a record fails its checksum");
        else if (index_names(verify->db, &scan->change, &extent))
            live += (uint64_t)extent_weight(&extent);
        if (scan->at - shown >= PROGRESS_STEP)
            show_progress(verify, verify->done + (shown = scan->at));
    }
    if (live != use.live)
        note_flaw(flaw, scan->at, "entries that the index names are missing");
}

static plr_status check_segment(struct verify *verify, uint32_t segment, struct segment_use use,
                                plr_error *error)
{
    if (!use.live && !segment_size(&verify->folder, segment))
        return PLR_OK; /* deleted, as it should be; or the replay's to report */
    struct scan scan;
    struct flaw flaw = {0};
    plr_status status = scan_open(&scan, &verify->folder, segment, 0, &flaw.problem);
    if (status != PLR_OK && status != PLR_E_DAMAGED) {
        scan_close(&scan);
        return plr_fail(error, status, "%s", flaw.problem.reason);
    }
    check_records(verify, &scan, use, &flaw);
    struct topic_names topics = {0};
    if (flaw.problem.status != PLR_OK)
        name_unreadable(verify, &scan, &topics);
    scan_close(&scan);
    if (flaw.problem.status == PLR_OK)
        return PLR_OK;
    return report(verify, segment_name(segment).text, &flaw, &topics, error);
}

static plr_status check_segments(struct verify *verify, plr_error *error)
{
    struct row row;
    while (db_next(verify->db, TABLE_SEGMENTS, &row)) {
        struct segment_use use = segment_use_read(verify->db, &row);
        show_progress(verify, verify->done);
        PLR_TRY(check_segment(verify, (uint32_t)row.id, use, error));
        verify->done += use.size;
    }
    show_progress(verify, verify->total);

    const struct replay *replay = &verify->replay;
    if (!replay->damaged)
        return PLR_OK;
    struct topic_names topics = {0};
    topic_names_add_lost(&topics, replay, verify->db);
    return report(verify, segment_name(address_segment(replay->broken_at)).text,
                  &(struct flaw){address_offset(replay->broken_at), replay->problem}, &topics,
                  error);
}

static plr_status check_folder(struct verify *verify, const char *dir, plr_error *error)
{
    PLR_TRY(folder_open(&verify->folder, dir, false, error));
    PLR_TRY(db_open(&verify->folder, DB_INSPECT, &verify->db, error));
    PLR_TRY(check_index(verify, error));
    PLR_TRY(replay_log(&verify->replay, &verify->folder, verify->db, error));
    db_begin(verify->db);
    plr_status status = check_segments(verify, error);
    PLR_TRY(db_end(verify->db, false, error));
    return status;
}

plr_status disk_store_verify(const char *dir, const struct store_verifier *verifier,
                             plr_error *error)
{
    struct verify verify = {.verifier = verifier};
    struct flaw flaw = {0};
    plr_status status = check_folder(&verify, dir, &flaw.problem);
    replay_free(&verify.replay);
    db_close(verify.db);
    folder_close(&verify.folder);

    /* Only damage to the index ends a check early. */
    if (status == PLR_E_DAMAGED)
        report(&verify, INDEX_FILE, &flaw, &(struct topic_names){0}, NULL);
    else if (status != PLR_OK)
        return plr_fail(error, status, "%s", flaw.problem.reason);
    if (!verify.findings)
        return PLR_OK;
    return plr_fail(error, PLR_E_DAMAGED, "%s is damaged in %zu place%s", dir, verify.findings,
                    verify.findings == 1 ? "" : "s");
}
