/* scoring/policy/pack/value.h: what the room on a node is worth, in cards of average size. */
#pragma once
#include "scoring/policy/pack/feed.h"
#include "scoring/policy/pack/fill.h"

/* What has been learnt about one kind of device. */
struct valuation {
    float levels_per_mib;
    float worth;             /* of a card's room of this kind, were it not scarce */
    float leftovers[LEVELS]; /* room on partly used cards, by level, as a share of the cards in use */
    struct fill fill;
    struct feed feed;
};

/* What its room costs now. */
struct price {
    float by_level[LEVELS];      /* for each card's room */
    float premium[FEED_CLASSES]; /* for room that one more multi-device pod of that class could take */
};

struct prices {
    float care; /* from 0 to 1: how much it matters to keep cards and nodes empty, rather than to fill each well */
    struct valuation kinds[MAX_KINDS];
    struct price prices[MAX_KINDS];
};

/* The free room on a node. */
struct room {
    float cards;  /* that later pods can be expected to fill */
    float priced; /* the same, each at its price */
    float whole;  /* cards that are all free */
    float cores, gib;
};

static inline float device_cards(const struct valuation *kind, const struct device *device)
{
    if (device->state == DEVICE_EMPTY || !device->free_compute)
        return device->free_compute * (1.0F / FULL_COMPUTE);
    return kind->fill.values ? fill_value(&kind->fill, device) : (float)device->free_mib / device->memory_mib;
}

static inline int device_level(const struct valuation *kind, const struct device *device)
{
    return device->state != DEVICE_EMPTY
               ? MIN((int)(device->free_mib * kind->levels_per_mib + FILL_SLACK), device->free_compute)
               : LEVEL_EMPTY;
}

static inline float device_value(const struct prices *prices, const struct device *device)
{
    const struct valuation *kind = &prices->kinds[device->kind];
    return device_cards(kind, device) * prices->prices[device->kind].by_level[device_level(kind, device)];
}

/* A sign of -1 takes the device out again. */
static inline void room_add_device(struct room *room, const struct prices *prices, const struct device *device,
                                   float sign)
{
    float cards = sign * device_cards(&prices->kinds[device->kind], device);
    room->cards += cards;
    room->priced += sign * device_value(prices, device);
    room->whole += device->state != DEVICE_EMPTY || device->slice ? 0 : cards;
}

static inline void room_add_seats(struct room *room, const struct prices *prices, const struct pool *pool, int seats)
{
    float cards = seats * seat_cards(pool);
    room->cards += cards;
    room->priced += cards * prices->prices[pool->kind].by_level[LEVEL_EMPTY];
    room->whole += pool->replicas == 1 ? cards : 0;
}

struct room room_of(const struct prices *prices, const struct node *node);

/* The kind whose view of the workload stands for the whole node. */
static inline uint8_t node_kind(const struct prices *prices, const struct node *node)
{
    uint8_t own = node->device_count ? node->devices[0].kind : KIND_OTHER;
    if (!node->pool_count)
        return own;
    uint8_t plugin = node->pools[node->lending_pool].kind;
    return node->lends && prices->kinds[own].feed.unknown_weight < prices->kinds[plugin].feed.unknown_weight ? own
                                                                                                             : plugin;
}

/* Adds, for each class of multi-device pods, how many the room could take. */
void room_count_blocks(const struct feed *feed, const struct room *room, float *counts);
float room_value(const struct prices *prices, uint8_t kind, const struct room *room);
