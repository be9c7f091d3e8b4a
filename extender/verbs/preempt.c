/* /preempt: picks the cheapest of the scheduler's proposals, once each is made to free a real device. */
#include <stdlib.h>

#include "api/protocol/preemption.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "extender/controllers/eviction.h"
#include "ledger/proposals.h"

enum {
    CHECKS_MS = 2500,
    MOST_TRIES = 8,
};

struct call {
    struct service *service;
    struct pod_ref pod;
    json_t *proposed; /* as in the reply */
    struct proposal *proposals;
    size_t count;
    unsigned hindrances;
};

static void read_proposals(struct call *call)
{
    tree_each_member (node, victims, call->proposed) {
        struct proposal *proposal = APPEND(call->proposals, call->count);
        proposal->node = node;
        proposal->budgets_broken = tree_number(victims, "NumPDBViolations");
        tree_each_item (victim, tree_get(victims, "Pods"))
            key_map_add(&proposal->chosen, key_of(tree_text(victim, "UID")));
    }
}

static struct proposal *cheapest(struct call *call)
{
    struct proposal *best = NULL;
    for (struct proposal *each = call->proposals; each && each < call->proposals + call->count; each++) {
        LOCK(call->service);
        if (proposal_weigh(call->service->ledger, call->pod.uid, each, best, &call->hindrances, clock_ms()))
            best = each;
    }
    return best;
}

/* The scheduler deletes victims with no regard to budgets, so those that we add are checked first. */
static bool is_borne_out(struct call *call, const struct proposal *proposal, int64_t deadline_ms)
{
    struct service *service = call->service;
    if (!service->kube)
        return true;
    if (!evictions_allowed(service, proposal->node, proposal->added, deadline_ms))
        return false;
    json_auto_t *touched = NULL;
    struct error unused;
    if (proposal->added.count && (!kube_status_ok(pod_touch(service, &call->pod, deadline_ms, &touched, &unused)) ||
                                  !pod_await_watch(service, touched, deadline_ms)))
        return false;
    LOCK(service);
    return proposal_accept(service->ledger, call->pod.uid, proposal, clock_ms());
}

/* The scheduler takes the first victim for the most important. */
static void add_answer(const struct call *call, const struct proposal *proposal, json_t *answer)
{
    json_t *victims = tree_get(call->proposed, proposal->node), *pods = tree_get(victims, "Pods");
    json_object_set(answer, proposal->node, victims);
    for (size_t i = json_array_size(pods); i-- > 0;)
        if (key_map_find(&proposal->spared, key_of(tree_text(json_array_get(pods, i), "UID"))))
            json_array_remove(pods, i);
    for (size_t i = 0; i < proposal->added.count; i++) {
        const struct pod_ref *added = &proposal->added.each[i];
        json_array_insert_new(pods, added->priority == proposal->loss.top_priority ? 0 : json_array_size(pods),
                              json_pack("{s:s}", "UID", added->uid));
    }
}

/* `own` is gpupack's search among the nodes that have all that the pod needs but a device. */
static void choose(struct call *call, const struct search *own, json_t *answer)
{
    int64_t deadline_ms = clock_ms() + CHECKS_MS;
    for (int tries = 0; tries < MOST_TRIES && clock_ms() < deadline_ms; tries++) {
        const struct proposal *best = cheapest(call);
        if (!best || (own->found && (best->budgets_broken || !loss_less(best->loss, own->loss))))
            break;
        if (is_borne_out(call, best, deadline_ms)) {
            add_answer(call, best, answer);
            return;
        }
        call->hindrances |= HINDERED_FOR_NOW;
    }
    struct service *service = call->service;
    if (!service->kube)
        return;
    /* The scheduler would not ask again by itself. */
    for (size_t i = 0; i < call->count; i++)
        LOCKED(service, preemptor_declined(service->ledger, call->pod.uid, call->proposals[i].node));
    unsigned hindrances = own->found ? 0 : call->hindrances | own->hindrances;
    if ((own->found || call->hindrances) &&
        LOCKED(service, preemptor_put_off(service->ledger, call->pod.uid, hindrances, clock_ms())))
        pod_tell_of_budget(service, &call->pod);
}

int serve_preempt(struct service *service, const struct http_request *request, struct http_reply *reply,
                  struct error *err)
{
    json_auto_t *tree = NULL, *proposed = NULL, *answer = json_object();
    AUTO_POD pod = {0};
    if (preempt_args_decode(request->body, &tree, &proposed, err) < 0)
        return -1;
    if (pod_decode(tree, service_origin(service), &pod, err) < 0)
        return error_wrap(err, "request field \"Pod\"");
    struct search own;
    bool waiting = LOCKED(service, proposals_begin(service->ledger, &pod, clock_ms(), &own));
    struct call call = {.service = service, .pod = own.pod, .proposed = proposed};
    read_proposals(&call);
    if (waiting && service->kube)
        search_run(service, &own);
    if (waiting)
        choose(&call, &own, answer);
    for (size_t i = 0; !waiting && i < call.count; i++)
        LOCKED(service, proposal_ignored(service->ledger, call.pod.uid, &call.proposals[i]));
    for (size_t i = 0; i < call.count; i++)
        proposal_free(&call.proposals[i]);
    free(call.proposals);
    preempt_reply(answer, &reply->body);
    return 0;
}
