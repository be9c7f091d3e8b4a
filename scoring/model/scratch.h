/* scoring/model/scratch.h: a copy of a node on which to try out bookings. It must not be moved, and needs no freeing.
 */
#pragma once
#include "scoring/model/node.h"

struct scratch {
    struct node node;
    struct device devices[MAX_DEVICES];
    struct pool pools[MAX_POOLS];
    int64_t free_extras[MAX_POOLS];
};

static inline void scratch_copy(struct scratch *scratch, const struct node *node)
{
    scratch->node = *node;
    scratch->node.devices = scratch->devices;
    scratch->node.pools = scratch->pools;
    scratch->node.free_extras = scratch->free_extras;
    scratch->node.tenant_count = 0;
    scratch->node.tenants = NULL;
    for (size_t i = 0; i < node->device_count; i++)
        scratch->devices[i] = node->devices[i];
    for (size_t i = 0; i < node->pool_count; i++)
        scratch->pools[i] = node->pools[i];
    for (size_t i = 0; i < node->extra_count; i++)
        scratch->free_extras[i] = node->free_extras[i];
}

/* Books without noting a tenant, which would need freeing. */
static inline void node_book_on_trial(struct node *node, struct booking booking)
{
    booking.owner_key = 0;
    node_book(node, &booking);
}
