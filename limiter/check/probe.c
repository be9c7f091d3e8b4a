/* Run by `helm test` in a fractional container: through the real driver, the card must be the size of the share, an
 * allocation within it must succeed, and one past it must fail. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIMITS "/etc/gpupack/limits"
#define FAIL(format, ...) (printf("FAILED: " format "\n", ##__VA_ARGS__), exit(EXIT_FAILURE))

enum {
    MIB = 1 << 20,
    OUT_OF_MEMORY = 2,
};

static void *driver;

static void *find(const char *name)
{
    void *function = dlsym(driver, name);
    if (!function)
        FAIL("libcuda.so.1 has no %s.", name);
    return function;
}

static void expect_success(int status, const char *what)
{
    if (status)
        FAIL("%s gave CUDA error %d.%s", what, status,
             status == OUT_OF_MEMORY ? " Raise test.limitMemory, or look for a pod that overuses the card." : "");
}

/* In MiB, or 0 if gpupack set no limit. */
static size_t read_share(void)
{
    char line[256] = "";
    FILE *file = fopen(LIMITS, "r");
    if (!file)
        FAIL("this container has no " LIMITS ", so the webhook did not add the limiter. Check limiter.enabled.");
    const char *amount = fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    fclose(file);
    return amount ? strtoul(amount, NULL, 10) : 0;
}

static void open_card(void)
{
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver)
        FAIL("%s. NVIDIA's runtime adds that library: check devices.runtimeClass.", dlerror());
    int device;
    void *context;
    expect_success(((int (*)(unsigned))find("cuInit"))(0), "cuInit");
    expect_success(((int (*)(int *, int))find("cuDeviceGet"))(&device, 0), "cuDeviceGet");
    expect_success(((int (*)(void **, int))find("cuDevicePrimaryCtxRetain"))(&context, device), "making a context");
    expect_success(((int (*)(void *))find("cuCtxSetCurrent"))(context), "cuCtxSetCurrent");
}

static int allocate(size_t mib)
{
    unsigned long long address;
    return ((int (*)(unsigned long long *, size_t))find("cuMemAlloc_v2"))(&address, mib * MIB);
}

int main(void)
{
    size_t share_mib = read_share(), free_bytes, total_bytes;
    open_card();
    if (!share_mib) {
        puts("The limiter was not tried: this pod has a MIG slice or a whole card. Set test.nodeSelector to try it.");
        return EXIT_SUCCESS;
    }
    expect_success(((int (*)(size_t *, size_t *))find("cuMemGetInfo_v2"))(&free_bytes, &total_bytes), "cuMemGetInfo");
    if (total_bytes / MIB != share_mib)
        FAIL("the limit is absent: the share is %zu MiB, but CUDA reports a card of %zu MiB.", share_mib,
             total_bytes / MIB);
    size_t within_mib = free_bytes / MIB * 3 / 4, past_mib = share_mib - within_mib + 1;
    expect_success(within_mib ? allocate(within_mib) : OUT_OF_MEMORY, "an allocation within the share");
    int status = allocate(past_mib);
    if (status != OUT_OF_MEMORY)
        FAIL("the limit does not hold: going past the share of %zu MiB gave CUDA status %d.", share_mib, status);
    printf("The limit holds: CUDA reports a card of %zu MiB, gave %zu MiB, and refused %zu MiB more.\n", share_mib,
           within_mib, past_mib);
    return EXIT_SUCCESS;
}
