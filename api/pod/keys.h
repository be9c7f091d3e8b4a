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
#define ANNOTATION_ALLOCATION GPUPACK_PREFIX "allocation"

/* Each is followed by a container's name. */
#define ANNOTATION_DEVICES "devices." GPUPACK_PREFIX
#define ANNOTATION_MEMORY_MIB "memory-mib." GPUPACK_PREFIX
#define ANNOTATION_MEMORY_FRACTION "memory-fraction." GPUPACK_PREFIX
#define ANNOTATION_CDI "nvidia.cdi.k8s.io/container."

#define INTERNAL_PREFIX "internal." GPUPACK_PREFIX
#define ANNOTATION_WAKE INTERNAL_PREFIX "wake"
#define ANNOTATION_TERM INTERNAL_PREFIX "term"
#define ANNOTATION_NOMINATED INTERNAL_PREFIX "nominated"
#define ANNOTATION_RESERVED INTERNAL_PREFIX "reserved"
#define ANNOTATION_CLOSING INTERNAL_PREFIX "closing"
#define LABEL_HOLDER INTERNAL_PREFIX "holder"

#define VISIBLE_DEVICES_VARIABLE "NVIDIA_VISIBLE_DEVICES"

/* Whether it is a device plugin's resource for cards or slices. The other nvidia.com resources are only counted. */
static inline bool is_seat_resource(const char *name)
{
    const char *rest = after_prefix(name, NVIDIA_PREFIX);
    return rest && (strcmp(rest, "gpu") == 0 || strcmp(rest, "gpu.shared") == 0 || after_prefix(rest, "mig-"));
}
