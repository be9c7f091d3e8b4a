/* scoring/policy/pack/uses.h: the workload as one kind of device sees it. */
#pragma once
#include "scoring/model/node.h"
#include "scoring/policy/pack/mix.h"

/* A device's level is the percentage of it that is free, or LEVEL_EMPTY. */
enum {
    LEVEL_EMPTY = 101,
    LEVELS
};

/* A shape that the kind can serve. */
struct use {
    const struct shape *shape;
    struct amount amount; /* of one of gpupack's own devices */
    float size;           /* what it takes of each device, in cards of this kind */
};

struct uses {
    struct use *each; /* the caller frees it */
    size_t count;
    float memory_part; /* how far a card's worth lies in its memory, not its compute */
    float trust;       /* from 0 to 1: how far the pods seen so far speak for those to come */
};

struct uses uses_of(const struct kind *kind, const struct mix *mix);

static inline float seat_cards(const struct pool *pool)
{
    return (float)pool->compute / (FULL_COMPUTE * pool->replicas);
}

/* One seat, slice or card. */
static inline float kind_cards(const struct kind *kind)
{
    return kind->pool.resource_key ? seat_cards(&kind->pool) : (float)kind->device.compute / FULL_COMPUTE;
}

static inline bool kind_is_divisible(const struct kind *kind)
{
    return !kind->pool.resource_key && !kind->device.slice;
}
