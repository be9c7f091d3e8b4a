/* scoring/model/cluster.h: every node, in dense arrays. A zeroed struct is an empty cluster. */
#pragma once
#include "base/key_map.h"
#include "scoring/model/node.h"

#define NO_NODE UINT32_MAX

/* A node keeps its index for life. An index whose node has no name is spare. */
struct cluster {
    size_t node_count;
    struct node *nodes;
    uint64_t *fingerprints; /* equal for equal nodes */
    uint32_t *versions;     /* from 1; each rises with every change at its index */
    struct key_map by_name;
    size_t spare_count;
    uint32_t *spares;
    struct catalog catalog;
};

static inline uint32_t cluster_find(const struct cluster *cluster, uint64_t name_key)
{
    const struct key_slot *slot = key_map_find(&cluster->by_name, name_key);
    return slot ? slot->index : NO_NODE;
}

/* Finds the node, or adds it with no inventory. Pointers to nodes do not survive this. */
uint32_t cluster_add(struct cluster *cluster, const char *name);
void cluster_remove(struct cluster *cluster, uint32_t node);
/* Call after any change to a node. */
void cluster_changed(struct cluster *cluster, uint32_t node);
void cluster_free(struct cluster *cluster);
