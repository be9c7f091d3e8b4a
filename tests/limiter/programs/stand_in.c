/* Exports a function of the driver that loads the real one when it is first called, as XLA does. */
#include <dlfcn.h>
#include <stddef.h>

int cuDeviceTotalMem_v2(size_t *size, int device)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    ((int (*)(unsigned))dlsym(driver, "cuInit"))(0);
    return ((typeof(cuDeviceTotalMem_v2) *)dlsym(driver, "cuDeviceTotalMem_v2"))(size, device);
}

size_t card_size(void)
{
    static typeof(cuDeviceTotalMem_v2) *volatile exported = cuDeviceTotalMem_v2;
    size_t size = 0;
    exported(&size, 0);
    return size;
}
