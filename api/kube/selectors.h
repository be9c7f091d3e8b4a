/* api/kube/selectors.h: Kubernetes' rules for which objects go together. */
#pragma once
#include <jansson.h>
#include <stdbool.h>

/* Whether the pod's node selector, required node affinity and tolerations let it onto the node. */
bool node_admits(const json_t *node, const json_t *pod);
