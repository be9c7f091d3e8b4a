#include "api/node/hardware.h"

#include <stdlib.h>

static int32_t next_card_index(const struct inventory *inventory)
{
    int32_t next = 0;
    for (size_t i = 0; i < inventory->card_count; i++)
        next = MAX(next, inventory->cards[i].index + 1);
    return next;
}

/* A card that only the plugin knows of is added after the links were read, and has none. */
static void widen_links(struct inventory *inventory)
{
    size_t count = inventory->card_count;
    uint16_t *links = new_array((count + 1) * (count + 1), sizeof *links);
    for (size_t row = 0; row < count; row++)
        memcpy(links + row * (count + 1), inventory->links + row * count, count * sizeof *links);
    free(inventory->links);
    inventory->links = links;
}

struct card *hardware_add_card(struct node_reading *reading, const struct card_batch *batch)
{
    struct inventory *inventory = reading->inventory;
    if (inventory->card_count == MAX_CARDS) {
        reading->over_limit = true;
        return NULL;
    }
    if (inventory->links)
        widen_links(inventory);
    int32_t index = next_card_index(inventory);
    struct card *card = APPEND(inventory->cards, inventory->card_count);
    card->index = index;
    card->memory_mib = batch->memory_mib;
    card->mig = batch->mig;
    card->estimated = batch->estimated;
    memcpy(card->model, batch->model, strnlen(batch->model, MODEL_SIZE - 1));
    return card;
}

static struct unit *add_unit(struct node_reading *reading)
{
    struct inventory *inventory = reading->inventory;
    if (inventory->unit_count == MAX_DEVICES) {
        reading->over_limit = true;
        return NULL;
    }
    struct unit *unit = APPEND(inventory->units, inventory->unit_count);
    unit->card = inventory->card_count - 1;
    unit->pool = POOL_NONE;
    unit->start = MIG_ANY_START;
    unit->estimated = inventory->cards[unit->card].estimated;
    return unit;
}

struct unit *hardware_add_whole_unit(struct node_reading *reading)
{
    struct unit *unit = add_unit(reading);
    if (!unit)
        return NULL;
    const struct card *card = &reading->inventory->cards[unit->card];
    /* A plugin can hand out a card that has MIG on, but its memory is then out of the container's reach. */
    unit->memory_mib = card->mig ? 0 : card->memory_mib - card->reserved_mib;
    unit->compute = FULL_COMPUTE;
    memcpy(unit->uuid, card->uuid, UUID_SIZE);
    return unit;
}

struct unit *hardware_add_slice(struct node_reading *reading, const struct mig_profile *profile, int32_t memory_mib)
{
    struct unit *unit = add_unit(reading);
    if (!unit)
        return NULL;
    const struct mig_name *name = &profile->name;
    /* The devices of a subdivided instance share its memory, so each is counted with its part. */
    unit->memory_mib = (memory_mib ? memory_mib : profile->memory_mib) * name->compute_slices / name->instance_slices;
    unit->compute = FULL_COMPUTE * name->compute_slices / profile->card_slices;
    unit->estimated |= !memory_mib || name->compute_slices < name->instance_slices;
    memcpy(unit->profile, name->text, PROFILE_SIZE);
    return unit;
}

void hardware_add_whole_cards(struct node_reading *reading, const struct card_batch *batch)
{
    for (int i = 0; i < batch->count && hardware_add_card(reading, batch); i++)
        hardware_add_whole_unit(reading);
}

void hardware_clear(struct inventory *inventory)
{
    free(inventory->cards);
    free(inventory->units);
    free(inventory->links);
    inventory->links = NULL;
    inventory->cards = NULL;
    inventory->units = NULL;
    inventory->card_count = inventory->unit_count = 0;
}
