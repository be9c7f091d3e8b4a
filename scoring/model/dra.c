#include "scoring/model/dra.h"

#include <stdlib.h>

#include "scoring/model/mig.h"

void dra_facts_free(struct dra_facts *facts)
{
    free(facts->devices);
    free(facts->uses);
    *facts = (struct dra_facts){0};
}

static bool is_claimed(const struct dra_facts *facts, uint64_t device_key)
{
    for (size_t i = 0; i < facts->use_count; i++)
        if (facts->uses[i].device_key == device_key)
            return true;
    return false;
}

struct layout {
    struct inventory *inventory;
    const struct inventory *node;
    const struct dra_facts *facts;
    uint64_t unit_keys[MAX_DEVICES];
};

static bool add_card(struct layout *layout, const struct dra_device *device)
{
    struct inventory *inventory = layout->inventory;
    if (inventory->card_count == MAX_CARDS || inventory->unit_count == MAX_DEVICES)
        return false;
    struct card *card = APPEND(inventory->cards, inventory->card_count);
    memcpy(card->uuid, device->card_uuid, UUID_SIZE);
    memcpy(card->model, device->model, MODEL_SIZE);
    card->memory_mib = *device->profile ? 0 : device->memory_mib;
    card->estimated = !*card->uuid;
    /* The agent knows more, such as its health. */
    for (size_t i = 0; *card->uuid && i < layout->node->card_count; i++)
        if (strcmp(layout->node->cards[i].uuid, card->uuid) == 0)
            memcpy(card, &layout->node->cards[i], sizeof *card);
    card->index = inventory->card_count - 1;
    card->mig = false;
    return true;
}

static void add_unit(struct layout *layout, const struct dra_device *device)
{
    struct inventory *inventory = layout->inventory;
    if (inventory->unit_count == MAX_DEVICES)
        return;
    layout->unit_keys[inventory->unit_count] = device->key;
    struct unit *unit = APPEND(inventory->units, inventory->unit_count);
    unit->card = inventory->card_count - 1;
    struct card *card = &inventory->cards[unit->card];
    card->mig |= *device->profile;
    unit->memory_mib = *device->profile ? device->memory_mib : card->memory_mib - card->reserved_mib;
    unit->compute = device->compute;
    unit->start = MIG_ANY_START;
    memcpy(unit->uuid, device->uuid, UUID_SIZE);
    memcpy(unit->profile, device->profile, PROFILE_SIZE);
}

static bool share_a_card(const struct dra_device *a, const struct dra_device *b)
{
    return a == b || (*a->card_uuid && strcmp(a->card_uuid, b->card_uuid) == 0);
}

/* The driver can list one card several ways: whole, for passthrough, and as each slice that it could make on demand.
 * The slices that exist or are claimed stand for it, or else the way that is claimed. */
static void add_card_of(struct layout *layout, const struct dra_device *first, const struct dra_device *end)
{
    const struct dra_device *whole = first;
    for (const struct dra_device *each = first; each < end; each++)
        if (share_a_card(first, each) && !*each->profile && (*whole->profile || is_claimed(layout->facts, each->key)))
            whole = each;
    if (!add_card(layout, whole))
        return;
    size_t before = layout->inventory->unit_count;
    for (const struct dra_device *each = first; each < end; each++)
        if (share_a_card(first, each) && *each->profile && (*each->uuid || is_claimed(layout->facts, each->key)))
            add_unit(layout, each);
    if (layout->inventory->unit_count == before)
        add_unit(layout, whole);
}

static void add_use(struct layout *layout, const struct dra_use *use)
{
    struct inventory *inventory = layout->inventory;
    size_t unit = 0;
    while (unit < inventory->unit_count && layout->unit_keys[unit] != use->device_key)
        unit++;
    /* Slices vanish while the driver restarts, and claims stay. */
    const struct dra_device unlisted = {use->device_key, .compute = FULL_COMPUTE};
    if (unit == inventory->unit_count && add_card(layout, &unlisted))
        add_unit(layout, &unlisted);
    if (unit < inventory->unit_count && use->pod_key && !inventory_gives(inventory, unit, use->pod_key))
        *APPEND(inventory->holdings, inventory->holding_count) = (struct holding){use->pod_key, unit, 1};
}

struct inventory *dra_inventory(const struct inventory *node, const struct dra_facts *facts)
{
    struct layout layout = {inventory_copy_host(node), node, facts, {0}};
    struct inventory *inventory = layout.inventory;
    for (size_t i = 0; i < facts->device_count && inventory->card_count < MAX_CARDS; i++) {
        size_t first = 0;
        while (!share_a_card(&facts->devices[first], &facts->devices[i]))
            first++;
        if (first == i)
            add_card_of(&layout, &facts->devices[i], facts->devices + facts->device_count);
    }
    for (size_t i = 0; i < facts->use_count; i++)
        add_use(&layout, &facts->uses[i]);

    struct pool_spec *pool = APPEND(inventory->pools, inventory->pool_count);
    memcpy(pool->resource, DRA_DRIVER, sizeof DRA_DRIVER);
    pool->allocatable = inventory->unit_count;
    pool->replicas = 1;
    inventory->own_closed = pool->closed = REFUSAL_DRA;
    bool has_plugin = false;
    for (size_t i = 0; i < node->pool_count; i++)
        has_plugin |= node->pools[i].allocatable > 0;
    if (!inventory->unit_count)
        inventory_warn(inventory, "NVIDIA's DRA driver has withdrawn the GPUs. In case it is only restarting, gpupack "
                                  "hands out none for ten minutes.");
    else if (has_plugin)
        inventory_warn(inventory,
                       "A device plugin and NVIDIA's DRA driver both serve the GPUs, and can give one card to "
                       "two pods. gpupack hands out none. Turn one of them off.");
    else if (node->own_closed == REFUSAL_NONE)
        inventory_warn(inventory,
                       "The node is labelled gpupack.io/managed, but NVIDIA's DRA driver serves its GPUs, so "
                       "gpupack hands out none. Remove the label, or turn the driver off there.");
    return inventory;
}
