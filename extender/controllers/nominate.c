/* Writes and withdraws the planner's nominations. */
#include <microhttpd.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/pod_calls.h"

struct task {
    struct pod_ref ref;
    json_t *node;               /* to nominate; NULL to withdraw */
    enum nomination nomination; /* that is being withdrawn */
};

static bool take_task(struct service *service, struct task *task)
{
    LOCK(service);
    struct ledger *ledger = service->ledger;
    const struct entry *entry = ledger_take_withdrawal(ledger, &task->nomination);
    if (!entry && (entry = ledger_plan_next(ledger, clock_ms())))
        task->node = json_string(ledger->cluster.nodes[entry->node].name);
    if (entry)
        task->ref = pod_ref_of(entry);
    return entry;
}

/* False after a fault that calls for a pause. */
static bool run_task(struct service *service, const struct task *task)
{
    struct error err;
    bool only_mark = !task->node && task->nomination != NOMINATION_OURS;
    int status = pod_nominate(service, &task->ref, json_string_value(task->node), only_mark, &err);
    if (status / 100 == 2) {
        log_debug(task->node ? "node nominated" : "nomination withdrawn", "namespace", task->ref.namespace, "pod",
                  task->ref.name);
        return true;
    }
    bool outdated =
        status == MHD_HTTP_CONFLICT || status == MHD_HTTP_NOT_FOUND || status == MHD_HTTP_UNPROCESSABLE_CONTENT;
    if (!outdated && !service->stopping)
        log_warn("nomination not written", "namespace", task->ref.namespace, "pod", task->ref.name, "error", err.text);
    LOCK(service);
    if (task->node)
        ledger_plan_failed(service->ledger, task->ref.uid);
    else if (!outdated)
        ledger_withdrawal_failed(service->ledger, task->ref.uid, task->ref.version, task->nomination);
    return outdated;
}

enum step nominate_step(struct service *service)
{
    struct task task = {0};
    if (!take_task(service, &task))
        return STEP_IDLE;
    bool sent = run_task(service, &task);
    json_decref(task.node);
    return sent ? STEP_DONE : STEP_FAULT;
}
