#include "limiter/system.h"

#include "limiter/text.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <time.h>

long system_call(long number, long a, long b, long c, long d, long e, long f)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
#else
#error "CUDA runs only on x86-64 and arm64"
#endif
}

void *map(size_t bytes, int protection, int fd)
{
    long address = SYSTEM(mmap, 0, bytes, protection, fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    return address < 0 ? NULL : pointer_to(address);
}

void *map_zeroed(size_t bytes)
{
    return map(bytes, PROT_READ | PROT_WRITE, -1);
}

void unmap(void *mapped, size_t bytes)
{
    if (mapped)
        SYSTEM(munmap, mapped, bytes);
}

long read_file(const char *path, char *text, size_t size)
{
    text[0] = '\0';
    long fd = SYSTEM(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fd;
    long length = 0, got;
    while ((got = SYSTEM(read, fd, text + length, size - 1 - length)) > 0)
        length += got;
    SYSTEM(close, fd);
    text[length] = '\0';
    return got < 0 ? got : length;
}

void nap(long microseconds)
{
    struct timespec span = {.tv_nsec = microseconds * 1000};
    SYSTEM(nanosleep, &span);
}

enum {
    FREE,
    HELD,
    AWAITED,
};

struct lock *lock_take(struct lock *lock)
{
    int expected = FREE;
    if (!__atomic_compare_exchange_n(&lock->state, &expected, HELD, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        while (__atomic_exchange_n(&lock->state, AWAITED, __ATOMIC_ACQUIRE) != FREE)
            SYSTEM(futex, &lock->state, FUTEX_WAIT_PRIVATE, AWAITED);
    return lock;
}

void lock_release(struct lock *const *lock)
{
    if (__atomic_exchange_n(&(*lock)->state, FREE, __ATOMIC_RELEASE) == AWAITED)
        SYSTEM(futex, &(*lock)->state, FUTEX_WAKE_PRIVATE, 1);
}

void warn(const char *text, const char *detail)
{
    struct line line = {0};
    line_add(&line, "gpupack: ");
    line_add(&line, text);
    line_add(&line, detail);
    line.text[line.length] = '\n';
    SYSTEM(write, 2, line.text, line.length + 1);
}

#if !__STDC_HOSTED__
/* The compiler calls these two by itself. They are volatile so that it does not make them call themselves. */
void *memset(void *to, int byte, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((volatile char *)to)[i] = byte;
    return to;
}

void *memcpy(void *to, const void *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((volatile char *)to)[i] = ((const char *)from)[i];
    return to;
}
#endif
