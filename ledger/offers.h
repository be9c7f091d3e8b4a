/* ledger/offers.h: whether an offer still holds. The nodes that kube-scheduler offers a pod are its word that all else
 * fits there, but only until a node or its pods change. An epoch is a reading of a count of such changes. */
#pragma once
#include "ledger/types.h"

/* One bit for each index. A node that has taken an index since the epoch counts as changed. Starts as zeroes. */
struct node_set {
    uint64_t *words;
    size_t word_count;
};

/* Ignores NO_NODE. */
void node_set_add(struct node_set *set, uint32_t node);
void node_set_clear(struct node_set *set);

static inline bool node_set_has(const struct node_set *set, uint32_t node)
{
    return node / 64 < set->word_count && set->words[node / 64] >> node % 64 & 1;
}

uint64_t epoch_now(const struct ledger *ledger);
/* Whether the node has come, gone, or changed its labels or taints. With NO_NODE, whether any has. */
bool node_changed_since(struct ledger *ledger, uint32_t node, uint64_t epoch);
/* Whether a pod has left the node, or begun to. */
bool node_gained_since(struct ledger *ledger, uint32_t node, uint64_t epoch);
/* Whether a pod has come that could make kube-scheduler refuse the node to one with this reach. */
bool rival_came_since(struct ledger *ledger, uint32_t node, enum reach reach, uint64_t epoch);
