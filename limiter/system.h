/* limiter/system.h: what the limiter has in place of a C library, which it cannot count on in a stranger's image.
 * System headers supply only constants and types. Nothing here touches errno. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define MIB ((uint64_t)1 << 20)
#define EXPORT __attribute__((visibility("default")))
/* Found in whichever C library the program has, and NULL if that lacks it. */
#define BORROWED __attribute__((weak, visibility("default")))
/* Zero again in the child of a fork, which inherits no device memory and none of the threads that held locks. */
#define PER_PROCESS __attribute__((section("per_process")))

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_SEQ_CST)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_SEQ_CST)
/* A store that later loads may overtake, which makes it much cheaper. */
#define PUBLISH(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)

/* Gives the result, or minus the error's number. */
long system_call(long number, long a, long b, long c, long d, long e, long f);
#define SYSTEM(name, ...) SYSTEM_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define SYSTEM_PADDED(number, a, b, c, d, e, f, ...)                                                                   \
    system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

static inline void *pointer_to(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* Maps a file, or zeroed memory if fd is -1. Gives NULL on failure. */
void *map(size_t bytes, int protection, int fd);
void *map_zeroed(size_t bytes);
void unmap(void *mapped, size_t bytes); /* accepts NULL */

/* Reads what fits, and ends it with a zero. Gives its length, or minus the error's number. */
long read_file(const char *path, char *text, size_t size);

void nap(long microseconds);

/* Free when zero. LOCK() holds it to the end of the block. */
struct lock {
    int state;
};
struct lock *lock_take(struct lock *lock);
void lock_release(struct lock *const *lock);
#define LOCK(name) __attribute__((cleanup(lock_release), unused)) struct lock *const held_##name = lock_take(&(name))

/* Writes one line to standard error, the first time that this place is reached. */
void warn(const char *text, const char *detail);
#define WARN_ONCE(text, detail)                                                                                        \
    do {                                                                                                               \
        static bool said;                                                                                              \
        if (!__atomic_exchange_n(&said, true, __ATOMIC_RELAXED))                                                       \
            warn(text, detail);                                                                                        \
    } while (0)

/* Sizes come from the program, so these stop at a size that no card has, and that still cannot overflow a sum. */
#define TOO_LARGE ((uint64_t)1 << 56)

static inline uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t times(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? TOO_LARGE : least(product, TOO_LARGE);
}

/* unit is a power of two. */
static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (least(value, TOO_LARGE) + unit - 1) & ~(unit - 1);
}
