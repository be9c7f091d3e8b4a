/* Keeps a function of the driver in an exported variable of the same name, as some loaders of CUDA do. */
#include <dlfcn.h>
#include <stddef.h>

int (*cuInit)(unsigned);
int (*cuDeviceTotalMem_v2)(size_t *, int);

size_t card_size(void)
{
    size_t size = 0;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    cuInit = dlsym(driver, "cuInit");
    cuDeviceTotalMem_v2 = dlsym(driver, "cuDeviceTotalMem_v2");
    cuInit(0);
    cuDeviceTotalMem_v2(&size, 0);
    return size;
}
