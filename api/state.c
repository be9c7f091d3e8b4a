#include "api/state.h"

#include <stdlib.h>

#include "scoring/overuse.h"

/* What is booked and free on one unit. */
struct usage {
    int64_t booked_mib, free_mib;
    int64_t seats; /* of the pods shown on it, which can exceed its replicas */
    int32_t free_compute, free_seats;
    uint8_t loan; /* as its device has it */
};

struct view {
    const struct node *node;
    const struct inventory *inventory;
    json_t *warnings;
    json_t *card_pods[MAX_CARDS];
    struct usage usage[MAX_DEVICES];
};

static json_t *number_if(bool known, json_int_t number)
{
    return known ? json_integer(number) : json_null();
}

static json_t *text_or_null(const char *text)
{
    return *text ? json_string(text) : json_null();
}

/* `cause` may be NULL. */
static void warn_of_pod(struct view *view, const struct state_pod *pod, const char *what, const char *cause)
{
    json_t *text = NULL;
    if (!pod->name)
        text = json_sprintf("a pod %s", what);
    else if (cause)
        text = json_sprintf("pod %s/%s %s: %s", pod->namespace, pod->name, what, cause);
    json_array_append_new(view->warnings, text ? text : json_sprintf("pod %s/%s %s", pod->namespace, pod->name, what));
}

static json_t *slice_position(const struct inventory *inventory, size_t unit)
{
    size_t first = unit;
    while (first > 0 && inventory->units[first - 1].card == inventory->units[unit].card)
        first--;
    return number_if(inventory->units[unit].profile[0], unit - first);
}

static void add_pod(struct view *view, const struct state_pod *pod, const struct claim *claim, size_t unit,
                    int64_t seats, bool estimated)
{
    int32_t used_mib = overuse_used_mib(view->inventory, pod->uid_key, unit);
    json_array_append_new(view->card_pods[view->inventory->units[unit].card],
                          json_pack("{s:s?, s:s?, s:s?, s:s, s:o, s:o, s:o, s:o, s:b, s:o, s:b}", "namespace",
                                    pod->namespace, "name", pod->name, "uid", pod->uid, "state", pod->state,
                                    "memoryMiB", number_if(!seats, claim->load.memory_mib), "compute",
                                    number_if(!seats, claim->load.compute), "replicas", number_if(seats, seats),
                                    "slice", slice_position(view->inventory, unit), "estimated", estimated,
                                    "usedMemoryMiB", number_if(used_mib, used_mib), "overuse",
                                    overuse_exceeds(view->node, pod->uid_key, claim)));
    view->usage[unit].seats += seats;
}

static bool is_borrowed(const struct usage *usage)
{
    return usage->loan & (LOAN_OPEN | LOAN_CLOSING);
}

/* Also true of a card whose holder is lost. */
static bool is_lent(const struct usage *usage)
{
    return is_borrowed(usage) || usage->loan & LOAN_SHARED;
}

/* The pool's units, leaving out those of bad cards unless it has no others. */
static size_t pool_units(const struct inventory *inventory, int pool, uint8_t *units)
{
    size_t count = 0;
    for (int any_health = 0; any_health < 2 && !count; any_health++)
        for (size_t i = 0; i < inventory->unit_count; i++)
            if (inventory->units[i].pool == pool &&
                (any_health || inventory->cards[inventory->units[i].card].health != HEALTH_BAD))
                units[count++] = i;
    return count;
}

/* How many of the claim's seats the agent has seen the kubelet give out. With `show`, puts the pod on those units. */
static int64_t reported_seats(struct view *view, const struct state_pod *pod, const struct claim *claim,
                              const struct pool *pool, bool show)
{
    int64_t found = 0;
    for (size_t i = 0; i < view->inventory->holding_count && found < claim->seats; i++) {
        const struct holding *holding = &view->inventory->holdings[i];
        if (holding->pod_key != pod->name_key || view->inventory->units[holding->unit].pool != pool - view->node->pools)
            continue;
        int64_t seats = MIN(holding->seats, claim->seats - found);
        if (show)
            add_pod(view, pod, claim, holding->unit, seats, false);
        found += seats;
    }
    return found;
}

/* The plugin gives each seat to the unit with the fewest in use, so the emptiest fill up to the level of the next. */
static void fill_levels(int64_t *levels, size_t count, int64_t seats)
{
    while (seats > 0 && count > 0) {
        int64_t lowest = INT64_MAX, next = INT64_MAX, at_lowest = 0;
        for (size_t i = 0; i < count; i++)
            lowest = MIN(lowest, levels[i]);
        for (size_t i = 0; i < count; i++) {
            at_lowest += levels[i] == lowest;
            next = levels[i] > lowest ? MIN(next, levels[i]) : next;
        }
        int64_t each = MAX(MIN(next - lowest, seats / MAX(at_lowest, 1)), 1);
        for (size_t i = 0; i < count && seats > 0; i++) {
            if (levels[i] == lowest) {
                levels[i] += each;
                seats -= each;
            }
        }
    }
}

static int64_t level_of(const struct usage *usage)
{
    return usage->seats + (usage->loan != 0);
}

static void deal_unreported_seats(struct view *view, const struct state_pod *pod, const struct claim *claim)
{
    const struct pool *pool = claim->seats ? node_pool(view->node, claim->key) : NULL;
    if (!pool)
        return;
    uint8_t units[MAX_DEVICES];
    int64_t levels[MAX_DEVICES];
    size_t count = pool_units(view->inventory, pool - view->node->pools, units);
    for (size_t i = 0; i < count; i++)
        levels[i] = level_of(&view->usage[units[i]]);
    fill_levels(levels, count, claim->seats - reported_seats(view, pod, claim, pool, false));
    for (size_t i = 0; i < count; i++) {
        int64_t seats = levels[i] - level_of(&view->usage[units[i]]);
        if (seats)
            add_pod(view, pod, claim, units[i], seats, count > 1);
    }
}

static void show_share(struct view *view, const struct state_pod *pod, const struct claim *claim, size_t unit)
{
    struct usage *usage = &view->usage[unit];
    bool whole = view->inventory->units[unit].profile[0] || claim->load.compute == FULL_COMPUTE;
    /* Until a holder has a card, the plugin may yet lend another. */
    add_pod(view, pod, claim, unit, 0, view->node->lends && !pod->name_key && !is_borrowed(usage));
    usage->booked_mib += whole ? view->inventory->units[unit].memory_mib : claim->load.memory_mib;
}

static void show_known_claims(struct view *view, const struct state_pod *pod)
{
    if (pod->booking->unreadable)
        warn_of_pod(view, pod, "may hold any GPU, so none is handed out until it is mended or deleted", pod->problem);
    for (size_t i = 0; i < pod->booking->claim_count; i++) {
        const struct claim *claim = &pod->booking->claims[i];
        const struct pool *pool = node_pool(view->node, claim->key);
        int unit = node_unit(view->node, claim->key);
        if (claim->seats && pool)
            reported_seats(view, pod, claim, pool, true);
        else if (claim->seats)
            warn_of_pod(view, pod, "holds an nvidia.com resource that the node does not offer", NULL);
        else if (unit < 0)
            warn_of_pod(view, pod, "holds a device that is not in the inventory", NULL);
        else
            show_share(view, pod, claim, unit);
    }
}

static void count_free_seats(struct view *view, size_t index)
{
    const struct pool *pool = &view->node->pools[index];
    uint8_t units[MAX_DEVICES];
    int32_t left = pool_free(view->node, pool);
    for (size_t i = 0, count = pool_units(view->inventory, index, units); i < count; i++) {
        const struct unit *unit = &view->inventory->units[units[i]];
        struct usage *usage = &view->usage[units[i]];
        if (usage->loan)
            continue;
        usage->free_seats = MIN(MAX(pool->replicas - usage->seats, 0), left);
        left -= usage->free_seats;
        usage->free_mib = (int64_t)unit->memory_mib * usage->free_seats / pool->replicas;
        usage->free_compute = (int64_t)unit->compute * usage->free_seats / pool->replicas;
    }
}

/* On a node that lends, a card with no loan is both a device and a seat, and is counted as the seat. */
static void count_room(struct view *view)
{
    const struct node *node = view->node;
    for (size_t i = 0; i < node->device_count && !node_own_closed(node); i++) {
        const struct device *device = &node->devices[i];
        struct usage *usage = &view->usage[device->unit];
        if (node->lends && (!device->loan || usage->seats))
            continue;
        usage->free_mib = device->free_compute ? device->free_mib : 0;
        usage->free_compute = device->free_compute;
    }
    for (size_t index = 0; index < node->pool_count; index++)
        count_free_seats(view, index);
    for (size_t i = 0; i < view->inventory->unit_count; i++) {
        const struct unit *unit = &view->inventory->units[i];
        int32_t replicas = unit->pool >= 0 ? node->pools[unit->pool].replicas : 1;
        view->usage[i].booked_mib += unit->memory_mib * MIN(view->usage[i].seats, replicas) / replicas;
    }
}

static const char *card_mode(const struct view *view, const struct card *card, const struct unit *unit)
{
    if (card->mig || !unit)
        return card->mig ? "mig" : "whole";
    if (unit->pool == POOL_OWN || is_lent(&view->usage[unit - view->inventory->units]))
        return "fractional";
    if (unit->pool < 0)
        return "whole";
    const struct pool_spec *pool = &view->inventory->pools[unit->pool];
    return pool->replicas <= 1 ? "whole" : pool->sharing == SHARING_MPS ? "mps" : "time-slicing";
}

/* `unit` may be NULL. */
static void set_replicas(json_t *object, const struct view *view, const struct unit *unit)
{
    bool seated = unit && unit->pool >= 0 && !is_lent(&view->usage[unit - view->inventory->units]);
    json_object_set_new(object, "replicas",
                        number_if(seated, seated ? view->inventory->pools[unit->pool].replicas : 0));
    json_object_set_new(object, "freeReplicas",
                        number_if(seated, seated ? view->usage[unit - view->inventory->units].free_seats : 0));
}

static json_t *show_slice(const struct view *view, const struct unit *unit, const struct usage *usage)
{
    json_t *slice = json_pack("{s:o, s:s, s:o, s:o, s:o, s:b}", "uuid", text_or_null(unit->uuid), "profile",
                              unit->profile, "memoryMiB", number_if(unit->memory_mib, unit->memory_mib),
                              "freeMemoryMiB", number_if(unit->memory_mib, usage->free_mib), "start",
                              number_if(unit->start >= 0, unit->start), "estimated", unit->estimated);
    set_replicas(slice, view, unit);
    return slice;
}

static json_t *show_card(const struct view *view, size_t position, bool schedulable, struct state_totals *totals)
{
    const struct card *card = &view->inventory->cards[position];
    const struct unit *whole = NULL;
    json_t *slices = json_array();
    int64_t free_mib = 0, free_compute = 0, unit_mib = 0;
    for (size_t i = 0; i < view->inventory->unit_count; i++) {
        const struct unit *unit = &view->inventory->units[i];
        const struct usage *usage = &view->usage[i];
        if ((size_t)unit->card != position)
            continue;
        if (unit->profile[0])
            json_array_append_new(slices, show_slice(view, unit, usage));
        else
            whole = unit;
        unit_mib += unit->memory_mib;
        free_mib += usage->free_mib;
        free_compute += usage->free_compute;
        totals->booked_mib += MIN(usage->booked_mib, unit->memory_mib); /* a reservation overlaps its victims */
    }
    totals->gpus++;
    totals->memory_mib += MAX(card->memory_mib - card->reserved_mib, unit_mib);
    totals->free_mib += schedulable ? free_mib : 0;

    json_t *shown = json_pack(
        "{s:i, s:o, s:o, s:o, s:o, s:s, s:b, s:o, s:I}", "index", card->index, "uuid", text_or_null(card->uuid),
        "model", text_or_null(card->model), "memoryMiB", number_if(card->memory_mib, card->memory_mib), "healthy",
        card->health ? json_boolean(card->health == HEALTH_GOOD) : json_null(), "mode", card_mode(view, card, whole),
        "estimated", card->estimated, "freeMemoryMiB", number_if(card->memory_mib || unit_mib, free_mib), "freeCompute",
        (json_int_t)free_compute);
    json_object_set_new(shown, "reason", text_or_null(card->reason));
    json_object_set_new(shown, "borrowed",
                        json_boolean(whole && is_borrowed(&view->usage[whole - view->inventory->units])));
    set_replicas(shown, view, whole);
    json_object_set_new(shown, "slices", slices);
    json_object_set_new(shown, "pods", view->card_pods[position]);
    return shown;
}

static json_t *show_resources(const struct view *view)
{
    json_t *resources = json_array();
    for (size_t i = 0; i < view->node->pool_count; i++) {
        const struct pool *pool = &view->node->pools[i];
        json_array_append_new(resources, json_pack("{s:s, s:i, s:i, s:i}", "name", view->inventory->pools[i].resource,
                                                   "allocatable", pool->allocatable, "used", pool->used, "free",
                                                   pool_free(view->node, pool)));
    }
    return resources;
}

static void add_node_warnings(struct view *view)
{
    const struct node *node = view->node;
    for (size_t i = 0; i < view->inventory->warning_count; i++)
        json_array_append_new(view->warnings, json_string(view->inventory->warnings[i]));
    const char *conflict = NULL;
    if (!node->inventory)
        conflict = "pods are bound to this node, but there is no such Node object";
    else if (node->lends && node->has_own_pods)
        conflict = "a borrowed card has lost its holder, so the node takes no GPU pods until its sharers have gone";
    else if (!node->lends && !node->own_closed && node->has_plugin_pods)
        conflict = "gpupack hands out nothing here until the pods that asked for nvidia.com resources have finished";
    else if (node->pool_count && node->has_own_pods)
        conflict = "the device plugin can give away cards that gpupack's pods hold: turn it off, or delete those pods";
    if (conflict)
        json_array_append_new(view->warnings, json_string(conflict));
}

json_t *state_node(const struct node *node, const struct state_pod *pods, size_t pod_count, struct state_totals *totals)
{
    static const struct inventory nothing;
    struct view view = {.node = node, .inventory = node->inventory ? node->inventory : &nothing};
    view.warnings = json_array();
    add_node_warnings(&view);
    for (size_t i = 0; i < view.inventory->card_count; i++)
        view.card_pods[i] = json_array();
    for (size_t i = 0; i < node->device_count; i++)
        view.usage[node->devices[i].unit].loan = node->devices[i].loan;
    for (size_t i = 0; i < pod_count; i++) {
        show_known_claims(&view, &pods[i]);
        totals->overusing_pods += overuse_find(node, pods[i].uid_key, pods[i].booking) != NULL;
    }
    for (size_t i = 0; i < pod_count; i++)
        for (size_t j = 0; j < pods[i].booking->claim_count; j++)
            deal_unreported_seats(&view, &pods[i], &pods[i].booking->claims[j]);
    count_room(&view);

    bool schedulable = view.inventory->ready && !node->cordoned;
    json_t *cards = json_array();
    for (size_t i = 0; i < view.inventory->card_count; i++)
        json_array_append_new(cards, show_card(&view, i, schedulable, totals));
    totals->nodes++;
    return json_pack("{s:s, s:b, s:o, s:o, s:o, s:o, s:o}", "name", node->name, "schedulable", schedulable, "warnings",
                     view.warnings, "freeCpuMilli",
                     number_if(node->free_cpu_milli != HOST_UNLIMITED, node->free_cpu_milli), "freeHostMemoryMiB",
                     number_if(node->free_memory_bytes != HOST_UNLIMITED, node->free_memory_bytes / MIB), "resources",
                     show_resources(&view), "gpus", cards);
}

json_t *state_summary(const struct state_totals *totals)
{
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "nodes", totals->nodes, "gpus", totals->gpus,
                     "pods", totals->pods, "heldPods", totals->held_pods, "pendingPods", totals->pending_pods,
                     "overusingPods", totals->overusing_pods, "memoryMiB", totals->memory_mib, "bookedMemoryMiB",
                     totals->booked_mib, "freeMemoryMiB", totals->free_mib);
}
