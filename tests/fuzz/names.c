/* Any text is refused with a reason, or has a full name that parses to the same parts. */
#include "fuzz.h"

#include <plerion/parse.h>

#include <stdlib.h>

static bool same_namespace(const plr_namespace_name *a, const plr_namespace_name *b)
{
    return plr_bytes_equal(a->tenant, b->tenant) && plr_bytes_equal(a->cluster, b->cluster) &&
           plr_bytes_equal(a->local, b->local) && a->global == b->global;
}

static bool is_refused(plr_status status, const plr_error *error)
{
    assert(status == PLR_OK || (status == PLR_E_INVALID && *error->reason));
    return status != PLR_OK;
}

static void check_topic(plr_bytes text)
{
    plr_topic_name name, again;
    plr_error error;
    if (is_refused(plr_topic_name_parse(text, &name, &error), &error))
        return;
    assert(plr_bytes_are_utf8(text) && plr_bytes_start_with(name.local, name.base));

    char cut[8];
    size_t len = plr_topic_name_format(&name, cut, sizeof cut);
    char *full = malloc(len + 1);
    plr_topic_name_format(&name, full, len + 1);
    plr_status status = plr_topic_name_parse(plr_bytes_of(full), &again, NULL);
    assert(status == PLR_OK && same_namespace(&name.ns, &again.ns));
    assert(plr_bytes_equal(name.local, again.local) && name.partition == again.partition &&
           name.persistent == again.persistent);
    free(full);
}

static void check_namespace(plr_bytes text)
{
    plr_namespace_name name;
    plr_error error;
    if (is_refused(plr_namespace_name_parse(text, &name, &error), &error))
        return;

    assert(plr_bytes_equal(name.text, text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_topic(plr_bytes_at(data, size));
    check_namespace(plr_bytes_at(data, size));
    return 0;
}
