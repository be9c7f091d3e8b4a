/* api/node/stale.c: resources that a node still advertises from an earlier MIG layout. */
#include "api/node/reading.h"

/* The cards' compute slices, as the labels account for them. */
struct slice_tally {
    int on_a_card, labelled;
};

static bool is_on_labelled_cards(const struct node_reading *reading, const struct label_facts *facts)
{
    return !facts->model[0] || strcmp(facts->model, reading->facts[WHOLE_GPU_FACTS].model) == 0;
}

static struct slice_tally tally_slices(const struct node_reading *reading)
{
    struct slice_tally tally = {0};
    for (size_t i = 0; i < reading->pool_count; i++) {
        const struct label_facts *facts = &reading->facts[reading->advertised[i].facts_at];
        if (reading->advertised[i].facts_at == WHOLE_GPU_FACTS || !reading->inventory->pools[i].allocatable ||
            !is_on_labelled_cards(reading, facts))
            continue;
        struct mig_profile profile = mig_profile_of(reading->facts[WHOLE_GPU_FACTS].model, &facts->profile);
        if (!profile.known)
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

/* The labels are rewritten every minute, so they win where the cards cannot hold both. More whole cards than the labels
 * count are of another model. */
static bool is_stale(const struct node_reading *reading, size_t pool, struct slice_tally tally)
{
    const struct advertised *advertised = &reading->advertised[pool];
    const struct label_facts *facts = &reading->facts[advertised->facts_at];
    int cards = reading->facts[WHOLE_GPU_FACTS].count, spare_slices = cards * tally.on_a_card - tally.labelled;
    if (!tally.labelled || spare_slices < 0 || !reading->inventory->pools[pool].allocatable ||
        agent_has(reading, &facts->profile))
        return false;
    if (advertised->facts_at != WHOLE_GPU_FACTS)
        return !facts->count && advertised->devices * facts->profile.compute_slices > spare_slices;
    return advertised->devices <= cards && (reading->mig_everywhere || spare_slices < tally.on_a_card);
}

void stale_pools_drop(struct node_reading *reading)
{
    struct inventory *inventory = reading->inventory;
    struct slice_tally tally = reading->mixed && !reading->over_limit ? tally_slices(reading) : (struct slice_tally){0};
    size_t kept = 0;
    for (size_t i = 0; i < reading->pool_count; i++) {
        if (is_stale(reading, i, tally)) {
            inventory_warn(
                inventory,
                "%s takes no pods: the labels describe a MIG layout that leaves no room for it, so it is left "
                "from an earlier one. Restart the device plugin and the kubelet.",
                inventory->pools[i].resource);
            continue;
        }
        memmove(&inventory->pools[kept], &inventory->pools[i], sizeof *inventory->pools);
        reading->advertised[kept++] = reading->advertised[i];
    }
    inventory->pool_count = reading->pool_count = kept;
}
