/* Usage: allocate MIB
 * Takes that much of the first card, or as much as it can get, prints the outcome as JSON, and keeps the memory. */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MIB = 1 << 20,
    STEP_MIB = 64,
};

static void *driver;

#define CALL(name, types, ...) ((int(*) types)dlsym(driver, name))(__VA_ARGS__)

int main(int argc, char **argv)
{
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (argc != 2 || !driver) {
        fprintf(stderr, "%s\n", driver ? "usage: allocate MIB" : dlerror());
        return EXIT_FAILURE;
    }
    void *context = NULL;
    size_t free_bytes = 0, total_bytes = 0, wanted_mib = strtoul(argv[1], NULL, 10), got_mib = 0;
    int status = CALL("cuInit", (unsigned), 0);
    status = status ?: CALL("cuDevicePrimaryCtxRetain", (void **, int), &context, 0);
    status = status ?: CALL("cuCtxSetCurrent", (void *), context);
    status = status ?: CALL("cuMemGetInfo_v2", (size_t *, size_t *), &free_bytes, &total_bytes);
    while (!status && got_mib < wanted_mib) {
        size_t step_mib = wanted_mib - got_mib < STEP_MIB ? wanted_mib - got_mib : STEP_MIB;
        unsigned long long address;
        status = CALL("cuMemAlloc_v2", (unsigned long long *, size_t), &address, step_mib * MIB);
        got_mib += status ? 0 : step_mib;
    }
    printf("{\"totalMiB\": %zu, \"freeMiB\": %zu, \"gotMiB\": %zu, \"status\": %d}\n", total_bytes / MIB,
           free_bytes / MIB, got_mib, status);
    fflush(stdout);
    /* As process 1 it would otherwise ignore the signal. */
    signal(SIGTERM, _exit);
    pause();
}
