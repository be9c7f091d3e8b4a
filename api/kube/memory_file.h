/* api/kube/memory_file.h: a file with a path but no place on disk. libcurl's GnuTLS build takes certificates and keys
 * only by path, and secrets should not be left in /tmp. A zeroed struct is closed. */
#pragma once
#include "base/error.h"

struct memory_file {
    int fd;
    char path[32]; /* empty while closed */
};

int memory_file_open(struct memory_file *file, const char *content, struct error *err);
void memory_file_close(struct memory_file *file);
#define AUTO_MEMORY_FILE __attribute__((cleanup(memory_file_close))) struct memory_file
