#include "report/misses.h"

#include <stdio.h>
#include <stdlib.h>

#include "report/explain.h"

/* How near one node comes. Later kinds are nearer, and within a kind a greater closeness is. */
struct miss {
    enum {
        MISS_NONE,
        MISS_DEVICE,
        MISS_CARDS,
        MISS_SEATS,
        MISS_TOGETHER,
        MISS_HOST
    } kind;
    double closeness;
    const struct node *node;
    const struct container_request *wanted;
    const struct device *device;
    const struct pool *pool;
    int needed, found;
};

static bool nearer(struct miss a, struct miss b)
{
    return a.kind != b.kind ? a.kind > b.kind : a.closeness > b.closeness;
}

static double part_of(int64_t have, int64_t need)
{
    return need > 0 ? (double)have / (double)need : 1;
}

static int32_t usable_mib(const struct device *device)
{
    return device->free_compute ? device->free_mib : 0;
}

/* Among the devices that the container could use if only they had the room. */
static struct miss nearest_device(const struct request *request, const struct container_request *wanted,
                                  const struct node *node)
{
    struct request sizeless = *request;
    sizeless.containers[0] = *wanted;
    sizeless.containers[0].each = (struct amount){1, wanted->each.compute == FULL_COMPUTE ? FULL_COMPUTE : 0};
    struct miss best = {0};
    for (size_t i = 0; i < node->device_count; i++) {
        const struct device *device = &node->devices[i];
        struct amount unused;
        if (!fit_kind(&sizeless, &(struct kind){.device = *device}, &unused))
            continue;
        double closeness = part_of(usable_mib(device), amount_mib_on(wanted->each, device->memory_mib));
        if (wanted->each.compute)
            closeness = MIN(closeness, part_of(device->free_compute, wanted->each.compute));
        struct miss miss = {
            .kind = MISS_DEVICE, .closeness = closeness, .node = node, .wanted = wanted, .device = device};
        best = nearer(miss, best) ? miss : best;
    }
    return best;
}

static struct miss miss_of_devices(const struct request *request, const struct node *node)
{
    struct miss worst = nearest_device(request, request->containers, node);
    for (size_t i = 1; i < request->container_count; i++) {
        struct miss miss = nearest_device(request, &request->containers[i], node);
        worst = nearer(worst, miss) ? miss : worst;
    }
    if (worst.closeness >= 1 && request->container_count > 1)
        worst.kind = MISS_TOGETHER;
    return worst;
}

static struct miss miss_of_seats(const struct request *request, const struct node *node)
{
    for (size_t i = 0; i < request->seat_request_count; i++) {
        const struct pool *pool = node_pool(node, request->seat_requests[i].resource_key);
        int needed = request->seat_requests[i].seats, found = pool ? pool_free(node, pool) : 0;
        if (pool && found < needed)
            return (struct miss){MISS_SEATS, part_of(found, needed), node, NULL, NULL, pool, needed, found};
    }
    return (struct miss){0};
}

static struct miss miss_on(const struct request *request, const struct node *node, struct verdict verdict)
{
    switch (verdict.refusal) {
    case REFUSAL_HOST_FULL:
        return (struct miss){.kind = MISS_HOST,
                             .closeness = MIN(part_of(node->free_cpu_milli, request->cpu_milli),
                                              part_of(node->free_memory_bytes, request->memory_bytes)),
                             .node = node};
    case REFUSAL_TOO_FEW_FREE_CARDS:
        return (struct miss){MISS_CARDS,           verdict.cards_found, node, NULL, NULL, NULL,
                             verdict.cards_needed, verdict.cards_found};
    case REFUSAL_GPU_FULL:
    case REFUSAL_TOO_SMALL:
    case REFUSAL_NOT_OFFERED:
        if (request->extras[0].key && verdict.refusal == REFUSAL_NOT_OFFERED)
            return (struct miss){0};
        return request->container_count ? miss_of_devices(request, node) : miss_of_seats(request, node);
    default:
        return (struct miss){0};
    }
}

static void describe_device_miss(struct miss miss, struct buffer *out)
{
    struct amount need = miss.wanted->each;
    struct amount_text free_now = amount_of_mib(usable_mib(miss.device)), wanted = amount_of_mib(need.memory_mib);
    if (strcmp(free_now.text, wanted.text) == 0 && usable_mib(miss.device) < need.memory_mib) {
        snprintf(free_now.text, sizeof free_now.text, "%dMi", usable_mib(miss.device));
        snprintf(wanted.text, sizeof wanted.text, "%dMi", need.memory_mib);
    }
    buffer_printf(out, "needs %s%s", need.memory_mib ? wanted.text : "",
                  need.memory_mib && need.compute ? " and " : "");
    if (need.compute)
        buffer_printf(out, "%d%% compute", need.compute);
    if (miss.wanted->cards > 1)
        buffer_printf(out, " on each of %d cards", miss.wanted->cards);
    else
        buffer_add_text(out, " on one card");
    if (need.compute)
        buffer_printf(out, "; the nearest has %s and %d%% free", free_now.text, miss.device->free_compute);
    else
        buffer_printf(out, "; the most free is %s", free_now.text);
    buffer_printf(out, ", on %s %s", miss.node->name, name_unit(miss.node, miss.device->unit).text);
}

static void describe_host_miss(const struct request *request, const struct node *node, struct buffer *out)
{
    if (request->cpu_milli > node->free_cpu_milli)
        buffer_printf(out, "needs %g CPUs; %s has the GPU room, but only %g free", (double)request->cpu_milli / 1e3,
                      node->name, (double)node->free_cpu_milli / 1e3);
    else if (request->memory_bytes <= node->free_memory_bytes)
        buffer_printf(out, "%s has the GPU room, but no memory or pod slot left for a holder", node->name);
    else
        buffer_printf(out, "needs %s of host memory; %s has the GPU room, but only %s free",
                      amount_of_mib(request->memory_bytes / MIB).text, node->name,
                      amount_of_mib(node->free_memory_bytes / MIB).text);
}

static void describe_miss(const struct request *request, struct miss miss, struct buffer *out)
{
    const struct node *node = miss.node;
    if (miss.kind == MISS_DEVICE)
        describe_device_miss(miss, out);
    else if (miss.kind == MISS_CARDS)
        buffer_printf(out, "needs %d cards with room on one node; the most is %d, on %s", miss.needed, miss.found,
                      node->name);
    else if (miss.kind == MISS_SEATS)
        buffer_printf(out, "needs %d of %s on one node; the most free is %d, on %s", miss.needed,
                      node->inventory->pools[miss.pool - node->pools].resource, miss.found, node->name);
    else if (miss.kind == MISS_TOGETHER)
        buffer_printf(out, "%s has room for each of its containers, but not for all at once", node->name);
    else if (miss.kind == MISS_HOST)
        describe_host_miss(request, node, out);
}

static int commonest_first(const void *left, const void *right)
{
    const struct reason_count *a = left, *b = right;
    return a->nodes != b->nodes ? (a->nodes < b->nodes ? 1 : -1) : strcmp(a->reason.text, b->reason.text);
}

static void count_reason(struct misses *misses, struct reason reason)
{
    size_t at = 0;
    while (at < misses->reason_count && strcmp(misses->reasons[at].reason.text, reason.text) != 0)
        at++;
    if (at == misses->reason_count)
        APPEND(misses->reasons, misses->reason_count)->reason = reason;
    misses->reasons[at].nodes++;
}

struct misses misses_find(const struct cluster *cluster, const struct query *query, const bool *admitted)
{
    struct misses misses = {0};
    struct miss nearest = {0};
    for (size_t i = 0; i < cluster->node_count; i++) {
        const struct node *node = &cluster->nodes[i];
        struct placement placement;
        if (!node->inventory)
            continue;
        if (!node->inventory->ready) {
            count_reason(&misses, (struct reason){"node is not ready"});
        } else if (admitted && !admitted[i]) {
            count_reason(&misses, (struct reason){"ruled out by a node selector, node affinity or taint"});
        } else if (fit_place(query, node, &placement)) {
            misses.fitting_nodes++;
        } else {
            struct verdict verdict = fit_explain(query, node);
            struct miss miss = miss_on(query->request, node, verdict);
            nearest = nearer(miss, nearest) ? miss : nearest;
            count_reason(&misses, reason_text(verdict));
        }
    }
    if (misses.reason_count)
        qsort(misses.reasons, misses.reason_count, sizeof *misses.reasons, commonest_first);
    if (!misses.fitting_nodes)
        describe_miss(query->request, nearest, &misses.nearest);
    return misses;
}

json_t *misses_tree(struct misses misses)
{
    json_t *reasons = json_array();
    for (size_t i = 0; i < misses.reason_count; i++)
        json_array_append_new(reasons, json_pack("{s:s, s:I}", "reason", misses.reasons[i].reason.text, "nodes",
                                                 misses.reasons[i].nodes));
    json_t *nearest = misses.nearest.length ? explain_string(misses.nearest.data) : json_null();
    free(misses.reasons);
    buffer_free(&misses.nearest);
    return json_pack("{s:I, s:o, s:o}", "fittingNodes", misses.fitting_nodes, "nearestMiss", nearest, "reasons",
                     reasons);
}
