/* `plerion verify`: checks a data folder that no host is using. */
#include "cli/print.h"
#include "store/disk.h"

#include <unistd.h>

struct verification {
    json_t *findings;
    uint64_t bytes;
    bool on_terminal;
    int percent_shown;
};

/* A terminal gets one line that counts up, and a log a line for each tenth. */
static void on_progress(void *context, uint64_t bytes_done, uint64_t bytes_total)
{
    struct verification *verification = context;
    int step = verification->on_terminal ? 1 : 10;
    int percent = bytes_total ? (int)(100.0 * (double)bytes_done / (double)bytes_total) : 100;
    verification->bytes = bytes_done;
    if (percent / step == verification->percent_shown / step)
        return;
    verification->percent_shown = percent;
    fprintf(stderr, "checked %d%% of %.1f MiB%c", percent, (double)bytes_total / (1 << 20),
            verification->on_terminal && percent < 100 ? '\r' : '\n');
}

static void on_finding(void *context, const struct store_finding *finding)
{
    struct verification *verification = context;
    json_t *topics = json_array();
    for (size_t i = 0; i < finding->topic_count; i++)
        list_add(&topics, text_or_null(finding->topics[i]));
    list_add(&verification->findings,
             json_pack("{so so so so}", "file", text_or_null(finding->file), "offset",
                       count_of(finding->offset), "problem", text_or_null(finding->problem),
                       "topics", topics));
}

static plr_status verify(const struct invocation *invocation, plr_error *error)
{
    struct verification verification = {json_array(), .on_terminal = isatty(STDERR_FILENO)};
    const struct store_verifier verifier = {&verification, on_progress, on_finding};
    plr_status status = disk_store_verify(invocation->data_dir, &verifier, error);
    if (status != PLR_OK && !json_array_size(verification.findings)) {
        json_decref(verification.findings);
        return status;
    }

    PLR_TRY(print_result(invocation,
                         json_pack("{sb so so}", "sound", status == PLR_OK, "bytes_checked",
                                   count_of(verification.bytes), "findings", verification.findings),
                         NULL, error));
    if (status == PLR_OK)
        return PLR_OK;
    print_failure(error->reason);
    return fail_quietly(error, status);
}

const struct command verify_command = {
    .words = "verify",
    .summary = "Check every checksum in a data folder that no host is using",
    .run = verify,
};
