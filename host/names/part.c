#include "names/part.h"

#include <plerion/helpers.h>

#include <stdio.h>

static bool is_part_character(uint8_t c)
{
    /* A bit for each of - . 0-9 : = A-Z _ a-z */
    static const uint64_t allowed[4] = {0x27ff600000000000, 0x07fffffe87fffffe};
    return allowed[c / 64] >> c % 64 & 1;
}

const char *name_part_fault(plr_bytes text)
{
    if (!text.len)
        return "is empty";
    for (size_t i = 0; i < text.len; i++)
        if (!is_part_character(text.data[i]))
            return "may hold only A-Z a-z 0-9 _ - = : .";
    if (text.len <= 2 && text.data[0] == '.' && text.data[text.len - 1] == '.')
        return "may not be . or ..";
    return NULL;
}

plr_status name_part_check(plr_bytes text, const char *what, plr_error *error)
{
    const char *fault = name_part_fault(text);
    if (fault)
        return plr_fail(error, PLR_E_INVALID, "the %s name %s %s", what, name_quote(text).text,
                        fault);
    return PLR_OK;
}

static bool is_printable_ascii(uint8_t c)
{
    return c >= ' ' && c <= '~';
}

const char *name_text_fault(plr_bytes text)
{
    size_t i = 0;
    while (i < text.len && is_printable_ascii(text.data[i]))
        i++;
    if (i == text.len)
        return NULL;

    if (!plr_bytes_are_utf8(text))
        return "is not valid UTF-8";
    for (; i < text.len; i++) {
        uint8_t c = text.data[i];
        bool is_c1 = c == 0xc2 && text.data[i + 1] < 0xa0;
        if (c < ' ' || c == 0x7f || is_c1)
            return "holds a control character";
    }
    return NULL;
}

/* The length of the white space character that `text` starts with, or zero. The set is Java's, as
 * in Pulsar, so no-break spaces do not count. */
static size_t leading_space(const uint8_t *text)
{
    if (text[0] < 0xe1 || text[0] > 0xe3)
        return text[0] == ' ';
    unsigned code = (text[0] & 0x0fu) << 12 | (text[1] & 0x3fu) << 6 | (text[2] & 0x3fu);
    bool space = code == 0x1680 || (code >= 0x2000 && code <= 0x200a && code != 0x2007) ||
                 code == 0x2028 || code == 0x2029 || code == 0x205f || code == 0x3000;
    return space ? 3 : 0;
}

bool name_text_is_blank(plr_bytes text)
{
    for (size_t i = 0, len; i < text.len; i += len) {
        len = leading_space(text.data + i);
        if (!len)
            return false;
    }
    return true;
}

int32_t name_split_partition(plr_bytes local, plr_bytes *base)
{
    static const char marker[] = "-partition-";
    enum { MARKER_LEN = sizeof marker - 1, DIGITS_MAX = 10 };

    *base = local;
    size_t at = local.len;
    while (at && local.data[at - 1] >= '0' && local.data[at - 1] <= '9')
        at--;
    size_t digits = local.len - at;
    if (!digits || digits > DIGITS_MAX || (digits > 1 && local.data[at] == '0') ||
        at < MARKER_LEN || memcmp(local.data + at - MARKER_LEN, marker, MARKER_LEN) != 0)
        return -1;

    int64_t index = 0;
    for (size_t i = at; i < local.len; i++)
        index = index * 10 + (local.data[i] - '0');
    if (index > INT32_MAX)
        return -1;
    base->len = at - MARKER_LEN;
    return (int32_t)index;
}

struct quoted name_quote(plr_bytes text)
{
    struct quoted quoted = {"\""};
    /* Leaves room for the last escape or character to finish, and for the ending. */
    const size_t room = sizeof quoted.text - sizeof "\\xHH...\"";
    bool is_text = !name_text_fault(text);

    size_t len = 1, i = 0;
    for (; i < text.len; i++) {
        uint8_t c = text.data[i];
        if (len >= room && !(is_text && (c & 0xc0) == 0x80))
            break;
        if (is_text || is_printable_ascii(c))
            quoted.text[len++] = (char)c;
        else
            len += (size_t)snprintf(quoted.text + len, sizeof "\\xHH", "\\x%02x", c);
    }
    snprintf(quoted.text + len, sizeof quoted.text - len, "%s\"", i < text.len ? "..." : "");
    return quoted;
}
