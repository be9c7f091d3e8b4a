/* A libnvidia-ml.so.1 with no GPUs behind it, for one thread. The file named in FAKE_NVML describes the machine, and is
 * read again when it changes; docs/reference/agent.md gives its format.
 * While NVML is initialised, FAKE_NVML.open exists. The memory in use is the fake CUDA driver's count. */
#include "agent/nvml.h"
#include "tests/fakes/cuda_count.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    VERSION_MISMATCH = 25,
    UNKNOWN_ERROR = 999,
    MOST_CARDS = 128,
    MOST_SLICES = 8,
    WHOLE = MOST_SLICES,
};

struct nv_device {
    unsigned card, slice;
};

struct nv_events {
    bool registered[MOST_CARDS];
    size_t xids_seen[MOST_CARDS];
};

static struct nv_device devices[MOST_CARDS][MOST_SLICES + 1];
static json_t *machine;
static bool initialised;

static json_t *gpus(void)
{
    static struct stat last;
    struct stat now;
    const char *path = getenv("FAKE_NVML");
    if (path && stat(path, &now) == 0 &&
        (now.st_ino != last.st_ino || now.st_size != last.st_size || now.st_mtim.tv_sec != last.st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != last.st_mtim.tv_nsec)) {
        json_t *fresh = json_load_file(path, 0, NULL);
        if (fresh) {
            json_decref(machine);
            machine = fresh;
            last = now;
        }
    }
    return json_object_get(machine, "gpus");
}

__attribute__((destructor)) static void forget_machine(void)
{
    json_decref(machine);
    machine = NULL;
}

static bool is_set(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static json_int_t number(const json_t *object, const char *key, json_int_t otherwise)
{
    const json_t *value = json_object_get(object, key);
    return value ? json_integer_value(value) : otherwise;
}

static const char *text(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "";
}

static const char *driver_version(void)
{
    return *text(machine, "driver") ? text(machine, "driver") : "580.65.06";
}

static bool driver_is_before(const char *version)
{
    return strverscmp(driver_version(), version) < 0;
}

/* The error that every call gives, or NV_OK. */
static unsigned driver_error(void)
{
    return gpus() ? number(machine, "error", NV_OK) : NV_DRIVER_NOT_LOADED;
}

static unsigned find(const struct nv_device *device, json_t **entry)
{
    unsigned code = initialised ? driver_error() : UNINITIALIZED;
    if (code)
        return code;
    *entry = json_array_get(gpus(), device->card);
    if (!*entry || is_set(*entry, "lost"))
        return NV_GPU_IS_LOST;
    if (is_set(*entry, "denied"))
        return NV_NO_PERMISSION;
    if (device->slice != WHOLE)
        *entry = json_array_get(json_object_get(*entry, "slices"), device->slice);
    return json_is_object(*entry) && !is_set(*entry, "hidden") ? NV_OK : NV_NOT_FOUND;
}

/* Declares `entry`, the device's part of the file, or returns the reason why there is none. */
#define FIND(device)                                                                                                   \
    json_t *entry;                                                                                                     \
    unsigned fault = find((device), &entry);                                                                           \
    if (fault)                                                                                                         \
    return fault

static unsigned open_device(unsigned card, unsigned slice, struct nv_device **out)
{
    if (card >= MOST_CARDS)
        return INVALID_ARGUMENT;
    devices[card][slice] = (struct nv_device){card, slice};
    FIND(&devices[card][slice]);
    *out = &devices[card][slice];
    return NV_OK;
}

static void set_initialised(bool value)
{
    char marker[PATH_MAX];
    snprintf(marker, sizeof marker, "%s.open", getenv("FAKE_NVML"));
    initialised = value;
    if (value)
        mknod(marker, S_IFREG | 0644, 0);
    else
        unlink(marker);
}

const char *nvmlErrorString(unsigned code)
{
    static const char *const texts[] = {
        [NV_NOT_SUPPORTED] = "Not Supported",
        [NV_NO_PERMISSION] = "Insufficient Permissions",
        [NV_DRIVER_NOT_LOADED] = "Driver Not Loaded",
        [NV_FUNCTION_NOT_FOUND] = "Function Not Found",
        [NV_GPU_IS_LOST] = "GPU is lost",
        [NV_DRIVER_MISMATCH] = "Driver/library version mismatch",
    };
    return code < ARRAY_LEN(texts) && texts[code] ? texts[code] : "Unknown Error";
}

static unsigned fake_nvmlInit_v2(void)
{
    unsigned code = driver_error();
    if (code == NV_OK)
        set_initialised(true);
    return code;
}

static unsigned fake_nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    snprintf(version, size, "%s", driver_version());
    return NV_OK;
}

static unsigned fake_nvmlShutdown(void)
{
    set_initialised(false);
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = json_array_size(gpus());
    return initialised ? driver_error() : UNINITIALIZED;
}

static unsigned fake_nvmlDeviceGetHandleByIndex_v2(unsigned index, struct nv_device **out)
{
    return open_device(index, WHOLE, out);
}

/* The agent uses neither of these two. */
unsigned nvmlInitWithFlags(unsigned flags)
{
    (void)flags;
    return fake_nvmlInit_v2();
}

unsigned nvmlDeviceGetHandleByUUID(const char *uuid, struct nv_device **out)
{
    for (unsigned card = 0; card < json_array_size(gpus()); card++)
        if (strcmp(text(json_array_get(gpus(), card), "uuid"), uuid) == 0)
            return open_device(card, WHOLE, out);
    return NV_NOT_FOUND;
}

static unsigned fake_nvmlDeviceGetUUID(struct nv_device *device, char *uuid, unsigned size)
{
    FIND(device);
    snprintf(uuid, size, "%s", text(entry, "uuid"));
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetName(struct nv_device *device, char *name, unsigned size)
{
    FIND(device);
    snprintf(name, size, "%s%s%s", text(json_array_get(json_object_get(machine, "gpus"), device->card), "model"),
             device->slice == WHOLE ? "" : " MIG ", text(entry, "profile"));
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetMinorNumber(struct nv_device *device, unsigned *minor)
{
    FIND(device);
    *minor = number(entry, "minor", device->card);
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetMemoryInfo(struct nv_device *device, struct nv_old_memory *memory)
{
    FIND(device);
    if (json_object_get(entry, "slices") && is_set(machine, "unprivileged"))
        return NV_NO_PERMISSION;
    if (!json_object_get(entry, "memoryMiB"))
        return NV_NOT_SUPPORTED;
    json_int_t left_out_mib = driver_is_before("510") ? number(entry, "reservedMiB", 0) : 0;
    *memory = (struct nv_old_memory){.total_bytes = (number(entry, "memoryMiB", 0) - left_out_mib) * MIB};
    memory->used_bytes = count_used(text(entry, "uuid")) + (number(entry, "reservedMiB", 0) - left_out_mib) * MIB;
    memory->free_bytes = memory->total_bytes - memory->used_bytes;
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetMemoryInfo_v2(struct nv_device *device, struct nv_memory *memory)
{
    struct nv_old_memory old;
    unsigned code = fake_nvmlDeviceGetMemoryInfo(device, &old);
    if (code)
        return code;
    FIND(device);
    memory->total_bytes = old.total_bytes;
    memory->reserved_bytes = number(entry, "reservedMiB", 0) * MIB;
    memory->used_bytes = old.used_bytes - memory->reserved_bytes;
    memory->free_bytes = old.free_bytes;
    return memory->version == NV_MEMORY_VERSION ? NV_OK : VERSION_MISMATCH;
}

static unsigned fake_nvmlDeviceGetPciInfo_v3(struct nv_device *device, struct nv_pci *pci)
{
    FIND(device);
    *pci = (struct nv_pci){.bus = device->card + 1};
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetMemoryAffinity(struct nv_device *device, unsigned words, unsigned long *nodes,
                                                 unsigned scope)
{
    FIND(device);
    if (!json_object_get(entry, "numaNode") || !words || scope != NV_SCOPE_NUMA_NODE)
        return NV_NOT_SUPPORTED;
    *nodes = 1UL << number(entry, "numaNode", 0);
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetTopologyCommonAncestor(struct nv_device *device, struct nv_device *other,
                                                         unsigned *level)
{
    json_int_t other_node = number(json_array_get(gpus(), other->card), "numaNode", 0);
    FIND(device);
    *level = number(entry, "numaNode", 0) == other_node ? NV_TOPOLOGY_SYSTEM - 10 : NV_TOPOLOGY_SYSTEM;
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetNvLinkState(struct nv_device *device, unsigned link, unsigned *active)
{
    FIND(device);
    const json_t *end = json_array_get(json_object_get(entry, "nvlinks"), link);
    *active = !json_is_null(end);
    return end ? NV_OK : NV_NOT_SUPPORTED;
}

static unsigned fake_nvmlDeviceGetNvLinkRemoteDeviceType(struct nv_device *device, unsigned link, unsigned *type)
{
    FIND(device);
    *type =
        json_is_string(json_array_get(json_object_get(entry, "nvlinks"), link)) ? NV_LINK_TO_SWITCH : NV_LINK_TO_GPU;
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetNvLinkRemotePciInfo_v2(struct nv_device *device, unsigned link, struct nv_pci *pci)
{
    FIND(device);
    *pci = (struct nv_pci){.bus = json_integer_value(json_array_get(json_object_get(entry, "nvlinks"), link)) + 1};
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetMigMode(struct nv_device *device, unsigned *current, unsigned *pending)
{
    FIND(device);
    if (!json_object_get(entry, "slices"))
        return NV_NOT_SUPPORTED;
    *current = *pending = 1;
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetMaxMigDeviceCount(struct nv_device *device, unsigned *count)
{
    FIND(device);
    *count = MOST_SLICES;
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetMigDeviceHandleByIndex(struct nv_device *device, unsigned index,
                                                         struct nv_device **out)
{
    return index < MOST_SLICES ? open_device(device->card, index, out) : INVALID_ARGUMENT;
}

static unsigned fake_nvmlDeviceGetAttributes_v2(struct nv_device *device, struct nv_attributes *attributes)
{
    FIND(device);
    char *rest;
    *attributes = (struct nv_attributes){.memory_mib = number(entry, "memoryMiB", 0)};
    attributes->compute_slices = strtoul(text(entry, "profile"), &rest, 10);
    attributes->instance_slices = *rest == 'c' ? strtoul(rest + 2, NULL, 10) : attributes->compute_slices;
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetGpuInstanceId(struct nv_device *device, unsigned *id)
{
    FIND(device);
    *id = device->slice + 1;
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetComputeInstanceId(struct nv_device *device, unsigned *id)
{
    FIND(device);
    *id = 0;
    return NV_OK;
}

static unsigned fake_nvmlDeviceGetGpuInstanceById(struct nv_device *device, unsigned id, struct nv_instance **out)
{
    return fake_nvmlDeviceGetMigDeviceHandleByIndex(device, id - 1, (struct nv_device **)out);
}

static unsigned fake_nvmlGpuInstanceGetInfo(struct nv_instance *instance, struct nv_instance_info *info)
{
    FIND((struct nv_device *)instance);
    *info = (struct nv_instance_info){.start = number(entry, "start", 0)};
    return json_object_get(entry, "start") && !is_set(machine, "unprivileged") ? NV_OK : NV_NO_PERMISSION;
}

static unsigned list_processes(struct nv_device *device, const char *key, unsigned *count, struct nv_process *out)
{
    FIND(device);
    const json_t *processes = json_object_get(entry, key);
    bool wide = !driver_is_before("535") && driver_is_before("535.104");
    unsigned room = *count;
    *count = json_array_size(processes);
    for (unsigned i = 0; i < *count && i < room; i++) {
        const json_t *process = json_array_get(processes, i);
        json_int_t used_mib = number(process, "memoryMiB", -1);
        *(wide ? &((struct nv_wide_process *)out)[i].process : &out[i]) =
            (struct nv_process){.pid = number(process, "pid", 0),
                                .used_bytes = used_mib < 0 ? NV_UNKNOWN_BYTES : (unsigned long long)used_mib * MIB};
    }
    return *count <= room ? NV_OK : NV_INSUFFICIENT_SIZE;
}

static unsigned fake_nvmlDeviceGetComputeRunningProcesses_v3(struct nv_device *device, unsigned *count,
                                                             struct nv_process *out)
{
    return list_processes(device, "processes", count, out);
}

static unsigned fake_nvmlDeviceGetGraphicsRunningProcesses_v3(struct nv_device *device, unsigned *count,
                                                              struct nv_process *out)
{
    return list_processes(device, "graphicsProcesses", count, out);
}

static unsigned fake_nvmlDeviceGetMPSComputeRunningProcesses_v3(struct nv_device *device, unsigned *count,
                                                                struct nv_process *out)
{
    return list_processes(device, "mpsProcesses", count, out);
}

#define fake_nvmlDeviceGetComputeRunningProcesses_v2 fake_nvmlDeviceGetComputeRunningProcesses_v3
#define fake_nvmlDeviceGetGraphicsRunningProcesses_v2 fake_nvmlDeviceGetGraphicsRunningProcesses_v3
#define fake_nvmlDeviceGetMPSComputeRunningProcesses_v2 fake_nvmlDeviceGetMPSComputeRunningProcesses_v3

static unsigned fake_nvmlEventSetCreate(struct nv_events **out)
{
    *out = calloc(1, sizeof **out);
    return NV_OK;
}

/* As with the driver, what happened before this is never told. */
static unsigned fake_nvmlDeviceRegisterEvents(struct nv_device *device, unsigned long long types,
                                              struct nv_events *events)
{
    FIND(device);
    if (is_set(entry, "noEvents"))
        return NV_NOT_SUPPORTED;
    events->registered[device->card] = types & NV_XID_EVENT;
    events->xids_seen[device->card] = json_array_size(json_object_get(entry, "xids"));
    return NV_OK;
}

static unsigned fake_nvmlEventSetWait_v2(struct nv_events *events, struct nv_event *event, unsigned timeout_ms)
{
    const json_t *cards = gpus();
    if (driver_error())
        return driver_error();
    if (is_set(machine, "waitFails") || !memchr(events->registered, true, sizeof events->registered))
        return UNKNOWN_ERROR;
    for (size_t i = 0; i < MOST_CARDS; i++) {
        const json_t *xid = json_array_get(json_object_get(json_array_get(cards, i), "xids"), events->xids_seen[i]);
        if (!events->registered[i] || !xid)
            continue;
        events->xids_seen[i]++;
        *event = (struct nv_event){&devices[i][WHOLE], NV_XID_EVENT, json_integer_value(xid), ~0U, ~0U};
        return NV_OK;
    }
    usleep(timeout_ms * 1000);
    return NV_TIMEOUT;
}

static unsigned fake_nvmlEventSetFree(struct nv_events *events)
{
    free(events);
    return NV_OK;
}

static bool has_symbol(const char *name)
{
    static const struct {
        const char *part, *since;
    } arrivals[] = {
        {"MemoryInfo_v2", "510"}, {"Processes_v3", "510"}, {"ConfCompute", "535"}, {"ProcessDetailList", "535.104"}};
    gpus();
    for (size_t i = 0; i < ARRAY_LEN(arrivals); i++)
        if (strstr(name, arrivals[i].part) && driver_is_before(arrivals[i].since))
            return false;
    const json_t *lacks = json_object_get(machine, "lacks");
    for (size_t i = 0; i < json_array_size(lacks); i++)
        if (strstr(name, json_string_value(json_array_get(lacks, i))))
            return false;
    return true;
}

static unsigned not_supported(void)
{
    return NV_NOT_SUPPORTED;
}

#define fake_nvmlDeviceGetConfComputeMemSizeInfo not_supported
#define fake_nvmlDeviceGetRunningProcessDetailList not_supported

/* dlsym() asks an indirect function's resolver, so one library can lack what the file's driver would. */
#define EXPORT(field, symbol, ...)                                                                                     \
    __attribute__((used)) static unsigned (*resolve_##field(void))(__VA_ARGS__)                                        \
    {                                                                                                                  \
        return has_symbol(#symbol) ? fake_##symbol : NULL;                                                             \
    }                                                                                                                  \
    unsigned symbol(__VA_ARGS__) __attribute__((ifunc("resolve_" #field)));
NVML_CALLS(EXPORT)
EXPORT(protected_memory, nvmlDeviceGetConfComputeMemSizeInfo, void)
EXPORT(process_details, nvmlDeviceGetRunningProcessDetailList, void)
