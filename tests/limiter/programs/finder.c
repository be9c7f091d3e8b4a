/* Asks for the card's size through a function that it finds in the given way. It is linked with the driver. */
#include "tests/fakes/cuda.h"

#include <dlfcn.h>
#include <string.h>

#define NAME "cuDeviceTotalMem_v2"

static void *find(const char *way)
{
    static void *volatile in_data = cuDeviceTotalMem_v2;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *found = NULL;
    if (strcmp(way, "handle") == 0)
        return dlsym(driver, NAME);
    if (strcmp(way, "default") == 0)
        return dlsym(RTLD_DEFAULT, NAME);
    if (strcmp(way, "next") == 0)
        return dlsym(RTLD_NEXT, NAME);
    if (strcmp(way, "libc") == 0)
        return ((typeof(dlsym) *)dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym"))(driver, NAME);
    if (strcmp(way, "old-lookup") == 0) {
        cuGetProcAddress("cuDeviceTotalMem", &found, 11030, 0);
        return found;
    }
    if (strcmp(way, "new-lookup") == 0) {
        ((typeof(cuGetProcAddress_v2) *)dlsym(driver, "cuGetProcAddress_v2"))("cuGetProcAddress", &found, 12000, 0,
                                                                              NULL);
        ((typeof(cuGetProcAddress_v2) *)found)("cuDeviceTotalMem", &found, 12000, 0, NULL);
        return found;
    }
    return in_data;
}

size_t card_size(const char *way)
{
    size_t size = 0;
    struct cu_context *context;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    if (strcmp(way, "direct") == 0)
        cuMemGetInfo_v2(NULL, &size);
    else
        ((typeof(cuDeviceTotalMem_v2) *)find(way))(&size, 0);
    return size;
}
