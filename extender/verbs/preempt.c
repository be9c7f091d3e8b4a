/* /preempt: corrects the scheduler's victims, which it chose without knowing who is on which card. */
#include <stdlib.h>

#include "api/protocol/preemption.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "extender/controllers/eviction.h"

enum {
    BUDGET_CHECKS_MS = 2500,
    MOST_BUDGET_CHECKS = 8,
};

/* A node where more pods must leave than the scheduler proposed. */
struct amendment {
    const char *node;
    struct victims cost; /* without its pods, which are not valid outside the lock */
    struct pod_refs added;
};

/* Returns whether the pod could fit there. */
static bool amend(struct service *service, const char *uid, const json_t *proposed, struct amendment *out)
{
    LOCK(service);
    struct ledger *ledger = service->ledger;
    struct entry *entry = ledger_find(ledger, uid);
    uint32_t node = cluster_find(&ledger->cluster, key_of(out->node));
    if (!entry || !entry->demand || entry->state > POD_HELD || ledger_reserves_for(entry))
        return false;
    if (node == NO_NODE)
        return !request_wants_gpu(&entry->demand->request);
    struct key_map chosen = {0};
    bool takes_holder = false;
    for (size_t i = 0; i < json_array_size(proposed); i++) {
        const char *victim_uid = tree_text(json_array_get(proposed, i), "UID");
        const struct entry *victim = ledger_find(ledger, victim_uid);
        takes_holder |= victim && victim->booking.holder_key;
        key_map_add(&chosen, key_of(victim_uid));
    }
    bool fits = !takes_holder && ledger_victims(ledger, entry, node, &chosen, clock_ms(), &out->cost);
    key_map_free(&chosen);
    if (fits)
        out->added = victim_refs(&out->cost);
    victims_free(&out->cost);
    return fits && (entry->demand->may_preempt || !out->added.count);
}

static int cheapest_first(const void *first, const void *second)
{
    const struct amendment *a = first, *b = second;
    return victims_cheaper(&b->cost, &a->cost) - victims_cheaper(&a->cost, &b->cost);
}

/* The scheduler takes the first victim for the most important. */
static void put_top_victim_first(struct service *service, json_t *pods)
{
    LOCK(service);
    size_t top = 0;
    int64_t top_priority = INT64_MIN;
    for (size_t i = 0; i < json_array_size(pods); i++) {
        const struct entry *entry = ledger_find(service->ledger, tree_text(json_array_get(pods, i), "UID"));
        if (entry && entry->priority > top_priority) {
            top_priority = entry->priority;
            top = i;
        }
    }
    json_array_insert(pods, 0, json_array_get(pods, top));
    json_array_remove(pods, top + 1);
}

static void put_off(struct service *service, const char *uid, const char *node)
{
    LOCK(service);
    ledger_preemption_put_off(service->ledger, uid, node, clock_ms());
}

/* The scheduler deletes victims with no regard to budgets, so those that we add are checked first. That takes API
 * calls, so only the cheapest amendment that passes is offered. */
static void accept_one(struct service *service, const char *uid, struct amendment *amendments, size_t count,
                       json_t *proposal, json_t *answer)
{
    int64_t deadline_ms = clock_ms() + BUDGET_CHECKS_MS;
    for (int checks = 0; count && checks < MOST_BUDGET_CHECKS && clock_ms() < deadline_ms; checks++) {
        qsort(amendments, count, sizeof *amendments, cheapest_first);
        json_t *victims = tree_get(proposal, amendments->node), *pods = tree_get(victims, "Pods");
        if (evictions_allowed(service, amendments->added, deadline_ms)) {
            for (size_t i = 0; i < amendments->added.count; i++)
                json_array_append_new(pods, json_pack("{s:s}", "UID", amendments->added.each[i].uid));
            put_top_victim_first(service, pods);
            if (json_array_size(pods))
                json_object_set(answer, amendments->node, victims);
            return;
        }
        put_off(service, uid, amendments->node);
        free(amendments->added.each);
        amendments->added = (struct pod_refs){0};
        if (!amend(service, uid, pods, amendments)) {
            struct amendment hopeless = amendments[0];
            amendments[0] = amendments[--count];
            amendments[count] = hopeless;
        }
    }
}

int serve_preempt(struct service *service, const struct http_request *request, struct http_reply *reply,
                  struct error *err)
{
    json_auto_t *tree = NULL, *proposal = NULL, *answer = json_object();
    AUTO_POD pod = {0};
    if (preempt_args_decode(request->body, &tree, &proposal, err) < 0)
        return -1;
    if (pod_decode(tree, service_origin(service), &pod, err) < 0)
        return error_wrap(err, "request field \"Pod\"");
    {
        LOCK(service);
        ledger_pod_offered(service->ledger, &pod, clock_ms());
    }
    struct amendment *amendments = NULL;
    size_t count = 0;
    const char *node;
    json_t *victims;
    json_object_foreach (proposal, node, victims) {
        struct amendment amendment = {.node = node};
        bool fits = amend(service, pod.uid, tree_get(victims, "Pods"), &amendment);
        if (fits && amendment.added.count) {
            *APPEND(amendments, count) = amendment;
            continue;
        }
        free(amendment.added.each);
        /* A node with no victims would fail the whole preemption. */
        if (fits && json_array_size(tree_get(victims, "Pods")))
            json_object_set(answer, node, victims);
    }
    accept_one(service, pod.uid, amendments, count, proposal, answer);
    for (size_t i = 0; i < count; i++)
        free(amendments[i].added.each);
    free(amendments);
    preempt_reply(answer, &reply->body);
    return 0;
}
