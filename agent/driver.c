#include "agent/driver.h"

#include "base/buffer.h"
#include "base/log.h"

enum {
    MAX_VERSION_BYTES = 4096
};

/* A hash of the kernel module's version, or 0 if none is loaded. Reading it does not hold the driver. */
static uint64_t loaded_module(const char *proc)
{
    AUTO_BUFFER path = {0};
    AUTO_BUFFER version = {0};
    buffer_printf(&path, "%s/driver/nvidia/version", proc);
    if (buffer_add_file(&version, path.data, MAX_VERSION_BYTES, &(struct error){0}) < 0 || !version.data)
        return 0;
    return key_of(version.data);
}

void driver_note_module(struct driver *driver, const char *proc)
{
    driver->first_module = loaded_module(proc);
}

unsigned driver_attach(struct driver *driver, struct error *err)
{
    struct nvml *nvml = &driver->nvml;
    if (driver->attached)
        return NV_OK;
    if (nvml_load(nvml, err) < 0)
        return NV_LIBRARY_NOT_FOUND;
    unsigned code = nvml->init();
    if (nvml_check(nvml, code, "start", err) < 0) {
        nvml_unload(nvml);
        return code;
    }
    driver->attached = true;
    if (nvml_try(nvml, driver_version, driver->version, sizeof driver->version) != NV_OK)
        driver->version[0] = '\0';
    return NV_OK;
}

void driver_detach(struct driver *driver)
{
    if (driver->attached)
        driver->nvml.shutdown();
    driver->attached = false;
    nvml_unload(&driver->nvml);
}

/* A restart needs a change that this very process has seen, so the next one does not repeat it. */
enum next_step driver_judge_failure(struct driver *driver, const char *proc, unsigned code, const struct error *cause)
{
    uint64_t module = loaded_module(proc);
    if (driver->has_worked && (module || code == NV_DRIVER_MISMATCH))
        return STEP_RESTART;
    if (module && module != driver->first_module)
        return STEP_RESTART;
    /* The runtime could have added the library, and did not. The kubelet's retries may mend that; waiting cannot. */
    if (module && code == NV_LIBRARY_NOT_FOUND)
        return STEP_FAIL;
    if (strcmp(driver->awaited.text, cause->text) != 0)
        log_warn("waiting for the driver", "error", cause->text);
    driver->awaited = *cause;
    return STEP_GO_ON;
}
