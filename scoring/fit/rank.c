#include "scoring/fit/rank.h"

#include <stdlib.h>

#include "scoring/fit/fit.h"

enum {
    MAX_COLUMNS = 512,
    TWIN_SLOTS = 1024,
    BATCH_NODES = 128,
    SHUNNED_COST = 4096, /* above any policy's, so that such nodes come last, as they do in kube-scheduler */
};

struct cached_cost {
    uint32_t version; /* of the node */
    float cost;
};

/* The cost of a request on any node with one fingerprint, so that equal nodes are scored once. A tag is the node's
 * fingerprint plus a salt, which hashes all else that the result depends on, so a stale entry just stops matching. */
struct twin {
    uint64_t tag;
    float cost;
};

struct cached_digest {
    uint64_t tag;
    struct digest digest;
};

/* One request's cost on each node. */
struct column {
    uint64_t request_key, last_use;
    uint64_t salt; /* of the request and the policy that its costs are for */
    size_t length;
    struct cached_cost *costs;
};

struct ranker {
    struct column columns[MAX_COLUMNS];
    struct key_map by_request;
    uint64_t uses;
    struct twin twins[TWIN_SLOTS]; /* by tag, so that equal nodes are scored once */
    struct cached_digest *digests;
    size_t digest_count;
};

static inline float cost_on(const struct query *query, const struct node *node, struct cached_digest *cached,
                            uint64_t tag)
{
    struct placement placement;
    if (!fit_place(query, node, &placement))
        return NO_FIT;
    if (query->policy->digest && cached->tag != tag) {
        query->policy->digest(query->policy, node, &cached->digest);
        cached->tag = tag;
    }
    bool shunned = node->discouraged && !(query->request->flags & TOLERATES_DISCOURAGEMENT);
    /* A node that has failed to lend is asked again only after those that have failed less often. */
    int faults = node->lending_faults && placement_needs_holder(&placement, node) ? node->lending_faults : 0;
    return query->policy->node_cost(query, node, &cached->digest, &placement) + SHUNNED_COST * (shunned + faults);
}

float rank_node(const struct query *query, const struct node *node)
{
    return cost_on(query, node, &(struct cached_digest){0}, 1);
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
    free(ranker->digests);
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

/* A cache with a slot for each node. It starts afresh when the cluster outgrows it. */
static void *cover(void *cache, size_t *length, size_t node_count, size_t size)
{
    if (*length >= node_count)
        return cache;
    free(cache);
    *length = node_count + node_count / 16;
    return new_array(*length, size);
}

static struct column *column_for(struct ranker *ranker, uint64_t request_key, uint64_t salt, size_t node_count)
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
    column->costs = cover(column->costs, &column->length, node_count, sizeof *column->costs);
    if (column->salt != salt && column->costs)
        memset(column->costs, 0, column->length * sizeof *column->costs);
    column->salt = salt;
    return column;
}

/* One call's view of the caches. */
struct pass {
    struct ranker *ranker;
    const struct cluster *cluster;
    const struct query *query;
    struct cached_cost *costs;
    uint64_t policy_salt, salt;
};

static float refresh(const struct pass *pass, uint32_t node)
{
    uint64_t fingerprint = pass->cluster->fingerprints[node], tag = fingerprint + pass->salt;
    struct twin *twin = &pass->ranker->twins[tag % TWIN_SLOTS];
    if (twin->tag != tag)
        *twin = (struct twin){tag, cost_on(pass->query, &pass->cluster->nodes[node], &pass->ranker->digests[node],
                                           fingerprint + pass->policy_salt)};
    pass->costs[node] = (struct cached_cost){pass->cluster->versions[node], twin->cost};
    return twin->cost;
}

/* Finds the stale costs first and without branches, so that the nodes behind them can be fetched ahead of use. */
static void rank_batch(const struct pass *pass, const uint32_t *nodes, size_t count, float *costs)
{
    const struct cluster *cluster = pass->cluster;
    uint16_t stale[BATCH_NODES];
    size_t stale_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (nodes[i] == NO_NODE) {
            costs[i] = request_wants_device(pass->query->request) ? NO_FIT : 0;
            continue;
        }
        costs[i] = pass->costs[nodes[i]].cost;
        stale[stale_count] = i;
        stale_count += pass->costs[nodes[i]].version != cluster->versions[nodes[i]];
    }
    for (size_t i = 0; i < stale_count; i++) {
        __builtin_prefetch(&cluster->nodes[nodes[stale[i]]]);
        __builtin_prefetch(&pass->ranker->digests[nodes[stale[i]]]);
    }
    for (size_t i = 0; i < stale_count; i++) {
        const struct node *node = &cluster->nodes[nodes[stale[i]]];
        const char *room = node->devices ? (const char *)node->devices : (const char *)node->pools;
        for (size_t line = 0; room && line <= MIN(node->device_count / 4, 2); line++)
            __builtin_prefetch(room + 64 * line);
    }
    for (size_t i = 0; i < stale_count; i++)
        costs[stale[i]] = refresh(pass, nodes[stale[i]]);
}

void ranker_costs(struct ranker *ranker, const struct cluster *cluster, const struct query *query,
                  const uint32_t *nodes, size_t count, float *costs)
{
    const struct policy *policy = query->policy;
    uint64_t request_key = key_of_bytes(query->request, sizeof *query->request);
    struct query alone = {policy, query->request, 0};
    struct pass pass = {ranker, cluster, &alone, NULL, 0, 0};
    pass.policy_salt = XXH3_64bits_withSeed(&policy->epoch, sizeof policy->epoch, key_of(policy->name));
    pass.salt = pass.policy_salt ^ request_key;
    pass.costs = column_for(ranker, request_key, pass.salt, cluster->node_count)->costs;
    ranker->digests = cover(ranker->digests, &ranker->digest_count, cluster->node_count, sizeof *ranker->digests);
    /* The column has probably left the CPU's cache since this request was last seen, and one sweep is cheaper than many
     * scattered misses. */
    for (size_t i = 0; count > cluster->node_count / 4 && i < cluster->node_count; i += 64 / sizeof *pass.costs)
        __builtin_prefetch(&pass.costs[i], 0, 2);
    for (size_t first = 0; first < count; first += BATCH_NODES)
        rank_batch(&pass, nodes + first, MIN(count - first, BATCH_NODES), costs + first);

    /* Fingerprints ignore whose pods a node has, so the cached cost is wrong where a pod of the same owner runs. */
    for (size_t i = 0; query->owner_key && i < count; i++)
        if (nodes[i] != NO_NODE && costs[i] != NO_FIT && node_hosts(&cluster->nodes[nodes[i]], query->owner_key))
            costs[i] = rank_node(query, &cluster->nodes[nodes[i]]);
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
