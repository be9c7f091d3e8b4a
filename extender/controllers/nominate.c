/* Writes and withdraws the planner's nominations. */
#include <microhttpd.h>

#include "base/clock.h"
#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/pod_calls.h"
#include "ledger/planning.h"

enum step nominate_step(struct service *service)
{
    struct plan_task task;
    if (!LOCKED(service, plan_take_task(service->ledger, clock_ms(), &task)))
        return STEP_IDLE;
    struct error err;
    const char *node = *task.node ? task.node : NULL;
    int status = pod_nominate(service, &task.pod, node, !node && task.withdrawn != NOMINATION_OURS, &err);
    if (kube_status_ok(status)) {
        log_debug(node ? "node nominated" : "nomination withdrawn", "namespace", task.pod.namespace, "pod",
                  task.pod.name);
        return STEP_DONE;
    }
    bool outdated =
        status == MHD_HTTP_CONFLICT || status == MHD_HTTP_NOT_FOUND || status == MHD_HTTP_UNPROCESSABLE_CONTENT;
    if (!outdated && !service->stopping)
        log_warn("nomination not written", "namespace", task.pod.namespace, "pod", task.pod.name, "error", err.text);
    LOCK(service);
    plan_task_failed(service->ledger, &task, outdated);
    return outdated ? STEP_DONE : STEP_FAULT;
}
