/* api/pod/keys.h: the names that pods and gpupack write. All but the internal ones are a promise to users. */
#pragma once
#include "base/base.h"

#define GPUPACK_PREFIX "gpupack.io/"
#define NVIDIA_PREFIX "nvidia.com/"

#define RESOURCE_MEMORY GPUPACK_PREFIX "memory"
#define RESOURCE_COMPUTE GPUPACK_PREFIX "compute"
#define RESOURCE_GPUS GPUPACK_PREFIX "gpus"

#define ANNOTATION_ISOLATION GPUPACK_PREFIX "isolation"
#define ANNOTATION_MIN_MEMORY GPUPACK_PREFIX "min-memory"
#define ANNOTATION_MODELS GPUPACK_PREFIX "models"
#define ANNOTATION_POLICY GPUPACK_PREFIX "policy"
#define ANNOTATION_LIMITER GPUPACK_PREFIX "limiter"
#define ANNOTATION_ALLOCATION GPUPACK_PREFIX "allocation"

/* Each is followed by a container's name. */
#define ANNOTATION_DEVICES "devices." GPUPACK_PREFIX
#define ANNOTATION_MEMORY_MIB "memory-mib." GPUPACK_PREFIX
#define ANNOTATION_MEMORY_FRACTION "memory-fraction." GPUPACK_PREFIX
#define ANNOTATION_LIMITS "limits." GPUPACK_PREFIX
#define ANNOTATION_CONTAINER "container." GPUPACK_PREFIX
#define ANNOTATION_CDI "nvidia.cdi.k8s.io/container."

#define INTERNAL_PREFIX "internal." GPUPACK_PREFIX
#define ANNOTATION_WAKE INTERNAL_PREFIX "wake"
#define ANNOTATION_TERM INTERNAL_PREFIX "term"
#define ANNOTATION_NOMINATED INTERNAL_PREFIX "nominated"
#define ANNOTATION_RESERVED INTERNAL_PREFIX "reserved"
#define ANNOTATION_CLOSING INTERNAL_PREFIX "closing"
#define ANNOTATION_ARCHITECTURE INTERNAL_PREFIX "architecture"
#define LABEL_HOLDER INTERNAL_PREFIX "holder"

/* Asked for with the amount 0. The GPU Operator evicts the pods that name a resource with this start. */
#define RESOURCE_MARK NVIDIA_PREFIX "gpu.gpupack"

#define DEFAULT_SCHEDULER "default-scheduler"
#define VISIBLE_DEVICES_VARIABLE "NVIDIA_VISIBLE_DEVICES"

static inline bool is_own_resource(const char *name)
{
    return after_prefix(name, GPUPACK_PREFIX);
}

/* Whether it is a device plugin's resource for cards or slices. The other nvidia.com resources are only counted. */
static inline bool is_seat_resource(const char *name)
{
    const char *rest = after_prefix(name, NVIDIA_PREFIX);
    return rest && (strcmp(rest, "gpu") == 0 || strcmp(rest, "gpu.shared") == 0 || after_prefix(rest, "mig-"));
}

/* Whether it is a name that some plugins give to GPUs or parts of them, such as nvidia.com/gpu-20gb. */
static inline bool is_renamed_gpu_resource(const char *name)
{
    const char *rest = after_prefix(name, NVIDIA_PREFIX "gpu");
    return (rest && (*rest == '-' || *rest == '.' || *rest == '_') && !is_seat_resource(name)) ||
           after_prefix(name, NVIDIA_PREFIX "vgpu");
}

/* Whether it stands for NVIDIA cards, and only another scheduler can place it. */
static inline bool is_foreign_resource(const char *name)
{
    static const char *const starts[] = {"volcano.sh/vgpu-", "volcano.sh/gpu-", "aliyun.com/gpu-", "koordinator.sh/gpu",
                                         "tencent.com/vcuda-"};
    for (size_t i = 0; i < ARRAY_LEN(starts); i++)
        if (after_prefix(name, starts[i]))
            return true;
    return false;
}

/* Whether it asks for devices of a DRA class with no claim written out. */
static inline bool is_device_class_resource(const char *name)
{
    return after_prefix(name, "deviceclass.resource.kubernetes.io/");
}
