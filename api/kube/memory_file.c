#include "api/kube/memory_file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int memory_file_open(struct memory_file *file, const char *content, struct error *err)
{
    memory_file_close(file);
    file->fd = memfd_create("gpupack", MFD_CLOEXEC);
    if (file->fd >= 0)
        snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", file->fd);
    if (file->fd < 0 || dprintf(file->fd, "%s", content) < 0)
        return error_set(err, "cannot make a file in memory: %s", strerror(errno));
    return 0;
}

void memory_file_close(struct memory_file *file)
{
    if (*file->path)
        close(file->fd);
    *file = (struct memory_file){0};
}
