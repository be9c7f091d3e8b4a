#include "report/figures.h"

#include <stdlib.h>

#include "scoring/model/overuse.h"

const char *const shown_state_names[SHOWN_STATE_COUNT] = {"reserved", "held", "binding", "bound"};

enum shown_state shown_state_of(enum pod_state state)
{
    if (state_is_committed(state))
        return state == POD_BOUND ? SHOWN_BOUND : SHOWN_BINDING;
    return state == POD_HELD ? SHOWN_HELD : SHOWN_RESERVED;
}

/* For a node that takes pods. One seat is the most that a container can count on. */
static void add_room_figures(const struct occupancy *occupancy, const struct unit *unit, const struct usage *usage,
                             struct card_figures *card)
{
    card->stranded_mib += usage->stranded_mib;
    if (!occupancy->node->free_cpu_milli || !occupancy->node->free_memory_bytes) {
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

static void add_card_figures(const struct occupancy *occupancy, struct card_figures *cards, struct model_table *models)
{
    const struct inventory *inventory = occupancy->inventory;
    for (size_t i = 0; i < inventory->unit_count; i++) {
        const struct unit *unit = &inventory->units[i];
        struct card_figures *card = &cards[unit->card];
        card->memory_mib += unit->memory_mib;
        card->booked_mib +=
            MIN(occupancy->usage[i].booked_mib, unit->memory_mib); /* a reservation overlaps its victims */
        card->borrowed |= usage_is_borrowed(&occupancy->usage[i]);
        if (node_is_schedulable(occupancy->node))
            add_room_figures(occupancy, unit, &occupancy->usage[i], card);
    }
    for (size_t i = 0; i < inventory->card_count; i++) {
        struct card_figures *card = &cards[i];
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

struct node_figures node_figures_of(const struct occupancy *occupancy, const struct pod_views *pods,
                                    struct model_table *models)
{
    struct node_figures figures = {occupancy->inventory->card_count, pods->count,
                                   new_array(occupancy->inventory->card_count, sizeof *figures.cards),
                                   new_array(pods->count, sizeof *figures.pods)};
    add_card_figures(occupancy, figures.cards, models);
    for (size_t i = 0; i < pods->count; i++)
        figures.pods[i] = pod_figures_of(occupancy->node, &pods->each[i]);
    for (size_t i = 0; i < occupancy->stay_count; i++)
        figures.pods[occupancy->stays[i].pod - pods->each].memory_mib += occupancy->stays[i].memory_mib;
    return figures;
}

void node_figures_free(struct node_figures *figures)
{
    for (size_t i = 0; i < figures->pod_count; i++)
        free(figures->pods[i].namespace);
    free(figures->pods);
    free(figures->cards);
    *figures = (struct node_figures){0};
}
