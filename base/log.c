#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/buffer.h"

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static enum log_level least_level = LOG_LEVEL_INFO;

int log_set_level(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(level_names); i++) {
        if (strcmp(name, level_names[i]) == 0) {
            least_level = i;
            return 0;
        }
    }
    return -1;
}

void log_write(enum log_level level, const char *message, ...)
{
    if (level < least_level)
        return;
    struct timespec now;
    struct tm utc;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &utc));

    AUTO_BUFFER line = {0};
    buffer_printf(&line, "{\"time\":\"%s.%03ldZ\",\"level\":\"%s\",\"msg\":", stamp, now.tv_nsec / 1000000,
                  level_names[level]);
    buffer_add_quoted(&line, message);
    va_list fields;
    va_start(fields, message);
    for (const char *key; (key = va_arg(fields, const char *));) {
        buffer_printf(&line, ",\"%s\":", key);
        buffer_add_quoted(&line, va_arg(fields, const char *));
    }
    va_end(fields);
    buffer_add_text(&line, "}\n");
    fwrite(line.data, 1, line.length, stderr);
}
