#include "scoring/fit/fit.h"

#include "scoring/fit/links.h"
#include "scoring/model/loans.h"
#include "scoring/model/scratch.h"

/* Placing several containers is bin packing, so the search is bounded. Real pods need a few dozen steps. */
enum {
    MAX_SEARCH_STEPS = 2000
};

struct candidate {
    float cost;
    struct amount amount;
    uint8_t device;
};

/* Whether the container may use this device, however much room it has. */
static inline enum refusal device_refusal(const struct request *request, const struct container_request *container,
                                          const struct device *device)
{
    if (!model_set_has(&request->models, device->model))
        return REFUSAL_MODEL;
    if (device->slice && container->cards > 1)
        return REFUSAL_TOO_FEW_CARDS;
    if (!device->slice && request->isolation != ISOLATION_SHARED && container->each.compute < FULL_COMPUTE)
        return REFUSAL_ISOLATION;
    if (device->memory_mib < request->min_memory_mib)
        return REFUSAL_MIN_MEMORY;
    if (device->memory_mib < container->each.memory_mib || device->compute < container->each.compute)
        return REFUSAL_TOO_SMALL;
    return device->state == DEVICE_CLOSED ? REFUSAL_UNHEALTHY : REFUSAL_NONE;
}

static inline struct amount amount_on_device(const struct container_request *container, const struct device *device)
{
    struct amount amount = container->each;
    if (!amount.memory_mib)
        amount.memory_mib = device->slice ? device->memory_mib : amount_mib_on(amount, device->memory_mib);
    return amount;
}

static inline bool has_room(const struct device *device, struct amount amount)
{
    return (device->free_compute >= MAX(amount.compute, 1)) & (device->free_mib >= amount.memory_mib);
}

static inline bool serves(const struct request *request, const struct container_request *container,
                          const struct device *device)
{
    return has_room(device, container->each) && has_room(device, amount_on_device(container, device)) &&
           !(container->each.compute == FULL_COMPUTE && device->state != DEVICE_EMPTY) &&
           !device_refusal(request, container, device);
}

/* Keeps the list sorted by cost, earlier devices first among equals, and no longer than `most`. */
static inline void insert_sorted(struct candidate *list, size_t *count, size_t most, struct candidate candidate)
{
    size_t at = *count;
    if (at == most && (!at || candidate.cost >= list[--at].cost))
        return;
    *count = at + 1;
    for (; at > 0 && list[at - 1].cost > candidate.cost; at--)
        list[at] = list[at - 1];
    list[at] = candidate;
}

static __attribute__((noinline)) void prefer_linked(const struct node *node, struct candidate *list, size_t count,
                                                    size_t cards)
{
    uint8_t devices[MAX_CARDS];
    struct candidate by_device[MAX_DEVICES];
    for (size_t i = 0; i < count; i++) {
        devices[i] = list[i].device;
        by_device[devices[i]] = list[i];
    }
    links_choose(node, devices, count, cards);
    for (size_t i = 0; i < count; i++)
        list[i] = by_device[devices[i]];
}

static bool place_one_container(const struct query *query, const struct node *node, struct placement *out)
{
    const struct container_request *container = &query->request->containers[0];
    /* Most devices lack the room. They are weeded out with no branch to mispredict. */
    uint8_t roomy[MAX_DEVICES];
    size_t roomy_count = 0, count = 0;
    for (size_t i = 0; i < node->device_count; i++) {
        roomy[roomy_count] = i;
        roomy_count += has_room(&node->devices[i], container->each);
    }
    if (roomy_count < container->cards)
        return false;
    struct candidate best[MAX_CARDS];
    size_t most = node->linked && container->cards > 1 ? MAX_CARDS : container->cards;
    for (size_t i = 0; i < roomy_count; i++) {
        const struct device *device = &node->devices[roomy[i]];
        if (!serves(query->request, container, device))
            continue;
        struct amount amount = amount_on_device(container, device);
        float cost = roomy_count > container->cards ? query->policy->device_cost(query, node, device, amount) : 0;
        insert_sorted(best, &count, most, (struct candidate){cost, amount, roomy[i]});
    }
    if (count > container->cards) {
        prefer_linked(node, best, count, container->cards);
        count = container->cards;
    }
    for (size_t i = 0; i < count; i++) {
        out->container_shares[i] = (struct share){.amount = best[i].amount, .device = best[i].device};
        out->shares[i] = (struct share){.amount = best[i].amount, .device = best[i].device};
    }
    out->container_share_count = out->share_count = count;
    return count == container->cards;
}

struct search {
    const struct query *query;
    const struct node *node;
    struct placement *placement;
    uint8_t order[MAX_CONTAINERS];
    bool touched[MAX_DEVICES]; /* by an earlier container of this pod */
    int steps_left;
};

/* The devices that can take this container beside the pod's earlier ones, best first. */
static size_t list_candidates(const struct search *search, uint8_t index, struct candidate *list)
{
    const struct query *query = search->query;
    const struct container_request *container = &query->request->containers[index];
    struct share *container_shares = search->placement->container_shares;
    size_t placed = search->placement->container_share_count, count = 0;
    for (size_t i = 0; i < search->node->device_count; i++) {
        const struct device *device = &search->node->devices[i];
        if (!serves(query->request, container, device))
            continue;
        struct amount amount = amount_on_device(container, device), with = amount;
        float cost_before = 0;
        if (search->touched[i]) {
            container_shares[placed] = (struct share){amount, i, index};
            with = shares_peak(query->request, container_shares, placed + 1, i, device->memory_mib);
            if (!has_room(device, with))
                continue;
            struct amount before = shares_peak(query->request, container_shares, placed, i, device->memory_mib);
            cost_before = query->policy->device_cost(query, search->node, device, before);
        }
        float cost = query->policy->device_cost(query, search->node, device, with) - cost_before;
        insert_sorted(list, &count, MAX_DEVICES, (struct candidate){cost, amount, i});
    }
    return count;
}

/* Whether trying `b` after `a` has failed would only repeat the same search. */
static bool interchangeable(const struct search *search, uint8_t a, uint8_t b)
{
    struct device first = search->node->devices[a], second = search->node->devices[b];
    first.unit = second.unit;
    return !search->touched[a] && !search->touched[b] && memcmp(&first, &second, sizeof first) == 0;
}

static bool place_from(struct search *search, size_t position);

/* Tries each way of giving the container at `position` its remaining cards from the list. */
static bool choose_cards(struct search *search, size_t position, const struct candidate *list, size_t count,
                         size_t needed)
{
    if (!needed)
        return place_from(search, position + 1);
    struct placement *placement = search->placement;
    for (size_t i = 0; i + needed <= count; i++) {
        uint8_t device = list[i].device;
        if (i > 0 && interchangeable(search, list[i - 1].device, device))
            continue;
        if (search->steps_left-- <= 0)
            return false;
        bool was_touched = search->touched[device];
        search->touched[device] = true;
        placement->container_shares[placement->container_share_count++] =
            (struct share){list[i].amount, device, search->order[position]};
        if (choose_cards(search, position, list + i + 1, count - i - 1, needed - 1))
            return true;
        placement->container_share_count--;
        search->touched[device] = was_touched;
    }
    return false;
}

static bool place_from(struct search *search, size_t position)
{
    const struct request *request = search->query->request;
    if (position == request->container_count)
        return true;
    struct candidate list[MAX_DEVICES];
    size_t count = list_candidates(search, search->order[position], list);
    return choose_cards(search, position, list, count, request->containers[search->order[position]].cards);
}

static size_t count_serving(const struct request *request, const struct container_request *container,
                            const struct node *node)
{
    size_t count = 0;
    for (size_t i = 0; i < node->device_count; i++)
        count += serves(request, container, &node->devices[i]);
    return count;
}

/* Rules out most nodes before any search. */
static bool totals_fit(const struct request *request, const struct node *node)
{
    struct peak memory = {0}, compute = {0};
    for (size_t i = 0; i < request->container_count; i++) {
        const struct container_request *container = &request->containers[i];
        if (count_serving(request, container, node) < container->cards)
            return false;
        peak_add(&memory, container->phase, container->each.memory_mib * container->cards);
        peak_add(&compute, container->phase, container->each.compute * container->cards);
    }
    for (size_t i = 0; i < node->device_count; i++) {
        memory.most -= node->devices[i].free_compute ? node->devices[i].free_mib : 0;
        compute.most -= node->devices[i].free_compute;
    }
    return memory.most <= 0 && compute.most <= 0;
}

static bool place_containers(const struct query *query, const struct node *node, struct placement *out)
{
    const struct request *request = query->request;
    if (!totals_fit(request, node))
        return false;

    /* The largest first, since they have the fewest choices. */
    struct search search = {.query = query, .node = node, .placement = out, .steps_left = MAX_SEARCH_STEPS};
    struct candidate by_size[MAX_CONTAINERS];
    size_t count = 0;
    for (size_t i = 0; i < request->container_count; i++) {
        int32_t mib = amount_mib_on(request->containers[i].each, node->devices[0].memory_mib);
        insert_sorted(by_size, &count, MAX_CONTAINERS, (struct candidate){.cost = -mib, .device = i});
    }
    for (size_t i = 0; i < count; i++)
        search.order[i] = by_size[i].device;
    if (!place_from(&search, 0))
        return false;

    for (size_t i = 0; i < node->device_count; i++)
        if (search.touched[i])
            out->shares[out->share_count++] = (struct share){
                shares_peak(request, out->container_shares, out->container_share_count, i, 0), .device = i};
    return true;
}

/* Whether the request may use this pool, however much room it has. */
static enum refusal seat_refusal(const struct request *request, const struct seat_request *seat_request,
                                 const struct pool *pool)
{
    if (!model_set_covers(&request->models, &pool->models))
        return REFUSAL_MODEL;
    if (pool->isolation < request->isolation)
        return REFUSAL_ISOLATION;
    if (pool->offered_mib < request->min_memory_mib)
        return REFUSAL_MIN_MEMORY;
    return seat_request->most_in_one_container > 1 && !pool->several_replicas ? REFUSAL_ONE_REPLICA : REFUSAL_NONE;
}

static enum refusal pool_refusal(const struct request *request, const struct seat_request *seat_request,
                                 const struct node *node)
{
    const struct pool *pool = node_pool(node, seat_request->resource_key);
    if (!pool)
        return refusal_is_pause(node->own_closed) || node->own_closed == REFUSAL_DRA ? node->own_closed
                                                                                     : REFUSAL_NOT_OFFERED;
    enum refusal refusal =
        node_pool_closed(node, pool) ? node_pool_closed(node, pool) : seat_refusal(request, seat_request, pool);
    if (refusal)
        return refusal;
    if (seat_request->seats > pool->allocatable)
        return REFUSAL_NOT_OFFERED;
    return seat_request->seats > pool_free(node, pool) ? REFUSAL_GPU_FULL : REFUSAL_NONE;
}

bool fit_kind(const struct request *request, const struct kind *kind, struct amount *amount)
{
    if (request->container_count) {
        *amount = amount_on_device(request->containers, &kind->device);
        return !kind->pool.resource_key && !device_refusal(request, request->containers, &kind->device);
    }
    return kind->pool.resource_key == request->seat_requests[0].resource_key &&
           !seat_refusal(request, request->seat_requests, &kind->pool);
}

static __attribute__((noinline)) enum refusal extras_refusal(const struct request *request, const struct node *node)
{
    enum refusal refusal = REFUSAL_NONE;
    for (const struct extra *extra = request->extras; extra < request->extras + MAX_EXTRAS && extra->key; extra++) {
        int at = node_extra(node, extra->key);
        if (at < 0 || extra->amount > node->inventory->extras[at].amount)
            return REFUSAL_NOT_OFFERED;
        if (extra->amount > node->free_extras[at])
            refusal = REFUSAL_EXTRA_FULL;
    }
    if (node->has_unreadable_pod)
        return REFUSAL_UNREADABLE_POD;
    /* Such a resource may be a GPU, of which nothing is known. */
    if (request_wants_gpu(request))
        return refusal;
    if (!model_set_has(&request->models, MODEL_UNKNOWN))
        return REFUSAL_MODEL;
    return request->isolation ? REFUSAL_ISOLATION : request->min_memory_mib ? REFUSAL_MIN_MEMORY : refusal;
}

/* Every check but the host's room and the choice of gpupack's own devices. */
static inline enum refusal node_refusal(const struct request *request, const struct node *node)
{
    if (node->cordoned && !(request->flags & TOLERATES_CORDON))
        return REFUSAL_CORDONED;
    enum refusal worst = request->extras[0].key ? extras_refusal(request, node) : REFUSAL_NONE;
    if (request->container_count)
        return MAX(worst, node_own_closed(node)
                              ?: request->isolation > node->most_isolation ? REFUSAL_ISOLATION
                                                                           : REFUSAL_NONE);
    if (request->flags & CLAIMS_ELSEWHERE && node->own_closed == REFUSAL_DRA)
        return REFUSAL_DRA;
    for (size_t i = 0; i < request->seat_request_count; i++) {
        enum refusal refusal = pool_refusal(request, &request->seat_requests[i], node);
        worst = MAX(worst, refusal);
    }
    return worst;
}

static inline bool place_devices(const struct query *query, const struct node *node, struct placement *out)
{
    out->container_share_count = out->share_count = 0;
    if (query->request->container_count == 1)
        return place_one_container(query, node, out);
    return !query->request->container_count || place_containers(query, node, out);
}

bool placement_needs_holder(const struct placement *placement, const struct node *node)
{
    for (size_t i = 0; node->lends && i < placement->share_count; i++)
        if (!(node->devices[placement->shares[i].device].loan & LOAN_OPEN))
            return true;
    return false;
}

/* How many holders the node would lack after this placement. Each card that no pod shares or waits for adds one: it
 * either needs a new holder, or uses up an idle one that was counted as spare. */
static int64_t holders_missing_after(const struct placement *placement, const struct node *node)
{
    int64_t holders = node->missing_holders;
    for (size_t i = 0; i < placement->share_count; i++) {
        uint8_t device = placement->shares[i].device, loan = node->devices[device].loan;
        size_t first = 0;
        while (placement->shares[first].device != device)
            first++;
        holders += first == i && !(loan & (LOAN_HOPED | LOAN_SHARED));
    }
    return holders;
}

static inline bool can_get_holders(const struct request *request, const struct node *node,
                                   const struct placement *placement)
{
    int64_t holders = holders_missing_after(placement, node);
    const struct pool *pool = &node->pools[node->lending_pool];
    /* Nobody is evicted in the hope of a holder that has lost its seat to another scheduler's pod. */
    if (holders <= 0)
        return !node->reclaimable || pool->used <= pool->allocatable || !placement_needs_holder(placement, node);
    /* While the node cannot get the holders, refuse any card that has none yet, even if another pod already waits for
     * it. Otherwise such pods would keep each other waiting there. */
    int64_t free_seats = loans_good_seats(pool) + MAX(node->missing_holders, 0);
    if ((node->lending_paused || holders > free_seats) && placement_needs_holder(placement, node))
        return false;
    /* Holders are pods too. Were there no room for one, the kubelet would turn away either it or the pod. */
    return holders < node->free_pod_slots &&
           holders * HOLDER_MEMORY_MIB * MIB <= node->free_memory_bytes - request->memory_bytes;
}

static __attribute__((noinline)) bool place_on_open_cards(const struct query *query, const struct node *node,
                                                          struct placement *out)
{
    struct scratch open;
    scratch_copy(&open, node);
    loans_keep_open_only(&open.node);
    return place_devices(query, &open.node, out) && can_get_holders(query->request, node, out);
}

bool fit_place(const struct query *query, const struct node *node, struct placement *out)
{
    const struct request *request = query->request;
    return request->cpu_milli <= node->free_cpu_milli && request->memory_bytes <= node->free_memory_bytes &&
           !node_refusal(request, node) && place_devices(query, node, out) &&
           (!node->lends || can_get_holders(request, node, out) || place_on_open_cards(query, node, out));
}

/* Whether an empty node would have enough devices for the container. If none suits, the nearest miss says why. */
static struct verdict explain_unsuited(const struct request *request, const struct container_request *container,
                                       const struct node *node)
{
    static const enum refusal nearest_first[] = {REFUSAL_UNHEALTHY, REFUSAL_TOO_SMALL,     REFUSAL_MIN_MEMORY,
                                                 REFUSAL_ISOLATION, REFUSAL_TOO_FEW_CARDS, REFUSAL_MODEL};
    uint8_t counts[REFUSAL_COUNT] = {0};
    for (size_t i = 0; i < node->device_count; i++)
        counts[device_refusal(request, container, &node->devices[i])]++;
    if (counts[REFUSAL_NONE] >= container->cards)
        return (struct verdict){REFUSAL_NONE, 0, 0};
    for (size_t i = 0; !counts[REFUSAL_NONE] && i < ARRAY_LEN(nearest_first); i++)
        if (counts[nearest_first[i]])
            return (struct verdict){nearest_first[i], container->cards, 0};
    if (!node->device_count)
        return (struct verdict){REFUSAL_BAD_INVENTORY, 0, 0};
    return (struct verdict){REFUSAL_TOO_FEW_CARDS, container->cards, counts[REFUSAL_NONE]};
}

static bool exceeds_host(const struct request *request, const struct inventory *inventory)
{
    return (inventory->cpu_milli >= 0 && request->cpu_milli > inventory->cpu_milli) ||
           (inventory->memory_bytes >= 0 && request->memory_bytes > inventory->memory_bytes);
}

struct verdict fit_explain(const struct query *query, const struct node *node)
{
    const struct request *request = query->request;
    struct verdict verdict = {.refusal = node->inventory ? node_refusal(request, node) : REFUSAL_UNKNOWN_NODE};
    for (size_t i = 0; !verdict.refusal && i < request->container_count; i++)
        verdict = explain_unsuited(request, &request->containers[i], node);
    if (node->inventory && verdict.refusal <= REFUSAL_HOST_FULL && exceeds_host(request, node->inventory))
        verdict.refusal = REFUSAL_HOST_TOO_SMALL;
    for (size_t i = 0; !verdict.refusal && i < request->container_count; i++) {
        const struct container_request *container = &request->containers[i];
        size_t serving = count_serving(request, container, node);
        if (serving < container->cards)
            verdict =
                (struct verdict){serving ? REFUSAL_TOO_FEW_FREE_CARDS : REFUSAL_GPU_FULL, container->cards, serving};
    }
    struct placement placement;
    if (!verdict.refusal)
        verdict.refusal = place_devices(query, node, &placement) ? REFUSAL_HOST_FULL : REFUSAL_GPU_FULL;
    return verdict;
}

struct booking request_booking(const struct request *request)
{
    struct booking booking = {.cpu_milli = request->cpu_milli, .memory_bytes = request->memory_bytes};
    for (size_t i = 0; i < request->seat_request_count; i++)
        *APPEND(booking.items, booking.item_count) = (struct booking_item){
            .key = request->seat_requests[i].resource_key, .seats = request->seat_requests[i].seats};
    for (size_t i = 0; i < MAX_EXTRAS && request->extras[i].key; i++)
        *APPEND(booking.extras, booking.extra_count) = request->extras[i];
    return booking;
}

struct booking fit_booking(const struct request *request, const struct node *node, const struct placement *placement)
{
    struct booking booking = request_booking(request);
    for (size_t i = 0; i < placement->share_count; i++) {
        const struct device *device = &node->devices[placement->shares[i].device];
        *APPEND(booking.items, booking.item_count) = (struct booking_item){
            .key = node->unit_keys[device->unit],
            .card_key = key_of(node->inventory->cards[node_card(node, device)].uuid),
            .amount = placement->shares[i].amount,
        };
    }
    return booking;
}
