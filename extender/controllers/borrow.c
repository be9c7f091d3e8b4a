/* Starts and ends holder pods, as the ledger decides. */
#include "ledger/borrow.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <sys/random.h>

#include "api/pod/holder.h"
#include "api/pod/keys.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/binding.h"
#include "extender/controllers/controllers.h"
#include "extender/controllers/eviction.h"
#include "extender/events.h"
#include "extender/leader/leader.h"

static int call_on_holders(struct service *service, const char *method, const char *query, const json_t *body,
                           json_t **reply, struct error *err)
{
    AUTO_BUFFER path = {0};
    buffer_printf(&path, "/api/v1/namespaces/%s/pods%s", service->holders.namespace, query);
    return kube_call(service->kube, &(struct kube_call){method, path.data, body, CALL_MS}, reply, err);
}

/* The pod as it was stored, or NULL. */
static json_t *make_holder(struct service *service, const char *node, const char *node_uid, bool dry_run)
{
    uint64_t serial = 0;
    if (getrandom(&serial, sizeof serial, 0) < 0)
        abort();
    struct error errors[2];
    json_t *made = NULL;
    int status = MHD_HTTP_FORBIDDEN;
    /* A LimitRange may forbid amounts so small, and then supplies its own. */
    for (int sized = true; sized >= 0 && status == MHD_HTTP_FORBIDDEN; sized--) {
        json_auto_t *pod = holder_encode(&service->holders, node, node_uid, serial, sized);
        status = call_on_holders(service, "POST", dry_run ? "?dryRun=All" : "", pod, &made, &errors[sized]);
    }
    if (!made)
        log_warn("holder not created", "node", node, "error", errors[true].text);
    return made;
}

bool holder_is_allowed(struct service *service, const char *node, const char *node_uid)
{
    json_auto_t *made = make_holder(service, node, node_uid, true);
    if (!made)
        LOCKED(service, borrow_holder_refused(service->ledger, node, true));
    return made;
}

static void start_holder(struct service *service, struct loan_task *task, uint64_t term)
{
    json_auto_t *made = make_holder(service, task->node, task->node_uid, false);
    AUTO_POD holder = {0};
    struct error err;
    if (!made || pod_decode(made, POD_FROM_CLUSTER, &holder, &err) < 0) {
        LOCKED(service, borrow_holder_refused(service->ledger, task->node, false));
        return;
    }
    struct binding binding = {.node = task->node, .deadline_ms = clock_ms() + CALL_MS, .term = term};
    if (!LOCKED(service, borrow_holder_made(service->ledger, task, &holder, clock_ms(), &binding.ticket)))
        return;
    binding.ref = task->pod;
    error_format(&err, "the pod is gone");
    if (binding_write(service, &binding, &err) == 0)
        log_info("borrowing a card", "node", task->node);
    else
        log_warn("holder not bound", "node", task->node, "error", err.text);
}

/* Returns whether it did that to this very pod. */
static bool act_on_pod(struct service *service, const struct pod_ref *ref, bool close)
{
    json_auto_t *body =
        close ? json_pack("{s:{s:s, s:{s:s}}}", "metadata", "uid", ref->uid, "annotations", ANNOTATION_CLOSING, "true")
              : json_pack("{s:{s:s}}", "preconditions", "uid", ref->uid);
    struct error err;
    int status = pod_call(service, ref, close ? "PATCH" : "DELETE", "", body, clock_ms() + CALL_MS, NULL, &err);
    if (!kube_status_ok(status) && status != MHD_HTTP_NOT_FOUND)
        log_warn("borrowed card not given up", "namespace", ref->namespace, "pod", ref->name, "error", err.text);
    return kube_status_ok(status);
}

static bool rival_has_card(struct service *service, const struct loan_task *task)
{
    struct inventory *node = node_fetch(service, task->node);
    bool reported = false;
    for (size_t unit = 0; node && unit < node->unit_count; unit++)
        reported |= strcmp(node->units[unit].uuid, task->card) == 0 &&
                    inventory_gives(node, unit, pod_name_key(task->rival.namespace, task->rival.name));
    inventory_destroy(node);
    if (!reported)
        return false;
    json_auto_t *reply = NULL;
    AUTO_POD rival = {0};
    struct error unused;
    pod_call(service, &task->rival, "GET", "", NULL, clock_ms() + CALL_MS, &reply, &unused);
    return reply && pod_decode(reply, POD_FROM_CLUSTER, &rival, &unused) == 0 &&
           strcmp(rival.uid, task->rival.uid) == 0 && !rival.finished && !rival.terminating;
}

static void remove_sharer(struct service *service, const struct loan_task *task)
{
    if (!rival_has_card(service, task) || !act_on_pod(service, &task->pod, false))
        return;
    log_warn("pod removed, since another has its card", "namespace", task->pod.namespace, "pod", task->pod.name);
    pod_event(service, &task->pod, "Warning", "CardLost",
              "Deleted because the pod that held its GPU was lost, and the device plugin has given that GPU to another "
              "pod");
}

/* The watch does not show pods that have ended, so they are deleted by label. */
static void sweep_ended_holders(struct service *service)
{
    struct error err;
    const char *query = "?labelSelector=" LABEL_HOLDER
                        "&fieldSelector=status.phase!=Pending,status.phase!=Running,status.phase!=Unknown";
    if (kube_status_ok(call_on_holders(service, "DELETE", query, NULL, NULL, &err)) || service->stopping)
        return;
    log_warn("ended holders not deleted", "error", err.text);
    LOCK(service);
    borrow_sweep_failed(service->ledger, clock_ms());
}

enum step borrow_step(struct service *service)
{
    uint64_t term = leader_term(service);
    struct loan_task task;
    LOCKED(service, borrow_take_task(service->ledger, clock_ms(), &task));
    /* Checked after the ledger was read: a later leader's list then shows all that this decision rests on. */
    if (task.action == LOAN_NONE_DUE || !term || leader_term(service) != term)
        return STEP_IDLE;
    if (task.action == LOAN_CREATE)
        start_holder(service, &task, term);
    else if (task.action == LOAN_CLOSE || task.action == LOAN_DELETE)
        act_on_pod(service, &task.pod, task.action == LOAN_CLOSE);
    else if (task.action == LOAN_REMOVE_SHARER)
        remove_sharer(service, &task);
    else if (task.action == LOAN_SWEEP)
        sweep_ended_holders(service);
    return STEP_DONE;
}
