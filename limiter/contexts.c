/* limiter/contexts.c: contexts, which are charged an estimate, and the stacks and heaps that a program adds to them. */
#include "limiter/owned.h"
#include "limiter/places.h"
#include "limiter/reservoirs.h"
#include "limiter/text.h"

/* What a context's estimate already covers. */
#define USUAL_STACK 1024
#define USUAL_HEAP (8 * MIB)

/* Under `books`: by a context's owner and a limit's number, the cost of having raised that limit. */
static PER_PROCESS struct table raised;

/* Under `books`: how many calls that may start each device's primary context have begun, and how many have ended. */
static PER_PROCESS struct {
    uint64_t begun, ended;
} starts[MOST_CARDS];

static void end_owned(uint64_t owner)
{
    blocks_end_owned(owner);
    arrays_end_owned(owner);
    tiles_end_owned(owner);
    code_end_owned(owner);
    charge_end_owned(&raised, owner);
    reservoirs_settle();
}

/* A program that fails here has allocated nothing yet, so its own message would only puzzle. */
static cu_result refuse(const struct card *card, uint64_t cost)
{
    struct line line = {0};
    line_add_number(&line, card->limit / MIB);
    line_add(&line,
             " MiB, which this process may share with others, has no room for a CUDA context, which takes about ");
    line_add_number(&line, cost / MIB);
    line_add(&line, " MiB in each process");
    WARN_ONCE("the GPU memory limit of ", line.text);
    return CU_OUT_OF_MEMORY;
}

static bool take_primary(const struct card *card, int device, uint64_t cost)
{
    LOCK(books);
    if (!table_find(&contexts, primary_of(device))) {
        if (!ledger_take(card, cost))
            return false;
        *table_add(&contexts, primary_of(device)) = (struct record){primary_of(device), card, cost, device, 0};
    }
    starts[device].begun++;
    return true;
}

/* However often a primary context is retained, it is charged once. */
static cu_result begin_primary(int device)
{
    const struct card *card = card_of_device(device);
    uint64_t cost = card ? place_context_cost(device) : 0, rest;
    if (!card || take_primary(card, device, cost) || (reservoirs_trim(card, &rest) && take_primary(card, device, cost)))
        return CU_OK;
    return refuse(card, cost);
}

/* Ends the charges of a primary context that the driver says is gone, unless another thread may be starting it. */
static void settle_primary(int device)
{
    uint64_t ended;
    {
        LOCK(books);
        if (device < 0 || !table_find(&contexts, primary_of(device)))
            return;
        ended = starts[device].ended;
    }
    unsigned flags;
    int active = 1;
    if (TRY(cuDevicePrimaryCtxGetState, device, &flags, &active) != CU_OK || active)
        return;
    {
        LOCK(books);
        if (starts[device].begun != ended)
            return;
        struct record context = table_take(&contexts, primary_of(device));
        ledger_change(context.card, context.bytes, 0);
    }
    end_owned(primary_of(device));
}

static cu_result finish_primary(int device, cu_result result)
{
    if (card_of_device(device)) {
        LOCK(books);
        starts[device].ended += starts[device].ended < starts[device].begun;
    }
    if (result != CU_OK)
        settle_primary(device);
    return result;
}

static cu_result then_settle(cu_result result)
{
    for (int device = 0; device < MOST_CARDS; device++)
        settle_primary(device);
    return result;
}

cu_result cuDevicePrimaryCtxRetain(struct cu_context **context, int device)
{
    PASS_UNLESS_LIMITED(cuDevicePrimaryCtxRetain, context, device);
    return begin_primary(device) ?: finish_primary(device, REAL(cuDevicePrimaryCtxRetain)(context, device));
}

/* A green context retains the primary one. */
cu_result cuGreenCtxCreate(struct cu_green **green, struct cu_resources *resources, int device, unsigned flags)
{
    PASS_UNLESS_LIMITED(cuGreenCtxCreate, green, resources, device, flags);
    return begin_primary(device) ?: finish_primary(device, REAL(cuGreenCtxCreate)(green, resources, device, flags));
}

cu_result cuGreenCtxDestroy(struct cu_green *green)
{
    PASS_UNLESS_LIMITED(cuGreenCtxDestroy, green);
    return then_settle(REAL(cuGreenCtxDestroy)(green));
}

cu_result cuDevicePrimaryCtxRelease(int device)
{
    PASS_UNLESS_LIMITED(cuDevicePrimaryCtxRelease, device);
    return then_settle(REAL(cuDevicePrimaryCtxRelease)(device));
}

cu_result cuDevicePrimaryCtxRelease_v2(int device)
{
    PASS_UNLESS_LIMITED(cuDevicePrimaryCtxRelease_v2, device);
    return then_settle(REAL(cuDevicePrimaryCtxRelease_v2)(device));
}

cu_result cuDevicePrimaryCtxReset(int device)
{
    PASS_UNLESS_LIMITED(cuDevicePrimaryCtxReset, device);
    return then_settle(REAL(cuDevicePrimaryCtxReset)(device));
}

cu_result cuDevicePrimaryCtxReset_v2(int device)
{
    PASS_UNLESS_LIMITED(cuDevicePrimaryCtxReset_v2, device);
    return then_settle(REAL(cuDevicePrimaryCtxReset_v2)(device));
}

static cu_result begin(struct record *context, int device)
{
    const struct card *card = card_of_device(device);
    *context = (struct record){.card = card, .bytes = card ? place_context_cost(device) : 0, .owner = device};
    return !card || charge_take(card, context->bytes) ? CU_OK : refuse(card, context->bytes);
}

static cu_result finish(struct record *context, struct cu_context *const *handle, cu_result result)
{
    context->key = result == CU_OK ? (uintptr_t)*handle : 0;
    return charge_keep(&contexts, context, result);
}

cu_result cuCtxCreate(struct cu_context **handle, unsigned flags, int device)
{
    PASS_UNLESS_LIMITED(cuCtxCreate, handle, flags, device);
    struct record context;
    return begin(&context, device) ?: finish(&context, handle, REAL(cuCtxCreate)(handle, flags, device));
}

cu_result cuCtxCreate_v2(struct cu_context **handle, unsigned flags, int device)
{
    PASS_UNLESS_LIMITED(cuCtxCreate_v2, handle, flags, device);
    struct record context;
    return begin(&context, device) ?: finish(&context, handle, REAL(cuCtxCreate_v2)(handle, flags, device));
}

cu_result cuCtxCreate_v3(struct cu_context **handle, struct cu_affinity *list, int count, unsigned flags, int device)
{
    PASS_UNLESS_LIMITED(cuCtxCreate_v3, handle, list, count, flags, device);
    struct record context;
    return begin(&context, device)
               ?: finish(&context, handle, REAL(cuCtxCreate_v3)(handle, list, count, flags, device));
}

cu_result cuCtxCreate_v4(struct cu_context **handle, struct cu_context_options *options, unsigned flags, int device)
{
    PASS_UNLESS_LIMITED(cuCtxCreate_v4, handle, options, flags, device);
    struct record context;
    return begin(&context, device) ?: finish(&context, handle, REAL(cuCtxCreate_v4)(handle, options, flags, device));
}

static cu_result destroy(typeof(cuCtxDestroy) *function, struct cu_context *handle)
{
    struct record context = charge_detach(&contexts, (uintptr_t)handle);
    cu_result result = function(handle);
    if (!context.key)
        return then_settle(result);
    if (result == CU_OK)
        end_owned(context.key);
    return charge_end(&contexts, &context, result);
}

cu_result cuCtxDestroy(struct cu_context *handle)
{
    PASS_UNLESS_LIMITED(cuCtxDestroy, handle);
    return destroy(REAL(cuCtxDestroy), handle);
}

cu_result cuCtxDestroy_v2(struct cu_context *handle)
{
    PASS_UNLESS_LIMITED(cuCtxDestroy_v2, handle);
    return destroy(REAL(cuCtxDestroy_v2), handle);
}

/* A context's extra counts its attachments. A detach with none left destroys it. */
cu_result cuCtxAttach(struct cu_context **handle, unsigned flags)
{
    PASS_UNLESS_LIMITED(cuCtxAttach, handle, flags);
    cu_result result = REAL(cuCtxAttach)(handle, flags);
    LOCK(books);
    struct record *context = result == CU_OK ? table_find(&contexts, (uintptr_t)*handle) : NULL;
    if (context)
        context->extra++;
    return result;
}

static bool drop_attachment(const struct cu_context *handle)
{
    LOCK(books);
    struct record *context = table_find(&contexts, (uintptr_t)handle);
    if (!context || !context->extra)
        return false;
    context->extra--;
    return true;
}

cu_result cuCtxDetach(struct cu_context *handle)
{
    PASS_UNLESS_LIMITED(cuCtxDetach, handle);
    return drop_attachment(handle) ? REAL(cuCtxDetach)(handle) : destroy(REAL(cuCtxDetach), handle);
}

cu_result cuCtxSetLimit(unsigned limit, size_t value)
{
    PASS_UNLESS_LIMITED(cuCtxSetLimit, limit, value);
    struct place place = place_current();
    if (!place.card || (limit != CU_STACK_LIMIT && limit != CU_PRINTF_LIMIT && limit != CU_HEAP_LIMIT))
        return REAL(cuCtxSetLimit)(limit, value);
    uint64_t cost = limit == CU_STACK_LIMIT ? times(excess(value, USUAL_STACK), place_threads(place.device))
                                            : excess(value, USUAL_HEAP);
    struct record now = {place.owner * 4 + limit, place.card, round_up(cost, DEVICE_PAGE), place.owner, 0};
    struct record old = charge_detach(&raised, now.key);
    uint64_t ahead = excess(now.bytes, old.bytes);
    if (!charge_take(place.card, ahead))
        return charge_end(&raised, &old, CU_OUT_OF_MEMORY);
    cu_result result = REAL(cuCtxSetLimit)(limit, value);
    if (result != CU_OK)
        now.bytes = old.bytes;
    charge_give(place.card, old.bytes + ahead - now.bytes);
    charge_keep(&raised, &now, CU_OK);
    return result;
}
