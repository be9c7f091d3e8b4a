/* Preempts on the nodes that kube-scheduler offered and gpupack found full, and tends the reservations that follow. */
#include <microhttpd.h>
#include <stdlib.h>

#include "api/node/node.h"
#include "api/pod/keys.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/controllers/eviction.h"
#include "extender/events.h"
#include "extender/leader/leader.h"
#include "ledger/reservations.h"

/* A NULL node erases it. Gives the pod as it then is, if it is still waiting. The caller frees that. */
static json_t *write_reservation(struct service *service, const struct pod_ref *ref, const char *node)
{
    json_auto_t *reply = NULL;
    json_auto_t *patch =
        json_pack("{s:{s:s, s:{s:s?}}}", "metadata", "uid", ref->uid, "annotations", ANNOTATION_RESERVED, node);
    AUTO_POD pod = {0};
    struct error err;
    int status = pod_call(service, ref, "PATCH", "", patch, clock_ms() + CALL_MS, &reply, &err);
    if (!reply || pod_decode(reply, POD_FROM_CLUSTER, &pod, &err) < 0) {
        if (status != MHD_HTTP_NOT_FOUND)
            log_warn("reservation not written", "namespace", ref->namespace, "pod", ref->name, "error", err.text);
        return NULL;
    }
    LOCK(service);
    reservation_written(service->ledger, &pod);
    return *pod.node_name || pod.terminating ? NULL : json_incref(reply);
}

/* A dry run judges each pod alone, so several that may share a budget are counted against a fresh copy of it. */
static bool read_budgets(struct service *service, struct victim_refs victims, struct evidence *evidence)
{
    json_auto_t *done = json_object();
    for (size_t i = 0; victims.count > 1 && i < victims.count; i++) {
        const char *namespace = victims.each[i].namespace;
        if (json_object_get(done, namespace))
            continue;
        json_object_set_new(done, namespace, json_true());
        if (!budgets_fetch(service, namespace, &evidence->budgets, &evidence->budget_count))
            return false;
    }
    return true;
}

/* Any of the three watches may lag, so the choice is checked against what the API server says now. */
static bool is_still_needed(struct service *service, const struct preemption *preemption, const json_t *written)
{
    struct evidence evidence = {0};
    bool needed = (evidence.node = node_fetch(service, preemption->node)) &&
                  read_budgets(service, preemption->victims, &evidence) &&
                  pod_await_watch(service, written, clock_ms() + CALL_MS) &&
                  LOCKED(service, preemption_confirm(service->ledger, preemption, evidence, clock_ms()));
    inventory_destroy(evidence.node);
    for (size_t i = 0; i < evidence.budget_count; i++)
        selector_free(&evidence.budgets[i].selector);
    free(evidence.budgets);
    return needed;
}

/* Stops at the first refusal, and returns how many went. */
static size_t evict_all(struct service *service, const struct preemption *preemption, uint64_t term)
{
    size_t evicted = 0;
    for (; evicted < preemption->victims.count && leader_term(service) == term; evicted++) {
        const struct pod_ref *victim = &preemption->victims.each[evicted];
        if (!pod_evict(service, victim, false, clock_ms() + CALL_MS))
            break;
        service->counters.evictions++;
        log_info("pod evicted", "namespace", victim->namespace, "pod", victim->name, "node", preemption->node, "for",
                 preemption->pod.name);
    }
    return evicted;
}

static void tell_of_evictions(struct service *service, const struct preemption *preemption, size_t evicted)
{
    struct error message;
    /* Like kube-scheduler, it names the preemptor only by UID, since that may belong to another tenant. */
    error_format(&message, "Preempted by pod %.64s on node %s, which needs this pod's GPU", preemption->pod.uid,
                 preemption->node);
    for (size_t i = 0; i < evicted; i++)
        pod_event(service, &preemption->victims.each[i], "Normal", "Preempted", message.text);
    error_format(&message, "Evicted %zu pod(s) of lower priority to make room on a GPU of node %s", evicted,
                 preemption->node);
    if (evicted)
        pod_event(service, &preemption->pod, "Normal", "Preempting", message.text);
}

static void carry_out(struct service *service, const struct preemption *preemption, uint64_t term)
{
    enum preemption_outcome outcome = PREEMPTION_REFUSED;
    size_t evicted = 0;
    if (evictions_allowed(service, preemption->node, preemption->victims, clock_ms() + CALL_MS) &&
        leader_term(service) == term) {
        json_auto_t *written = write_reservation(service, &preemption->pod, preemption->node);
        if (written && preemption->victims.count && is_still_needed(service, preemption, written))
            evicted = evict_all(service, preemption, term);
        outcome = written && evicted == preemption->victims.count ? PREEMPTION_DONE : PREEMPTION_ABANDONED;
    }
    LOCKED(service, preemption_end(service->ledger, preemption, outcome, evicted, clock_ms()));
    tell_of_evictions(service, preemption, evicted);
}

/* The ledger expects one of these at a time. */
enum step preempt_step(struct service *service)
{
    uint64_t term = leader_term(service);
    struct search search;
    if (!term || !LOCKED(service, search_take(service->ledger, clock_ms(), &search)))
        return STEP_IDLE;
    search_run(service, &search);
    struct preemption preemption;
    enum search_result result = LOCKED(service, search_end(service->ledger, &search, clock_ms(), &preemption));
    if (result == SEARCH_RESERVED) {
        carry_out(service, &preemption, term);
        free(preemption.victims.each);
    } else if (result == SEARCH_BLOCKED) {
        pod_tell_of_budget(service, &search.pod);
    } else if (result == SEARCH_ASK_AGAIN && !pod_wake(service, &search.pod)) {
        LOCK(service);
        preemptor_wake_failed(service->ledger, search.pod.uid, clock_ms());
    }
    return STEP_DONE;
}

enum step reservation_step(struct service *service)
{
    struct pod_ref ref;
    enum review review = LOCKED(service, reservation_review(service->ledger, clock_ms(), &ref));
    if (review == REVIEW_ERASE)
        json_decref(write_reservation(service, &ref, NULL));
    if (review != REVIEW_WAKE || pod_wake(service, &ref))
        return review == REVIEW_NONE_DUE ? STEP_IDLE : STEP_DONE;
    LOCK(service);
    reservation_wake_failed(service->ledger, ref.uid);
    return STEP_FAULT;
}
