/* A bound on clients' JSON, which once parsed can take eighty times the room of its text. */
#ifndef PLUGINS_COMMON_JSON_LIMIT_H
#define PLUGINS_COMMON_JSON_LIMIT_H

#include <plerion/helpers.h>

#define JSON_MARKS_MAX 200000

/* PLR_E_INVALID if `text` has too many values, going by the marks that come before them. */
static inline plr_status json_check_limit(plr_bytes text, plr_error *error)
{
    size_t marks = 0;
    bool quoted = false;
    for (size_t at = 0; at < text.len; at++) {
        uint8_t byte = text.data[at];
        if (byte == '\\')
            at++;
        else if (byte == '"')
            quoted = !quoted;
        else if (!quoted && (byte == '{' || byte == '[' || byte == ','))
            marks++;
    }
    if (marks <= JSON_MARKS_MAX)
        return PLR_OK;
    return plr_fail(error, PLR_E_INVALID, "the JSON has over %d objects, arrays and commas",
                    JSON_MARKS_MAX);
}

#endif
