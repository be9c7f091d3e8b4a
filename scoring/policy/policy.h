/* scoring/policy/policy.h: how places that fit are ranked. Lower costs are better, and a policy never refuses. */
#pragma once
#include "scoring/model/cluster.h"

struct placement;
struct policy;

/* What a policy works out about a node whatever the request, so that it can be kept from one request to the next. */
struct digest {
    float figures[6];
};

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
                         struct amount amount);
    /* Chooses among nodes. */
    float (*node_cost)(const struct query *query, const struct node *node, const struct digest *digest,
                       const struct placement *placement);
    /* May be NULL. */
    void (*digest)(const struct policy *policy, const struct node *node, struct digest *out);

    /* A policy that learns has the rest. Its costs change only in `update`, which then raises the epoch. */
    uint64_t epoch;
    /* Once for each pod: when it first asks, or when it is first seen bound. */
    void (*observe)(struct policy *policy, const struct request *request);
    /* Once for each bound GPU pod that ends. */
    void (*depart)(struct policy *policy);
    /* Before each new pod is ranked. Does a bounded piece of work, if any is due. */
    void (*update)(struct policy *policy, const struct cluster *cluster);
    void (*destroy)(struct policy *policy);
};

#define DEFAULT_POLICY "pack"
#define POLICY_NAMES "pack, best-fit or spread"

extern const struct policy policy_best_fit, policy_spread;

/* NULL if there is none of that name. */
struct policy *policy_create(const char *name);
/* For a policy that does not learn. */
struct policy *policy_copy(const struct policy *plain);
void policy_destroy(struct policy *policy);
