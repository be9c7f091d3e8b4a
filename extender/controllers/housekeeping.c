/* Small chores: ending holds, settling Bindings, and waking pods that now fit. */
#include "base/clock.h"
#include "extender/binding.h"
#include "extender/controllers/controllers.h"
#include "extender/pod_calls.h"
#include "ledger/views.h"
#include "ledger/waking.h"

enum step expire_step(struct service *service)
{
    LOCK(service);
    ledger_expire(service->ledger, clock_ms());
    return STEP_IDLE;
}

enum step settle_step(struct service *service)
{
    struct ticket ticket;
    struct pod_ref ref;
    if (!LOCKED(service, ledger_take_uncertain(service->ledger, &ticket, &ref)))
        return STEP_IDLE;
    binding_settle(service, &ref, &ticket, clock_ms() + CALL_MS);
    LOCK(service);
    AUTO_POD_VIEW pod = ledger_view_pod(service->ledger, ref.uid);
    return pod.state == POD_UNCERTAIN ? STEP_FAULT : STEP_DONE;
}

enum step wake_step(struct service *service)
{
    struct pod_ref ref;
    enum recheck found = LOCKED(service, waking_recheck(service->ledger, clock_ms(), &ref));
    if (found != RECHECK_WAKE || pod_wake(service, &ref))
        return found == RECHECK_NONE_DUE ? STEP_IDLE : STEP_DONE;
    LOCK(service);
    waking_failed(service->ledger, ref.uid);
    return STEP_FAULT;
}
