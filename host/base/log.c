#include "base/log.h"

#include <stdio.h>

enum { LINE_MAX_BYTES = 2048, ESCAPE_BYTES = 4 };

void log_line_v(const struct logger *logger, plr_log_level level, const char *source,
                const char *format, va_list values)
{
    if (!logger->write || level > logger->level)
        return;

    char raw[LINE_MAX_BYTES];
    vsnprintf(raw, sizeof raw, format, values);

    char line[LINE_MAX_BYTES * ESCAPE_BYTES];
    size_t len = 0;
    for (const unsigned char *at = (const unsigned char *)raw; *at; at++) {
        if (*at < ' ' || *at == 0x7f)
            len += (size_t)snprintf(line + len, ESCAPE_BYTES + 1, "\\x%02x", *at);
        else
            line[len++] = (char)*at;
    }
    line[len] = '\0';
    logger->write(logger->context, level, source, line);
}

void log_line(const struct logger *logger, plr_log_level level, const char *source,
              const char *format, ...)
{
    va_list values;
    va_start(values, format);
    log_line_v(logger, level, source, format, values);
    va_end(values);
}
