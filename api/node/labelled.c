/* api/node/labelled.c: the cards and slices that follow from a node's labels and capacity. */
#include "api/node/hardware.h"

static int offered_devices(const struct node_reading *reading, size_t facts_at)
{
    int devices = 0;
    for (size_t i = 0; i < reading->pool_count; i++)
        if (reading->advertised[i].facts_at == facts_at)
            devices = MAX(devices, reading->advertised[i].devices);
    return devices;
}

static int device_count(const struct node_reading *reading, size_t facts_at)
{
    return reading->facts[facts_at].count ? reading->facts[facts_at].count : offered_devices(reading, facts_at);
}

static struct slice_batch slices_of(const struct node_reading *reading, size_t position, const char *model)
{
    const struct label_facts *facts = &reading->facts[position];
    return (struct slice_batch){mig_profile_of(model, &facts->profile), facts->memory_mib,
                                device_count(reading, position)};
}

/* The name of the stock configuration that the MIG manager has applied to every card, after "all-"; or "". */
static const char *stock_layout(const struct node_reading *reading)
{
    const char *name = after_prefix(tree_text(reading->labels, NVIDIA_PREFIX "mig.config"), "all-");
    return name && strcmp(tree_text(reading->labels, NVIDIA_PREFIX "mig.config.state"), "success") == 0 ? name : "";
}

/* Whether a stock configuration explains the slices, which means that all the cards are alike. */
static bool is_stock(const struct node_reading *reading, int card_count, const struct slice_batch *slices, size_t count)
{
    const char *layout = stock_layout(reading);
    struct mig_name name;
    if (card_count == 0 || count == 0)
        return false;
    if (mig_name_parse(layout, &name))
        return count == 1 && slices->profile.known && strcmp(name.text, slices->profile.name.text) == 0 &&
               slices->count == card_count * slices->profile.max_per_card;
    for (size_t i = 0; i < count; i++)
        if (slices[i].count % card_count != 0)
            return false;
    return count > 1 && strcmp(layout, "balanced") == 0;
}

/* nvidia.com/gpu stands for slices, and no label counts the cards. */
static void add_single_profile_cards(struct node_reading *reading)
{
    const char *model = reading->facts[WHOLE_GPU_FACTS].model;
    struct slice_batch slices = slices_of(reading, WHOLE_GPU_FACTS, model);
    struct card_batch cards = {.model = model, .memory_mib = reading->gke ? gke_memory_mib(model) : 0, .mig = true};
    int full_cards = slices.count / slices.profile.max_per_card;
    cards.estimated = reading->gke || !is_stock(reading, full_cards, &slices, 1);
    cards.count = cards.estimated ? 0 : full_cards;
    hardware_spread_slices(reading, &cards, &slices, 1);
}

static const char *model_of(const struct node_reading *reading, size_t facts_at)
{
    return reading->facts[reading->facts[facts_at].model[0] ? facts_at : WHOLE_GPU_FACTS].model;
}

/* Adds the cards behind every mig-* resource of the batch's model. */
static void add_mig_cards(struct node_reading *reading, struct card_batch cards)
{
    struct slice_batch slices[MAX_POOLS];
    size_t count = 0;
    for (size_t facts_at = WHOLE_GPU_FACTS + 1; facts_at < reading->facts_count; facts_at++)
        if (strcmp(model_of(reading, facts_at), cards.model) == 0)
            slices[count++] = slices_of(reading, facts_at, cards.model);
    cards.mig = true;
    cards.estimated |= count > 0 && cards.count != 1 && !is_stock(reading, cards.count, slices, count);
    hardware_spread_slices(reading, &cards, slices, count);
}

/* Where a node has several models, the gpu.* labels describe one, and the slices may be on others. */
static void add_mig_cards_of_other_models(struct node_reading *reading)
{
    for (size_t facts_at = WHOLE_GPU_FACTS + 1; facts_at < reading->facts_count; facts_at++) {
        size_t first = WHOLE_GPU_FACTS;
        while (strcmp(model_of(reading, first), model_of(reading, facts_at)) != 0)
            first++;
        if (first == facts_at)
            add_mig_cards(reading, (struct card_batch){.model = model_of(reading, facts_at)});
    }
}

/* A resource keeps its capacity for five minutes after the plugin stops serving it, but not its allocatable. */
static bool slices_are_served(const struct node_reading *reading)
{
    for (size_t i = 0; i < reading->pool_count; i++)
        if (reading->advertised[i].facts_at != WHOLE_GPU_FACTS && reading->inventory->pools[i].allocatable > 0)
            return true;
    return false;
}

/* gpu.count covers the cards with MIG on too; the plugin's nvidia.com/gpu covers only the others. */
static void add_mixed_cards(struct node_reading *reading, struct card_batch all)
{
    int whole_count = reading->mig_everywhere ? 0 : offered_devices(reading, WHOLE_GPU_FACTS);
    bool counted = reading->plugin_present || reading->mig_everywhere;
    bool has_slices = reading->facts_count > 1;
    struct card_batch mig = all;
    mig.count = counted ? MAX(all.count - whole_count, 0) : 0;
    mig.estimated |= !has_slices && !reading->mig_everywhere;
    if (mig.count > 0 || !counted || slices_are_served(reading))
        add_mig_cards(reading, mig);

    all.count -= (int)reading->inventory->card_count;
    all.estimated |= has_slices && !counted;
    hardware_add_whole_cards(reading, &all);
    add_mig_cards_of_other_models(reading);
}

static struct card_batch labelled_cards(const struct node_reading *reading)
{
    const struct label_facts *gpu = &reading->facts[WHOLE_GPU_FACTS];
    struct card_batch cards = {.model = gpu->model, .memory_mib = gpu->memory_mib, .count = gpu->count};
    if (reading->gke)
        cards.memory_mib = gke_memory_mib(gpu->model);
    if (!gpu->count && gpu->model[0]) {
        cards.count = offered_devices(reading, WHOLE_GPU_FACTS);
        cards.estimated = true;
    }
    return cards;
}

/* MIG is on, but the strategy is none: the plugin offers the cards and not their slices. */
static void add_undivided_mig_cards(struct node_reading *reading, struct card_batch cards)
{
    cards.mig = true;
    hardware_add_whole_cards(reading, &cards);
    if (cards.count > 0)
        inventory_warn(reading->inventory,
                       "MIG is on but the device plugin has no MIG strategy, so pods get cards that "
                       "CUDA cannot use. Set a strategy, or turn MIG off.");
}

void labelled_cards_add(struct node_reading *reading)
{
    const struct label_facts *gpu = &reading->facts[WHOLE_GPU_FACTS];
    struct card_batch cards = labelled_cards(reading);
    if (reading->mig_invalid)
        hardware_add_card(reading, &(struct card_batch){.model = gpu->model, .mig = true, .estimated = true});
    else if (gpu->profile.text[0])
        add_single_profile_cards(reading);
    else if (reading->mixed || reading->facts_count > 1)
        add_mixed_cards(reading, cards);
    else if (reading->mig_everywhere)
        add_undivided_mig_cards(reading, cards);
    else
        hardware_add_whole_cards(reading, &cards);
}
