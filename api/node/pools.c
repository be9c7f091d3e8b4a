/* api/node/pools.c: matches what the device plugin offers to the cards and slices that are known. */
#include "api/node/hardware.h"

enum {
    MOST_CARDS_IN_A_MACHINE = 20
};

static bool is_on_bad_card(const struct inventory *inventory, const struct unit *unit)
{
    return inventory->cards[unit->card].health == HEALTH_BAD;
}

static int count_units(const struct inventory *inventory, const char *profile)
{
    int count = 0;
    for (size_t i = 0; i < inventory->unit_count; i++)
        count += strcmp(inventory->units[i].profile, profile) == 0;
    return count;
}

static const struct label_facts *facts_of(const struct node_reading *reading, size_t pool)
{
    return &reading->facts[reading->advertised[pool].facts_at];
}

/* Without labels, only the inventory shows the single strategy: one pool, and as many slices of one profile. */
static void recognise_single_strategy(struct node_reading *reading)
{
    const struct inventory *inventory = reading->inventory;
    struct label_facts *gpu = &reading->facts[WHOLE_GPU_FACTS];
    if (reading->pool_count != 1 || reading->facts_count != 1 || gpu->profile.text[0] || reading->mig_everywhere ||
        inventory->unit_count == 0)
        return;
    int alike = count_units(inventory, inventory->units[0].profile);
    if (alike == (int)inventory->unit_count && reading->advertised[0].capacity % alike == 0)
        mig_name_parse(inventory->units[0].profile, &gpu->profile);
}

static int known_devices(const struct node_reading *reading, const struct label_facts *facts)
{
    return reading->annotated ? count_units(reading->inventory, facts->profile.text) : facts->count;
}

/* Unless the agent has counted the cards, a small surplus may be cards of another model. */
static bool must_be_replicas(const struct node_reading *reading, const struct advertised *advertised)
{
    const struct label_facts *facts = &reading->facts[advertised->facts_at];
    int known = known_devices(reading, facts);
    int most_cards = reading->by_agent && reading->lists_every_card ? known : MAX(known, MOST_CARDS_IN_A_MACHINE);
    return known && !facts->profile.text[0] && advertised->capacity > most_cards && advertised->capacity % known == 0;
}

static void guess_replicas(struct node_reading *reading, struct pool_spec *pool, struct advertised *advertised)
{
    int known = known_devices(reading, &reading->facts[advertised->facts_at]);
    advertised->devices = MIN(MAX(known, 1), advertised->capacity);
    pool->replicas = MAX(howmany(advertised->capacity, advertised->devices), 2);
    inventory_warn(reading->inventory, "%s is taken to be shared, but no label says how many ways; assuming %d.",
                   pool->resource, pool->replicas);
}

static bool allows_several_replicas(struct node_reading *reading, const struct advertised *advertised)
{
    if (!reading->several_replicas || !reading->gke ||
        gke_allows_several_replicas(&reading->facts[advertised->facts_at], advertised))
        return reading->several_replicas;
    inventory_warn(reading->inventory, "Label gpupack.io/allow-multiple-replicas is ignored: GKE fails a container "
                                       "that asks for several replicas, except under MPS on a node with one GPU.");
    return false;
}

void pools_settle_sharing(struct node_reading *reading)
{
    recognise_single_strategy(reading);
    for (size_t i = 0; i < reading->pool_count; i++) {
        struct advertised *advertised = &reading->advertised[i];
        struct pool_spec *pool = &reading->inventory->pools[i];
        const struct label_facts *facts = &reading->facts[advertised->facts_at];
        bool looks_shared = advertised->renamed || must_be_replicas(reading, advertised);
        pool->sharing = looks_shared && facts->sharing == SHARING_NONE ? SHARING_TIME_SLICING : facts->sharing;
        pool->replicas = MAX(facts->replicas, 1);
        advertised->devices = howmany(advertised->capacity, pool->replicas);
        if (pool->sharing != SHARING_NONE && pool->replicas == 1)
            guess_replicas(reading, pool, advertised);
        pool->several_replicas = pool->sharing == SHARING_NONE || allows_several_replicas(reading, advertised);
        reading->over_limit |= advertised->devices > MAX_DEVICES;
    }
}

/* Whether the unit has no pool yet, and has this one's profile. */
static bool could_join(const struct node_reading *reading, const struct unit *unit, size_t pool)
{
    return unit->pool == POOL_NONE && strcmp(unit->profile, facts_of(reading, pool)->profile.text) == 0;
}

/* Puts up to `most` such units into the pool, from bad cards or from the others. Gives how many. */
static int assign_units(struct node_reading *reading, size_t pool, int most, bool bad)
{
    struct inventory *inventory = reading->inventory;
    int assigned = 0;
    for (size_t i = 0; i < inventory->unit_count && assigned < most; i++) {
        struct unit *unit = &inventory->units[i];
        if (could_join(reading, unit, pool) && is_on_bad_card(inventory, unit) == bad) {
            unit->pool = pool;
            assigned++;
        }
    }
    return assigned;
}

static void add_unknown_units(struct node_reading *reading, size_t pool, int count)
{
    struct inventory *inventory = reading->inventory;
    const struct mig_name *name = &facts_of(reading, pool)->profile;
    size_t first = inventory->unit_count;
    if (name->text[0]) {
        struct slice_batch slices = {.profile = mig_profile_of("", name), .count = count};
        hardware_spread_slices(reading, &(struct card_batch){.model = "", .mig = true, .estimated = true}, &slices, 1);
    } else {
        hardware_add_whole_cards(reading, &(struct card_batch){.model = "", .count = count, .estimated = true});
    }
    for (size_t i = first; i < inventory->unit_count; i++)
        inventory->units[i].pool = pool;
}

static void warn_of_mismatch(struct node_reading *reading, size_t pool, int known, const char *consequence)
{
    inventory_warn(reading->inventory, "The device plugin has %d devices behind %s, but %s %d. %s",
                   reading->advertised[pool].devices, reading->inventory->pools[pool].resource,
                   reading->annotated ? "the " INVENTORY_ANNOTATION " annotation has" : "the labels describe", known,
                   consequence);
}

/* Closes a pool from which the kubelet could give a pod a bad card. When a shared card fails, the plugin withdraws only
 * one of its seats, and the kubelet may still pick any of the others. */
static void judge_health(struct node_reading *reading, size_t position, int bad_units)
{
    struct inventory *inventory = reading->inventory;
    struct pool_spec *pool = &inventory->pools[position];
    const struct advertised *advertised = &reading->advertised[position];
    int lost = advertised->capacity - pool->allocatable;
    bool offers_bad = lost < bad_units * pool->replicas && bad_units > 0 && pool->allocatable > 0;
    if (offers_bad && pool->replicas == 1) {
        pool->bad_seats = bad_units;
        inventory_warn(
            inventory,
            "%s takes no pods while an unhealthy card is free: the device plugin still offers a card that has failed. "
            "Repair or remove the card, and restart the plugin.",
            pool->resource);
    } else if (offers_bad) {
        pool->closed = pool->closed ? pool->closed : REFUSAL_UNHEALTHY;
        inventory_warn(inventory,
                       "%s takes no pods: the device plugin still offers a card that " INVENTORY_ANNOTATION
                       " says is unhealthy. Repair or remove the card, and restart the plugin.",
                       pool->resource);
    } else if (lost > 0 && pool->replicas > 1 && pool->closed == REFUSAL_NONE) {
        pool->closed = REFUSAL_UNHEALTHY;
        inventory_warn(inventory,
                       "%s takes no pods: only %d of %d replicas are healthy, and the kubelet may pick another replica "
                       "of the bad card. Repair or remove the card, and restart the device plugin.",
                       pool->resource, pool->allocatable, advertised->capacity);
    } else if (lost > 0 && pool->closed == REFUSAL_NONE) {
        inventory_warn(inventory, "Only %d of the %d devices behind %s are healthy.", pool->allocatable,
                       advertised->capacity, pool->resource);
    }
}

static void fill_pool(struct node_reading *reading, size_t pool)
{
    int devices = reading->advertised[pool].devices;
    int good = assign_units(reading, pool, devices, false);
    int bad = assign_units(reading, pool, devices - good, true);
    if (good + bad < devices) {
        warn_of_mismatch(reading, pool, good + bad, "The model and memory of the rest are unknown.");
        add_unknown_units(reading, pool, devices - good - bad);
        reading->advertised[pool].has_unknown_devices = true;
    }
    judge_health(reading, pool, bad);
}

/* Nothing says which of the known devices the plugin lacks. Labelled ones are all alike, so any can be left out;
 * inventoried ones may differ, so all stay in the pool, and its allocatable is the limit. */
static void account_for_surplus(struct node_reading *reading, size_t pool)
{
    struct inventory *inventory = reading->inventory;
    int surplus = 0;
    for (size_t i = 0; i < inventory->unit_count; i++)
        surplus += could_join(reading, &inventory->units[i], pool) && !is_on_bad_card(inventory, &inventory->units[i]);
    if (surplus == 0)
        return;
    warn_of_mismatch(reading, pool, reading->advertised[pool].devices + surplus, "Check the node for missing GPUs.");
    if (reading->annotated)
        assign_units(reading, pool, surplus, false);
}

static void warn_of_unoffered_units(struct inventory *inventory)
{
    int count = 0;
    for (size_t i = 0; i < inventory->unit_count; i++)
        count += inventory->units[i].pool == POOL_NONE && !is_on_bad_card(inventory, &inventory->units[i]);
    if (count > 0)
        inventory_warn(inventory,
                       "The device plugin has no resource for %d of the devices in " INVENTORY_ANNOTATION ".", count);
}

/* The plugin does not say which device is bad, so its word counts only when none is. */
static void trust_plugin_health(struct node_reading *reading)
{
    struct inventory *inventory = reading->inventory;
    for (size_t i = 0; i < reading->pool_count; i++)
        if (inventory->pools[i].allocatable < reading->advertised[i].capacity)
            return;
    for (size_t i = 0; i < inventory->unit_count; i++) {
        struct card *card = &inventory->cards[inventory->units[i].card];
        if (inventory->units[i].pool >= 0 && card->health == HEALTH_UNKNOWN)
            card->health = HEALTH_GOOD;
    }
}

static void refuse_oversized_node(struct node_reading *reading)
{
    struct inventory *inventory = reading->inventory;
    inventory_warn(inventory,
                   "The device plugin's GPUs take no pods: a node may have at most %d cards, %d devices and %d GPU "
                   "resources. If these are replicas, run GPU Feature Discovery so that the labels say so.",
                   MAX_CARDS, MAX_DEVICES, MAX_POOLS);
    hardware_clear(inventory);
    for (size_t pool = 0; pool < inventory->pool_count; pool++) {
        inventory->pools[pool].closed = REFUSAL_BAD_INVENTORY;
        add_unknown_units(reading, pool, 1);
    }
}

void pools_fill(struct node_reading *reading)
{
    struct inventory *inventory = reading->inventory;
    if (reading->annotated && inventory->pool_count == 0)
        return;
    /* A resource that was just renamed lingers with nothing allocatable; the devices belong to its successor. */
    for (int served = 1; served >= 0; served--)
        for (size_t pool = 0; pool < inventory->pool_count && !reading->over_limit; pool++)
            if ((inventory->pools[pool].allocatable > 0) == served)
                fill_pool(reading, pool);
    if (reading->over_limit) {
        refuse_oversized_node(reading);
        return;
    }
    for (size_t pool = 0; pool < inventory->pool_count; pool++)
        account_for_surplus(reading, pool);
    if (reading->annotated)
        warn_of_unoffered_units(inventory);
    trust_plugin_health(reading);
}
