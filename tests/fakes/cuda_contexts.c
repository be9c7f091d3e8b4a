/* The fake driver's contexts and streams. Work is done when it is queued, but for a pool's frees. */
#include "tests/fakes/cuda_parts.h"

#define CONTEXT_COST (80 * MIB)
#define THREADS (40 * 1024)

static struct cu_context primaries[MOST_DEVICES];
static __thread struct cu_context *stack[64];
static __thread unsigned depth;
static __thread unsigned capture_mode;

struct cu_context *context_current(void)
{
    return stack[depth] && stack[depth]->alive ? stack[depth] : NULL;
}

static bool is_created(const struct cu_stream *stream)
{
    return (uintptr_t)stream > CU_THREAD_STREAM;
}

struct cu_context *context_of(const struct cu_stream *stream)
{
    return is_created(stream) ? stream->context : context_current();
}

struct cu_graph *capture_of(const struct cu_stream *stream)
{
    return is_created(stream) ? stream->capture : NULL;
}

static cu_result start(struct cu_context *context, int device)
{
    REQUIRE(context->alive || device_count(device, CONTEXT_COST), CU_OUT_OF_MEMORY);
    context->device = device;
    context->alive = true;
    context->users++;
    return CU_OK;
}

static void end(struct cu_context *context)
{
    if (!context->alive)
        return;
    regions_end_with(context);
    device_count(context->device, -(CONTEXT_COST + context->raised[0] + context->raised[1] + context->raised[2]));
    *context = (struct cu_context){.device = context->device, .users = context->users};
}

cu_result fake_cuda_retain_privately(struct cu_context **context, int device)
{
    ENTER();
    REQUIRE(device_exists(device), INVALID_DEVICE);
    *context = &primaries[device];
    return start(*context, device);
}

cu_result cuDevicePrimaryCtxRetain(struct cu_context **context, int device)
{
    return fake_cuda_retain_privately(context, device);
}

cu_result cuDevicePrimaryCtxRelease_v2(int device)
{
    ENTER();
    REQUIRE(device_exists(device) && primaries[device].users, INVALID_CONTEXT);
    if (!--primaries[device].users)
        end(&primaries[device]);
    return CU_OK;
}

cu_result cuDevicePrimaryCtxReset_v2(int device)
{
    ENTER();
    REQUIRE(device_exists(device), INVALID_DEVICE);
    end(&primaries[device]);
    return CU_OK;
}

cu_result cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    ENTER();
    REQUIRE(device_exists(device), INVALID_DEVICE);
    *flags = 0;
    *active = primaries[device].alive;
    return CU_OK;
}

cu_result cuGreenCtxCreate(struct cu_green **green, struct cu_resources *resources, int device, unsigned flags)
{
    (void)resources, (void)flags;
    return cuDevicePrimaryCtxRetain((struct cu_context **)green, device);
}

cu_result cuGreenCtxDestroy(struct cu_green *green)
{
    return cuDevicePrimaryCtxRelease_v2(((struct cu_context *)green)->device);
}

cu_result cuCtxCreate_v2(struct cu_context **context, unsigned flags, int device)
{
    (void)flags;
    ENTER();
    REQUIRE(device_exists(device), INVALID_DEVICE);
    /* Never freed, since it may still be current in some thread. */
    *context = NEW(struct cu_context);
    cu_result result = start(*context, device);
    if (result == CU_OK)
        stack[depth += depth < 63] = *context;
    return result;
}

cu_result cuCtxCreate_v3(struct cu_context **context, struct cu_affinity *list, int count, unsigned flags, int device)
{
    (void)list, (void)count;
    return cuCtxCreate_v2(context, flags, device);
}

cu_result cuCtxCreate_v4(struct cu_context **context, struct cu_context_options *options, unsigned flags, int device)
{
    (void)options;
    return cuCtxCreate_v2(context, flags, device);
}

cu_result cuCtxDestroy_v2(struct cu_context *context)
{
    ENTER();
    REQUIRE(context && context->alive, INVALID_CONTEXT);
    end(context);
    depth -= depth && stack[depth] == context;
    return CU_OK;
}

cu_result cuCtxAttach(struct cu_context **context, unsigned flags)
{
    ENTER();
    REQUIRE(!flags && (*context = context_current()), INVALID_CONTEXT);
    return start(*context, (*context)->device);
}

cu_result cuCtxDetach(struct cu_context *context)
{
    return --context->users ? CU_OK : cuCtxDestroy_v2(context);
}

cu_result cuCtxSetLimit(unsigned limit, size_t value)
{
    ENTER();
    struct cu_context *context = context_current();
    REQUIRE(context, INVALID_CONTEXT);
    REQUIRE(limit <= CU_HEAP_LIMIT, CU_OK);
    uint64_t usual = limit == CU_STACK_LIMIT ? 1024 : 8 * MIB, more = value > usual ? value - usual : 0;
    uint64_t cost = ROUND_UP(more * (limit == CU_STACK_LIMIT ? THREADS : 1), PAGE);
    REQUIRE(device_count(context->device, cost - context->raised[limit]), CU_OUT_OF_MEMORY);
    context->raised[limit] = cost;
    return CU_OK;
}

cu_result cuCtxSetCurrent(struct cu_context *context)
{
    stack[depth] = context;
    return CU_OK;
}

cu_result cuCtxGetCurrent(struct cu_context **context)
{
    *context = stack[depth];
    return CU_OK;
}

cu_result cuCtxPushCurrent_v2(struct cu_context *context)
{
    REQUIRE(context && depth < 63, INVALID_VALUE);
    stack[++depth] = context;
    return CU_OK;
}

cu_result cuCtxPopCurrent_v2(struct cu_context **context)
{
    if (context)
        *context = stack[depth];
    stack[depth] = NULL;
    depth -= depth > 0;
    return CU_OK;
}

cu_result cuCtxGetDevice(int *device)
{
    REQUIRE(context_current(), INVALID_CONTEXT);
    *device = stack[depth]->device;
    return CU_OK;
}

cu_result cuStreamCreate(struct cu_stream **stream, unsigned flags)
{
    (void)flags;
    REQUIRE(context_current(), INVALID_CONTEXT);
    *stream = NEW(struct cu_stream);
    (*stream)->context = context_current();
    return CU_OK;
}

cu_result cuStreamDestroy_v2(struct cu_stream *stream)
{
    free(stream);
    return CU_OK;
}

cu_result cuStreamGetCtx(struct cu_stream *stream, struct cu_context **context)
{
    return (*context = context_of(stream)) ? CU_OK : INVALID_CONTEXT;
}

cu_result cuStreamBeginCapture_v2(struct cu_stream *stream, unsigned mode)
{
    (void)mode;
    return is_created(stream) ? cuGraphCreate(&stream->capture, 0) : INVALID_VALUE;
}

cu_result cuStreamEndCapture(struct cu_stream *stream, struct cu_graph **graph)
{
    REQUIRE(*graph = capture_of(stream), INVALID_VALUE);
    stream->capture = NULL;
    return CU_OK;
}

cu_result cuStreamIsCapturing(struct cu_stream *stream, unsigned *status)
{
    *status = capture_of(stream) != NULL;
    return CU_OK;
}

cu_result cuThreadExchangeStreamCaptureMode(unsigned *mode)
{
    unsigned old = capture_mode;
    capture_mode = *mode;
    *mode = old;
    return CU_OK;
}

cu_result cuCtxSynchronize(void)
{
    ENTER();
    pools_synchronise();
    return CU_OK;
}

cu_result cuCtxSynchronize_v2(struct cu_context *context)
{
    (void)context;
    return cuCtxSynchronize();
}

cu_result cuStreamSynchronize(struct cu_stream *stream)
{
    return capture_of(stream) ? INVALID_VALUE : cuCtxSynchronize();
}

cu_result cuEventSynchronize(struct cu_event *event)
{
    (void)event;
    return cuCtxSynchronize();
}

cu_result cuLaunchKernel(void *function, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                         unsigned block_z, unsigned shared, struct cu_stream *stream, void **arguments, void **extra)
{
    (void)function, (void)shared, (void)arguments, (void)extra;
    REQUIRE(x && y && z && block_x && block_y && block_z, INVALID_VALUE);
    return context_of(stream) ? CU_OK : INVALID_CONTEXT;
}
