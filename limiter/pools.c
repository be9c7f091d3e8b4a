/* limiter/pools.c: memory that is allocated in a stream, from a pool. The pool is charged, as a reservoir. */
#include "limiter/owned.h"
#include "limiter/places.h"
#include "limiter/reservoirs.h"

/* Both under `books`. What pools have handed out goes by address, and its owner is the pool. A pool that is destroyed
 * lingers until all of that is freed. Its handle may be reused, so it gets a number, and extra counts what is left. */
static PER_PROCESS struct table pooled, lingering;
static PER_PROCESS uint64_t lingering_count;

struct request {
    cu_address *address;
    size_t bytes;
    struct cu_pool *pool;            /* NULL for the current pool of the stream's device */
    struct cu_stream *stream, *real; /* as the program gave it, and as a function with no _ptsz would take it */
    void *function;
};

static cu_result call_driver(const struct request *request)
{
    if (!request->pool)
        return ((typeof(cuMemAllocAsync) *)request->function)(request->address, request->bytes, request->stream);
    typeof(cuMemAllocFromPoolAsync) *function = request->function;
    return function(request->address, request->bytes, request->pool, request->stream);
}

static cu_result note(const struct request *request, uint64_t pool, cu_result result)
{
    if (result == CU_OK && *request->address) {
        LOCK(books);
        table_add(&pooled, *request->address)->owner = pool;
    }
    return result;
}

struct attempt {
    const struct request *request;
    cu_result result;
};

static void make_attempt(void *argument)
{
    struct attempt *attempt = argument;
    attempt->result = call_driver(attempt->request);
}

/* When the share has no room for the pool to grow, the pool may not need to. Only the driver knows whether its idle
 * memory suits this stream, so the call is made, and undone if the pool grew past the limit. Gives whether it stands.
 */
static bool try_idle_memory(const struct request *request, uint64_t pool, const struct card *card, cu_result *result)
{
    struct attempt attempt = {request, CU_OK};
    bool grew = false;
    if (!reservoir_reuse(pool, request->bytes, make_attempt, &attempt, &grew))
        return false;
    *result = attempt.result;
    if (!grew || *result != CU_OK || !charge_is_past_limit(card))
        return true;
    TRY(cuMemFreeAsync, *request->address, request->real);
    *request->address = 0;
    return false;
}

static cu_result allocate(const struct request *request)
{
    /* Under capture this only adds a node, which is charged when its graph runs. */
    unsigned capture = 0;
    if (TRY(cuStreamIsCapturing, request->real, &capture) != CU_OK || capture)
        return call_driver(request);
    int device = place_device_of(request->real);
    struct cu_pool *handle = request->pool;
    if (!handle && (TRY(cuDeviceGetMemPool, &handle, device) != CU_OK || !handle))
        return call_driver(request);
    uint64_t pool = (uintptr_t)handle, ahead = round_up(request->bytes, RESERVOIR_STEP);
    const struct card *card = reservoir_add(pool, card_of_device(device));
    if (!card)
        return call_driver(request);

    cu_result result = CU_OK;
    if (!charge_try(card, ahead)) {
        if (try_idle_memory(request, pool, card, &result))
            return note(request, pool, result);
        if (!charge_take_after(card, ahead, request->real))
            return CU_OUT_OF_MEMORY;
    }
    result = call_driver(request);
    reservoir_settle(pool, card, ahead);
    return note(request, pool, result);
}

cu_result cuMemAllocAsync(cu_address *address, size_t bytes, struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuMemAllocAsync, address, bytes, stream);
    return allocate(&(struct request){address, bytes, NULL, stream, stream, REAL(cuMemAllocAsync)});
}

cu_result cuMemAllocAsync_ptsz(cu_address *address, size_t bytes, struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuMemAllocAsync_ptsz, address, bytes, stream);
    return allocate(&(struct request){address, bytes, NULL, stream, per_thread(stream), REAL(cuMemAllocAsync_ptsz)});
}

cu_result cuMemAllocFromPoolAsync(cu_address *address, size_t bytes, struct cu_pool *pool, struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuMemAllocFromPoolAsync, address, bytes, pool, stream);
    typeof(cuMemAllocFromPoolAsync) *real = REAL(cuMemAllocFromPoolAsync);
    if (!pool)
        return real(address, bytes, pool, stream);
    return allocate(&(struct request){address, bytes, pool, stream, stream, real});
}

cu_result cuMemAllocFromPoolAsync_ptsz(cu_address *address, size_t bytes, struct cu_pool *pool,
                                       struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuMemAllocFromPoolAsync_ptsz, address, bytes, pool, stream);
    typeof(cuMemAllocFromPoolAsync) *real = REAL(cuMemAllocFromPoolAsync_ptsz);
    if (!pool)
        return real(address, bytes, pool, stream);
    return allocate(&(struct request){address, bytes, pool, stream, per_thread(stream), real});
}

struct record pooled_detach(uint64_t address)
{
    return table_is_empty(&pooled) ? (struct record){0} : charge_detach(&pooled, address);
}

void pooled_end(const struct record *allocation, bool freed)
{
    LOCK(books);
    struct record *pool = table_find(&lingering, allocation->owner);
    if (!freed) {
        *table_add(&pooled, allocation->key) = *allocation;
    } else if (pool && !--pool->extra) {
        ledger_change(pool->card, pool->bytes, 0);
        table_remove(&lingering, pool);
    }
}

cu_result cuMemPoolDestroy(struct cu_pool *handle)
{
    PASS_UNLESS_LIMITED(cuMemPoolDestroy, handle);
    reservoirs_settle();
    struct record pool = reservoir_remove((uintptr_t)handle), *allocation;
    cu_result result = REAL(cuMemPoolDestroy)(handle);
    if (result != CU_OK && pool.key) {
        reservoir_add(pool.key, pool.card);
        reservoir_settle(pool.key, pool.card, pool.bytes);
    }
    if (result != CU_OK || !pool.card)
        return result;
    LOCK(books);
    pool.key = ++lingering_count;
    for (size_t at = 0; (allocation = table_from(&pooled, &at)); at++) {
        if (allocation->owner == (uintptr_t)handle) {
            allocation->owner = pool.key;
            pool.extra++;
        }
    }
    if (pool.extra)
        *table_add(&lingering, pool.key) = pool;
    else
        ledger_change(pool.card, pool.bytes, 0);
    return result;
}

/* A pool's handle does not tell its card, so each call that gives one out is watched. A managed pool that prefers no
 * card is left to the stream that first uses it. */
static cu_result locate(cu_result result, struct cu_pool *const *pool, const struct cu_location *location,
                        unsigned type)
{
    if (result == CU_OK && location && (location->type == CU_ON_DEVICE || type != CU_MANAGED))
        reservoir_add((uintptr_t)*pool, card_at(location));
    return result;
}

cu_result cuMemPoolCreate(struct cu_pool **pool, const struct cu_pool_options *options)
{
    PASS_UNLESS_LIMITED(cuMemPoolCreate, pool, options);
    cu_result result = REAL(cuMemPoolCreate)(pool, options);
    return result == CU_OK ? locate(result, pool, &options->location, options->type) : result;
}

cu_result cuDeviceGetDefaultMemPool(struct cu_pool **pool, int device)
{
    PASS_UNLESS_LIMITED(cuDeviceGetDefaultMemPool, pool, device);
    return locate(REAL(cuDeviceGetDefaultMemPool)(pool, device), pool, &(struct cu_location){CU_ON_DEVICE, device}, 0);
}

cu_result cuDeviceGetMemPool(struct cu_pool **pool, int device)
{
    PASS_UNLESS_LIMITED(cuDeviceGetMemPool, pool, device);
    return locate(REAL(cuDeviceGetMemPool)(pool, device), pool, &(struct cu_location){CU_ON_DEVICE, device}, 0);
}

cu_result cuMemGetDefaultMemPool(struct cu_pool **pool, struct cu_location *location, unsigned type)
{
    PASS_UNLESS_LIMITED(cuMemGetDefaultMemPool, pool, location, type);
    return locate(REAL(cuMemGetDefaultMemPool)(pool, location, type), pool, location, type);
}

cu_result cuMemGetMemPool(struct cu_pool **pool, struct cu_location *location, unsigned type)
{
    PASS_UNLESS_LIMITED(cuMemGetMemPool, pool, location, type);
    return locate(REAL(cuMemGetMemPool)(pool, location, type), pool, location, type);
}
