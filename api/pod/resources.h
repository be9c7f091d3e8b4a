/* api/pod/resources.h: what a pod's containers ask for. */
#pragma once
#include "api/pod/pod.h"

/* The container at that position, init containers first, or NULL past the last. */
json_t *pod_container(const json_t *pod, size_t position, enum phase *phase);

/* Fills in the request, container names and plugin record of zeroed needs. The error names the container and the fix.
 */
int pod_resources_read(const json_t *pod, struct needs *needs, struct error *err);

/* An amount of GPU memory, rounded up to MiB. Zero is allowed, and anything else under 1Mi is not. */
int gpu_memory_read(const json_t *value, int64_t *mib, struct error *err);

/* The first such resource of which it asks for more than none; or NULL. */
const char *container_find_resource(const json_t *container, bool (*matches)(const char *name));
const char *pod_find_resource(const json_t *pod, bool (*matches)(const char *name));
/* Whether the pod asks for devices through DRA. */
bool pod_has_claims(const json_t *pod);
