#include "scoring/pack/value.h"

#include "scoring/pack/tuning.h"

struct room room_of(const struct tariff *tariff, const struct node *node)
{
    struct room room = {.cores = node->free_cpu_milli * 1e-3F, .gib = node->free_memory_bytes * 0x1p-30F};
    for (size_t i = 0; i < node->device_count; i++)
        room_add_device(&room, tariff, &node->devices[i], 1);
    for (size_t i = 0; i < node->pool_count; i++)
        room_add_seats(&room, tariff, &node->pools[i], pool_free(node, &node->pools[i]));
    return room;
}

float room_value(const struct tariff *tariff, uint8_t kind, const struct room *room)
{
    if (room->cards < 1e-4F)
        return 0;
    const struct feed *feed = &tariff->kinds[kind].feed;
    float fed = feed->unknown_weight * room->cards, premium = 0;
    for (int class = 0; class < FEED_CLASSES; class ++) {
        float feeds = room_feeds(feed, class, room);
        fed += feed->weight[class] * MIN(room->cards, feeds) * (feeds < feed->pod_cards[class] ? STARVED_PART : 1);
        premium += tariff->prices[kind].premium[class] * room_blocks(feed, class, room);
    }
    return (fed + premium) * room->priced / room->cards + CONSOLIDATION * room->cards * room->cards;
}
