#include "report/explain.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json/tree.h"
#include "report/reasons.h"

struct amount_text amount_of_mib(int64_t mib)
{
    struct amount_text amount;
    long long whole = mib / 1024, tenths = mib % 1024 * 10 / 1024;
    if (mib && !whole)
        snprintf(amount.text, sizeof amount.text, "%lldMi", (long long)mib);
    else if (tenths)
        snprintf(amount.text, sizeof amount.text, "%lld.%dGi", whole, (int)tenths);
    else
        snprintf(amount.text, sizeof amount.text, whole ? "%lldGi" : "%lld", whole);
    return amount;
}

json_t *explain_text(const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    AUTO_BUFFER quoted = {0};
    buffer_add_quoted(&quoted, text);
    return must(json_loads(quoted.data, JSON_DECODE_ANY, NULL));
}

struct unit_name {
    char text[64];
};

static struct unit_name name_unit(const struct node *node, size_t position)
{
    const struct unit *unit = &node->inventory->units[position];
    struct unit_name name;
    snprintf(name.text, sizeof name.text, "card %d%s%s", node->inventory->cards[unit->card].index,
             *unit->profile ? " slice " : "", unit->profile);
    return name;
}

static void add_fault(struct buffer *text, const struct node *node, size_t position)
{
    const struct card *card = &node->inventory->cards[node->inventory->units[position].card];
    if (card->health == HEALTH_BAD)
        buffer_printf(text, "; card %d is unhealthy%s%s", card->index, *card->reason ? ": " : "", card->reason);
}

static json_t *describe_seats(const struct node *node, const struct booking_item *item, uint64_t pod_key)
{
    const struct pool *pool = node_pool(node, item->key);
    if (!pool)
        return json_string("an nvidia.com resource that the node does not offer");
    const struct inventory *inventory = node->inventory;
    AUTO_BUFFER held = {0};
    AUTO_BUFFER faults = {0};
    for (size_t i = 0; i < inventory->holding_count; i++) {
        const struct holding *holding = &inventory->holdings[i];
        if (holding->pod_key == pod_key && inventory->units[holding->unit].pool == pool - node->pools) {
            buffer_printf(&held, "%s%s", held.length ? ", " : "", name_unit(node, holding->unit).text);
            add_fault(&faults, node, holding->unit);
        }
    }
    return explain_text("%d of %s (%s)%s", item->seats, inventory->pools[pool - node->pools].resource,
                        held.length ? held.data : "the kubelet picks the device", faults.length ? faults.data : "");
}

static json_t *describe_share(const struct node *node, const struct booking_item *item)
{
    int position = node_unit(node, item->key);
    if (position < 0)
        return json_string("a device that is no longer in the inventory");
    const struct unit *unit = &node->inventory->units[position];
    AUTO_BUFFER part = {0};
    if (!*unit->profile && item->amount.compute < FULL_COMPUTE) {
        buffer_printf(&part, "%s ", amount_of_mib(item->amount.memory_mib).text);
        if (item->amount.compute)
            buffer_printf(&part, "and %d%% compute ", item->amount.compute);
    }
    AUTO_BUFFER fault = {0};
    add_fault(&fault, node, position);
    return explain_text("%sof %s (%s)%s", part.length ? part.data : "all ", name_unit(node, position).text,
                        node->inventory->cards[unit->card].model, fault.length ? fault.data : "");
}

json_t *explain_devices(const struct node *node, const struct booking *booking, uint64_t pod_key)
{
    json_t *devices = json_array();
    for (size_t i = 0; i < booking->item_count; i++) {
        const struct booking_item *item = &booking->items[i];
        json_array_append_new(devices, item->seats ? describe_seats(node, item, pod_key) : describe_share(node, item));
    }
    return devices;
}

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

static json_t *describe_device_miss(struct miss miss)
{
    struct amount need = miss.wanted->each;
    struct amount_text free_now = amount_of_mib(usable_mib(miss.device)), wanted = amount_of_mib(need.memory_mib);
    if (strcmp(free_now.text, wanted.text) == 0 && usable_mib(miss.device) < need.memory_mib) {
        snprintf(free_now.text, sizeof free_now.text, "%dMi", usable_mib(miss.device));
        snprintf(wanted.text, sizeof wanted.text, "%dMi", need.memory_mib);
    }
    AUTO_BUFFER text = {0};
    buffer_printf(&text, "needs %s%s", need.memory_mib ? wanted.text : "",
                  need.memory_mib && need.compute ? " and " : "");
    if (need.compute)
        buffer_printf(&text, "%d%% compute", need.compute);
    if (miss.wanted->cards > 1)
        buffer_printf(&text, " on each of %d cards", miss.wanted->cards);
    else
        buffer_add_text(&text, " on one card");
    if (need.compute)
        buffer_printf(&text, "; the nearest has %s and %d%% free", free_now.text, miss.device->free_compute);
    else
        buffer_printf(&text, "; the most free is %s", free_now.text);
    return explain_text("%s, on %s %s", text.data, miss.node->name, name_unit(miss.node, miss.device->unit).text);
}

static json_t *describe_miss(const struct request *request, struct miss miss)
{
    const struct node *node = miss.node;
    switch (miss.kind) {
    case MISS_DEVICE:
        return describe_device_miss(miss);
    case MISS_CARDS:
        return explain_text("needs %d cards with room on one node; the most is %d, on %s", miss.needed, miss.found,
                            node->name);
    case MISS_SEATS:
        return explain_text("needs %d of %s on one node; the most free is %d, on %s", miss.needed,
                            node->inventory->pools[miss.pool - node->pools].resource, miss.found, node->name);
    case MISS_TOGETHER:
        return explain_text("%s has room for each of its containers, but not for all at once", node->name);
    case MISS_HOST:
        if (request->cpu_milli > node->free_cpu_milli)
            return explain_text("needs %g CPUs; %s has the GPU room, but only %g free",
                                (double)request->cpu_milli / 1e3, node->name, (double)node->free_cpu_milli / 1e3);
        if (request->memory_bytes <= node->free_memory_bytes)
            return explain_text("%s has the GPU room, but no memory or pod slot left for a holder", node->name);
        return explain_text("needs %s of host memory; %s has the GPU room, but only %s free",
                            amount_of_mib(request->memory_bytes / MIB).text, node->name,
                            amount_of_mib(node->free_memory_bytes / MIB).text);
    default:
        return json_null();
    }
}

struct tally {
    struct reason reason;
    json_int_t nodes;
};

static int commonest_first(const void *left, const void *right)
{
    const struct tally *a = left, *b = right;
    return a->nodes != b->nodes ? (a->nodes < b->nodes ? 1 : -1) : strcmp(a->reason.text, b->reason.text);
}

static void count_reason(struct tally **tallies, size_t *count, struct reason reason)
{
    size_t at = 0;
    while (at < *count && strcmp((*tallies)[at].reason.text, reason.text) != 0)
        at++;
    if (at == *count)
        APPEND(*tallies, *count)->reason = reason;
    (*tallies)[at].nodes++;
}

json_t *explain_misses(const struct cluster *cluster, const struct query *query, const bool *admitted)
{
    struct tally *tallies = NULL;
    size_t count = 0;
    json_int_t fitting = 0;
    struct miss nearest = {0};
    for (size_t i = 0; i < cluster->node_count; i++) {
        const struct node *node = &cluster->nodes[i];
        struct placement placement;
        if (!node->inventory)
            continue;
        if (!node->inventory->ready) {
            count_reason(&tallies, &count, (struct reason){"node is not ready"});
        } else if (admitted && !admitted[i]) {
            count_reason(&tallies, &count, (struct reason){"ruled out by a node selector, node affinity or taint"});
        } else if (fit_place(query, node, &placement)) {
            fitting++;
        } else {
            struct verdict verdict = fit_explain(query, node);
            struct miss miss = miss_on(query->request, node, verdict);
            nearest = nearer(miss, nearest) ? miss : nearest;
            count_reason(&tallies, &count, reason_text(verdict));
        }
    }
    if (count)
        qsort(tallies, count, sizeof *tallies, commonest_first);
    json_t *reasons = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(reasons,
                              json_pack("{s:s, s:I}", "reason", tallies[i].reason.text, "nodes", tallies[i].nodes));
    free(tallies);
    return json_pack("{s:I, s:o, s:o}", "fittingNodes", fitting, "nearestMiss",
                     fitting ? json_null() : describe_miss(query->request, nearest), "reasons", reasons);
}

json_t *explain_scheduler_message(const json_t *pod)
{
    size_t i;
    json_t *condition;
    json_array_foreach (tree_get(pod, "status", "conditions"), i, condition)
        if (strcmp(tree_text(condition, "type"), "PodScheduled") == 0 && *tree_text(condition, "message"))
            return tree_get(condition, "message");
    return NULL;
}
