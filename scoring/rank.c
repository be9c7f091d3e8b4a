#include "scoring/rank.h"

#include <stdlib.h>

#include "scoring/fit.h"

enum {
    MAX_COLUMNS = 512,
    TWIN_SLOTS = 1024,
};

/* The tag mixes the query with the node's fingerprint, so nothing is ever invalidated: a stale cost just stops
 * matching. */
struct cached_cost {
    uint64_t tag;
    float cost;
} __attribute__((packed, aligned(4)));

/* One request's cost on each node. */
struct column {
    uint64_t request_key, last_use;
    size_t length;
    struct cached_cost *costs;
};

struct ranker {
    struct column columns[MAX_COLUMNS];
    struct key_map by_request;
    uint64_t uses;
    struct cached_cost twins[TWIN_SLOTS]; /* by tag, so that equal nodes are scored once */
};

float rank_node(const struct query *query, const struct node *node)
{
    struct placement placement;
    return fit_place(query, node, &placement) ? query->policy->node_cost(query, node, &placement) : NO_FIT;
}

struct ranker *ranker_create(void)
{
    return NEW(struct ranker);
}

void ranker_destroy(struct ranker *ranker)
{
    for (size_t i = 0; i < MAX_COLUMNS; i++)
        free(ranker->columns[i].costs);
    key_map_free(&ranker->by_request);
    free(ranker);
}

static struct column *oldest_column(struct ranker *ranker)
{
    struct column *oldest = ranker->columns;
    for (size_t i = 1; i < MAX_COLUMNS; i++)
        if (ranker->columns[i].last_use < oldest->last_use)
            oldest = &ranker->columns[i];
    return oldest;
}

static struct column *column_for(struct ranker *ranker, uint64_t request_key, size_t node_count)
{
    struct key_slot *slot = key_map_find(&ranker->by_request, request_key);
    struct column *column = slot ? slot->pointer : oldest_column(ranker);
    if (!slot) {
        if (column->request_key)
            key_map_remove(&ranker->by_request, column->request_key);
        key_map_add(&ranker->by_request, request_key)->pointer = column;
        column->request_key = request_key;
    }
    column->last_use = ++ranker->uses;
    if (column->length < node_count) {
        free(column->costs);
        column->length = node_count + node_count / 16;
        column->costs = new_array(column->length, sizeof *column->costs);
    }
    return column;
}

void ranker_costs(struct ranker *ranker, const struct cluster *cluster, const struct query *query,
                  const uint32_t *nodes, size_t count, float *costs)
{
    uint64_t request_key = key_of_bytes(query->request, sizeof *query->request);
    uint64_t salt =
        XXH3_64bits_withSeed(&request_key, sizeof request_key, key_of(query->policy->name) + query->policy->epoch);
    struct cached_cost *cached = column_for(ranker, request_key, cluster->node_count)->costs;
    float unknown_cost = request_wants_gpu(query->request) ? NO_FIT : 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t node = nodes[i];
        if (node == NO_NODE) {
            costs[i] = unknown_cost;
        } else if (query->owner_key) { /* fingerprints leave tenants out */
            costs[i] = rank_node(query, &cluster->nodes[node]);
        } else {
            uint64_t tag = cluster->fingerprints[node] + salt;
            if (cached[node].tag != tag) {
                struct cached_cost *twin = &ranker->twins[tag % TWIN_SLOTS];
                if (twin->tag != tag)
                    *twin = (struct cached_cost){tag, rank_node(query, &cluster->nodes[node])};
                cached[node] = *twin;
            }
            costs[i] = cached[node].cost;
        }
    }
}

static int by_cost(const void *first, const void *second)
{
    const struct score *a = first, *b = second;
    if (a->cost != b->cost)
        return a->cost < b->cost ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

size_t rank_scores(const float *costs, size_t count, size_t best, size_t most, struct score *out)
{
    if (best >= count)
        return 0;
    out[0] = (struct score){best, costs[best], TOP_SCORE};
    size_t kept = 1;
    bool keep_all = most >= count;
    float bar = NO_FIT;
    for (size_t i = 0; i < count && most > 1; i++) {
        if (costs[i] >= bar || i == best)
            continue;
        size_t at = kept < most ? kept++ : kept - 1;
        for (; !keep_all && at > 1 && out[at - 1].cost > costs[i]; at--)
            out[at] = out[at - 1];
        out[at] = (struct score){.position = i, .cost = costs[i]};
        if (kept == most)
            bar = out[kept - 1].cost;
    }
    if (keep_all)
        qsort(out + 1, kept - 1, sizeof *out, by_cost);
    for (size_t rank = 1; rank < kept; rank++) {
        bool tied = rank > 1 && out[rank].cost == out[rank - 1].cost;
        out[rank].score = tied ? out[rank - 1].score : MAX(TOP_SCORE - 1 - (int)log2((double)rank), 1);
    }
    return kept;
}
