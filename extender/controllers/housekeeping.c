/* The work that no request asks for: ending holds, settling Bindings, and waking pods that now fit. */
#include <microhttpd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "extender/leader/leader.h"
#include "extender/pod_calls.h"

enum {
    TICK_MS = 50,
    CALL_MS = 3000,
    PAUSE_AFTER_FAULT_MS = 1000,
    TURN_MS = 200, /* that one chore may keep the others waiting, apart from a call that hangs */
};

enum step {
    STEP_IDLE,
    STEP_DONE,
    STEP_FAULT,
};

static enum step settle_one(struct service *service)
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
static enum step wake_one(struct service *service)
{
    struct pod_ref ref;
    {
        LOCK(service);
        struct entry *fits;
        if (!ledger_recheck(service->ledger, &fits))
            return STEP_IDLE;
        if (!fits)
            return STEP_DONE;
        ref = pod_ref_of(fits);
    }
    struct error err;
    int status = pod_touch(service, &ref, clock_ms() + CALL_MS, NULL, &err);
    if (status / 100 == 2 || status == MHD_HTTP_NOT_FOUND)
        return STEP_DONE;
    log_warn("pod not woken", "namespace", ref.namespace, "pod", ref.name, "error", err.text);
    if (status / 100 == 4 && status != MHD_HTTP_TOO_MANY_REQUESTS && status != MHD_HTTP_UNAUTHORIZED)
        return STEP_DONE;
    LOCK(service);
    ledger_wake_failed(service->ledger, ref.uid);
    return STEP_FAULT;
}

void *keep_house(void *context)
{
    struct service *service = context;
    struct {
        enum step (*step)(struct service *service);
        int64_t paused_until_ms;
    } chores[] = {{settle_one, 0}, {wake_one, 0}};
    while (!service->stopping) {
        {
            LOCK(service);
            ledger_expire(service->ledger, clock_ms());
        }
        bool busy = false;
        for (size_t i = 0; i < ARRAY_LEN(chores) && service->kube && leader_term(service); i++) {
            int64_t start_ms = clock_ms();
            enum step step = start_ms < chores[i].paused_until_ms ? STEP_IDLE : STEP_DONE;
            while (step == STEP_DONE && clock_ms() < start_ms + TURN_MS)
                step = chores[i].step(service);
            if (step == STEP_FAULT)
                chores[i].paused_until_ms = clock_ms() + PAUSE_AFTER_FAULT_MS;
            busy |= step == STEP_DONE;
        }
        if (!busy)
            usleep(TICK_MS * 1000);
    }
    return NULL;
}
