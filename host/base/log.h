/* Log lines, handed to whoever runs the host. The library itself prints nothing. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <plerion/plugin.h>

#include <stdarg.h>

struct logger {
    _Atomic plr_log_level level; /* the most detailed one to pass on */
    /* May be NULL. `line` holds no control characters. Called from any of the host's threads. */
    void (*write)(void *context, plr_log_level level, const char *source, const char *line);
    void *context;
};

/* `source` is a plugin's name, or a part of the host. */
void log_line(const struct logger *logger, plr_log_level level, const char *source,
              const char *format, ...) PLR_PRINTF(4, 5);
void log_line_v(const struct logger *logger, plr_log_level level, const char *source,
                const char *format, va_list values) PLR_PRINTF(4, 0);

#endif
