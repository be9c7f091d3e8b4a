/* api/pod/limiter.h: the names by which the limiter reaches a pod, and how to see it in one. */
#pragma once
#include <jansson.h>

#include "api/pod/keys.h"
#include "scoring/model/request.h"

/* The ConfigMap in each namespace, and the pod's volume. */
#define LIMITER_NAME "gpupack-limiter"
#define CHECK_CONTAINER "gpupack-check"

/* The ConfigMap's keys. Those that end in a dash are followed by an architecture. */
#define LIBRARY_KEY "libgpupack-limit-"
#define CHECK_KEY "check-"
#define PRELOAD_KEY "ld.so.preload"

#define LIMITER_FOLDER "/etc/gpupack"
#define LIBRARY_PATH LIMITER_FOLDER "/libgpupack-limit.so"
#define DRIVER_LIMIT_VARIABLE "NVIDIA_GPU_MEMORY_LIMIT"

/* Whether the container may have to share a card. Otherwise it has no neighbour to be kept from. */
static inline bool is_fraction(const struct container_request *request)
{
    return request->each.compute < FULL_COMPUTE;
}

bool pod_has_limiter_volume(const json_t *pod);
/* Whether the library or the driver will hold it to its share. */
bool container_is_limited(const json_t *container);
