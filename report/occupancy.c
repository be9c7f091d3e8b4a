#include "report/occupancy.h"

#include <stdlib.h>

struct node_view node_view_of(const struct ledger *ledger, uint32_t node)
{
    struct node_view view = {node_copy(&ledger_cluster(ledger)->nodes[node]), ledger_view_node_pods(ledger, node)};
    /* A holder is no workload: its card is shown as borrowed. */
    size_t kept = 0;
    for (size_t i = 0; i < view.pods.count; i++) {
        if (view.pods.each[i].booking.holder_key && view.node.lends)
            pod_view_free(&view.pods.each[i]);
        else
            view.pods.each[kept++] = view.pods.each[i];
    }
    view.pods.count = kept;
    return view;
}

void node_view_free(struct node_view *view)
{
    node_free(&view->node);
    pod_views_free(&view->pods);
}

static int64_t seats_mib(const struct inventory *inventory, const struct unit *unit, int64_t seats)
{
    int32_t replicas = unit->pool >= 0 ? inventory->pools[unit->pool].replicas : 1;
    return unit->memory_mib * MIN(seats, replicas) / replicas;
}

static int64_t share_mib(const struct unit *unit, const struct booking_item *item)
{
    return unit->profile[0] || item->amount.compute == FULL_COMPUTE ? unit->memory_mib : item->amount.memory_mib;
}

static void add_stay(struct occupancy *occupancy, struct stay stay)
{
    const struct unit *unit = &occupancy->inventory->units[stay.unit];
    stay.memory_mib = stay.seats ? seats_mib(occupancy->inventory, unit, stay.seats) : share_mib(unit, stay.item);
    *APPEND(occupancy->stays, occupancy->stay_count) = stay;
    occupancy->usage[stay.unit].seats += stay.seats;
    occupancy->usage[stay.unit].booked_mib += stay.seats ? 0 : stay.memory_mib;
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

/* How many of the item's seats the agent has seen the kubelet give out. With `record`, puts the pod on those units. */
static int64_t reported_seats(struct occupancy *occupancy, const struct pod_view *pod, const struct booking_item *item,
                              const struct pool *pool, bool record)
{
    /* The kubelet cannot know the pod before it is bound. */
    uint64_t name_key = state_is_committed(pod->state) ? pod_name_key(pod->namespace, pod->name) : 0;
    int64_t found = 0;
    for (size_t i = 0; i < occupancy->inventory->holding_count && found < item->seats; i++) {
        const struct holding *holding = &occupancy->inventory->holdings[i];
        if (holding->pod_key != name_key ||
            occupancy->inventory->units[holding->unit].pool != pool - occupancy->node->pools)
            continue;
        int64_t seats = MIN(holding->seats, item->seats - found);
        if (record)
            add_stay(occupancy, (struct stay){pod, item, holding->unit, .seats = seats});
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

static void deal_unreported_seats(struct occupancy *occupancy, const struct pod_view *pod,
                                  const struct booking_item *item)
{
    const struct pool *pool = item->seats ? node_pool(occupancy->node, item->key) : NULL;
    if (!pool)
        return;
    uint8_t units[MAX_DEVICES];
    int64_t levels[MAX_DEVICES];
    size_t count = pool_units(occupancy->inventory, pool - occupancy->node->pools, units);
    for (size_t i = 0; i < count; i++)
        levels[i] = level_of(&occupancy->usage[units[i]]);
    fill_levels(levels, count, item->seats - reported_seats(occupancy, pod, item, pool, false));
    for (size_t i = 0; i < count; i++) {
        int64_t seats = levels[i] - level_of(&occupancy->usage[units[i]]);
        if (seats)
            add_stay(occupancy, (struct stay){pod, item, units[i], .seats = seats, .estimated = count > 1});
    }
}

static void add_known_item(struct occupancy *occupancy, const struct pod_view *pod, const struct booking_item *item)
{
    const struct node *node = occupancy->node;
    const struct pool *pool = node_pool(node, item->key);
    int unit = node_unit(node, item->key);
    if (item->seats && pool)
        reported_seats(occupancy, pod, item, pool, true);
    if (item->seats || unit < 0)
        return;
    /* Until a holder has a card, the plugin may yet lend another. */
    bool estimated = node->lends && !state_is_committed(pod->state) && !usage_is_borrowed(&occupancy->usage[unit]);
    add_stay(occupancy, (struct stay){pod, item, unit, .estimated = estimated});
}

static void count_free_seats(struct occupancy *occupancy, size_t index)
{
    const struct pool *pool = &occupancy->node->pools[index];
    uint8_t units[MAX_DEVICES];
    int32_t left = pool_free(occupancy->node, pool);
    for (size_t i = 0, count = pool_units(occupancy->inventory, index, units); i < count; i++) {
        const struct unit *unit = &occupancy->inventory->units[units[i]];
        struct usage *usage = &occupancy->usage[units[i]];
        if (usage->loan)
            continue;
        usage->free_seats = MIN(MAX(pool->replicas - usage->seats, 0), left);
        left -= usage->free_seats;
        usage->free_mib = (int64_t)unit->memory_mib * usage->free_seats / pool->replicas;
        usage->free_compute = (int64_t)unit->compute * usage->free_seats / pool->replicas;
    }
}

/* On a node that lends, a card with no loan is both a device and a seat, and is counted as the seat. */
static void count_room(struct occupancy *occupancy)
{
    const struct node *node = occupancy->node;
    for (size_t i = 0; i < node->device_count && !node_own_closed(node); i++) {
        const struct device *device = &node->devices[i];
        struct usage *usage = &occupancy->usage[device->unit];
        if (node->lends && (!device->loan || usage->seats))
            continue;
        usage->free_mib = device->free_compute ? device->free_mib : 0;
        usage->free_compute = device->free_compute;
        if (!device->free_compute)
            usage->stranded_mib = MIN(device->free_mib, MAX(device->memory_mib - usage->booked_mib, 0));
    }
    for (size_t index = 0; index < node->pool_count; index++)
        count_free_seats(occupancy, index);
    for (size_t i = 0; i < occupancy->inventory->unit_count; i++)
        occupancy->usage[i].booked_mib +=
            seats_mib(occupancy->inventory, &occupancy->inventory->units[i], occupancy->usage[i].seats);
}

void occupancy_find(struct occupancy *occupancy, const struct node_view *subject)
{
    static const struct inventory nothing;
    const struct node *node = &subject->node;
    *occupancy = (struct occupancy){.node = node, .inventory = node->inventory ? node->inventory : &nothing};
    for (size_t i = 0; i < node->device_count; i++)
        occupancy->usage[node->devices[i].unit].loan = node->devices[i].loan;
    const struct pod_view *pods = subject->pods.each;
    for (size_t i = 0; i < subject->pods.count; i++)
        for (size_t j = 0; j < pods[i].booking.item_count; j++)
            add_known_item(occupancy, &pods[i], &pods[i].booking.items[j]);
    for (size_t i = 0; i < subject->pods.count; i++)
        for (size_t j = 0; j < pods[i].booking.item_count; j++)
            deal_unreported_seats(occupancy, &pods[i], &pods[i].booking.items[j]);
    count_room(occupancy);
}

void occupancy_free(struct occupancy *occupancy)
{
    free(occupancy->stays);
}
