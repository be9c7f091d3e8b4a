/* report/misses.h: why a pod does not fit, over all nodes. */
#pragma once
#include <jansson.h>

#include "base/buffer.h"
#include "report/reasons.h"
#include "scoring/model/cluster.h"

struct reason_count {
    struct reason reason;
    json_int_t nodes;
};

struct misses {
    json_int_t fitting_nodes;
    struct buffer nearest; /* in words; empty if some node fits, or none comes near */
    size_t reason_count;
    struct reason_count *reasons; /* commonest first */
};

/* `admitted` has a flag for each node of the cluster, or is NULL where selectors and taints are not known. */
struct misses misses_find(const struct cluster *cluster, const struct query *query, const bool *admitted);
/* Takes them over, and gives {fittingNodes, nearestMiss, reasons: [{reason, nodes}]}. */
json_t *misses_tree(struct misses misses);
