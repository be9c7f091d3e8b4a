/* api/node/spread.c: labels count a node's slices but do not say which card has which, so this makes a legal guess. */
#include <stdlib.h>

#include "api/node/hardware.h"

struct plan {
    int card_count;
    struct mig_layout cards[MAX_CARDS];
    int covered[MAX_CARDS];
    bool has_wide[MAX_CARDS];
};

enum order {
    EMPTIEST_CARD_FIRST, /* equal cards, as stock configurations make */
    FULLEST_CARD_FIRST,  /* the fewest cards; takes another when none has room */
};

static int devices_per_instance(const struct slice_batch *batch)
{
    return batch->profile.name.instance_slices / batch->profile.name.compute_slices;
}

static int hardest_first(const void *left, const void *right)
{
    const struct mig_profile *a = &((const struct slice_batch *)left)->profile;
    const struct mig_profile *b = &((const struct slice_batch *)right)->profile;
    if (a->size != b->size)
        return b->size - a->size;
    if (a->name.instance_slices != b->name.instance_slices)
        return a->name.instance_slices - b->name.instance_slices;
    return a->max_per_card != b->max_per_card ? a->max_per_card - b->max_per_card : strcmp(a->name.text, b->name.text);
}

static void add_instance(struct mig_layout *layout, const struct mig_profile *profile)
{
    layout->instances[layout->count++] = (struct mig_instance){profile, MIG_ANY_START};
}

static bool has_room(const struct mig_layout *layout, const struct mig_profile *profile)
{
    if (layout->count == MIG_MAX_INSTANCES)
        return false;
    struct mig_layout trial = *layout;
    add_instance(&trial, profile);
    return mig_arrange(&trial);
}

/* A seven-slice card has an eighth memory slice, which only a profile with more memory than compute can reach. */
static bool is_wide(const struct mig_profile *profile)
{
    return profile->size > profile->name.instance_slices;
}

/* Lower is better. Giving each card one wide instance before any gets two leaves the most room. */
static int rank(const struct plan *plan, int card, const struct mig_profile *profile, enum order order)
{
    if (order == FULLEST_CARD_FIRST)
        return -plan->covered[card];
    return plan->covered[card] + (is_wide(profile) && plan->has_wide[card] ? MIG_POSITIONS : 0);
}

static bool place(struct plan *plan, const struct mig_profile *profile, enum order order)
{
    int best = -1;
    for (int i = 0; i < plan->card_count; i++) {
        bool better = best < 0 || rank(plan, i, profile, order) < rank(plan, best, profile, order);
        if (better && has_room(&plan->cards[i], profile))
            best = i;
    }
    if (best < 0 && (order == EMPTIEST_CARD_FIRST || plan->card_count == MAX_CARDS))
        return false;
    if (best < 0)
        best = plan->card_count++;
    add_instance(&plan->cards[best], profile);
    plan->covered[best] += profile->size;
    plan->has_wide[best] |= is_wide(profile);
    return true;
}

static bool make_plan(struct plan *plan, int card_count, const struct slice_batch *slices, size_t batch_count,
                      enum order order)
{
    *plan = (struct plan){.card_count = card_count};
    for (size_t i = 0; i < batch_count; i++)
        for (int left = slices[i].count; left > 0; left -= devices_per_instance(&slices[i]))
            if (!place(plan, &slices[i].profile, order))
                return false;
    return true;
}

/* Counts down each batch as its slices are added. */
static void add_slices(struct node_reading *reading, const struct mig_layout *layout, struct slice_batch *slices)
{
    struct slice_batch *batch = slices;
    for (int i = 0; i < layout->count; i++) {
        while (&batch->profile != layout->instances[i].profile)
            batch++;
        for (int device = 0; device < devices_per_instance(batch) && batch->count > 0; device++, batch->count--)
            hardware_add_slice(reading, &batch->profile, batch->memory_mib);
    }
}

void hardware_spread_slices(struct node_reading *reading, const struct card_batch *cards, struct slice_batch *slices,
                            size_t slice_batch_count)
{
    struct plan plan;
    qsort(slices, slice_batch_count, sizeof *slices, hardest_first);
    if (cards->count > MAX_CARDS || !(make_plan(&plan, cards->count, slices, slice_batch_count, EMPTIEST_CARD_FIRST) ||
                                      make_plan(&plan, cards->count, slices, slice_batch_count, FULLEST_CARD_FIRST))) {
        reading->over_limit = true;
        return;
    }
    struct card_batch planned = *cards;
    planned.estimated |= plan.card_count != cards->count;
    for (int i = 0; i < plan.card_count && hardware_add_card(reading, &planned); i++)
        add_slices(reading, &plan.cards[i], slices);
}
