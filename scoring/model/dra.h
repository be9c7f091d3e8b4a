/* scoring/model/dra.h: GPUs that NVIDIA's DRA driver serves. gpupack shows them, and hands out none. */
#pragma once
#include "scoring/model/inventory.h"

#define DRA_DRIVER "gpu.nvidia.com"

/* A card or slice, as a ResourceSlice lists it. An empty string or a zero size means unknown. */
struct dra_device {
    uint64_t key; /* of its name */
    int32_t memory_mib, compute;
    char uuid[UUID_SIZE], card_uuid[UUID_SIZE], model[MODEL_SIZE], profile[PROFILE_SIZE];
};

/* One device of a ResourceClaim, and one pod that uses it. */
struct dra_use {
    uint64_t device_key;
    uint64_t pod_key; /* as in struct holding; 0 while no pod does */
};

/* What one ResourceSlice or ResourceClaim says of one node, or what they all do. */
struct dra_facts {
    size_t device_count, use_count;
    struct dra_device *devices;
    struct dra_use *uses;
};

void dra_facts_free(struct dra_facts *facts);

/* The node with the driver's devices in place of its own, in one closed pool named DRA_DRIVER. The caller owns it. */
struct inventory *dra_inventory(const struct inventory *node, const struct dra_facts *facts);
