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
#define NVML_SYMBOL(field, symbol, ...) {&nvml->field, #symbol},
    const struct {
        void *field;
        const char *name;
    } symbols[] = {{&nvml->error_text, "nvmlErrorString"}, NVML_CALLS(NVML_SYMBOL)};
    for (size_t i = 0; i < ARRAY_LEN(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return error_set(err, NVML_LIBRARY " lacks %s; the driver is too old", symbols[i].name);
        memcpy(symbols[i].field, &function, sizeof function);
    }
    return 0;
}

int nvml_check(const struct nvml *nvml, unsigned code, const char *doing, struct error *err)
{
    if (code == NV_OK)
        return 0;
    return error_set(err, NVML_LIBRARY " cannot %s: %s%s", doing, nvml->error_text(code),
                     code == NV_NO_PERMISSION ? ". MIG needs CAP_SYS_ADMIN and NVIDIA_MIG_MONITOR_DEVICES=all" : "");
}
