/* api/node/stale.c: resources that a node still advertises from an earlier MIG layout or way of sharing. */
#include "api/node/reading.h"

/* The cards' compute slices, as the labels account for them. */
struct slice_tally {
    int on_a_card, labelled;
};

static int served_devices(const struct node_reading *reading, size_t pool)
{
    const struct advertised *advertised = &reading->advertised[pool];
    int replicas = MAX(reading->facts[advertised->facts_at].replicas, 1);
    return reading->inventory->pools[pool].allocatable ? howmany(advertised->capacity, replicas) : 0;
}

static struct slice_tally tally_slices(const struct node_reading *reading)
{
    const char *model = reading->facts[WHOLE_GPU_FACTS].model;
    struct slice_tally tally = {0};
    for (size_t i = 0; reading->mixed && i < reading->pool_count; i++) {
        const struct label_facts *facts = &reading->facts[reading->advertised[i].facts_at];
        if (reading->advertised[i].facts_at == WHOLE_GPU_FACTS || !served_devices(reading, i))
            continue;
        struct mig_profile profile = mig_profile_of(model, &facts->profile);
        if (facts->model[0] ? strcmp(facts->model, model) != 0 : !profile.known && !reading->mig_everywhere)
            continue;
        tally.on_a_card = profile.card_slices;
        tally.labelled += MIN(facts->count, MAX_DEVICES) * facts->profile.compute_slices;
    }
    return tally;
}

static bool agent_has(const struct node_reading *reading, const struct mig_name *profile)
{
    for (size_t i = 0; reading->annotated && i < reading->inventory->unit_count; i++)
        if (strcmp(reading->inventory->units[i].profile, profile->text) == 0)
            return true;
    return false;
}

/* A device is either shared or not, so of a resource and its .shared twin only one is current. */
static bool has_given_way_to_twin(const struct node_reading *reading, size_t pool)
{
    const struct advertised *advertised = &reading->advertised[pool];
    const struct label_facts *facts = &reading->facts[advertised->facts_at];
    for (size_t twin = 0; twin < reading->pool_count; twin++)
        if (twin != pool && reading->advertised[twin].facts_at == advertised->facts_at && served_devices(reading, twin))
            return !served_devices(reading, pool) ||
                   (facts->count && advertised->renamed == (facts->sharing == SHARING_NONE));
    return false;
}

/* More whole cards than the labels count are of another model. */
static bool whole_cards_are_stale(const struct node_reading *reading, size_t pool, struct slice_tally tally)
{
    int cards = reading->facts[WHOLE_GPU_FACTS].count, spare_slices = cards * tally.on_a_card - tally.labelled;
    return tally.labelled && spare_slices >= 0 && served_devices(reading, pool) <= cards &&
           (reading->mig_everywhere || spare_slices < tally.on_a_card);
}

static bool slices_are_stale(const struct node_reading *reading, size_t pool, struct slice_tally tally)
{
    const struct label_facts *gpu = &reading->facts[WHOLE_GPU_FACTS],
                             *facts = &reading->facts[reading->advertised[pool].facts_at];
    bool turned_off = tree_is(reading->labels, NVIDIA_PREFIX "mig.config", "all-disabled") &&
                      tree_is(reading->labels, NVIDIA_PREFIX "mig.config.state", "success");
    if (facts->count && !(turned_off && reading->lists_every_card))
        return false;
    /* Under either strategy the labels would count them, if they existed. */
    if (reading->lists_every_card || (tree_get(reading->labels, NVIDIA_PREFIX "mig.strategy") && gpu->profile.text[0]))
        return true;
    int cards_left = gpu->count;
    for (size_t i = 0; i < reading->pool_count; i++)
        if (reading->advertised[i].facts_at == WHOLE_GPU_FACTS && !whole_cards_are_stale(reading, i, tally))
            cards_left -= served_devices(reading, i);
    if (!tally.labelled)
        return gpu->count && cards_left == 0 && tree_get(reading->labels, NVIDIA_PREFIX "mig.strategy");
    return served_devices(reading, pool) * facts->profile.compute_slices >
           MAX(cards_left, 0) * tally.on_a_card - tally.labelled;
}

/* The agent looks every few seconds and the labels are rewritten every minute, so they win over a resource. */
static bool is_stale(const struct node_reading *reading, size_t pool, struct slice_tally tally)
{
    size_t facts_at = reading->advertised[pool].facts_at;
    if (has_given_way_to_twin(reading, pool))
        return true;
    if (!served_devices(reading, pool) || agent_has(reading, &reading->facts[facts_at].profile))
        return false;
    return (facts_at == WHOLE_GPU_FACTS ? whole_cards_are_stale : slices_are_stale)(reading, pool, tally);
}

void stale_pools_drop(struct node_reading *reading)
{
    if (reading->over_limit)
        return;
    struct inventory *inventory = reading->inventory;
    struct slice_tally tally = tally_slices(reading);
    bool stale[MAX_POOLS];
    for (size_t i = 0; i < reading->pool_count; i++)
        stale[i] = is_stale(reading, i, tally);
    size_t kept = 0;
    for (size_t i = 0; i < reading->pool_count; i++) {
        if (stale[i] && inventory->pools[i].allocatable)
            inventory_warn(
                inventory,
                "%s takes no pods: the node's layout has no room for it, so it seems left from an earlier one. "
                "Restart the device plugin and the kubelet%s.",
                inventory->pools[i].resource,
                reading->annotated ? "" : ", or run the agent if it is on cards that the labels omit");
        if (stale[i])
            continue;
        memmove(&inventory->pools[kept], &inventory->pools[i], sizeof *inventory->pools);
        reading->advertised[kept++] = reading->advertised[i];
    }
    inventory->pool_count = reading->pool_count = kept;
}
