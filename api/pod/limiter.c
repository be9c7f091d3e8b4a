#include "api/pod/limiter.h"

#include "base/json/tree.h"

bool pod_has_limiter_volume(const json_t *pod)
{
    return tree_find(tree_get(pod, "spec", "volumes"), "name", LIMITER_NAME);
}

bool container_is_limited(const json_t *container)
{
    const json_t *variable = tree_find(tree_get(container, "env"), "name", DRIVER_LIMIT_VARIABLE);
    return tree_find(tree_get(container, "volumeMounts"), "name", LIMITER_NAME) ||
           strstr(tree_text(variable, "valueFrom", "fieldRef", "fieldPath"), ANNOTATION_MEMORY_MIB);
}
