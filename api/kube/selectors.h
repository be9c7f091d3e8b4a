/* api/kube/selectors.h: Kubernetes' rules for which objects go together. */
#pragma once
#include <jansson.h>
#include <stdbool.h>

/* Whether the pod's node selector, required node affinity and tolerations let it onto the node. */
bool node_admits(const json_t *node, const json_t *pod);

/* Whether a pod's spec tolerates that taint or, given no value, every taint with that key and effect. */
bool tolerates(const json_t *spec, const char *key, const char *value, const char *effect);
/* Makes the spec tolerate the NoSchedule taints with that key, unless it does already. */
void toleration_add(json_t *spec, const char *key);
