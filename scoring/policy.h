/* scoring/policy.h: how places that fit are ranked. Lower costs are better, and a policy never refuses. */
#pragma once
#include "scoring/node.h"

struct placement;
struct policy;

/* One pod's search for a place. */
struct query {
    const struct policy *policy;
    const struct request *request;
    uint64_t owner_key; /* 0 unless the policy reads tenants */
};

struct policy {
    const char *name;
    bool reads_tenants;
    /* Chooses among a node's devices. */
    float (*device_cost)(const struct query *query, const struct node *node, const struct device *device,
                         struct load load);
    /* Chooses among nodes. */
    float (*node_cost)(const struct query *query, const struct node *node, const struct placement *placement);
};

#define DEFAULT_POLICY "best-fit"

extern const struct policy policy_best_fit, policy_spread;

/* NULL if there is none of that name. */
const struct policy *policy_named(const char *name);
