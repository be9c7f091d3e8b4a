#include "scoring/policy/pack/prices.h"

#include <math.h>
#include <stdlib.h>

#include "scoring/fit/fit.h"
#include "scoring/policy/pack/tuning.h"

/* Memory counts against one card size for all kinds, so that a large card is worth more than a small one. */
static float usual_card_mib(const struct catalog *catalog)
{
    float sum = 0, count = 0;
    for (size_t i = 1; i <= catalog->last_kind; i++) {
        const struct device *device = &catalog->kinds[i].device;
        sum += device->memory_mib;
        count += (float)device->compute / FULL_COMPUTE;
    }
    return count > 0 ? sum / count : 1;
}

/* What a shape requests of each of gpupack's own devices, wherever it lands. */
static float requested_cards(const struct shape *shape, float card_mib)
{
    struct amount each = shape->request.containers[0].each;
    return MAX(each.memory_mib / card_mib, (float)each.compute / FULL_COMPUTE);
}

float worth_of(const struct kind *kind, const struct uses *uses, const struct catalog *catalog)
{
    float card_mib = usual_card_mib(catalog), requested = 0, taken = 0;
    for (size_t i = 0; i < uses->count && !kind->pool.resource_key; i++) {
        const struct use *use = &uses->each[i];
        float devices = use->shape->weight * shape_devices(use->shape);
        requested += devices * requested_cards(use->shape, card_mib);
        taken += devices * use->size;
    }
    float mib = kind->pool.resource_key ? kind->pool.offered_mib : kind->device.memory_mib;
    return (taken > 0 ? requested / taken : 1) + SIZE_PREFERENCE * log2f(1 + mib / 1024);
}

/* The free room of one kind, and the pressure on it: a shape's part of the demand over the part of all room that can
 * serve it. A shape that is 10% of the demand and fits 5% of the room puts a pressure of 2 on that room. A block is
 * room for one multi-device pod. */
struct market {
    float supply[LEVELS];   /* at each level or above */
    float pressure[LEVELS]; /* from the shapes that need just that level */
    float blocks[FEED_CLASSES], block_pressure[FEED_CLASSES];
    float leftovers[LEVELS], cards_in_use;
    struct price quote;
};

struct economy {
    const struct prices *prices;
    const struct catalog *catalog;
    struct market *markets;
    float card_mib, free_cards, supply;
    float demand, oversize_demand; /* the second is too large for some device that is otherwise suitable */
};

static void add_supply(struct economy *economy, const struct node *node)
{
    const struct valuation *kinds = economy->prices->kinds;
    struct room room = room_of(economy->prices, node);
    if (node->cordoned)
        return;
    economy->free_cards += room.cards;
    for (size_t i = 0; i < node->device_count; i++) {
        const struct device *device = &node->devices[i];
        const struct valuation *kind = &kinds[device->kind];
        struct market *market = &economy->markets[device->kind];
        int level = device_level(kind, device);
        market->supply[level] += device_cards(kind, device) * kind->worth;
        market->leftovers[level] += level * (1.0F / FULL_COMPUTE);
        market->cards_in_use += device->state == DEVICE_USED;
    }
    for (size_t i = 0; i < node->pool_count; i++) {
        const struct pool *pool = &node->pools[i];
        economy->markets[pool->kind].supply[LEVEL_EMPTY] +=
            pool_free(node, pool) * seat_cards(pool) * kinds[pool->kind].worth;
    }
    if (room.whole > 0)
        room_count_blocks(&kinds[node_kind(economy->prices, node)].feed, &room,
                          economy->markets[node_kind(economy->prices, node)].blocks);
}

static void count_supply(struct economy *economy, const struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->node_count; i++)
        add_supply(economy, &cluster->nodes[i]);
    for (size_t i = 1; i <= cluster->catalog.last_kind; i++) {
        float *supply = economy->markets[i].supply;
        for (int level = LEVEL_EMPTY; level > 0; level--)
            supply[level - 1] += supply[level];
        economy->supply += supply[0];
    }
}

static int level_needed(const struct kind *kind, const struct valuation *valuation, struct amount amount)
{
    if (!kind_is_divisible(kind) || amount.compute == FULL_COMPUTE)
        return LEVEL_EMPTY;
    return MAX((int)(amount.memory_mib * valuation->levels_per_mib + FILL_SLACK), amount.compute);
}

static void add_demand(struct economy *economy, const struct shape *shape)
{
    struct {
        int kind, class, level;
    } serving[MAX_KINDS];
    size_t count = 0;
    int devices = shape_devices(shape);
    bool own = shape->request.container_count, oversize = false;
    float supply = 1, block_supply = 1, cards = own ? requested_cards(shape, economy->card_mib) : 1;
    for (size_t i = 1; i <= economy->catalog->last_kind; i++) {
        const struct kind *kind = &economy->catalog->kinds[i];
        const struct valuation *valuation = &economy->prices->kinds[i];
        struct amount amount = {0};
        oversize |=
            own && !kind->pool.resource_key && shape->request.containers[0].each.memory_mib > kind->device.memory_mib;
        if (!fit_kind(&shape->request, kind, &amount))
            continue;
        int class = devices > 1 ? feed_class_of(&valuation->feed, shape, kind_cards(kind)) : -1;
        serving[count].kind = i;
        serving[count].class = class;
        serving[count].level = level_needed(kind, valuation, amount);
        supply += economy->markets[i].supply[serving[count++].level];
        if (class >= 0)
            block_supply += economy->markets[i].blocks[class] * valuation->feed.pod_cards[class] * valuation->worth;
        if (!own)
            cards = MIN(cards, kind_cards(kind));
    }

    float demand = count ? shape->weight * devices * cards : 0, share = supply / (economy->supply + 1);
    economy->demand += demand;
    economy->oversize_demand += oversize ? demand : 0;
    for (size_t i = 0; i < count; i++) {
        struct market *market = &economy->markets[serving[i].kind];
        market->pressure[serving[i].level] += demand / share * MIN((1 - share) / FULLY_RESTRICTED, 1);
        if (serving[i].class >= 0)
            market->block_pressure[serving[i].class] += demand * (economy->supply + 1) / block_supply;
    }
}

/* Works out the kind's quote, and returns how far it is from the price in force. */
static float quote(const struct economy *economy, size_t number, float care)
{
    const struct valuation *kind = &economy->prices->kinds[number];
    const struct price *old = &economy->prices->prices[number];
    struct market *market = &economy->markets[number];
    float pressure = 0, change = 0;
    for (int level = 0; level < LEVELS; level++) {
        pressure = MIN(pressure + market->pressure[level] / economy->demand, MOST_PRESSURE);
        market->quote.by_level[level] = kind->worth * (1 + (SCARCITY + care * CARE_SCARCITY) * pressure);
        change = fmaxf(change, fabsf(1 - old->by_level[level] / market->quote.by_level[level]));
    }
    for (int class = 0; class < FEED_CLASSES; class ++) {
        float expected = market->block_pressure[class] / economy->demand;
        float risk = MIN(expected + BLOCK_SAFETY * sqrtf(expected / (market->blocks[class] + 1)), 1);
        market->quote.premium[class] = BLOCK_PREMIUM * risk * risk * kind->feed.pod_cards[class];
        change =
            fmaxf(change, fabsf(market->quote.premium[class] - old->premium[class]) * kind->feed.pods_per_card[class]);
    }
    return change;
}

void prices_set(struct prices *prices, const struct cluster *cluster, const struct mix *mix, struct survey *survey)
{
    const struct catalog *catalog = &cluster->catalog;
    struct economy economy = {
        .prices = prices, .catalog = catalog, .card_mib = usual_card_mib(catalog), .demand = 1e-6F};
    economy.markets = new_array(catalog->last_kind + 1, sizeof *economy.markets);
    count_supply(&economy, cluster);
    for (size_t i = 0; i < mix->count; i++)
        add_demand(&economy, &mix->shapes[i]);

    float care = MIN(2 * MAX(survey->turnover, economy.oversize_demand / economy.demand), 1);
    float change = fabsf(care - prices->care);
    for (size_t i = 1; i <= catalog->last_kind; i++)
        change = fmaxf(change, quote(&economy, i, care));
    survey->free_cards = economy.free_cards;
    survey->changed = survey->force || change > PRICE_TOLERANCE;
    if (survey->changed) {
        prices->care = care;
        for (size_t i = 1; i <= catalog->last_kind; i++)
            prices->prices[i] = economy.markets[i].quote;
    }
    for (size_t i = 1; i <= catalog->last_kind; i++)
        for (int level = 0; level < LEVELS; level++)
            prices->kinds[i].leftovers[level] =
                economy.markets[i].leftovers[level] / (economy.markets[i].cards_in_use + SURPLUS_LEAST_CARDS);
    free(economy.markets);
}
