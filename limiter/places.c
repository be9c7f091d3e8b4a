#include "limiter/places.h"

/* The driver does not say what a context costs, and the card's free memory also moves with the neighbours. The cost
 * grows with the card's size: 1 KiB of stack for each thread, and about as much again for everything else. */
#define CONTEXT_BYTES_PER_THREAD 2048
#define LEAST_CONTEXT_COST (64 * MIB)
/* No more than GPUPACK_MEMORY_FRACTION leaves over, or vLLM would find too little free to start. */
#define MOST_CONTEXT_COST (512 * MIB)

PER_PROCESS struct table contexts;

uint64_t place_threads(int device)
{
    int processors = 0, threads = 0;
    TRY(cuDeviceGetAttribute, &processors, CU_PROCESSOR_COUNT, device);
    TRY(cuDeviceGetAttribute, &threads, CU_THREADS_PER_PROCESSOR, device);
    return times(processors, threads);
}

uint64_t place_context_cost(int device)
{
    uint64_t cost = round_up(times(place_threads(device), CONTEXT_BYTES_PER_THREAD), DEVICE_PAGE);
    return cost > LEAST_CONTEXT_COST ? least(cost, MOST_CONTEXT_COST) : LEAST_CONTEXT_COST;
}

/* CUDA's runtime has private ways into the driver, so a primary context may exist that no hook saw made. */
static void adopt_primary(const struct place *place)
{
    unsigned flags;
    int active = 0;
    if (TRY(cuDevicePrimaryCtxGetState, place->device, &flags, &active) != CU_OK || !active)
        return;
    uint64_t cost = place_context_cost(place->device);
    LOCK(books);
    struct record *context = table_add(&contexts, place->owner);
    ledger_change(place->card, context->bytes, cost);
    *context = (struct record){.key = place->owner, .card = place->card, .bytes = cost, .owner = place->device};
}

struct place place_current(void)
{
    struct cu_context *handle = NULL;
    struct place place = {0};
    if (TRY(cuCtxGetCurrent, &handle) != CU_OK || !handle || TRY(cuCtxGetDevice, &place.device) != CU_OK ||
        !(place.card = card_of_device(place.device)))
        return place;
    {
        LOCK(books);
        place.owner = table_find(&contexts, (uintptr_t)handle) ? (uintptr_t)handle : primary_of(place.device);
        if (table_find(&contexts, place.owner))
            return place;
    }
    adopt_primary(&place);
    return place;
}

int place_device_of(struct cu_stream *stream)
{
    struct cu_context *own = NULL, *current = NULL;
    int device = -1;
    TRY(cuCtxGetCurrent, &current);
    bool pushed =
        TRY(cuStreamGetCtx, stream, &own) == CU_OK && own && own != current && TRY(cuCtxPushCurrent_v2, own) == CU_OK;
    cu_result result = TRY(cuCtxGetDevice, &device);
    if (pushed)
        TRY(cuCtxPopCurrent_v2, &own);
    return result == CU_OK ? device : -1;
}
