/* tests/fakes/cuda_count.h: the fake driver's true count of each card's memory, over all processes. It is kept in the
 * file that FAKE_CUDA_STATE names, which the fake NVML reads too. */
#pragma once
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT_ROWS 256

/* One process's use of one card. It counts while the file's byte of the same number is locked. */
struct count_row {
    char uuid[56];
    uint64_t bytes;
};

static inline int count_open(void)
{
    const char *path = getenv("FAKE_CUDA_STATE");
    return path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
}

static inline uint64_t count_total(int fd, const char *uuid)
{
    struct count_row rows[COUNT_ROWS];
    ssize_t count = pread(fd, rows, sizeof rows, 0) / (ssize_t)sizeof *rows;
    uint64_t total = 0;
    for (ssize_t i = 0; i < count; i++) {
        struct flock lock = {.l_type = F_WRLCK, .l_start = i, .l_len = 1};
        if (strcmp(rows[i].uuid, uuid) == 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK)
            total += rows[i].bytes;
    }
    return total;
}

static inline uint64_t count_used(const char *uuid)
{
    int fd = count_open();
    if (fd < 0)
        return 0;
    uint64_t total = count_total(fd, uuid);
    close(fd);
    return total;
}
