/* cli/simulate/manifest.h: Nodes and Pods that a real API server accepts, from short descriptions. */
#pragma once
#include <jansson.h>

#include "scoring/model/inventory.h"

struct slice_spec {
    const char *profile;
    int memory_mib;
};

struct node_spec {
    int64_t cpu_milli, memory_mib;
    int cards, card_mib;
    const char *model;
    int replicas; /* above 0 if NVIDIA's plugin hands out the cards; 1 if unshared */
    const struct slice_spec *const *layouts[MAX_CARDS]; /* each card's slices, ended by NULL; NULL with MIG off */
};

/* GPU amounts are for each card. */
struct pod_spec {
    int64_t cpu_milli, memory_mib;
    int cards, gpu_mib, compute, min_gpu_mib;
    bool plugin, isolated;
    const char *models; /* NULL or "" for any */
};

struct object_name {
    char text[32];
};
struct object_name manifest_node_name(size_t number);
struct object_name manifest_pod_name(size_t number);

json_t *manifest_node(const struct node_spec *spec, size_t number);
json_t *manifest_pod(const struct pod_spec *spec, size_t number);
