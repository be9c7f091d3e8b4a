/* The two plain policies, which look only at how much room is left. */
#include "scoring/policy/policy.h"

#include <stdlib.h>

#include "scoring/fit/fit.h"
#include "scoring/policy/pack/pack.h"

/* The share of a device that a later pod could still use. */
static float free_share(const struct device *device)
{
    return MIN((float)device->free_mib / device->memory_mib, (float)device->free_compute / MAX(device->compute, 1));
}

static float free_cards(const struct node *node)
{
    float compute = 0;
    for (size_t i = 0; i < node->device_count; i++)
        compute += free_share(&node->devices[i]) * node->devices[i].compute;
    for (size_t i = 0; i < node->pool_count; i++)
        if (!node_lends_from(node, &node->pools[i]))
            compute += (float)pool_free(node, &node->pools[i]) * node->pools[i].compute / node->pools[i].replicas;
    return compute / FULL_COMPUTE;
}

/* In GiB. A pod that has a device to itself gets the smallest that serves. */
static float best_fit_device_cost(const struct query *query, const struct node *node, const struct device *device,
                                  struct amount amount)
{
    (void)query, (void)node;
    struct device after = device_after(*device, amount);
    float left_mib = free_share(&after) * device->memory_mib;
    if (device->slice || amount.compute == FULL_COMPUTE)
        left_mib = device->memory_mib - (device->slice ? amount.memory_mib : 0);
    return left_mib / 1024;
}

static float shares_cost(const struct query *query, const struct node *node, const struct placement *placement)
{
    float cost = 0;
    for (size_t i = 0; i < placement->share_count; i++) {
        const struct share *share = &placement->shares[i];
        cost += query->policy->device_cost(query, node, &node->devices[share->device], share->amount);
    }
    return cost;
}

/* The tightest device first, then the fullest node. */
static float best_fit_node_cost(const struct query *query, const struct node *node, const struct digest *digest,
                                const struct placement *placement)
{
    (void)digest;
    return shares_cost(query, node, placement) + free_cards(node) / 1024;
}

const struct policy policy_best_fit = {
    .name = "best-fit",
    .device_cost = best_fit_device_cost,
    .node_cost = best_fit_node_cost,
};

static int siblings(const struct query *query, const struct node *node, int card)
{
    int count = 0;
    for (size_t i = 0; query->owner_key && i < node->tenant_count; i++)
        count += node->tenants[i].owner_key == query->owner_key && node->tenants[i].card == card;
    return count;
}

static float spread_device_cost(const struct query *query, const struct node *node, const struct device *device,
                                struct amount amount)
{
    (void)amount;
    return (query->owner_key ? 2 * siblings(query, node, node_card(node, device)) : 0) + 1 - free_share(device);
}

/* The fewest siblings on the node, then on the card, then the emptiest card and node. */
static float spread_node_cost(const struct query *query, const struct node *node, const struct digest *digest,
                              const struct placement *placement)
{
    (void)digest;
    float crowding = shares_cost(query, node, placement) + 1 / (1 + free_cards(node));
    return siblings(query, node, TENANT_OF_NODE) + crowding / (1 + crowding);
}

const struct policy policy_spread = {
    .name = "spread",
    .reads_tenants = true,
    .device_cost = spread_device_cost,
    .node_cost = spread_node_cost,
};

struct policy *policy_copy(const struct policy *plain)
{
    return memcpy(NEW(struct policy), plain, sizeof *plain);
}

struct policy *policy_create(const char *name)
{
    const struct policy *plain[] = {&policy_best_fit, &policy_spread};
    for (size_t i = 0; i < ARRAY_LEN(plain); i++)
        if (strcmp(plain[i]->name, name) == 0)
            return policy_copy(plain[i]);
    return strcmp(name, "pack") == 0 ? pack_create() : NULL;
}

void policy_destroy(struct policy *policy)
{
    if (policy->destroy)
        policy->destroy(policy);
    free(policy);
}
