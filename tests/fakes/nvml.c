/* A libnvidia-ml.so.1 with no GPUs behind it, for one thread. The file named in FAKE_NVML describes the machine, and is
 * read again when it changes; docs/reference/agent.md gives its format.
 * While NVML is initialised, FAKE_NVML.open exists. */
#include "agent/nvml.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROTOTYPE(field, symbol, ...) unsigned symbol(__VA_ARGS__);
NVML_CALLS(PROTOTYPE)

enum {
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    DRIVER_NOT_LOADED = 9,
    VERSION_MISMATCH = 25,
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

static unsigned find(const struct nv_device *device, json_t **entry)
{
    if (!initialised)
        return UNINITIALIZED;
    *entry = json_array_get(gpus(), device->card);
    if (!*entry || json_is_true(json_object_get(*entry, "lost")))
        return NV_GPU_IS_LOST;
    if (device->slice != WHOLE)
        *entry = json_array_get(json_object_get(*entry, "slices"), device->slice);
    return json_is_object(*entry) ? NV_OK : NV_NOT_FOUND;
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
    return code == DRIVER_NOT_LOADED  ? "Driver Not Loaded"
           : code == NV_GPU_IS_LOST   ? "GPU is lost"
           : code == NV_NO_PERMISSION ? "Insufficient Permissions"
                                      : "Unknown Error";
}

unsigned nvmlInit_v2(void)
{
    if (!gpus())
        return DRIVER_NOT_LOADED;
    set_initialised(true);
    return NV_OK;
}

unsigned nvmlShutdown(void)
{
    set_initialised(false);
    return NV_OK;
}

unsigned nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = json_array_size(gpus());
    return initialised ? NV_OK : UNINITIALIZED;
}

unsigned nvmlDeviceGetHandleByIndex_v2(unsigned index, struct nv_device **out)
{
    return open_device(index, WHOLE, out);
}

unsigned nvmlDeviceGetUUID(struct nv_device *device, char *uuid, unsigned size)
{
    FIND(device);
    snprintf(uuid, size, "%s", text(entry, "uuid"));
    return NV_OK;
}

unsigned nvmlDeviceGetName(struct nv_device *device, char *name, unsigned size)
{
    FIND(device);
    snprintf(name, size, "%s%s%s", text(json_array_get(json_object_get(machine, "gpus"), device->card), "model"),
             device->slice == WHOLE ? "" : " MIG ", text(entry, "profile"));
    return NV_OK;
}

unsigned nvmlDeviceGetMinorNumber(struct nv_device *device, unsigned *minor)
{
    FIND(device);
    *minor = number(entry, "minor", device->card);
    return NV_OK;
}

unsigned nvmlDeviceGetMemoryInfo_v2(struct nv_device *device, struct nv_memory *memory)
{
    FIND(device);
    if (json_object_get(entry, "slices") && json_is_true(json_object_get(machine, "unprivileged")))
        return NV_NO_PERMISSION;
    memory->total_bytes = number(entry, "memoryMiB", 0) * MIB;
    memory->reserved_bytes = number(entry, "reservedMiB", 0) * MIB;
    return memory->version == NV_MEMORY_VERSION ? NV_OK : VERSION_MISMATCH;
}

unsigned nvmlDeviceGetPciInfo_v3(struct nv_device *device, struct nv_pci *pci)
{
    FIND(device);
    *pci = (struct nv_pci){.bus = device->card + 1};
    return NV_OK;
}

unsigned nvmlDeviceGetMemoryAffinity(struct nv_device *device, unsigned words, unsigned long *nodes, unsigned scope)
{
    FIND(device);
    if (!json_object_get(entry, "numaNode") || !words || scope != NV_SCOPE_NUMA_NODE)
        return NV_NOT_SUPPORTED;
    *nodes = 1UL << number(entry, "numaNode", 0);
    return NV_OK;
}

unsigned nvmlDeviceGetTopologyCommonAncestor(struct nv_device *device, struct nv_device *other, unsigned *level)
{
    json_int_t other_node = number(json_array_get(gpus(), other->card), "numaNode", 0);
    FIND(device);
    *level = number(entry, "numaNode", 0) == other_node ? NV_TOPOLOGY_SYSTEM - 10 : NV_TOPOLOGY_SYSTEM;
    return NV_OK;
}

unsigned nvmlDeviceGetNvLinkState(struct nv_device *device, unsigned link, unsigned *active)
{
    FIND(device);
    const json_t *end = json_array_get(json_object_get(entry, "nvlinks"), link);
    *active = !json_is_null(end);
    return end ? NV_OK : NV_NOT_SUPPORTED;
}

unsigned nvmlDeviceGetNvLinkRemoteDeviceType(struct nv_device *device, unsigned link, unsigned *type)
{
    FIND(device);
    *type =
        json_is_string(json_array_get(json_object_get(entry, "nvlinks"), link)) ? NV_LINK_TO_SWITCH : NV_LINK_TO_GPU;
    return NV_OK;
}

unsigned nvmlDeviceGetNvLinkRemotePciInfo_v2(struct nv_device *device, unsigned link, struct nv_pci *pci)
{
    FIND(device);
    *pci = (struct nv_pci){.bus = json_integer_value(json_array_get(json_object_get(entry, "nvlinks"), link)) + 1};
    return NV_OK;
}

unsigned nvmlDeviceGetMigMode(struct nv_device *device, unsigned *current, unsigned *pending)
{
    FIND(device);
    if (!json_object_get(entry, "slices"))
        return NV_NOT_SUPPORTED;
    *current = *pending = 1;
    return NV_OK;
}

unsigned nvmlDeviceGetMaxMigDeviceCount(struct nv_device *device, unsigned *count)
{
    FIND(device);
    *count = MOST_SLICES;
    return NV_OK;
}

unsigned nvmlDeviceGetMigDeviceHandleByIndex(struct nv_device *device, unsigned index, struct nv_device **out)
{
    return index < MOST_SLICES ? open_device(device->card, index, out) : INVALID_ARGUMENT;
}

unsigned nvmlDeviceGetAttributes_v2(struct nv_device *device, struct nv_attributes *attributes)
{
    FIND(device);
    char *rest;
    *attributes = (struct nv_attributes){.memory_mib = number(entry, "memoryMiB", 0)};
    attributes->compute_slices = strtoul(text(entry, "profile"), &rest, 10);
    attributes->instance_slices = *rest == 'c' ? strtoul(rest + 2, NULL, 10) : attributes->compute_slices;
    return NV_OK;
}

unsigned nvmlDeviceGetGpuInstanceId(struct nv_device *device, unsigned *id)
{
    FIND(device);
    *id = device->slice + 1;
    return NV_OK;
}

unsigned nvmlDeviceGetComputeInstanceId(struct nv_device *device, unsigned *id)
{
    FIND(device);
    *id = 0;
    return NV_OK;
}

unsigned nvmlDeviceGetGpuInstanceById(struct nv_device *device, unsigned id, struct nv_instance **out)
{
    return nvmlDeviceGetMigDeviceHandleByIndex(device, id - 1, (struct nv_device **)out);
}

unsigned nvmlGpuInstanceGetInfo(struct nv_instance *instance, struct nv_instance_info *info)
{
    FIND((struct nv_device *)instance);
    *info = (struct nv_instance_info){.start = number(entry, "start", 0)};
    return json_object_get(entry, "start") ? NV_OK : NV_NO_PERMISSION;
}

static unsigned list_processes(struct nv_device *device, const char *key, unsigned *count, struct nv_process *out)
{
    FIND(device);
    const json_t *processes = json_object_get(entry, key);
    unsigned room = *count;
    *count = json_array_size(processes);
    for (unsigned i = 0; i < *count && i < room; i++) {
        const json_t *process = json_array_get(processes, i);
        json_int_t used_mib = number(process, "memoryMiB", -1);
        out[i] =
            (struct nv_process){.pid = number(process, "pid", 0),
                                .used_bytes = used_mib < 0 ? NV_UNKNOWN_BYTES : (unsigned long long)used_mib * MIB};
    }
    return *count <= room ? NV_OK : NV_INSUFFICIENT_SIZE;
}

unsigned nvmlDeviceGetComputeRunningProcesses_v3(struct nv_device *device, unsigned *count, struct nv_process *out)
{
    return list_processes(device, "processes", count, out);
}

unsigned nvmlDeviceGetGraphicsRunningProcesses_v3(struct nv_device *device, unsigned *count, struct nv_process *out)
{
    return list_processes(device, "graphicsProcesses", count, out);
}

unsigned nvmlDeviceGetMPSComputeRunningProcesses_v3(struct nv_device *device, unsigned *count, struct nv_process *out)
{
    return list_processes(device, "mpsProcesses", count, out);
}

unsigned nvmlEventSetCreate(struct nv_events **out)
{
    *out = calloc(1, sizeof **out);
    return NV_OK;
}

/* As with the driver, what happened before this is never told. */
unsigned nvmlDeviceRegisterEvents(struct nv_device *device, unsigned long long types, struct nv_events *events)
{
    FIND(device);
    events->registered[device->card] = types & NV_XID_EVENT;
    events->xids_seen[device->card] = json_array_size(json_object_get(entry, "xids"));
    return NV_OK;
}

unsigned nvmlEventSetWait_v2(struct nv_events *events, struct nv_event *event, unsigned timeout_ms)
{
    const json_t *cards = gpus();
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

unsigned nvmlEventSetFree(struct nv_events *events)
{
    free(events);
    return NV_OK;
}
