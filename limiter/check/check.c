/* Runs before a fractional pod's containers, in the image of one of them, and fails if the runtime did not add the
 * devices in GPUPACK_DEVICES. It uses no libc, so that it runs in any image and takes little of a ConfigMap.
 * Refusing a good pod is worse than passing a bad one, so it passes whenever it is unsure.
 * Usage: check [ROOT] */
#include <stdbool.h>
#include <stddef.h>

#define DRIVER_CARDS "proc/driver/nvidia/gpus"

enum {
    WORKING_FOLDER = -100, /* AT_FDCWD */
    MAX_NAMES_BYTES = 1 << 16,
};

/* The numbers are written out, since a cross-compiler may come without the kernel's headers. */
#if defined(__x86_64__)
enum {
    CALL_READ = 0,
    CALL_WRITE = 1,
    CALL_CLOSE = 3,
    CALL_EXIT = 60,
    CALL_CHDIR = 80,
    CALL_GETDENTS64 = 217,
    CALL_OPENAT = 257,
    CALL_FACCESSAT = 269,
};

__asm__(".text\n.globl _start\n_start: mov %rsp, %rdi\n call start");

static long call(long number, long a, long b, long c)
{
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}
#elif defined(__aarch64__)
enum {
    CALL_FACCESSAT = 48,
    CALL_CHDIR = 49,
    CALL_OPENAT = 56,
    CALL_CLOSE = 57,
    CALL_GETDENTS64 = 61,
    CALL_READ = 63,
    CALL_WRITE = 64,
    CALL_EXIT = 93,
};

__asm__(".text\n.globl _start\n_start: mov x0, sp\n bl start");

static long call(long number, long a, long b, long c)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
}
#endif

static size_t length_of(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

static void say(const char *text)
{
    call(CALL_WRITE, 2, (long)text, length_of(text));
}

/* What follows the prefix, or NULL. */
static const char *after_prefix(const char *text, const char *prefix)
{
    while (*prefix)
        if (*text++ != *prefix++)
            return NULL;
    return text;
}

/* What follows the first such part and any blanks, or NULL. */
static const char *after_part(const char *text, const char *part)
{
    const char *rest = NULL;
    while (*text && !rest)
        rest = after_prefix(text++, part);
    while (rest && (*rest == ' ' || *rest == '\t'))
        rest++;
    return rest;
}

/* The number that is the whole of the text's first line, or -1. */
static int number_in(const char *text)
{
    int number = 0, digits = 0;
    for (; text && digits < 6 && text[digits] >= '0' && text[digits] <= '9'; digits++)
        number = 10 * number + text[digits] - '0';
    return digits && (!text[digits] || text[digits] == '\n') ? number : -1;
}

static long open_at(long folder, const char *path)
{
    return call(CALL_OPENAT, folder, (long)path, 0);
}

static bool exists(const char *path)
{
    return call(CALL_FACCESSAT, WORKING_FOLDER, (long)path, 0) == 0;
}

/* A folder's entries, as getdents64 gives them. */
struct listing {
    _Alignas(8) char bytes[MAX_NAMES_BYTES];
    long size;
};

struct entry {
    unsigned long inode, offset;
    unsigned short size;
    unsigned char type;
    char name[];
};

/* False unless all of it was read. */
static bool list(long folder, struct listing *listing)
{
    long got;
    while ((got = call(CALL_GETDENTS64, folder, (long)(listing->bytes + listing->size),
                       MAX_NAMES_BYTES - listing->size)) > 0)
        listing->size += got;
    return got == 0;
}

/* NULL after the last. Start with `at` zero. */
static const char *next_name(const struct listing *listing, long *at)
{
    if (*at >= listing->size)
        return NULL;
    const struct entry *entry = (const struct entry *)(listing->bytes + *at);
    *at += entry->size;
    return entry->name;
}

/* How many of the files are named nvidia<minor>; -1 stands for any. A MIG slice comes with its card's. */
static int count_cards(const struct listing *devices, int minor)
{
    int count = 0;
    const char *name;
    for (long at = 0; (name = next_name(devices, &at));) {
        int number = number_in(after_prefix(name, "nvidia"));
        count += number >= 0 && (minor < 0 || number == minor);
    }
    return count;
}

/* Whether the text's first line ends an item of the list. */
static bool is_listed(const char *line, const char *booked)
{
    for (; *booked; booked++) {
        size_t same = 0;
        while (booked[same] && booked[same] == line[same])
            same++;
        if (line[same] == '\n' && (!booked[same] || booked[same] == ','))
            return true;
    }
    return false;
}

/* The driver's page for each card gives its UUID and the number of its file. A runtime in legacy mode shows only the
 * pages of the cards that it added, and the driver may hide a UUID, so a card with no page proves nothing. */
static bool lacks_a_known_card(const struct listing *devices, const char *booked)
{
    static struct listing cards;
    static char page[4096];
    long folder = open_at(WORKING_FOLDER, DRIVER_CARDS);
    list(folder, &cards);
    const char *name;
    for (long at = 0; (name = next_name(&cards, &at));) {
        long card = open_at(folder, name), file = open_at(card, "information");
        long size = call(CALL_READ, file, (long)page, sizeof page - 1);
        call(CALL_CLOSE, file, 0, 0);
        call(CALL_CLOSE, card, 0, 0);
        page[size > 0 ? size : 0] = '\0';
        const char *uuid = after_part(page, "GPU UUID:");
        int minor = number_in(after_part(page, "Device Minor:"));
        if (uuid && after_prefix(uuid, "GPU-") && minor >= 0 && is_listed(uuid, booked) && !count_cards(devices, minor))
            return true;
    }
    return false;
}

/* WSL and Jetson name their devices otherwise. */
static bool has_other_kind_of_gpu(void)
{
    return exists("dev/dxg") || exists("dev/nvgpu") || exists("dev/nvhost-gpu") || exists("dev/nvmap");
}

/* What is wrong, or NULL. */
static const char *find_fault(const char *booked)
{
    static struct listing devices;
    if (!*booked || has_other_kind_of_gpu() || !list(open_at(WORKING_FOLDER, "dev"), &devices))
        return NULL;
    int wanted = 1, found = count_cards(&devices, -1);
    for (const char *at = booked; (at = after_part(at, ","));)
        wanted++;
    if (!found)
        return "no GPU";
    if (found < wanted)
        return "too few GPUs";
    return lacks_a_known_card(&devices, booked) ? "another GPU" : NULL;
}

static int run(const char *booked)
{
    if (exists("etc/ld.so.preload"))
        say("The limiter's /etc/ld.so.preload hides this image's. Name its libraries in LD_PRELOAD instead.\n");
    const char *fault = find_fault(booked);
    if (!fault)
        return 0;
    say("gpupack booked ");
    say(booked);
    say(" for this pod, but the container runtime gave it ");
    say(fault);
    say(". In gpupack's Helm chart, set devices.runtimeClass to the RuntimeClass of NVIDIA's runtime (a pod's own "
        "runtimeClassName overrides it), devices.prefix to the form that this runtime reads, or "
        "devices.cdiAnnotations=true if NRI adds the devices. docs/start/platforms.md has the values for each kind of "
        "cluster. The pod annotation gpupack.io/limiter: \"off\" skips this check, and the memory limit.\n");
    return 1;
}

/* The kernel's stack has the number of arguments, the arguments, NULL, and the environment. */
__attribute__((used)) static void start(char **stack)
{
    long count = (long)stack[0];
    const char *booked = "";
    for (char **variable = stack + count + 2; *variable; variable++)
        booked = after_prefix(*variable, "GPUPACK_DEVICES=") ?: booked;
    bool entered = call(CALL_CHDIR, (long)(count > 1 ? stack[2] : "/"), 0, 0) == 0;
    call(CALL_EXIT, entered ? run(booked) : 0, 0, 0);
}
