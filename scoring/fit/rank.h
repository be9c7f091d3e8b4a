/* scoring/fit/rank.h: the cost of one request on many nodes, worked out again only for the nodes that changed. */
#pragma once
#include <math.h>

#include "scoring/model/cluster.h"
#include "scoring/policy/policy.h"

#define NO_FIT INFINITY

/* The cost of the best placement on one node, or NO_FIT. */
float rank_node(const struct query *query, const struct node *node);

struct ranker;
struct ranker *ranker_create(void);
void ranker_destroy(struct ranker *ranker);

/* Sets costs[i] to rank_node() of nodes[i]. A node may be NO_NODE, which takes only pods without GPUs. */
void ranker_costs(struct ranker *ranker, const struct cluster *cluster, const struct query *query,
                  const uint32_t *nodes, size_t count, float *costs);

enum {
    TOP_SCORE = 10
};

struct score {
    uint32_t position; /* among the costs */
    float cost;
    int score;
};

/* Scores the `most` cheapest places, best first, and returns how many there are. Position `best` alone gets TOP_SCORE,
 * and the rest lose a point each time that their rank doubles, down to 1. */
size_t rank_scores(const float *costs, size_t count, size_t best, size_t most, struct score *out);
