#include <plerion/helpers.h>

#include <stdarg.h>
#include <stdio.h>

plr_status plr_fail(plr_error *error, plr_status status, const char *format, ...)
{
    if (!error)
        return status;

    /* Formatted aside, because an argument may be the old reason. */
    char reason[sizeof error->reason];
    va_list values;
    va_start(values, format);
    vsnprintf(reason, sizeof reason, format, values);
    va_end(values);

    /* Reasons go into JSON and protobuf, which refuse a cut character or a client's stray bytes. */
    size_t len = strlen(reason);
    plr_text_mend(reason, len);
    memcpy(error->reason, reason, len + 1);
    error->status = status;
    return status;
}
