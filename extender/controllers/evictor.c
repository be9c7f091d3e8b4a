/* Preempts where kube-scheduler never will, since only gpupack knows that the card is full. */
#include <microhttpd.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/kube/selectors.h"
#include "api/pod/keys.h"
#include "base/clock.h"
#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/controllers/eviction.h"
#include "extender/leader/leader.h"

enum {
    MOST_SEARCHES = 50, /* each leaves out the pods or the node that stopped the one before */
};

/* Takes the lock for one node at a time. */
static uint32_t cheapest_node(struct service *service, const struct pod_ref *ref, struct node_list nodes,
                              struct pod_refs *victims)
{
    struct victims best = {.node = NO_NODE};
    for (size_t i = 0; i < nodes.count; i++) {
        LOCK(service);
        struct entry *entry = ledger_find(service->ledger, ref->uid);
        AUTO_VICTIMS found = {0};
        if (!ledger_may_preempt(entry))
            return NO_NODE;
        if (ledger_victims(service->ledger, entry, nodes.nodes[i], NULL, clock_ms(), &found) &&
            (found.count || !entry->demand->request.plugin_ask_count) &&
            (best.node == NO_NODE || victims_cheaper(&found, &best))) {
            best = found;
            free(victims->each);
            *victims = victim_refs(&found);
        }
    }
    return best.node;
}

/* Returns the node's name if those are still the victims, and the room is now kept. */
static json_t *reserve(struct service *service, const struct pod_ref *ref, uint32_t node, struct pod_refs victims)
{
    LOCK(service);
    struct entry *entry = ledger_find(service->ledger, ref->uid);
    AUTO_VICTIMS now = {0};
    bool same = ledger_may_preempt(entry) && ledger_victims(service->ledger, entry, node, NULL, clock_ms(), &now) &&
                now.count == victims.count;
    for (size_t i = 0; same && i < now.count; i++)
        same = strcmp(now.pods[i]->uid, victims.each[i].uid) == 0;
    if (!same)
        return NULL;
    ledger_reserve(service->ledger, entry, &now, clock_ms());
    return json_string(service->ledger->cluster.nodes[node].name);
}

/* A NULL node erases it. Returns whether the pod is still unbound, and has what was written. */
static bool write_reservation(struct service *service, const struct pod_ref *ref, json_t *node)
{
    json_auto_t *reply = NULL;
    json_auto_t *patch =
        json_pack("{s:{s:s, s:{s:O?}}}", "metadata", "uid", ref->uid, "annotations", ANNOTATION_RESERVED, node);
    AUTO_POD pod = {0};
    struct error err;
    int status = pod_call(service, ref, "PATCH", "", patch, clock_ms() + CALL_MS, &reply, &err);
    bool written = reply && pod_decode(reply, POD_FROM_CLUSTER, &pod, &err) == 0;
    if (!written && status != MHD_HTTP_NOT_FOUND)
        log_warn("reservation not written", "namespace", ref->namespace, "pod", ref->name, "error", err.text);
    LOCK(service);
    ledger_reservation_written(service->ledger, ref->uid, written ? &pod : NULL);
    return written && !*pod.node_name && !pod.terminating;
}

static void evict_all(struct service *service, const struct pod_ref *ref, const char *node, struct pod_refs victims,
                      uint64_t term)
{
    AUTO_BUFFER names = {0};
    AUTO_BUFFER message = {0};
    /* Like kube-scheduler, it names the preemptor only by UID, since that may belong to another tenant. */
    buffer_printf(&message, "Preempted by pod %s on node %s, which needs this pod's GPU", ref->uid, node);
    size_t evicted = 0;
    for (struct error err; evicted < victims.count && leader_term(service) == term; evicted++) {
        const struct pod_ref *victim = &victims.each[evicted];
        if (pod_evict(service, victim, false, clock_ms() + CALL_MS, &err) < 0) {
            log_warn("pod not evicted", "namespace", victim->namespace, "pod", victim->name, "error", err.text);
            break;
        }
        service->counters.evictions++;
        log_info("pod evicted", "namespace", victim->namespace, "pod", victim->name, "node", node, "for", ref->name);
    }
    for (size_t i = 0; i < evicted; i++)
        pod_event(service, &victims.each[i], "Normal", "Preempted", message.data);
    buffer_printf(&names, "Evicted %zu pod(s) of lower priority to make room on a GPU of node %s", evicted, node);
    if (evicted)
        pod_event(service, ref, "Normal", "Preempting", names.data);
}

/* For a pod whose nodes did not come from the scheduler. */
static bool may_run_on(struct service *service, const struct pod_ref *ref, uint32_t node)
{
    AUTO_BUFFER path = {0};
    {
        LOCK(service);
        const struct entry *entry = ledger_find(service->ledger, ref->uid);
        const char *name = service->ledger->cluster.nodes[node].name;
        if (!entry || !name || !entry->urgency || !entry->urgency->wants_loans_back)
            return true;
        buffer_printf(&path, "/api/v1/nodes/%s", name);
    }
    json_auto_t *node_tree = NULL, *pod = NULL;
    struct error err;
    kube_call(service->kube, &(struct kube_call){"GET", path.data, NULL, CALL_MS}, &node_tree, &err);
    pod_call(service, ref, "GET", "", NULL, clock_ms() + CALL_MS, &pod, &err);
    return node_tree && pod && node_admits(node_tree, pod);
}

static void drop_node(struct node_list *list, uint32_t node)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->nodes[i] == node)
            list->nodes[i] = list->nodes[--list->count];
}

/* Returns whether searching again could give another result. */
static bool try_to_preempt(struct service *service, const struct pod_ref *ref, struct node_list *nodes, uint64_t term,
                           bool *blocked)
{
    struct pod_refs victims = {0};
    uint32_t node = cheapest_node(service, ref, *nodes, &victims);
    json_auto_t *name = NULL;
    bool suitable = node != NO_NODE && may_run_on(service, ref, node);
    if (suitable)
        *blocked = !evictions_allowed(service, victims, clock_ms() + CALL_MS);
    else
        drop_node(nodes, node);
    if (suitable && !*blocked)
        name = reserve(service, ref, node, victims);
    if (name && write_reservation(service, ref, name))
        evict_all(service, ref, json_string_value(name), victims, term);
    free(victims.each);
    return node != NO_NODE && !name;
}

static void tell_of_budget(struct service *service, const struct pod_ref *ref)
{
    {
        LOCK(service);
        const struct entry *entry = ledger_find(service->ledger, ref->uid);
        if (!ledger_may_preempt(entry) || !entry->urgency || entry->urgency->told_of_budget)
            return;
        entry->urgency->told_of_budget = true;
    }
    pod_event(service, ref, "Warning", "PreemptionBlocked",
              "The pods that could make room cannot be evicted now, most likely because of a PodDisruptionBudget");
}

static bool preempt_one(struct service *service, uint64_t term)
{
    struct node_list nodes = {0};
    struct pod_ref ref;
    {
        LOCK(service);
        const struct entry *entry = ledger_take_preemptor(service->ledger, clock_ms(), &nodes);
        if (!entry)
            return false;
        ref = pod_ref_of(entry);
    }
    bool blocked = false;
    for (int searches = 0; searches < MOST_SEARCHES && leader_term(service) == term; searches++)
        if (!try_to_preempt(service, &ref, &nodes, term, &blocked))
            break;
    if (blocked)
        tell_of_budget(service, &ref);
    free(nodes.nodes);
    return true;
}

/* Returns false after a fault. */
static bool review_reservations(struct service *service)
{
    for (int64_t now_ms = clock_ms();;) {
        struct pod_ref ref;
        enum review review;
        {
            LOCK(service);
            struct entry *entry;
            review = ledger_review_reservation(service->ledger, now_ms, &entry);
            if (review == REVIEW_NONE_DUE)
                return true;
            ref = pod_ref_of(entry);
        }
        struct error err;
        if (review == REVIEW_ERASE && !write_reservation(service, &ref, NULL))
            return false;
        if (review == REVIEW_WAKE && pod_touch(service, &ref, clock_ms() + CALL_MS, NULL, &err) / 100 != 2) {
            LOCK(service);
            ledger_wake_failed(service->ledger, ref.uid);
            return false;
        }
    }
}

enum step preempt_step(struct service *service)
{
    uint64_t term = leader_term(service);
    return term && preempt_one(service, term) ? STEP_DONE : STEP_IDLE;
}

enum step reservation_step(struct service *service)
{
    return review_reservations(service) ? STEP_IDLE : STEP_FAULT;
}
