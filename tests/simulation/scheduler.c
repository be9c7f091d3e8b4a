/* A model kube-scheduler. Its view of pods lags, and it may filter a pod again while an earlier bind is under way, as
 * the real one does after a timeout. */
#include <stdlib.h>

#include "tests/simulation/simulation.h"

static const char *wake_mark(const json_t *pod)
{
    return tree_text(pod, "metadata", "annotations", ANNOTATION_WAKE);
}

bool inform_scheduler(struct simulation *sim)
{
    enum event event;
    json_auto_t *pod = feed_next(&sim->scheduler.feed, &event);
    if (!pod)
        return false;
    if (strcmp(wake_mark(pod), wake_mark(json_object_get(sim->scheduler.pods, name_of(pod)))) != 0)
        json_object_del(sim->scheduler.parked, uid_of(pod));
    if (event == EVENT_DELETED || *node_of(pod))
        json_object_del(sim->scheduler.pods, name_of(pod));
    else
        json_object_set(sim->scheduler.pods, name_of(pod), pod);
    return true;
}

static void refuse(struct simulation *sim, struct ledger *ledger, struct entry *entry, const struct decision *decision)
{
    if (entry->state > POD_RESERVED || !entry->demand)
        return;
    struct verdict verdicts[MAX_NODES];
    struct query query = ledger_query(ledger, entry);
    for (size_t i = 0; i < decision->count; i++)
        verdicts[i] = decision->nodes[i] == NO_NODE ? (struct verdict){.refusal = REFUSAL_UNKNOWN_NODE}
                                                    : fit_explain(&query, &ledger->cluster.nodes[decision->nodes[i]]);
    ledger_refused(ledger, entry, decision, verdicts, sim->now_ms);
}

/* Offers the one node or, given "", all. Returns a node that passed, which is mostly the best; or NULL. */
static const char *offer(struct simulation *sim, struct ledger *ledger, const json_t *tree, const char *only)
{
    const char *names[MAX_NODES], *name;
    uint32_t nodes[MAX_NODES];
    float costs[MAX_NODES];
    struct decision decision = {.nodes = nodes, .costs = costs};
    json_t *node;
    json_object_foreach (sim->nodes.items, name, node) {
        if (*only && strcmp(name, only) != 0)
            continue;
        names[decision.count] = name;
        nodes[decision.count++] = cluster_find(&ledger->cluster, key_of(name));
    }
    if (!decision.count)
        return NULL;
    AUTO_POD pod = {0};
    decode_pod(tree, &pod);
    struct entry *entry = ledger_pod_offered(ledger, &pod, sim->now_ms);
    ledger_decide(ledger, entry, &decision, sim->now_ms);
    ledger_plan_from(ledger, entry, &decision, sim->now_ms);
    if (decision.best == decision.count) {
        refuse(sim, ledger, entry, &decision);
        return NULL;
    }
    size_t preferred = random_below(sim, 2 * decision.count);
    return names[preferred < decision.count && costs[preferred] < NO_FIT ? preferred : decision.best];
}

bool filter_pod(struct simulation *sim)
{
    json_t *pod = random_member(sim, sim->scheduler.pods);
    if (!pod || json_object_get(sim->scheduler.parked, uid_of(pod)) || !leader(sim))
        return false;
    struct ledger *ledger = leader(sim)->ledger;
    const struct entry *under_way = ledger_find(ledger, uid_of(pod));
    if (under_way && under_way->state >= POD_HELD && !under_way->planned && random_below(sim, 8))
        return false;
    const char *nominated = tree_text(pod, "status", "nominatedNodeName");
    const char *node = (*nominated ? offer(sim, ledger, pod, nominated) : NULL) ?: offer(sim, ledger, pod, "");
    if (node) {
        json_array_append_new(sim->scheduler.chosen, json_pack("[O, s]", pod, node));
        return true;
    }
    json_object_set(sim->scheduler.parked, uid_of(pod), json_true());
    pod_patch(sim, pod,
              yaml_of("{status: {nominatedNodeName: '', conditions: [{type: PodScheduled, reason: Unschedulable}]}}"));
    return true;
}

bool bind_pod(struct simulation *sim)
{
    json_auto_t *choice = take_random(sim, sim->scheduler.chosen);
    const json_t *pod = json_array_get(choice, 0);
    /* A bind for a pod that has been refused since would be from a cycle that the scheduler has abandoned. */
    if (choice && !json_object_get(sim->scheduler.parked, uid_of(pod)) && !fault_strikes(sim, 10))
        call_bind(sim, pod, json_string_value(json_array_get(choice, 1)));
    return choice;
}
