/* api/node/hardware.h: adds cards and units. Past a limit, each function sets over_limit and adds no more. */
#pragma once
#include "api/node/reading.h"

/* What cards that are known only in bulk have in common. */
struct card_batch {
    const char *model;
    int32_t memory_mib;
    int count;
    bool mig, estimated;
};

/* Adds one card of the batch, with no units, and gives it or NULL. */
struct card *hardware_add_card(struct node_reading *reading, const struct card_batch *batch);

/* Each adds a unit to the newest card, and gives it or NULL. A slice of no stated memory gets the profile's. */
struct unit *hardware_add_whole_unit(struct node_reading *reading);
struct unit *hardware_add_slice(struct node_reading *reading, const struct mig_profile *profile, int32_t memory_mib);

/* Adds the batch, with one unit for each card. */
void hardware_add_whole_cards(struct node_reading *reading, const struct card_batch *batch);

void hardware_clear(struct inventory *inventory);

struct slice_batch {
    struct mig_profile profile;
    int32_t memory_mib;
    int count;
};

/* spread.c: adds the cards, and more if they cannot hold the slices, and shares the slices among them in a legal
 * layout. If the cards are estimated, so are the slices. Uses up `slices`. */
void hardware_spread_slices(struct node_reading *reading, const struct card_batch *cards, struct slice_batch *slices,
                            size_t slice_batch_count);
