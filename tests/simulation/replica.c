/* What gpupack does around its ledger, other than binding: syncing, chores, and taking the lead. */
#include "api/node/node.h"
#include "tests/simulation/simulation.h"

enum {
    PLAN_AHEAD = 4
};

void decode_pod(const json_t *tree, struct pod *pod)
{
    struct error err;
    if (pod_decode(tree, POD_FROM_CLUSTER, pod, &err) < 0 || (!pod->demand && !*pod->node_name))
        fail_msg("the simulation made a bad pod: %s", pod->problem.text);
}

json_t *reference_to(const struct entry *entry)
{
    return json_pack("{s:{s:s, s:s}}", "metadata", "name", entry->name, "uid", entry->uid);
}

void replica_start(struct simulation *sim, struct replica *replica)
{
    *replica = (struct replica){
        .ledger = new_ledger(), .pods.events = json_array(), .nodes.events = json_array(), .nominations = json_array()};
    replica->ledger->plans.most = PLAN_AHEAD;
    feed_relist(&replica->pods, &sim->pods);
    feed_relist(&replica->nodes, &sim->nodes);
}

void replica_stop(struct simulation *sim, struct replica *replica)
{
    for (size_t i = 0; i < MAX_CALLS; i++)
        call_end(sim, &replica->calls[i]);
    ledger_destroy(replica->ledger);
    json_decref(replica->pods.events);
    json_decref(replica->nodes.events);
    json_decref(replica->nominations);
    json_decref(replica->reservation);
    json_decref(replica->victims);
}

void begin_term(struct simulation *sim, struct replica *replica)
{
    sim->holder = replica;
    sim->term++;
    json_decref(sim->unfenced);
    sim->unfenced = json_array();
    const char *name;
    json_t *pod;
    json_object_foreach (sim->pods.items, name, pod)
        if (!*node_of(pod) && wants_gpu(pod))
            json_array_append(sim->unfenced, pod);
}

bool fence_pod(struct simulation *sim)
{
    if (!sim->unfenced)
        return false;
    json_auto_t *pod = take_random(sim, sim->unfenced);
    if (pod) {
        pod_wake(sim, pod);
        return true;
    }
    json_decref(sim->unfenced);
    sim->unfenced = NULL;
    sim->holder->pods_listed = false;
    feed_relist(&sim->holder->pods, &sim->pods);
    return true;
}

struct replica *leader(struct simulation *sim)
{
    return !sim->unfenced && sim->holder->pods_listed && sim->holder->nodes_listed ? sim->holder : NULL;
}

static struct replica *standby(struct simulation *sim)
{
    return &sim->replicas[sim->holder == sim->replicas];
}

/* Mostly the one that holds the lease. */
static struct replica *random_replica(struct simulation *sim)
{
    return random_below(sim, 4) ? sim->holder : standby(sim);
}

bool restart_replica(struct simulation *sim)
{
    struct replica *replica = random_replica(sim);
    replica_stop(sim, replica);
    replica_start(sim, replica);
    if (replica == sim->holder)
        begin_term(sim, replica);
    return true;
}

/* The old leader lives on, as after a pause, and so may lead again with what its ledger holds. */
bool fail_over(struct simulation *sim)
{
    begin_term(sim, standby(sim));
    json_object_clear(sim->scheduler.parked);
    return true;
}

bool cut_watch(struct simulation *sim)
{
    struct replica *replica = random_replica(sim);
    feed_cut(random_below(sim, 4) ? &replica->pods : &replica->nodes);
    return true;
}

bool relist(struct simulation *sim)
{
    for (struct replica *replica = sim->replicas; replica < sim->replicas + ARRAY_LEN(sim->replicas); replica++) {
        struct feed *feed = replica->pods.cut ? &replica->pods : &replica->nodes;
        if (feed->cut) {
            feed_relist(feed, feed == &replica->pods ? &sim->pods : &sim->nodes);
            return true;
        }
    }
    return false;
}

static bool take_pod_event(struct replica *replica)
{
    enum event event;
    json_auto_t *tree = feed_next(&replica->pods, &event);
    if (!tree)
        return false;
    if (event == EVENT_LISTING) {
        ledger_pods_listing(replica->ledger);
    } else if (event == EVENT_LISTED) {
        ledger_pods_listed(replica->ledger);
        replica->pods_listed = true;
    } else if (event == EVENT_DELETED) {
        ledger_pod_gone(replica->ledger, uid_of(tree));
    } else {
        AUTO_POD pod = {0};
        decode_pod(tree, &pod);
        ledger_pod_seen(replica->ledger, &pod);
    }
    return true;
}

static bool take_node_event(struct replica *replica)
{
    enum event event;
    json_auto_t *tree = feed_next(&replica->nodes, &event);
    if (!tree)
        return false;
    if (event == EVENT_LISTING) {
        ledger_nodes_listing(replica->ledger);
    } else if (event == EVENT_LISTED) {
        ledger_nodes_listed(replica->ledger);
        replica->nodes_listed = true;
    } else if (event == EVENT_DELETED) {
        ledger_node_gone(replica->ledger, name_of(tree));
    } else {
        ledger_node_seen(replica->ledger, name_of(tree), node_decode(tree));
    }
    return true;
}

bool deliver_pod_event(struct simulation *sim)
{
    return take_pod_event(random_replica(sim)) || take_pod_event(sim->holder) || take_pod_event(standby(sim));
}

bool deliver_node_event(struct simulation *sim)
{
    return take_node_event(random_replica(sim)) || take_node_event(sim->holder) || take_node_event(standby(sim));
}

bool plan_ahead(struct simulation *sim)
{
    struct replica *replica = leader(sim);
    if (!replica)
        return false;
    enum nomination withdrawn = NOMINATION_NONE;
    const struct entry *entry =
        ledger_take_withdrawal(replica->ledger, &withdrawn) ?: ledger_plan_next(replica->ledger, sim->now_ms);
    if (!entry)
        return false;
    const char *node = withdrawn ? "" : replica->ledger->cluster.nodes[entry->node].name;
    json_array_append_new(replica->nominations, json_pack("{s:{s:s, s:s, s:s, s:{s:s}}, s:{s:s}, s:i}", "metadata",
                                                          "name", entry->name, "uid", entry->uid, "resourceVersion",
                                                          entry->version, "annotations", ANNOTATION_NOMINATED, node,
                                                          "status", "nominatedNodeName", node, "withdrawn", withdrawn));
    return true;
}

static bool write_nomination_of(struct simulation *sim, struct replica *replica)
{
    json_auto_t *patch = take_random(sim, replica->nominations);
    if (!patch)
        return false;
    enum nomination withdrawn = json_integer_value(tree_get(patch, "withdrawn"));
    bool outdated = strcmp(version_of(pod_now(sim, patch)), version_of(patch)) != 0;
    bool unanswered = fault_strikes(sim, 6);
    if (!outdated && !(unanswered && fault_strikes(sim, 2)))
        pod_patch(sim, patch, json_deep_copy(patch));
    if (withdrawn && unanswered)
        ledger_withdrawal_failed(replica->ledger, uid_of(patch), version_of(patch), withdrawn);
    else if (!withdrawn && (outdated || unanswered))
        ledger_plan_failed(replica->ledger, uid_of(patch));
    return true;
}

bool write_nomination(struct simulation *sim)
{
    return write_nomination_of(sim, sim->holder) || write_nomination_of(sim, standby(sim));
}

void wake_entry(struct simulation *sim, struct ledger *ledger, const struct entry *entry)
{
    json_auto_t *pod = reference_to(entry);
    if (fault_strikes(sim, 5))
        ledger_wake_failed(ledger, entry->uid);
    else
        pod_wake(sim, pod);
}

bool wake_pod(struct simulation *sim)
{
    struct entry *fits;
    if (!leader(sim) || !ledger_recheck(leader(sim)->ledger, &fits))
        return false;
    if (fits)
        wake_entry(sim, leader(sim)->ledger, fits);
    return true;
}

bool pass_time(struct simulation *sim)
{
    sim->now_ms += sim->calm ? 3600 * 1000 : (int64_t)random_below(sim, HOLD_MS / 2);
    for (size_t i = 0; i < ARRAY_LEN(sim->replicas); i++)
        ledger_expire(sim->replicas[i].ledger, sim->now_ms);
    return true;
}
