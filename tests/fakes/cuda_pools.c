/* The fake driver's pools. One grows in steps, and shrinks to its threshold when the program synchronises. Until then,
 * what a stream has freed is pending, and only that stream can use it again. */
#include "tests/fakes/cuda_parts.h"

#include <unistd.h>

#define STEP (32 * MIB)
#define MOST_POOLS 256
#define RELEASE_THRESHOLD 4

struct cu_pool {
    bool exists, destroyed;
    int device;
    uint64_t reserved, used, pending, threshold;
    const struct cu_stream *pending_in;
};

/* The first are each device's default pool, and then the host's. */
static struct cu_pool pools[MOST_POOLS], *current[MOST_DEVICES];

static unsigned delay_us;

__attribute__((constructor)) static void read_delay(void)
{
    delay_us = strtoul(getenv("FAKE_CUDA_DELAY_US") ?: "0", NULL, 10);
}

static struct cu_pool *default_pool(int device)
{
    struct cu_pool *pool = &pools[device == ON_HOST ? MOST_DEVICES : device];
    pool->exists = true;
    pool->device = device;
    return pool;
}

static void trim(struct cu_pool *pool, uint64_t kept)
{
    uint64_t needed = pool->used + pool->pending;
    if (kept >= pool->reserved)
        return;
    kept = ROUND_UP(kept > needed ? kept : needed, STEP);
    if (kept < pool->reserved) {
        device_count(pool->device, kept - pool->reserved);
        pool->reserved = kept;
    }
}

static void end_if_empty(struct cu_pool *pool)
{
    if (pool->destroyed && !pool->used) {
        device_count(pool->device, -pool->reserved);
        *pool = (struct cu_pool){0};
    }
}

void pools_synchronise(void)
{
    for (struct cu_pool *pool = pools; pool < pools + MOST_POOLS; pool++) {
        pool->pending = 0;
        if (pool->exists && !pool->destroyed)
            trim(pool, pool->threshold);
    }
}

void pool_give_back(struct region *region, struct cu_stream *stream, bool at_once)
{
    struct cu_pool *pool = region->pool;
    pool->used -= region->length;
    if (!at_once) {
        pool->pending += region->length;
        pool->pending_in = stream;
    } else if (!pool->destroyed) {
        trim(pool, pool->threshold);
    }
    region_end(region);
    end_if_empty(pool);
}

cu_result cuMemAllocFromPoolAsync(cu_address *address, size_t bytes, struct cu_pool *pool, struct cu_stream *stream)
{
    if (delay_us)
        usleep(delay_us);
    ENTER();
    REQUIRE(context_of(stream), INVALID_CONTEXT);
    REQUIRE(address && pool && pool->exists && !pool->destroyed, INVALID_VALUE);
    REQUIRE(bytes < (uint64_t)1 << 38, CU_OUT_OF_MEMORY);
    if (capture_of(stream)) {
        *address = graph_allocate(capture_of(stream), pool->device, bytes, NULL);
        return CU_OK;
    }
    uint64_t reused = pool->pending_in != stream ? 0 : bytes < pool->pending ? bytes : pool->pending;
    uint64_t needed = ROUND_UP(pool->used + pool->pending - reused + bytes, STEP);
    if (needed > pool->reserved) {
        REQUIRE(device_count(pool->device, needed - pool->reserved), CU_OUT_OF_MEMORY);
        pool->reserved = needed;
    }
    struct region *region = region_new(POOLED, pool->device, NULL, 0, bytes);
    REQUIRE(region, CU_OUT_OF_MEMORY);
    region->pool = pool;
    pool->pending -= reused;
    pool->used += bytes;
    *address = region_address(region);
    return CU_OK;
}

cu_result cuMemAllocAsync(cu_address *address, size_t bytes, struct cu_stream *stream)
{
    struct cu_pool *pool;
    REQUIRE(context_of(stream), INVALID_CONTEXT);
    return cuDeviceGetMemPool(&pool, context_of(stream)->device)
               ?: cuMemAllocFromPoolAsync(address, bytes, pool, stream);
}

cu_result cuMemFreeAsync(cu_address address, struct cu_stream *stream)
{
    ENTER();
    return capture_of(stream) ? graph_free(capture_of(stream), address, NULL) : region_free(address, stream, false);
}

cu_result cuMemPoolCreate(struct cu_pool **pool, const struct cu_pool_options *options)
{
    ENTER();
    REQUIRE(options, INVALID_VALUE);
    int device = device_at(&options->location);
    /* Managed memory ends up on whichever card touches it. */
    if (options->type == CU_MANAGED && device == ON_HOST && context_current())
        device = context_current()->device;
    REQUIRE(device == ON_HOST || device_exists(device), INVALID_DEVICE);
    for (*pool = &pools[MOST_DEVICES + 1]; (*pool)->exists; ++*pool)
        REQUIRE(*pool < &pools[MOST_POOLS - 1], CU_OUT_OF_MEMORY);
    **pool = (struct cu_pool){.exists = true, .device = device};
    return CU_OK;
}

cu_result cuMemPoolDestroy(struct cu_pool *pool)
{
    ENTER();
    REQUIRE(pool > &pools[MOST_DEVICES] && pool->exists, INVALID_VALUE);
    if (pool->device != ON_HOST && current[pool->device] == pool)
        current[pool->device] = NULL;
    pool->destroyed = true;
    end_if_empty(pool);
    return CU_OK;
}

cu_result cuMemPoolTrimTo(struct cu_pool *pool, size_t kept)
{
    ENTER();
    trim(pool, kept);
    return CU_OK;
}

cu_result cuMemPoolGetAttribute(struct cu_pool *pool, unsigned attribute, void *value)
{
    ENTER();
    /* The driver would read freed memory. */
    if (!pool->exists || pool->destroyed)
        abort();
    *(uint64_t *)value = attribute == CU_POOL_RESERVED ? pool->reserved
                         : attribute == CU_POOL_USED   ? pool->used
                                                       : pool->threshold;
    return CU_OK;
}

cu_result cuMemPoolSetAttribute(struct cu_pool *pool, unsigned attribute, void *value)
{
    ENTER();
    if (attribute == RELEASE_THRESHOLD)
        pool->threshold = *(uint64_t *)value;
    return CU_OK;
}

cu_result cuDeviceGetDefaultMemPool(struct cu_pool **pool, int device)
{
    ENTER();
    REQUIRE(device_exists(device), INVALID_DEVICE);
    *pool = default_pool(device);
    return CU_OK;
}

cu_result cuDeviceGetMemPool(struct cu_pool **pool, int device)
{
    ENTER();
    REQUIRE(device_exists(device), INVALID_DEVICE);
    *pool = current[device] ? current[device] : default_pool(device);
    return CU_OK;
}

cu_result cuDeviceSetMemPool(int device, struct cu_pool *pool)
{
    ENTER();
    REQUIRE(device_exists(device) && pool->device == device, INVALID_VALUE);
    current[device] = pool;
    return CU_OK;
}

cu_result cuMemGetDefaultMemPool(struct cu_pool **pool, struct cu_location *location, unsigned type)
{
    ENTER();
    REQUIRE(type && (device_at(location) == ON_HOST || device_exists(location->id)), INVALID_VALUE);
    *pool = default_pool(device_at(location));
    return CU_OK;
}

cu_result cuMemGetMemPool(struct cu_pool **pool, struct cu_location *location, unsigned type)
{
    return device_at(location) == ON_HOST ? cuMemGetDefaultMemPool(pool, location, type)
                                          : cuDeviceGetMemPool(pool, location->id);
}
