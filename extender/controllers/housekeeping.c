/* Small chores: ending holds, settling Bindings, and waking pods that now fit. */
#include "base/clock.h"
#include "extender/controllers/controllers.h"
#include "extender/pod_calls.h"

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
    {
        LOCK(service);
        const struct entry *entry = ledger_take_uncertain(service->ledger, &ticket);
        if (!entry)
            return STEP_IDLE;
        ref = pod_ref_of(entry);
    }
    binding_settle(service, &ref, &ticket, clock_ms() + CALL_MS);
    LOCK(service);
    const struct entry *entry = ledger_find(service->ledger, ref.uid);
    return entry && entry->state == POD_UNCERTAIN ? STEP_FAULT : STEP_DONE;
}

/* kube-scheduler retries a refused pod on cluster events, but a hold that ends is none, and our watch may lag its. */
enum step wake_step(struct service *service)
{
    struct pod_ref ref;
    {
        LOCK(service);
        struct entry *fits;
        if (!ledger_recheck(service->ledger, clock_ms(), &fits))
            return STEP_IDLE;
        if (!fits)
            return STEP_DONE;
        ref = pod_ref_of(fits);
    }
    if (pod_wake(service, &ref))
        return STEP_DONE;
    LOCK(service);
    ledger_wake_failed(service->ledger, ref.uid);
    return STEP_FAULT;
}
