#include "agent/nvml.h"

#include <dlfcn.h>

int nvml_load(struct nvml *nvml, struct error *err)
{
    void *library = dlopen(NVML_LIBRARY, RTLD_LAZY);
    if (!library)
        return error_set(err,
                         "cannot load " NVML_LIBRARY " (%s). It comes with NVIDIA's driver, and reaches a container "
                         "through NVIDIA's runtime",
                         dlerror());
#define NEEDED(field, symbol, ...) {&nvml->field, #symbol, true},
#define OPTIONAL(field, symbol, ...) {&nvml->field, #symbol, false},
    const struct {
        void *field;
        const char *name;
        bool needed;
    } symbols[] = {{&nvml->error_text, "nvmlErrorString", true},
                   NVML_NEEDED_CALLS(NEEDED) NVML_OPTIONAL_CALLS(OPTIONAL)};
    nvml->library = library;
    for (size_t i = 0; i < ARRAY_LEN(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function && symbols[i].needed) {
            nvml_unload(nvml);
            return error_set(err, NVML_LIBRARY " lacks %s; the driver is too old", symbols[i].name);
        }
        memcpy(symbols[i].field, &function, sizeof function);
    }
    /* The extra field came with confidential computing, and went when it got a list of its own. */
    nvml->wide_processes = dlsym(library, "nvmlDeviceGetConfComputeMemSizeInfo") &&
                           !dlsym(library, "nvmlDeviceGetRunningProcessDetailList");
    return 0;
}

void nvml_unload(struct nvml *nvml)
{
    if (nvml->library)
        dlclose(nvml->library);
    *nvml = (struct nvml){0};
}

int nvml_check(const struct nvml *nvml, unsigned code, const char *doing, struct error *err)
{
    if (code == NV_OK)
        return 0;
    return error_set(err, NVML_LIBRARY " cannot %s: %s", doing, nvml->error_text(code));
}
