/* /filter and /prioritize. Bodies are read and replies written outside the lock. */
#include <stdlib.h>

#include "api/protocol/protocol.h"
#include "base/clock.h"
#include "extender/controllers/runner.h"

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
static struct entry *decide(struct ledger *ledger, struct call *call, struct error *err)
{
    const struct entry *known = ledger_find(ledger, call->pod.uid);
    if (known && entry_check_name(known, call->pod.namespace, call->pod.name, err) < 0)
        return NULL;
    int64_t now_ms = clock_ms();
    struct entry *entry = ledger_pod_offered(ledger, &call->pod, now_ms);
    for (size_t i = 0; i < call->offer.count; i++) {
        key_map_prefetch(&ledger->cluster.by_name, call->offer.nodes[MIN(i + 16, call->offer.count - 1)].key);
        call->decision.nodes[i] = cluster_find(&ledger->cluster, call->offer.nodes[i].key);
    }
    ledger_decide(ledger, entry, &call->decision, now_ms);
    return entry;
}

/* Nodes with no devices of the pod's kind are often the most and say the least, and those that are merely full say the
 * most. */
static struct verdict commonest(const struct verdict *verdicts, size_t count)
{
    size_t votes[REFUSAL_COUNT] = {0}, most = 0;
    struct verdict winner = {0};
    for (size_t i = 0; i < count; i++) {
        uint8_t refusal = verdicts[i].refusal;
        bool other_kind = refusal == REFUSAL_NOT_MANAGED || refusal == REFUSAL_NOT_OFFERED;
        size_t weight = ++votes[refusal] + count * (refusal_is_about_room(refusal) + !other_kind);
        if (weight > most || (weight == most && refusal < winner.refusal)) {
            most = weight;
            winner = verdicts[i];
        }
    }
    return winner;
}

/* Needs the lock. Returns a verdict for each node, or NULL if the pod itself is the problem. */
static struct verdict *explain(struct ledger *ledger, struct entry *entry, const struct decision *decision,
                               struct error *problem)
{
    if (entry->state > POD_RESERVED || !entry->needs) {
        bool invalid = entry->state <= POD_RESERVED && entry->problem;
        error_format(problem, "%s", invalid ? entry->problem : "the pod already has another node");
        return NULL;
    }
    struct query query = ledger_query(ledger, entry);
    struct verdict *verdicts = new_array(decision->count, sizeof *verdicts);
    for (size_t i = 0; i < decision->count; i++) {
        uint32_t node = decision->nodes[i];
        verdicts[i] = node == NO_NODE ? (struct verdict){.refusal = REFUSAL_UNKNOWN_NODE}
                                      : fit_explain(&query, &ledger->cluster.nodes[node]);
    }
    /* Its own reservation is no reason to refuse it, and would hide the real one. */
    for (size_t i = 0; i < decision->count && entry->state == POD_RESERVED; i++)
        if (decision->nodes[i] == entry->node)
            verdicts[i] = (struct verdict){.refusal = REFUSAL_DRAINING};
    entry->last_refusal = commonest(verdicts, decision->count);
    return verdicts;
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
        const struct key_slot *slot = key_map_find(&service->ledger->pods, ready->pod_key);
        const struct entry *entry = slot ? slot->pointer : NULL;
        if (!entry || entry->state != POD_HELD || entry->node != ready->node ||
            entry->deadline_ms != ready->hold_deadline_ms)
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
    call.decision.stale = request->waited;
    struct verdict *verdicts = NULL;
    struct ready_scores ready;
    struct error problem;
    {
        LOCK(service);
        struct entry *entry = decide(service->ledger, &call, err);
        if (!entry)
            return -1;
        ready =
            (struct ready_scores){.pod_key = entry->key, .hold_deadline_ms = entry->deadline_ms, .node = entry->node};
        ledger_plan_from(service->ledger, entry, &call.decision, clock_ms());
        if (service->ledger->plans.upcoming)
            runner_hurry(service->runner, nominate_step);
        if (call.decision.best == call.decision.count)
            verdicts = explain(service->ledger, entry, &call.decision, &problem);
    }
    buffer_reserve(&reply->body, request->body.length);
    if (verdicts) {
        filter_reply_refusing(&call.offer, verdicts, &reply->body);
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
    {
        LOCK(service);
        if (!decide(service->ledger, &call, err))
            return -1;
    }
    write_scores(&call, &reply->body);
    return 0;
}
