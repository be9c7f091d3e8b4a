/* Compiles only if agent/nvml.h agrees with NVIDIA's nvml.h, which tests/agent/test_agent.py puts on the include path.
 */
#define NVML_NO_UNVERSIONED_FUNC_DEFS /* which also declares the older calls */
#include <nvml.h>

#include "agent/nvml.h"

#define SAME(ours, theirs) _Static_assert((long long)(ours) == (long long)(theirs), #ours)
#define SAME_SIZE(ours, theirs) SAME(sizeof(struct ours), sizeof(theirs))
#define SAME_FIELD(ours, field, theirs, their_field)                                                                   \
    SAME(offsetof(struct ours, field), offsetof(theirs, their_field));                                                 \
    SAME(sizeof(((struct ours *)0)->field), sizeof(((theirs *)0)->their_field))

SAME(NV_OK, NVML_SUCCESS);
SAME(NV_NOT_SUPPORTED, NVML_ERROR_NOT_SUPPORTED);
SAME(NV_NO_PERMISSION, NVML_ERROR_NO_PERMISSION);
SAME(NV_NOT_FOUND, NVML_ERROR_NOT_FOUND);
SAME(NV_INSUFFICIENT_SIZE, NVML_ERROR_INSUFFICIENT_SIZE);
SAME(NV_DRIVER_NOT_LOADED, NVML_ERROR_DRIVER_NOT_LOADED);
SAME(NV_LIBRARY_NOT_FOUND, NVML_ERROR_LIBRARY_NOT_FOUND);
SAME(NV_FUNCTION_NOT_FOUND, NVML_ERROR_FUNCTION_NOT_FOUND);
SAME(NV_DRIVER_MISMATCH, NVML_ERROR_LIB_RM_VERSION_MISMATCH);
SAME(NV_TIMEOUT, NVML_ERROR_TIMEOUT);
SAME(NV_GPU_IS_LOST, NVML_ERROR_GPU_IS_LOST);
SAME(NV_TEXT_SIZE, NVML_DEVICE_UUID_V2_BUFFER_SIZE);
SAME(NV_TEXT_SIZE, NVML_DEVICE_NAME_V2_BUFFER_SIZE);
SAME(NV_XID_EVENT, nvmlEventTypeXidCriticalError);
SAME(NV_LINK_TO_GPU, NVML_NVLINK_DEVICE_TYPE_GPU);
SAME(NV_LINK_TO_SWITCH, NVML_NVLINK_DEVICE_TYPE_SWITCH);
SAME(NV_TOPOLOGY_SYSTEM, NVML_TOPOLOGY_SYSTEM);
SAME(NV_SCOPE_NUMA_NODE, NVML_AFFINITY_SCOPE_NODE);
SAME(NV_UNKNOWN_BYTES, NVML_VALUE_NOT_AVAILABLE);
SAME(NV_MEMORY_VERSION, nvmlMemory_v2);

SAME_SIZE(nv_memory, nvmlMemory_v2_t);
SAME_FIELD(nv_memory, version, nvmlMemory_v2_t, version);
SAME_FIELD(nv_memory, total_bytes, nvmlMemory_v2_t, total);
SAME_FIELD(nv_memory, reserved_bytes, nvmlMemory_v2_t, reserved);
SAME_SIZE(nv_old_memory, nvmlMemory_t);
SAME_FIELD(nv_old_memory, total_bytes, nvmlMemory_t, total);
SAME_SIZE(nv_pci, nvmlPciInfo_t);
SAME_FIELD(nv_pci, domain, nvmlPciInfo_t, domain);
SAME_FIELD(nv_pci, bus, nvmlPciInfo_t, bus);
SAME_FIELD(nv_pci, device, nvmlPciInfo_t, device);
SAME_SIZE(nv_attributes, nvmlDeviceAttributes_t);
SAME_FIELD(nv_attributes, instance_slices, nvmlDeviceAttributes_t, gpuInstanceSliceCount);
SAME_FIELD(nv_attributes, compute_slices, nvmlDeviceAttributes_t, computeInstanceSliceCount);
SAME_FIELD(nv_attributes, memory_mib, nvmlDeviceAttributes_t, memorySizeMB);
SAME_SIZE(nv_instance_info, nvmlGpuInstanceInfo_t);
SAME_FIELD(nv_instance_info, start, nvmlGpuInstanceInfo_t, placement.start);
SAME_SIZE(nv_process, nvmlProcessInfo_t);
SAME_FIELD(nv_process, pid, nvmlProcessInfo_t, pid);
SAME_FIELD(nv_process, used_bytes, nvmlProcessInfo_t, usedGpuMemory);
SAME_SIZE(nv_event, nvmlEventData_t);
SAME_FIELD(nv_event, card, nvmlEventData_t, device);
SAME_FIELD(nv_event, type, nvmlEventData_t, eventType);
SAME_FIELD(nv_event, xid, nvmlEventData_t, eventData);

/* With the layouts alike, their names can stand for ours in each signature. */
#define nv_device nvmlDevice_st
#define nv_instance nvmlGpuInstance_st
#define nv_events nvmlEventSet_st
#define nv_memory nvmlMemory_v2_st
#define nv_old_memory nvmlMemory_st
#define nv_pci nvmlPciInfo_st
#define nv_attributes nvmlDeviceAttributes_st
#define nv_instance_info nvmlGpuInstanceInfo_st
#define nv_process nvmlProcessInfo_v2_st
#define nv_event nvmlEventData_st
#define SAME_SIGNATURE(field, symbol, ...)                                                                             \
    _Static_assert(__builtin_types_compatible_p(typeof(symbol), unsigned(__VA_ARGS__)), #symbol);
NVML_CALLS(SAME_SIGNATURE)
_Static_assert(__builtin_types_compatible_p(typeof(nvmlErrorString), const char *(unsigned)), "nvmlErrorString");
