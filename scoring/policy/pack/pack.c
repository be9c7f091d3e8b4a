#include "scoring/policy/pack/pack.h"

#include <stdlib.h>

#include "scoring/fit/fit.h"
#include "scoring/policy/pack/prices.h"
#include "scoring/policy/pack/tuning.h"

enum {
    LEAST_PODS_BETWEEN_SURVEYS = 16,
    SHAPES_PER_UPDATE = 256, /* solving is spread over several pods once the mix is this varied */
    PARTS_FOR_GPUS_COST = 100,
};

struct pack {
    struct policy policy;
    struct mix mix;
    float departing;     /* the recent share of departures among arrivals and departures */
    size_t learnt_kinds; /* below the catalog's last while they are being learnt again */
    size_t pods_to_survey;
    float learnt_impatience;
    bool experienced;
    struct prices prices;
};

static const struct prices *prices_of(const struct query *query)
{
    return &((const struct pack *)query->policy)->prices;
}

static inline bool leaves_it_to_best_fit(const struct query *query)
{
    return !((const struct pack *)query->policy)->experienced && !query->request->seat_request_count;
}

/* Prefers the tightest card, which lets the others drain. While prices->care is 0, it only breaks ties. */
static inline float tightness_cost(const struct prices *prices, const struct device *after)
{
    float left = device_level(&prices->kinds[after->kind], after) * (1.0F / FULL_COMPUTE);
    return left * (1e-4F + prices->care * CARE_TIGHTNESS * prices->prices[after->kind].by_level[LEVEL_EMPTY]);
}

static float device_cost(const struct query *query, const struct node *node, const struct device *device,
                         struct amount amount)
{
    if (leaves_it_to_best_fit(query))
        return policy_best_fit.device_cost(query, node, device, amount);
    const struct prices *prices = prices_of(query);
    struct device after = device_after(*device, amount);
    return device_value(prices, device) - device_value(prices, &after) + tightness_cost(prices, &after);
}

/* The digest of a node. */
struct worth {
    struct room room;
    float value;
};
_Static_assert(sizeof(struct worth) == sizeof(struct digest), "a digest holds a node's worth");

static void digest_node(const struct policy *policy, const struct node *node, struct digest *out)
{
    const struct prices *prices = &((const struct pack *)policy)->prices;
    struct worth worth = {.room = room_of(prices, node)};
    worth.value = room_value(prices, node_kind(prices, node), &worth.room);
    memcpy(out, &worth, sizeof worth);
}

static float node_cost(const struct query *query, const struct node *node, const struct digest *digest,
                       const struct placement *placement)
{
    if (leaves_it_to_best_fit(query))
        return policy_best_fit.node_cost(query, node, digest, placement);
    const struct prices *prices = prices_of(query);
    const struct request *request = query->request;
    struct worth before;
    memcpy(&before, digest, sizeof before);
    struct room after = before.room;
    after.cores -= request->cpu_milli * 1e-3F;
    after.gib -= request->memory_bytes * 0x1p-30F;
    float cost = prices->care * CARE_PULL * before.room.priced;
    for (size_t i = 0; i < placement->share_count; i++) {
        const struct device *device = &node->devices[placement->shares[i].device];
        struct device left = device_after(*device, placement->shares[i].amount);
        room_add_device(&after, prices, device, -1);
        room_add_device(&after, prices, &left, 1);
        cost += tightness_cost(prices, &left);
    }
    for (size_t i = 0; i < request->seat_request_count; i++) {
        const struct seat_request *seat_request = &request->seat_requests[i];
        const struct pool *pool = node_pool(node, seat_request->resource_key);
        for (int at = 0, seats = seat_request->seats; node_lends_from(node, pool) && at < node->device_count && seats;
             at++) {
            if (!node->devices[at].loan && node->devices[at].state == DEVICE_EMPTY) {
                room_add_device(&after, prices, &node->devices[at], -1);
                seats--;
            }
        }
        if (!node_lends_from(node, pool))
            room_add_seats(&after, prices, pool, -seat_request->seats);
        /* A container that asks for several GPUs can seldom use several parts of one, so those come last. */
        if (seat_request->most_in_one_container > 1 && seat_cards(pool) < 1)
            cost += PARTS_FOR_GPUS_COST;
    }
    return cost + before.value - room_value(prices, node_kind(prices, node), &after);
}

static void observe(struct policy *policy, const struct request *request)
{
    struct pack *pack = (struct pack *)policy;
    mix_add(&pack->mix, request);
    if (request_wants_gpu(request))
        pack->departing -= pack->departing / TURNOVER_EVENTS;
}

static void depart(struct policy *policy)
{
    struct pack *pack = (struct pack *)policy;
    pack->departing += (1 - pack->departing) / TURNOVER_EVENTS;
}

/* Returns a measure of the work that it took. */
static size_t learn_kind(struct pack *pack, const struct catalog *catalog, size_t number)
{
    const struct kind *kind = &catalog->kinds[number];
    struct valuation *valuation = &pack->prices.kinds[number];
    struct uses uses = uses_of(kind, &pack->mix);
    size_t sizes = kind_is_divisible(kind) ? fill_solve(&valuation->fill, &kind->device, &uses, valuation->leftovers,
                                                        pack->learnt_impatience)
                                           : 0;
    feed_solve(&valuation->feed, &uses, kind_cards(kind));
    valuation->worth = worth_of(kind, &uses, catalog);
    valuation->levels_per_mib = (float)FULL_COMPUTE / MAX(kind->device.memory_mib, 1);
    free(uses.each);
    return sizes + uses.count / 8;
}

/* Sets the prices from the room that is free now, and when to do so again. Returns the free cards. */
static float survey(struct pack *pack, const struct cluster *cluster, bool force)
{
    struct survey survey = {.turnover = 2 * pack->departing, .force = force};
    prices_set(&pack->prices, cluster, &pack->mix, &survey);
    bool steady = pack->departing > 0.4F; /* free room then changes slowly */
    pack->pods_to_survey =
        MIN(pack->mix.total / (steady ? 2 : 8), MAX(survey.free_cards / (steady ? 4 : 16), LEAST_PODS_BETWEEN_SURVEYS));
    pack->policy.epoch += survey.changed;
    return survey.free_cards;
}

static void begin_learning_if_outdated(struct pack *pack, float free_cards)
{
    struct mix *mix = &pack->mix;
    mix_fade(mix, WINDOW_PODS);
    /* A small or nearly full cluster sees few more pods before it is full. */
    float impatience = IMPATIENCE + HORIZON_CARDS / (free_cards + 10);
    if (mix->total > 1.5F * mix->priced_total || mix_drift(mix) > DRIFT_TO_RELEARN ||
        impatience > 2 * pack->learnt_impatience || 2 * impatience < pack->learnt_impatience) {
        mix_mark_priced(mix);
        pack->learnt_impatience = impatience;
        pack->learnt_kinds = 0;
    }
}

static void update(struct policy *policy, const struct cluster *cluster)
{
    struct pack *pack = (struct pack *)policy;
    const struct catalog *catalog = &cluster->catalog;
    if (!pack->experienced && pack->mix.total >= LEAST_PODS) {
        pack->experienced = true;
        policy->epoch++;
    }
    if (pack->learnt_kinds == catalog->last_kind || pack->learnt_impatience == 0) {
        if (pack->pods_to_survey-- > 0)
            return;
        begin_learning_if_outdated(pack, survey(pack, cluster, false));
    }
    if (pack->learnt_kinds == catalog->last_kind)
        return;
    for (size_t work = 0; pack->learnt_kinds < catalog->last_kind && work < SHAPES_PER_UPDATE;)
        work += learn_kind(pack, catalog, ++pack->learnt_kinds);
    survey(pack, cluster, true);
}

static void destroy(struct policy *policy)
{
    struct pack *pack = (struct pack *)policy;
    mix_free(&pack->mix);
    for (size_t i = 0; i < MAX_KINDS; i++)
        fill_free(&pack->prices.kinds[i].fill);
}

struct policy *pack_create(void)
{
    struct pack *pack = NEW(struct pack);
    pack->policy = (struct policy){
        .name = "pack",
        .device_cost = device_cost,
        .node_cost = node_cost,
        .digest = digest_node,
        .observe = observe,
        .depart = depart,
        .update = update,
        .destroy = destroy,
    };
    for (size_t i = 0; i < MAX_KINDS; i++) {
        pack->prices.kinds[i].worth = 1;
        feed_solve(&pack->prices.kinds[i].feed, &(struct uses){0}, 1);
        for (int level = 0; level < LEVELS; level++)
            pack->prices.prices[i].by_level[level] = 1;
    }
    return &pack->policy;
}
