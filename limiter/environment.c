#include "limiter/environment.h"

#include "limiter/text.h"

#include <fcntl.h>

#define LARGEST_ENVIRONMENT (2 * MIB)

extern char **variables __asm__("environ") BORROWED;

static struct line memory, group_entry;
static uint64_t group;

static const char *value_of(const char *name_and_sign)
{
    const char *value = NULL;
    for (char **entry = variables; *entry && !value; entry++)
        value = text_after(*entry, name_and_sign);
    return value && *value ? value : NULL;
}

static long read_about(long pid, const char *file, char *text, size_t size)
{
    struct line path = {0};
    line_add(&path, "/proc/");
    line_add_number(&path, pid);
    line_add(&path, file);
    return read_file(path.text, text, size);
}

/* Whether that process was started under the limiter too, with the same limit. */
static bool shares_our_limit(long pid)
{
    char *text = map_zeroed(LARGEST_ENVIRONMENT);
    long length = text ? read_about(pid, "/environ", text, LARGEST_ENVIRONMENT) : 0;
    bool same_limit = false, preloaded = false;
    for (long at = 0; at < length; at += text_length(text + at) + 1) {
        const char *value = text_after(text + at, MEMORY_VARIABLE "=");
        same_limit |= value && text_equal(value, memory.text);
        for (value = text_after(text + at, "LD_PRELOAD="); value && *value; value++)
            preloaded |= text_after(value, "libgpupack-limit") != NULL;
    }
    unmap(text, LARGEST_ENVIRONMENT);
    return same_limit && preloaded;
}

/* A parent that is static, or written in Go, does not pass on the name that it was given, so its children work out the
 * same one. The auxiliary vector holds random addresses, which tell apart two processes that had one number. */
static uint64_t name_of_family(void)
{
    long parent = SYSTEM(getppid, 0), head = shares_our_limit(parent) ? parent : SYSTEM(getpid, 0);
    char vector[1024] = {0};
    read_about(head, "/auxv", vector, sizeof vector);
    return hash_bytes(head, vector, sizeof vector);
}

/* Not by setenv(), which a shell replaces with one that cannot be called this early. */
static void add_variable(char *entry)
{
    size_t count = 0;
    while (variables[count])
        count++;
    char **longer = map_zeroed((count + 2) * sizeof *longer);
    if (!longer)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!text_after(variables[i], GROUP_VARIABLE "="))
            longer[kept++] = variables[i];
    longer[kept] = entry;
    variables = longer;
}

static bool exists(const char *path)
{
    return SYSTEM(faccessat, AT_FDCWD, path, F_OK) == 0;
}

/* Runs before the program can clear its environment or start a child. Another library's constructor may need it sooner.
 * A limit that comes with no group gets one here, which the program's descendants inherit. */
__attribute__((constructor)) static void read_variables(void)
{
    static bool done;
    if (done || !&variables || !variables)
        return;
    done = true;
    const char *limit = value_of(MEMORY_VARIABLE "="), *name = value_of(GROUP_VARIABLE "=");
    line_add(&memory, limit ? limit : "");
    if (limit && !name && !exists(CONTAINER_FILE) && !exists(LIMITS_FILE)) {
        line_add(&group_entry, GROUP_VARIABLE "=");
        name = group_entry.text + group_entry.length;
        line_add_number(&group_entry, name_of_family());
        add_variable(group_entry.text);
    }
    group = name ? hash_text(name) : 0;
}

const char *environment_memory(void)
{
    read_variables();
    return memory.text;
}

uint64_t environment_group(void)
{
    read_variables();
    return group;
}
