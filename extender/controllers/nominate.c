/* Writes and withdraws the planner's nominations. Each write names the version that it was decided on, so it can
 * never overwrite a nomination that someone else has made since. */
#include <microhttpd.h>
#include <stdio.h>

#include "api/pod/keys.h"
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
    json_auto_t *patch = json_pack("{s:{s:s, s:s, s:{s:O?}}}", "metadata", "uid", task->ref.uid, "resourceVersion",
                                   task->ref.version, "annotations", ANNOTATION_NOMINATED, task->node);
    if (task->node || task->nomination == NOMINATION_OURS)
        json_object_set_new(patch, "status", json_pack("{s:O?}", "nominatedNodeName", task->node));
    struct error err;
    int status = pod_call(service, &task->ref, "PATCH", "/status", patch, clock_ms() + CALL_MS, NULL, &err);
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
