/* api/state.h: the cluster as /state shows it. */
#pragma once
#include <jansson.h>

#include "scoring/node.h"

/* A pod that holds something on the node. Its identity and problem are NULL for a caller who may not see them. */
struct state_pod {
    const char *namespace, *name, *uid;
    const char *state;
    const char *problem; /* why its booking is unreadable */
    const struct booking *booking;
    uint64_t uid_key;
    uint64_t name_key; /* as in struct holding; 0 until the kubelet may know the pod */
};

struct state_totals {
    json_int_t nodes, gpus, pods, held_pods, pending_pods, overusing_pods;
    json_int_t memory_mib, booked_mib, free_mib;
};

/* Both return a tree that the caller owns. The first adds the node's cards and memory to the totals. */
json_t *state_node(const struct node *node, const struct state_pod *pods, size_t pod_count,
                   struct state_totals *totals);
json_t *state_summary(const struct state_totals *totals);
