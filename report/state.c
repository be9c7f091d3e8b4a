#include "report/state.h"

#include <stdlib.h>

#include "report/explain.h"
#include "report/reasons.h"
#include "scoring/model/overuse.h"

const char *const shown_state_names[SHOWN_STATE_COUNT] = {"reserved", "held", "binding", "bound"};

enum shown_state shown_state_of(enum pod_state state)
{
    if (state_is_committed(state))
        return state == POD_BOUND ? SHOWN_BOUND : SHOWN_BINDING;
    return state == POD_HELD ? SHOWN_HELD : SHOWN_RESERVED;
}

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

/* What is booked and free on one unit. */
struct usage {
    int64_t booked_mib, free_mib;
    int64_t stranded_mib; /* unbooked, on a card with no compute left */
    int64_t seats;        /* of the pods shown on it, which can exceed its replicas */
    int32_t free_compute, free_seats;
    uint8_t loan; /* as its device has it */
};

struct view {
    const struct node *node;
    const struct inventory *inventory;
    const struct pod_view *pods;
    bool may_see_pods;
    struct node_figures *figures;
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
static void warn_of_pod(struct view *view, const struct pod_view *pod, const char *what, const char *cause)
{
    json_t *text = NULL;
    if (!view->may_see_pods)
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

static int64_t seats_mib(const struct inventory *inventory, const struct unit *unit, int64_t seats)
{
    int32_t replicas = unit->pool >= 0 ? inventory->pools[unit->pool].replicas : 1;
    return unit->memory_mib * MIN(seats, replicas) / replicas;
}

static int64_t share_mib(const struct unit *unit, const struct booking_item *item)
{
    return unit->profile[0] || item->amount.compute == FULL_COMPUTE ? unit->memory_mib : item->amount.memory_mib;
}

static void add_pod(struct view *view, const struct pod_view *pod, const struct booking_item *item, size_t unit,
                    int64_t seats, bool estimated)
{
    bool named = view->may_see_pods;
    const struct unit *device = &view->inventory->units[unit];
    view->figures->pods[pod - view->pods].memory_mib +=
        seats ? seats_mib(view->inventory, device, seats) : share_mib(device, item);
    int32_t used_mib = overuse_used_mib(view->inventory, pod->key, unit);
    json_array_append_new(view->card_pods[device->card],
                          json_pack("{s:s?, s:s?, s:s?, s:s, s:o, s:o, s:o, s:o, s:b, s:o, s:b}", "namespace",
                                    named ? pod->namespace : NULL, "name", named ? pod->name : NULL, "uid",
                                    named ? pod->uid : NULL, "state", shown_state_names[shown_state_of(pod->state)],
                                    "memoryMiB", number_if(!seats, item->amount.memory_mib), "compute",
                                    number_if(!seats, item->amount.compute), "replicas", number_if(seats, seats),
                                    "slice", slice_position(view->inventory, unit), "estimated", estimated,
                                    "usedMemoryMiB", number_if(used_mib, used_mib), "overuse",
                                    overuse_exceeds(view->node, pod->key, item)));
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

/* How many of the item's seats the agent has seen the kubelet give out. With `show`, puts the pod on those units. */
static int64_t reported_seats(struct view *view, const struct pod_view *pod, const struct booking_item *item,
                              const struct pool *pool, bool show)
{
    /* The kubelet cannot know the pod before it is bound. */
    uint64_t name_key = state_is_committed(pod->state) ? pod_name_key(pod->namespace, pod->name) : 0;
    int64_t found = 0;
    for (size_t i = 0; i < view->inventory->holding_count && found < item->seats; i++) {
        const struct holding *holding = &view->inventory->holdings[i];
        if (holding->pod_key != name_key || view->inventory->units[holding->unit].pool != pool - view->node->pools)
            continue;
        int64_t seats = MIN(holding->seats, item->seats - found);
        if (show)
            add_pod(view, pod, item, holding->unit, seats, false);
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

static void deal_unreported_seats(struct view *view, const struct pod_view *pod, const struct booking_item *item)
{
    const struct pool *pool = item->seats ? node_pool(view->node, item->key) : NULL;
    if (!pool)
        return;
    uint8_t units[MAX_DEVICES];
    int64_t levels[MAX_DEVICES];
    size_t count = pool_units(view->inventory, pool - view->node->pools, units);
    for (size_t i = 0; i < count; i++)
        levels[i] = level_of(&view->usage[units[i]]);
    fill_levels(levels, count, item->seats - reported_seats(view, pod, item, pool, false));
    for (size_t i = 0; i < count; i++) {
        int64_t seats = levels[i] - level_of(&view->usage[units[i]]);
        if (seats)
            add_pod(view, pod, item, units[i], seats, count > 1);
    }
}

static void show_share(struct view *view, const struct pod_view *pod, const struct booking_item *item, size_t unit)
{
    struct usage *usage = &view->usage[unit];
    /* Until a holder has a card, the plugin may yet lend another. */
    add_pod(view, pod, item, unit, 0, view->node->lends && !state_is_committed(pod->state) && !is_borrowed(usage));
    usage->booked_mib += share_mib(&view->inventory->units[unit], item);
}

static void show_known_items(struct view *view, const struct pod_view *pod)
{
    if (pod->booking.unreadable)
        warn_of_pod(view, pod, "may hold any GPU, so none is handed out until it is mended or deleted", pod->problem);
    for (size_t i = 0; i < pod->booking.item_count; i++) {
        const struct booking_item *item = &pod->booking.items[i];
        const struct pool *pool = node_pool(view->node, item->key);
        int unit = node_unit(view->node, item->key);
        if (item->seats && pool)
            reported_seats(view, pod, item, pool, true);
        else if (item->seats)
            warn_of_pod(view, pod, "holds an nvidia.com resource that the node does not offer", NULL);
        else if (unit < 0)
            warn_of_pod(view, pod, "holds a device that is not in the inventory", NULL);
        else
            show_share(view, pod, item, unit);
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
        if (!device->free_compute)
            usage->stranded_mib = MIN(device->free_mib, MAX(device->memory_mib - usage->booked_mib, 0));
    }
    for (size_t index = 0; index < node->pool_count; index++)
        count_free_seats(view, index);
    for (size_t i = 0; i < view->inventory->unit_count; i++)
        view->usage[i].booked_mib += seats_mib(view->inventory, &view->inventory->units[i], view->usage[i].seats);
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

static json_t *show_card(const struct view *view, size_t position)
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
    }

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
        conflict = "a borrowed card has lost its holder, so the node takes no GPU pods until it is borrowed again";
    else if (!node->lends && !node->own_closed && node->has_plugin_pods)
        conflict = "gpupack hands out nothing here until the pods that asked for nvidia.com resources have finished";
    else if (node->pool_count && node->has_own_pods)
        conflict = "the device plugin can give away cards that gpupack's pods hold: turn it off, or delete those pods";
    if (conflict)
        json_array_append_new(view->warnings, json_string(conflict));
}

/* For a node that takes pods. One seat is the most that a container can count on. */
static void add_room_figures(const struct view *view, const struct unit *unit, const struct usage *usage,
                             struct card_figures *card)
{
    card->stranded_mib += usage->stranded_mib;
    if (!view->node->free_cpu_milli || !view->node->free_memory_bytes) {
        card->stranded_mib += usage->free_mib;
        return;
    }
    int32_t seats = MAX(usage->free_seats, 1);
    card->free_mib += usage->free_mib;
    card->largest.memory_mib = MAX(card->largest.memory_mib, usage->free_mib / seats);
    card->largest.compute =
        MAX(card->largest.compute, usage->free_mib || usage->free_seats ? usage->free_compute / seats : 0);
    card->idle = !unit->profile[0] && !usage->booked_mib && card->largest.compute == FULL_COMPUTE;
    card->leftover = usage->booked_mib && !usage->free_seats && !unit->profile[0];
}

static void add_card_figures(const struct view *view, bool schedulable, struct model_table *models)
{
    const struct inventory *inventory = view->inventory;
    for (size_t i = 0; i < inventory->unit_count; i++) {
        const struct unit *unit = &inventory->units[i];
        struct card_figures *card = &view->figures->cards[unit->card];
        card->memory_mib += unit->memory_mib;
        card->booked_mib += MIN(view->usage[i].booked_mib, unit->memory_mib); /* a reservation overlaps its victims */
        card->borrowed |= is_borrowed(&view->usage[i]);
        if (schedulable)
            add_room_figures(view, unit, &view->usage[i], card);
    }
    for (size_t i = 0; i < inventory->card_count; i++) {
        struct card_figures *card = &view->figures->cards[i];
        card->memory_mib = MAX(card->memory_mib, inventory->cards[i].memory_mib - inventory->cards[i].reserved_mib);
        card->model = model_number(models, inventory->cards[i].model);
        card->unhealthy = inventory->cards[i].health == HEALTH_BAD;
    }
}

static struct pod_figures pod_figures_of(const struct node *node, const struct pod_view *pod)
{
    return (struct pod_figures){.namespace = must(strdup(pod->namespace)),
                                .namespace_key = key_of(pod->namespace),
                                .state = shown_state_of(pod->state),
                                .overuses = overuse_find(node, pod->key, &pod->booking) != NULL};
}

json_t *state_node(const struct node_view *subject, bool may_see_pods, struct model_table *models,
                   struct node_figures *figures)
{
    const struct node *node = &subject->node;
    const struct pod_view *pods = subject->pods.each;
    size_t pod_count = subject->pods.count;
    static const struct inventory nothing;
    struct view view = {.node = node,
                        .inventory = node->inventory ? node->inventory : &nothing,
                        .pods = pods,
                        .may_see_pods = may_see_pods,
                        .figures = figures};
    *figures = (struct node_figures){view.inventory->card_count, pod_count,
                                     new_array(view.inventory->card_count, sizeof *figures->cards),
                                     new_array(pod_count, sizeof *figures->pods)};
    view.warnings = json_array();
    add_node_warnings(&view);
    for (size_t i = 0; i < view.inventory->card_count; i++)
        view.card_pods[i] = json_array();
    for (size_t i = 0; i < node->device_count; i++)
        view.usage[node->devices[i].unit].loan = node->devices[i].loan;
    for (size_t i = 0; i < pod_count; i++) {
        figures->pods[i] = pod_figures_of(node, &pods[i]);
        show_known_items(&view, &pods[i]);
    }
    for (size_t i = 0; i < pod_count; i++)
        for (size_t j = 0; j < pods[i].booking.item_count; j++)
            deal_unreported_seats(&view, &pods[i], &pods[i].booking.items[j]);
    count_room(&view);

    bool schedulable = view.inventory->ready && !node->cordoned;
    json_t *cards = json_array();
    for (size_t i = 0; i < view.inventory->card_count; i++)
        json_array_append_new(cards, show_card(&view, i));
    add_card_figures(&view, schedulable, models);
    return json_pack("{s:s, s:b, s:o, s:o, s:o, s:o, s:o}", "name", node->name, "schedulable", schedulable, "warnings",
                     view.warnings, "freeCpuMilli",
                     number_if(node->free_cpu_milli != HOST_UNLIMITED, node->free_cpu_milli), "freeHostMemoryMiB",
                     number_if(node->free_memory_bytes != HOST_UNLIMITED, node->free_memory_bytes / MIB), "resources",
                     show_resources(&view), "gpus", cards);
}

void node_figures_free(struct node_figures *figures)
{
    for (size_t i = 0; i < figures->pod_count; i++)
        free(figures->pods[i].namespace);
    free(figures->pods);
    free(figures->cards);
    *figures = (struct node_figures){0};
}

static json_t *string_or_null(const char *text)
{
    return text ? explain_string(text) : json_null();
}

json_t *state_pending(const struct pod_views *pods, bool may_see_pods)
{
    json_t *shown = json_array();
    for (size_t i = 0; i < pods->count; i++) {
        const struct pod_view *pod = &pods->each[i];
        /* A problem quotes the pod's own text, so it is as private as the pod's name. */
        const char *problem = may_see_pods ? pod->problem : "the pod's GPU request is invalid";
        json_t *reason = string_or_null(pod->problem           ? problem
                                        : pod->refusal.refusal ? reason_text(pod->refusal).text
                                                               : NULL);
        pod = may_see_pods ? pod : &(struct pod_view){0};
        json_array_append_new(shown,
                              json_pack("{s:o, s:o, s:o, s:o}", "namespace", string_or_null(pod->namespace), "name",
                                        string_or_null(pod->name), "uid", string_or_null(pod->uid), "reason", reason));
    }
    return shown;
}
