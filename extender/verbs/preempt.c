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
    const char *node;
    json_t *victims, *victim;
    json_object_foreach (call->proposed, node, victims) {
        struct proposal *proposal = APPEND(call->proposals, call->count);
        proposal->node = node;
        proposal->budgets_broken = json_integer_value(tree_get(victims, "NumPDBViolations"));
        size_t i;
        json_array_foreach (tree_get(victims, "Pods"), i, victim)
            key_map_add(&proposal->chosen, key_of(tree_text(victim, "UID")));
    }
}

static struct proposal *cheapest(struct call *call)
{
    struct proposal *best = NULL;
    for (struct proposal *each = call->proposals; each < call->proposals + call->count; each++) {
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
    if (proposal->added.count && (pod_touch(service, &call->pod, deadline_ms, &touched, &unused) / 100 != 2 ||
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
    bool own_wins = own->found;
    for (int tries = 0; tries < MOST_TRIES && clock_ms() < deadline_ms; tries++) {
        const struct proposal *best = cheapest(call);
        if (!best || (own_wins && (best->budgets_broken || !loss_less(best->loss, own->loss))))
            break;
        if (is_borne_out(call, best, deadline_ms)) {
            add_answer(call, best, answer);
            return;
        }
        call->hindrances |= HINDERED_FOR_NOW;
    }
    bool tell = false;
    /* The scheduler would not ask again by itself. */
    for (size_t i = 0; call->service->kube && i < call->count; i++) {
        LOCK(call->service);
        preemptor_declined(call->service->ledger, call->pod.uid, call->proposals[i].node);
    }
    if (call->service->kube && (own_wins || call->hindrances)) {
        LOCK(call->service);
        unsigned hindrances = own_wins ? 0 : call->hindrances | own->hindrances;
        tell = preemptor_put_off(call->service->ledger, call->pod.uid, hindrances, clock_ms());
    }
    if (tell)
        pod_tell_of_budget(call->service, &call->pod);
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
    bool waiting;
    {
        LOCK(service);
        waiting = proposals_begin(service->ledger, &pod, clock_ms(), &own);
    }
    struct call call = {.service = service, .pod = own.pod, .proposed = proposed};
    read_proposals(&call);
    if (waiting && service->kube)
        search_run(service, &own);
    if (waiting)
        choose(&call, &own, answer);
    for (size_t i = 0; !waiting && i < call.count; i++) {
        LOCK(service);
        proposal_ignored(service->ledger, call.pod.uid, &call.proposals[i]);
    }
    for (size_t i = 0; i < call.count; i++)
        proposal_free(&call.proposals[i]);
    free(call.proposals);
    preempt_reply(answer, &reply->body);
    return 0;
}
