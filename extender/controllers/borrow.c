/* Starts and ends holder pods, as the ledger decides. */
#include <microhttpd.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "api/pod/holder.h"
#include "api/pod/keys.h"
#include "base/clock.h"
#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/controllers/eviction.h"
#include "extender/leader/leader.h"

static int call_on_holders(struct service *service, const char *method, const char *query, const json_t *body,
                           struct error *err)
{
    AUTO_BUFFER path = {0};
    buffer_printf(&path, "/api/v1/namespaces/%s/pods%s", service->holders.namespace, query);
    return kube_call(service->kube, &(struct kube_call){method, path.data, body, CALL_MS}, NULL, err);
}

static void create_holder(struct service *service, const char *node, const char *node_uid)
{
    uint64_t serial = 0;
    if (getrandom(&serial, sizeof serial, 0) < 0)
        abort();
    json_auto_t *pod = holder_encode(&service->holders, node, node_uid, serial);
    struct error err;
    int status = call_on_holders(service, "POST", "", pod, &err);
    if (status / 100 == 2) {
        log_info("borrowing a card", "node", node);
        return;
    }
    log_warn("holder not created", "node", node, "error", err.text);
    LOCK(service);
    if (status != KUBE_NO_REPLY)
        ledger_holder_refused(service->ledger, node);
}

static void act_on_pod(struct service *service, enum loan_action action, const struct pod_ref *ref)
{
    json_auto_t *body = action == LOAN_CLOSE ? json_pack("{s:{s:s, s:{s:s}}}", "metadata", "uid", ref->uid,
                                                         "annotations", ANNOTATION_CLOSING, "true")
                                             : json_pack("{s:{s:s}}", "preconditions", "uid", ref->uid);
    struct error err;
    int status =
        pod_call(service, ref, action == LOAN_CLOSE ? "PATCH" : "DELETE", "", body, clock_ms() + CALL_MS, NULL, &err);
    if (status / 100 != 2 && status != MHD_HTTP_NOT_FOUND) {
        log_warn("borrowed card not given up", "namespace", ref->namespace, "pod", ref->name, "error", err.text);
    } else if (action == LOAN_REMOVE_SHARER && status != MHD_HTTP_NOT_FOUND) {
        log_warn("pod removed, since its card's holder was lost", "namespace", ref->namespace, "pod", ref->name);
        pod_event(service, ref, "Warning", "CardLost",
                  "Deleted because the pod that held its GPU was lost, so the device plugin can give that GPU to "
                  "another pod");
    }
}

static bool do_task(struct service *service, uint32_t node)
{
    struct loan_task task;
    struct pod_ref ref;
    json_auto_t *where = NULL;
    {
        LOCK(service);
        if (!ledger_loan_task(service->ledger, node, clock_ms(), &task))
            return false;
        const struct node *lender = &service->ledger->cluster.nodes[node];
        if (task.entry)
            ref = pod_ref_of(task.entry);
        else
            where = json_pack("[s, s]", lender->name, lender->inventory->uid);
    }
    /* Checked after the ledger was read: a later leader's list then shows all that this decision rests on. */
    if (!leader_term(service))
        return true;
    if (task.entry)
        act_on_pod(service, task.action, &ref);
    else
        create_holder(service, json_string_value(json_array_get(where, 0)),
                      json_string_value(json_array_get(where, 1)));
    return true;
}

/* The watch does not show pods that have ended, so they are deleted by label. */
static bool sweep_ended_holders(struct service *service)
{
    struct error err;
    const char *query = "?labelSelector=" LABEL_HOLDER
                        "&fieldSelector=status.phase!=Pending,status.phase!=Running,status.phase!=Unknown";
    bool swept = call_on_holders(service, "DELETE", query, NULL, &err) / 100 == 2;
    if (!swept && !service->stopping)
        log_warn("ended holders not deleted", "error", err.text);
    return swept;
}

enum step borrow_step(struct service *service)
{
    struct node_list due;
    bool sweep_due;
    {
        LOCK(service);
        due = ledger_take_loans_due(service->ledger);
        sweep_due = service->ledger->holders_failed;
        service->ledger->holders_failed = false;
    }
    for (size_t i = 0; i < due.count; i++)
        while (do_task(service, due.nodes[i]))
            continue;
    free(due.nodes);
    return !sweep_due || sweep_ended_holders(service) ? STEP_IDLE : STEP_FAULT;
}
