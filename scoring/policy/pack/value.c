#include "scoring/policy/pack/value.h"

#include "scoring/policy/pack/tuning.h"
#include "scoring/policy/pack/vector.h"

struct room room_of(const struct prices *prices, const struct node *node)
{
    struct room room = {.cores = node->free_cpu_milli * 1e-3F, .gib = node->free_memory_bytes * 0x1p-30F};
    for (size_t i = 0; i < node->device_count; i++)
        room_add_device(&room, prices, &node->devices[i], 1);
    for (size_t i = 0; i < node->pool_count; i++)
        if (!node_lends_from(node, &node->pools[i]))
            room_add_seats(&room, prices, &node->pools[i], pool_free(node, &node->pools[i]));
    return room;
}

/* For one vector of classes: the cards that the room's CPU and memory could feed if all went to one class, and how
 * many of its pods the empty cards could take if it is a class of multi-device pods. */
static inline __attribute__((always_inline)) void room_serves(const struct feed *feed, int first,
                                                              const struct room *room, lanes *feeds, lanes *blocks)
{
    lanes by_cores = room->cores * LANES_AT(&feed->cards_per_core[first]);
    lanes by_gib = room->gib * LANES_AT(&feed->cards_per_gib[first]);
    *feeds = LANES_MIN(by_cores, by_gib);
    lanes by_whole = room->whole * LANES_AT(&feed->pods_per_whole[first]);
    lanes by_host = *feeds * LANES_AT(&feed->pods_per_card[first]);
    *blocks = LANES_FLOOR(LANES_MIN(by_whole, by_host));
}

VECTORISED void room_count_blocks(const struct feed *feed, const struct room *room, float *counts)
{
    for (int first = 0; first < FEED_CLASSES; first += LANES) {
        lanes feeds, blocks;
        room_serves(feed, first, room, &feeds, &blocks);
        LANES_AT(&counts[first]) += blocks;
    }
}

VECTORISED float room_value(const struct prices *prices, uint8_t kind, const struct room *room)
{
    if (room->cards < 1e-4F)
        return 0;
    const struct feed *feed = &prices->kinds[kind].feed;
    lanes sum = {0}, cards = sum + room->cards;
    for (int first = 0; first < FEED_CLASSES; first += LANES) {
        lanes feeds, blocks;
        room_serves(feed, first, room, &feeds, &blocks);
        lanes fed = LANES_MIN(cards, feeds) * LANES_AT(&feed->weight[first]);
        sum += LANES_PICK(feeds < LANES_AT(&feed->pod_cards[first]), fed * STARVED_PART, fed) +
               blocks * LANES_AT(&prices->prices[kind].premium[first]);
    }
    return (LANES_SUM(sum) / room->cards + feed->unknown_weight) * room->priced +
           CONSOLIDATION * room->cards * room->cards;
}
