#include "scoring/model/cluster.h"

#include <stdlib.h>

uint32_t cluster_add(struct cluster *cluster, const char *name)
{
    uint32_t node = cluster_find(cluster, key_of(name));
    if (node != NO_NODE)
        return node;
    if (cluster->spare_count) {
        node = cluster->spares[--cluster->spare_count];
    } else {
        node = cluster->node_count;
        cluster->fingerprints = array_grow(cluster->fingerprints, node, sizeof *cluster->fingerprints);
        cluster->versions = array_grow(cluster->versions, node, sizeof *cluster->versions);
        (void)APPEND(cluster->nodes, cluster->node_count);
    }
    key_map_add(&cluster->by_name, key_of(name))->index = node;
    cluster->nodes[node].name = must(strdup(name));
    node_set_inventory(&cluster->nodes[node], NULL, &cluster->catalog);
    cluster_changed(cluster, node);
    return node;
}

void cluster_remove(struct cluster *cluster, uint32_t node)
{
    key_map_remove(&cluster->by_name, key_of(cluster->nodes[node].name));
    node_free(&cluster->nodes[node]);
    cluster_changed(cluster, node);
    *APPEND(cluster->spares, cluster->spare_count) = node;
}

void cluster_changed(struct cluster *cluster, uint32_t node)
{
    cluster->versions[node] = cluster->versions[node] % UINT32_MAX + 1;
    cluster->fingerprints[node] = node_fingerprint(&cluster->nodes[node]);
}

void cluster_free(struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->node_count; i++)
        node_free(&cluster->nodes[i]);
    free(cluster->nodes);
    free(cluster->fingerprints);
    free(cluster->versions);
    free(cluster->spares);
    key_map_free(&cluster->by_name);
}
