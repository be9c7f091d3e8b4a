#include "report/state.h"

#include "report/explain.h"
#include "report/reasons.h"
#include "scoring/model/overuse.h"

static json_t *number_if(bool known, json_int_t number)
{
    return known ? json_integer(number) : json_null();
}

static json_t *text_or_null(const char *text)
{
    return *text ? json_string(text) : json_null();
}

static json_t *slice_position(const struct inventory *inventory, size_t unit)
{
    size_t first = unit;
    while (first > 0 && inventory->units[first - 1].card == inventory->units[unit].card)
        first--;
    return number_if(inventory->units[unit].profile[0], unit - first);
}

static json_t *show_stay(const struct occupancy *occupancy, const struct stay *stay, bool named)
{
    const struct pod_view *pod = stay->pod;
    int32_t used_mib = overuse_used_mib(occupancy->inventory, pod->key, stay->unit);
    return json_pack("{s:s?, s:s?, s:s?, s:s, s:o, s:o, s:o, s:o, s:b, s:o, s:b}", "namespace",
                     named ? pod->namespace : NULL, "name", named ? pod->name : NULL, "uid", named ? pod->uid : NULL,
                     "state", shown_state_names[shown_state_of(pod->state)], "memoryMiB",
                     number_if(!stay->seats, stay->item->amount.memory_mib), "compute",
                     number_if(!stay->seats, stay->item->amount.compute), "replicas",
                     number_if(stay->seats, stay->seats), "slice", slice_position(occupancy->inventory, stay->unit),
                     "estimated", stay->estimated, "usedMemoryMiB", number_if(used_mib, used_mib), "overuse",
                     overuse_exceeds(occupancy->node, pod->key, stay->item));
}

static const char *card_mode(const struct occupancy *occupancy, const struct card *card, const struct unit *unit)
{
    if (occupancy->node->own_closed == REFUSAL_DRA)
        return "dra";
    if (card->mig || !unit)
        return card->mig ? "mig" : "whole";
    if (unit->pool == POOL_OWN || usage_is_lent(&occupancy->usage[unit - occupancy->inventory->units]))
        return "fractional";
    if (unit->pool < 0)
        return "whole";
    const struct pool_spec *pool = &occupancy->inventory->pools[unit->pool];
    return pool->replicas <= 1 ? "whole" : pool->sharing == SHARING_MPS ? "mps" : "time-slicing";
}

/* `unit` may be NULL. */
static void set_replicas(json_t *object, const struct occupancy *occupancy, const struct unit *unit)
{
    bool seated = unit && unit->pool >= 0 && !usage_is_lent(&occupancy->usage[unit - occupancy->inventory->units]);
    json_object_set_new(object, "replicas",
                        number_if(seated, seated ? occupancy->inventory->pools[unit->pool].replicas : 0));
    json_object_set_new(
        object, "freeReplicas",
        number_if(seated, seated ? occupancy->usage[unit - occupancy->inventory->units].free_seats : 0));
}

static json_t *show_slice(const struct occupancy *occupancy, const struct unit *unit, const struct usage *usage)
{
    json_t *slice = json_pack("{s:o, s:s, s:o, s:o, s:o, s:b}", "uuid", text_or_null(unit->uuid), "profile",
                              unit->profile, "memoryMiB", number_if(unit->memory_mib, unit->memory_mib),
                              "freeMemoryMiB", number_if(unit->memory_mib, usage->free_mib), "start",
                              number_if(unit->start >= 0, unit->start), "estimated", unit->estimated);
    set_replicas(slice, occupancy, unit);
    return slice;
}

static json_t *show_card(const struct occupancy *occupancy, size_t position)
{
    const struct card *card = &occupancy->inventory->cards[position];
    const struct unit *whole = NULL;
    json_t *slices = json_array();
    int64_t free_mib = 0, free_compute = 0, unit_mib = 0;
    for (size_t i = 0; i < occupancy->inventory->unit_count; i++) {
        const struct unit *unit = &occupancy->inventory->units[i];
        const struct usage *usage = &occupancy->usage[i];
        if ((size_t)unit->card != position)
            continue;
        if (unit->profile[0])
            json_array_append_new(slices, show_slice(occupancy, unit, usage));
        else
            whole = unit;
        unit_mib += unit->memory_mib;
        free_mib += usage->free_mib;
        free_compute += usage->free_compute;
    }

    json_t *shown = json_pack(
        "{s:i, s:o, s:o, s:o, s:o, s:s, s:b, s:o, s:I}", "index", card->index, "uuid", text_or_null(card->uuid),
        "model", text_or_null(card->model), "memoryMiB", number_if(card->memory_mib, card->memory_mib), "healthy",
        card->health ? json_boolean(card->health == HEALTH_GOOD) : json_null(), "mode",
        card_mode(occupancy, card, whole), "estimated", card->estimated, "freeMemoryMiB",
        number_if(card->memory_mib || unit_mib, free_mib), "freeCompute", (json_int_t)free_compute);
    json_object_set_new(shown, "reason", text_or_null(card->reason));
    json_object_set_new(
        shown, "borrowed",
        json_boolean(whole && usage_is_borrowed(&occupancy->usage[whole - occupancy->inventory->units])));
    set_replicas(shown, occupancy, whole);
    json_object_set_new(shown, "slices", slices);
    json_object_set_new(shown, "pods", json_array());
    return shown;
}

static json_t *show_resources(const struct occupancy *occupancy)
{
    json_t *resources = json_array();
    for (size_t i = 0; i < occupancy->node->pool_count; i++) {
        const struct pool *pool = &occupancy->node->pools[i];
        int32_t used = pool->used;
        for (size_t unit = 0; pool->closed == REFUSAL_DRA && unit < occupancy->inventory->unit_count; unit++)
            used += occupancy->usage[unit].seats > 0;
        json_array_append_new(
            resources, json_pack("{s:s, s:i, s:i, s:i}", "name", occupancy->inventory->pools[i].resource, "allocatable",
                                 pool->allocatable, "used", used, "free", pool_free(occupancy->node, pool)));
    }
    for (size_t i = 0; i < occupancy->node->extra_count; i++) {
        json_int_t all = occupancy->inventory->extras[i].amount, left = occupancy->node->free_extras[i];
        json_array_append_new(resources, json_pack("{s:s, s:I, s:I, s:I}", "name", occupancy->inventory->extra_names[i],
                                                   "allocatable", all, "used", all - left, "free", left));
    }
    return resources;
}

/* `cause` may be NULL. */
static json_t *pod_warning(const struct pod_view *pod, bool named, const char *what, const char *cause)
{
    if (!named)
        return json_sprintf("a pod %s", what);
    json_t *text = cause ? json_sprintf("pod %s/%s %s: %s", pod->namespace, pod->name, what, cause) : NULL;
    return text ? text : json_sprintf("pod %s/%s %s", pod->namespace, pod->name, what);
}

static void add_pod_warnings(const struct node *node, const struct pod_view *pod, bool named, json_t *warnings)
{
    if (pod->booking.unreadable)
        json_array_append_new(
            warnings, pod_warning(pod, named, "may hold any GPU, so none is handed out until it is mended or deleted",
                                  pod->problem));
    for (size_t i = 0; i < pod->booking.item_count; i++) {
        const struct booking_item *item = &pod->booking.items[i];
        const char *what = item->seats ? "holds an nvidia.com resource that the node does not offer"
                                       : "holds a device that is not in the inventory";
        if (item->seats ? !node_pool(node, item->key) : node_unit(node, item->key) < 0)
            json_array_append_new(warnings, pod_warning(pod, named, what, NULL));
    }
}

static json_t *show_warnings(const struct occupancy *occupancy, const struct pod_views *pods, bool named)
{
    const struct node *node = occupancy->node;
    json_t *warnings = json_array();
    for (size_t i = 0; i < occupancy->inventory->warning_count; i++)
        json_array_append_new(warnings, json_string(occupancy->inventory->warnings[i]));
    const char *conflict = NULL;
    if (!node->inventory)
        conflict = "pods are bound to this node, but there is no such Node object";
    else if (node->own_closed == REFUSAL_DRA && node->has_own_pods)
        conflict = "the DRA driver can give away cards that gpupack's pods hold: turn it off, or delete those pods";
    else if (node->lends && node->has_own_pods)
        conflict = "a borrowed card has lost its holder, so the node takes no GPU pods until it is borrowed again";
    else if (!node->lends && !node->own_closed && node->has_plugin_pods)
        conflict = "gpupack hands out nothing here until the pods that asked for nvidia.com resources have finished";
    else if (node->pool_count && node->has_own_pods)
        conflict = "the device plugin can give away cards that gpupack's pods hold: turn it off, or delete those pods";
    if (conflict)
        json_array_append_new(warnings, json_string(conflict));
    for (size_t i = 0; i < pods->count; i++)
        add_pod_warnings(node, &pods->each[i], named, warnings);
    return warnings;
}

json_t *state_node(const struct node_view *subject, bool may_see_pods, struct model_table *models,
                   struct node_figures *figures)
{
    const struct node *node = &subject->node;
    struct occupancy occupancy __attribute__((cleanup(occupancy_free)));
    occupancy_find(&occupancy, subject);
    *figures = node_figures_of(&occupancy, &subject->pods, models);
    json_t *cards = json_array();
    for (size_t i = 0; i < occupancy.inventory->card_count; i++)
        json_array_append_new(cards, show_card(&occupancy, i));
    for (size_t i = 0; i < occupancy.stay_count; i++) {
        const struct stay *stay = &occupancy.stays[i];
        json_t *card = json_array_get(cards, occupancy.inventory->units[stay->unit].card);
        json_array_append_new(json_object_get(card, "pods"), show_stay(&occupancy, stay, may_see_pods));
    }
    return json_pack("{s:s, s:b, s:o, s:o, s:o, s:o, s:o}", "name", node->name, "schedulable",
                     node_is_schedulable(node), "warnings", show_warnings(&occupancy, &subject->pods, may_see_pods),
                     "freeCpuMilli", number_if(node->free_cpu_milli != HOST_UNLIMITED, node->free_cpu_milli),
                     "freeHostMemoryMiB",
                     number_if(node->free_memory_bytes != HOST_UNLIMITED, node->free_memory_bytes / MIB), "resources",
                     show_resources(&occupancy), "gpus", cards);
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
