#include "limiter/settings.h"

#include "limiter/environment.h"
#include "limiter/text.h"

#include <errno.h>

static struct {
    uint64_t card_key, bytes;
} limits[MOST_CARDS];
static unsigned limit_count;
static uint64_t common_limit, group;
static char text[16384];

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
}

static const char *skip_blanks(const char *at)
{
    while (is_blank(*at))
        at++;
    return at;
}

uint64_t key_of_uuid(const char *uuid)
{
    uint64_t key = 0;
    for (const char *at = text_after(uuid, "GPU-") ?: text_after(uuid, "MIG-") ?: uuid; *at && !is_blank(*at); at++) {
        char lower = *at | 0x20;
        if (*at != '-')
            key = hash_bytes(key, &lower, 1);
    }
    return key;
}

/* Gives 0 unless the text is one positive number. */
static uint64_t parse_mib(const char *at)
{
    uint64_t mib = 0;
    for (at = skip_blanks(at); *at >= '0' && *at <= '9'; at++)
        mib = times(mib, 10) + (*at - '0');
    return *skip_blanks(at) ? 0 : least(times(mib, MIB), TOO_LARGE / 2);
}

static void parse_line(const char *line)
{
    const char *uuid = skip_blanks(line), *rest = uuid;
    while (*rest && !is_blank(*rest))
        rest++;
    if (parse_mib(rest) && limit_count < MOST_CARDS) {
        limits[limit_count].card_key = key_of_uuid(uuid);
        limits[limit_count++].bytes = parse_mib(rest);
    } else if (*uuid) {
        WARN_ONCE("ignoring a line of " LIMITS_FILE " that is not a UUID and a number of MiB: ", line);
    }
}

static void read_limits(void)
{
    long length = read_file(LIMITS_FILE, text, sizeof text);
    limit_count = 0;
    for (long start = 0, at = 0; at <= length; at++) {
        if (at == length || text[at] == '\n') {
            text[at] = '\0';
            parse_line(text + start);
            start = at + 1;
        }
    }
    if (length >= 0)
        return;
    if (length != -ENOENT && length != -ENOTDIR)
        WARN_ONCE("cannot read ", LIMITS_FILE);
    common_limit = parse_mib(environment_memory());
    if (!common_limit && *environment_memory())
        WARN_ONCE("memory is not limited, since " MEMORY_VARIABLE " is not a positive number: ", environment_memory());
}

static void read_group(void)
{
    long length = read_file(CONTAINER_FILE, text, sizeof text);
    group = length > 0 ? hash_bytes(0, text, length) : environment_group();
}

bool settings_limit_any(void)
{
    static PER_PROCESS struct lock reading;
    static bool done;
    if (!LOAD(done)) {
        LOCK(reading);
        if (!done) {
            read_limits();
            read_group();
        }
        STORE(done, true);
    }
    return limit_count || common_limit;
}

uint64_t settings_limit(uint64_t card_key)
{
    for (unsigned i = 0; i < limit_count; i++)
        if (limits[i].card_key == card_key)
            return limits[i].bytes;
    return common_limit;
}

uint64_t settings_group(void)
{
    return group;
}
