/* report/explain.h: where a pod is, or why it fits nowhere, in plain words. The caller owns each tree. */
#pragma once
#include <jansson.h>

#include "api/pod/pod.h"
#include "scoring/fit/fit.h"

struct amount_text {
    char text[32];
};

/* 18Gi, 14.5Gi or 512Mi; rounded down. */
struct amount_text amount_of_mib(int64_t mib);

/* A JSON string, even of text that was cut in the middle of a character. */
json_t *explain_text(const char *format, ...) PRINTF_LIKE(1);

/* One sentence for each device that the booking holds. pod_key is from pod_name_key(). */
json_t *explain_devices(const struct node *node, const struct booking *booking, uint64_t pod_key);

/* {fittingNodes, nearestMiss, reasons: [{reason, nodes}]}, commonest reason first. `admitted` has a flag for each node
 * of the cluster, or is NULL where selectors and taints are not known. */
json_t *explain_misses(const struct cluster *cluster, const struct query *query, const bool *admitted);

/* What kube-scheduler last said of a pod that it could not place, borrowed; or NULL. */
json_t *explain_scheduler_message(const json_t *pod);
