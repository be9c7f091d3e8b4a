/* limiter/shrinking.c: the calls after which a reservoir may hold less. Without these, a process that has gone quiet
 * would keep room from the rest of its group. */
#include "limiter/driver.h"
#include "limiter/reservoirs.h"

static cu_result then_settle(cu_result result)
{
    reservoirs_settle();
    return result;
}

cu_result cuMemPoolTrimTo(struct cu_pool *pool, size_t kept)
{
    PASS_UNLESS_LIMITED(cuMemPoolTrimTo, pool, kept);
    return then_settle(REAL(cuMemPoolTrimTo)(pool, kept));
}

cu_result cuDeviceGraphMemTrim(int device)
{
    PASS_UNLESS_LIMITED(cuDeviceGraphMemTrim, device);
    return then_settle(REAL(cuDeviceGraphMemTrim)(device));
}

cu_result cuCtxSynchronize(void)
{
    PASS_UNLESS_LIMITED(cuCtxSynchronize);
    return then_settle(REAL(cuCtxSynchronize)());
}

cu_result cuCtxSynchronize_v2(struct cu_context *context)
{
    PASS_UNLESS_LIMITED(cuCtxSynchronize_v2, context);
    return then_settle(REAL(cuCtxSynchronize_v2)(context));
}

cu_result cuStreamSynchronize(struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuStreamSynchronize, stream);
    return then_settle(REAL(cuStreamSynchronize)(stream));
}

cu_result cuStreamSynchronize_ptsz(struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuStreamSynchronize_ptsz, stream);
    return then_settle(REAL(cuStreamSynchronize_ptsz)(stream));
}

cu_result cuEventSynchronize(struct cu_event *event)
{
    PASS_UNLESS_LIMITED(cuEventSynchronize, event);
    return then_settle(REAL(cuEventSynchronize)(event));
}
