/* Evicts a pod that has taken GPU memory that a neighbour booked, as the ledger decides. */
#include "ledger/backstop.h"

#include "api/node/report.h"
#include "base/clock.h"
#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/controllers/eviction.h"
#include "extender/events.h"
#include "extender/leader/leader.h"

static void ask_agent(struct service *service, const struct backstop_task *task)
{
    AUTO_BUFFER path = {0};
    buffer_add_url_part(&path, "/api/v1/nodes/", task->node);
    json_auto_t *patch = json_pack("{s:{s:{s:s}}}", "metadata", "annotations", MEASURE_ANNOTATION, task->request);
    struct error err;
    if (!kube_status_ok(kube_call(service->kube, &(struct kube_call){"PATCH", path.data, patch, CALL_MS}, NULL, &err)))
        log_warn("cannot ask the agent to measure", "node", task->node, "error", err.text);
}

/* The write shows how far the watch has come, and so that the neighbours are still there. */
static bool is_still_needed(struct service *service, const struct pod_ref *pod)
{
    json_auto_t *written = NULL;
    struct error unused;
    pod_touch(service, pod, clock_ms() + CALL_MS, &written, &unused);
    return written && pod_await_watch(service, written, clock_ms() + CALL_MS) &&
           LOCKED(service, backstop_confirm(service->ledger, pod->uid, clock_ms()));
}

static void evict(struct service *service, const struct backstop_task *task, uint64_t term)
{
    const struct overuse *culprit = &task->culprit;
    if (!is_still_needed(service, &culprit->pod) || leader_term(service) != term)
        return;
    bool evicted = pod_evict(service, &culprit->pod, false, clock_ms() + CALL_MS);
    if (!evicted && !LOCKED(service, backstop_is_first_refusal(service->ledger, culprit->pod.uid)))
        return;
    struct error message;
    error_format(&message, "Uses %d MiB of %s but booked %d MiB, which takes memory that another pod booked. %s",
                 culprit->used_mib, culprit->card, culprit->booked_mib,
                 evicted ? "Evicted; raise its gpupack.io/memory"
                         : "It cannot be evicted now, most likely because of a PodDisruptionBudget");
    pod_event(service, &culprit->pod, "Warning", evicted ? "EvictedForOveruse" : "OveruseEvictionBlocked",
              message.text);
    if (evicted)
        log_warn("pod evicted for overuse", "namespace", culprit->pod.namespace, "pod", culprit->pod.name, "node",
                 task->node);
}

enum step backstop_step(struct service *service)
{
    uint64_t term = leader_term(service);
    struct backstop_task task;
    LOCKED(service, backstop_take_task(service->ledger, clock_ms(), &task));
    if (task.action == BACKSTOP_NONE_DUE || !term)
        return STEP_IDLE;
    if (task.action == BACKSTOP_MEASURE)
        ask_agent(service, &task);
    else if (task.action == BACKSTOP_EVICT)
        evict(service, &task, term);
    return STEP_DONE;
}
