/* agent/nvml.h: the part of NVIDIA's management library that the agent uses. The library comes with the driver, so it
 * is loaded at run time. tests/fakes/nvml_check.h compares these declarations with NVIDIA's. */
#pragma once
#include "base/error.h"

#define NVML_LIBRARY "libnvidia-ml.so.1"

enum {
    NV_OK = 0,
    NV_NOT_SUPPORTED = 3,
    NV_NO_PERMISSION = 4,
    NV_NOT_FOUND = 6,
    NV_INSUFFICIENT_SIZE = 7,
    NV_DRIVER_NOT_LOADED = 9,
    NV_TIMEOUT = 10,
    NV_LIBRARY_NOT_FOUND = 12,
    NV_FUNCTION_NOT_FOUND = 13,
    NV_GPU_IS_LOST = 15,
    NV_DRIVER_MISMATCH = 18,
};

enum {
    NV_TEXT_SIZE = 96,
    NV_XID_EVENT = 8,
    NV_LINK_TO_GPU = 0,
    NV_LINK_TO_SWITCH = 2,
    NV_TOPOLOGY_SYSTEM = 50, /* the farthest; levels go down in tens */
    NV_SCOPE_NUMA_NODE = 0,
};

#define NV_UNKNOWN_BYTES (~0ULL)
#define NV_MEMORY_VERSION ((unsigned)sizeof(struct nv_memory) | 2U << 24)

struct nv_device; /* a card or a MIG device */
struct nv_instance;
struct nv_events;

struct nv_memory {
    unsigned version;
    unsigned long long total_bytes, reserved_bytes, free_bytes, used_bytes;
};

struct nv_old_memory {
    unsigned long long total_bytes, free_bytes, used_bytes;
};

struct nv_pci {
    char short_address[16];
    unsigned domain, bus, device, product, subsystem;
    char address[32];
};

struct nv_attributes {
    unsigned engine_counts[6], instance_slices, compute_slices;
    unsigned long long memory_mib;
};

struct nv_instance_info {
    struct nv_device *card;
    unsigned id, profile, start, size;
};

struct nv_process {
    unsigned pid;
    unsigned long long used_bytes;
    unsigned instance, compute_instance;
};

/* What the first drivers of the 535 series write in its place, under the same symbols. */
struct nv_wide_process {
    struct nv_process process;
    unsigned long long protected_bytes;
};

struct nv_event {
    struct nv_device *card;
    unsigned long long type, xid;
    unsigned instance, compute_instance;
};

/* X(our name, NVIDIA's, parameters). Each returns NV_OK or an error code. */
#define NVML_NEEDED_CALLS(X)                                                                                           \
    X(init, nvmlInit_v2, void)                                                                                         \
    X(shutdown, nvmlShutdown, void)                                                                                    \
    X(card_count, nvmlDeviceGetCount_v2, unsigned *)                                                                   \
    X(card, nvmlDeviceGetHandleByIndex_v2, unsigned, struct nv_device **)                                              \
    X(uuid, nvmlDeviceGetUUID, struct nv_device *, char *, unsigned)                                                   \
    X(name, nvmlDeviceGetName, struct nv_device *, char *, unsigned)

/* Older drivers and Jetson's may lack these, so call them through nvml_try(). */
#define NVML_OPTIONAL_CALLS(X)                                                                                         \
    X(driver_version, nvmlSystemGetDriverVersion, char *, unsigned)                                                    \
    X(old_memory, nvmlDeviceGetMemoryInfo, struct nv_device *, struct nv_old_memory *)                                 \
    X(minor, nvmlDeviceGetMinorNumber, struct nv_device *, unsigned *)                                                 \
    X(memory, nvmlDeviceGetMemoryInfo_v2, struct nv_device *, struct nv_memory *)                                      \
    X(pci, nvmlDeviceGetPciInfo_v3, struct nv_device *, struct nv_pci *)                                               \
    X(affinity, nvmlDeviceGetMemoryAffinity, struct nv_device *, unsigned, unsigned long *, unsigned)                  \
    X(ancestor, nvmlDeviceGetTopologyCommonAncestor, struct nv_device *, struct nv_device *, unsigned *)               \
    X(link_state, nvmlDeviceGetNvLinkState, struct nv_device *, unsigned, unsigned *)                                  \
    X(link_end, nvmlDeviceGetNvLinkRemoteDeviceType, struct nv_device *, unsigned, unsigned *)                         \
    X(link_pci, nvmlDeviceGetNvLinkRemotePciInfo_v2, struct nv_device *, unsigned, struct nv_pci *)                    \
    X(mig_mode, nvmlDeviceGetMigMode, struct nv_device *, unsigned *, unsigned *)                                      \
    X(most_slices, nvmlDeviceGetMaxMigDeviceCount, struct nv_device *, unsigned *)                                     \
    X(slice, nvmlDeviceGetMigDeviceHandleByIndex, struct nv_device *, unsigned, struct nv_device **)                   \
    X(attributes, nvmlDeviceGetAttributes_v2, struct nv_device *, struct nv_attributes *)                              \
    X(instance_id, nvmlDeviceGetGpuInstanceId, struct nv_device *, unsigned *)                                         \
    X(compute_id, nvmlDeviceGetComputeInstanceId, struct nv_device *, unsigned *)                                      \
    X(instance, nvmlDeviceGetGpuInstanceById, struct nv_device *, unsigned, struct nv_instance **)                     \
    X(instance_info, nvmlGpuInstanceGetInfo, struct nv_instance *, struct nv_instance_info *)                          \
    X(compute_processes, nvmlDeviceGetComputeRunningProcesses_v3, struct nv_device *, unsigned *, struct nv_process *) \
    X(graphics_processes, nvmlDeviceGetGraphicsRunningProcesses_v3, struct nv_device *, unsigned *,                    \
      struct nv_process *)                                                                                             \
    X(mps_processes, nvmlDeviceGetMPSComputeRunningProcesses_v3, struct nv_device *, unsigned *, struct nv_process *)  \
    X(old_compute_processes, nvmlDeviceGetComputeRunningProcesses_v2, struct nv_device *, unsigned *,                  \
      struct nv_process *)                                                                                             \
    X(old_graphics_processes, nvmlDeviceGetGraphicsRunningProcesses_v2, struct nv_device *, unsigned *,                \
      struct nv_process *)                                                                                             \
    X(old_mps_processes, nvmlDeviceGetMPSComputeRunningProcesses_v2, struct nv_device *, unsigned *,                   \
      struct nv_process *)                                                                                             \
    X(events_create, nvmlEventSetCreate, struct nv_events **)                                                          \
    X(events_add, nvmlDeviceRegisterEvents, struct nv_device *, unsigned long long, struct nv_events *)                \
    X(events_wait, nvmlEventSetWait_v2, struct nv_events *, struct nv_event *, unsigned)                               \
    X(events_free, nvmlEventSetFree, struct nv_events *)

#define NVML_CALLS(X) NVML_NEEDED_CALLS(X) NVML_OPTIONAL_CALLS(X)

struct nvml {
    void *library;       /* NULL until it is loaded */
    bool wide_processes; /* its process lists hold struct nv_wide_process */
#define NVML_FIELD(field, symbol, ...) unsigned (*(field))(__VA_ARGS__);
    NVML_CALLS(NVML_FIELD)
    const char *(*error_text)(unsigned);
};

#define nvml_try(nvml, call, ...) ((nvml)->call ? (nvml)->call(__VA_ARGS__) : (unsigned)NV_FUNCTION_NOT_FOUND)

/* Whether the code says that the card or the library has no such thing. */
static inline bool nvml_lacks(unsigned code)
{
    return code == NV_NOT_SUPPORTED || code == NV_FUNCTION_NOT_FOUND;
}

/* Whether the code is about the driver as a whole, and so says nothing against a card. */
static inline bool nvml_lost_driver(unsigned code)
{
    return code == NV_DRIVER_NOT_LOADED || code == NV_DRIVER_MISMATCH;
}

/* Finds the functions, without touching the driver. */
int nvml_load(struct nvml *nvml, struct error *err);
void nvml_unload(struct nvml *nvml); /* accepts a zeroed one */
/* Gives 0 for NV_OK, and otherwise -1 and an error that names the library and what was being done. */
int nvml_check(const struct nvml *nvml, unsigned code, const char *doing, struct error *err);
