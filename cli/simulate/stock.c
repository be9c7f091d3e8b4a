#include "cli/simulate/stock.h"

#include <math.h>

/* A pod would name the smallest MIG profile that serves it. */
static float smallest_device(const struct query *query, const struct node *node, const struct device *device,
                             struct amount amount)
{
    (void)query, (void)node, (void)amount;
    return device->memory_mib + device->compute;
}

static float requested_share(int64_t allocatable, int64_t free, int64_t requested)
{
    return allocatable > 0 ? (float)(allocatable - free + requested) / (float)allocatable : 0;
}

/* What LeastAllocated and BalancedAllocation, of equal weight, each take off a full score. Neither looks at GPUs. */
static float stock_node_cost(const struct query *query, const struct node *node, const struct digest *digest,
                             const struct placement *placement)
{
    (void)digest;
    (void)placement;
    const struct inventory *inventory = node->inventory;
    float cpu = requested_share(inventory->cpu_milli, node->free_cpu_milli, query->request->cpu_milli);
    float memory = requested_share(inventory->memory_bytes, node->free_memory_bytes, query->request->memory_bytes);
    return (cpu + memory) / 2 + fabsf(cpu - memory) / 2;
}

const struct policy policy_stock = {
    .name = STOCK_POLICY,
    .device_cost = smallest_device,
    .node_cost = stock_node_cost,
};
