/* scoring/model/overuse.h: the memory that pods really use, as the agent reports it, against what they booked. */
#pragma once
#include "scoring/model/node.h"

/* A program that keeps its own allocations to its share still needs a CUDA context on top of them, so no pod is evicted
 * for this much. Any pod that could be has been flagged. */
enum {
    MOST_ALLOWANCE_MIB = 1024
};

/* 0 if the agent has seen no process of the pod on that unit. `pod_key` is of its UID. */
int32_t overuse_used_mib(const struct inventory *inventory, uint64_t pod_key, int unit);

/* Only a share of a card can be exceeded: seats book no amount, and a slice or a whole card has no neighbours. */
bool overuse_exceeds(const struct node *node, uint64_t pod_key, const struct booking_item *item);
/* The first item of its booking that the pod exceeds, or NULL. */
const struct booking_item *overuse_find(const struct node *node, uint64_t pod_key, const struct booking *booking);
