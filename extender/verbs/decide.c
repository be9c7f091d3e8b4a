/* /filter and /prioritize. Bodies are read and replies written outside the lock. */
#include <stdlib.h>

#include "api/protocol/protocol.h"
#include "base/clock.h"
#include "extender/controllers/runner.h"
#include "extender/delivery/delivery.h"
#include "ledger/decide.h"
#include "ledger/holds.h"
#include "ledger/planning.h"
#include "ledger/views.h"
#include "report/reasons.h"

/* Without soft preferences the best node wins, so a few runners-up are all that the scheduler could use. */
enum {
    SCORES_WITHOUT_PREFERENCES = 16
};

struct call {
    struct offer offer;
    struct pod pod;
    struct decision decision;
    bool has_preferences;
};

static void call_free(struct call *call)
{
    offer_free(&call->offer);
    pod_free(&call->pod);
    free(call->decision.nodes);
    free(call->decision.costs);
}
#define AUTO_CALL __attribute__((cleanup(call_free))) struct call

static int read_call(const struct service *service, struct span body, struct call *call, struct error *err)
{
    if (offer_decode(body, &call->offer, err) < 0)
        return -1;
    if (pod_decode(call->offer.pod, service_origin(service), &call->pod, err) < 0)
        return error_wrap(err, "request field \"Pod\"");
    call->has_preferences = call->pod.needs && call->pod.needs->has_preferences;
    call->decision = (struct decision){
        .count = call->offer.count,
        .nodes = new_array(call->offer.count, sizeof *call->decision.nodes),
        .costs = new_array(call->offer.count, sizeof *call->decision.costs),
    };
    return 0;
}

/* Needs the lock. */
static int decide(struct ledger *ledger, struct call *call, struct error *err)
{
    const struct cluster *cluster = ledger_cluster(ledger);
    for (size_t i = 0; i < call->offer.count; i++) {
        key_map_prefetch(&cluster->by_name, call->offer.nodes[MIN(i + 16, call->offer.count - 1)].key);
        call->decision.nodes[i] = cluster_find(cluster, call->offer.nodes[i].key);
    }
    return ledger_decide(ledger, &call->pod, &call->decision, clock_ms(), err);
}

static void write_verdict(struct verdict verdict, struct buffer *out)
{
    buffer_add_quoted(out, reason_text(verdict).text);
}

static void write_scores(const struct call *call, struct buffer *out)
{
    const struct decision *decision = &call->decision;
    size_t most = call->has_preferences ? decision->count : SCORES_WITHOUT_PREFERENCES;
    struct score *scores = new_array(most, sizeof *scores);
    size_t count = rank_scores(decision->costs, decision->count, decision->best, most, scores);
    prioritize_reply(&call->offer, scores, count, out);
    free(scores);
}

static void prepare_scores(struct service *service, const struct call *call, const struct buffer *filter_reply,
                           struct ready_scores ready)
{
    ready.next_call = next_call_of(&call->offer, filter_reply);
    write_scores(call, &ready.reply);
    LOCK(service);
    buffer_free(&service->ready_scores.reply);
    service->ready_scores = ready;
}

static bool use_ready_scores(struct service *service, struct span body, struct buffer *out)
{
    struct next_call next_call;
    {
        LOCK(service);
        const struct ready_scores *ready = &service->ready_scores;
        if (!ready->hold || ready->hold != hold_number(service->ledger, ready->pod_key))
            return false;
        next_call = ready->next_call;
        buffer_add(out, ready->reply.data, ready->reply.length);
    }
    if (!next_call_matches(&next_call, body))
        out->length = 0;
    return out->length > 0;
}

int serve_filter(struct service *service, const struct http_request *request, struct http_reply *reply,
                 struct error *err)
{
    AUTO_CALL call = {0};
    if (read_call(service, request->body, &call, err) < 0)
        return -1;
    /* Before any room is held or made for a pod that could not start. The scheduler tries again after an error. */
    if (service->kube && call.pod.needs && call.pod.needs->mounts_limiter &&
        delivery_check(service->delivery, call.pod.namespace, err) < 0)
        return -1;
    call.decision.stale = request->waited;
    struct verdict *verdicts = NULL;
    struct ready_scores ready = {.pod_key = key_of(call.pod.uid)};
    struct error problem;
    {
        LOCK(service);
        if (decide(service->ledger, &call, err) < 0)
            return -1;
        ready.hold = hold_number(service->ledger, ready.pod_key);
        if (plan_from(service->ledger, call.pod.uid, &call.decision, clock_ms()))
            runner_hurry(service->runner, nominate_step);
        if (call.decision.best == call.decision.count)
            verdicts = ledger_explain(service->ledger, call.pod.uid, &call.decision, &problem);
    }
    buffer_reserve(&reply->body, request->body.length);
    if (verdicts) {
        filter_reply_refusing(&call.offer, verdicts, write_verdict, &reply->body);
    } else if (call.decision.best == call.decision.count) {
        filter_reply_invalid(&call.offer, problem.text, &reply->body);
    } else if (service->shortlist && !call.has_preferences) {
        filter_reply_one(&call.offer, call.decision.best, &reply->body);
    } else {
        filter_reply_passing(&call.offer, call.decision.costs, &reply->body);
        if (!call.offer.whole_nodes)
            prepare_scores(service, &call, &reply->body, ready);
    }
    free(verdicts);
    return 0;
}

int serve_prioritize(struct service *service, const struct http_request *request, struct http_reply *reply,
                     struct error *err)
{
    if (use_ready_scores(service, request->body, &reply->body))
        return 0;
    AUTO_CALL call = {0};
    if (read_call(service, request->body, &call, err) < 0)
        return -1;
    if (LOCKED(service, decide(service->ledger, &call, err)) < 0)
        return -1;
    write_scores(&call, &reply->body);
    return 0;
}
