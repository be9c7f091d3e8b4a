#include "report/explanation.h"

#include "base/json/tree.h"
#include "report/explain.h"

struct explanation explanation_of(const struct ledger *ledger, const char *uid, const bool *admitted)
{
    if (!uid)
        return (struct explanation){0};
    struct explanation explanation = {ledger_view_pod(ledger, uid), .selectors_known = admitted};
    if (explanation.pod.node != NO_NODE) {
        explanation.on = node_view_of(ledger, explanation.pod.node);
    } else if (explanation.pod.has_needs) {
        struct query query = ledger_query(ledger, uid);
        explanation.misses = misses_find(ledger_cluster(ledger), &query, admitted);
    }
    return explanation;
}
#include "scoring/model/dra.h"

static bool shares_a_device(const struct booking *a, const struct booking *b)
{
    for (size_t i = 0; i < a->item_count; i++)
        for (size_t j = 0; j < b->item_count; j++)
            if (a->items[i].key == b->items[j].key)
                return true;
    return false;
}

/* Past scores are not kept, so this says who chose the device, and who is on it now. */
static json_t *why_there(const struct pod_view *pod, const struct pod_views *neighbours)
{
    if (pod->booking.unreadable)
        return explain_text("its GPU record cannot be read: %s", pod->problem ? pod->problem : "");
    if (pod->state == POD_RESERVED)
        return json_string("room is kept for it there, while other pods leave");
    if (pod->state == POD_HELD)
        return json_string("that node ranks best, and room is held there until kube-scheduler binds the pod");
    if (!booking_has_device(&pod->booking))
        return json_string("it asks for no GPU");
    if (pod->booking.item_count && pod->booking.items[0].key == key_of(DRA_DRIVER))
        return json_string("its scheduler allocated that device through DRA");
    if (!pod->booking.item_count || pod->booking.items[0].seats)
        return json_string("the node's device plugin offers what it asks for, and had room when it was scheduled");
    int sharers = 0;
    for (size_t i = 0; i < neighbours->count; i++)
        sharers += neighbours->each[i].key != pod->key && shares_a_device(&pod->booking, &neighbours->each[i].booking);
    return explain_text("gpupack ranked that device best among those with room on the node when the pod was bound; "
                        "%d other %s it now",
                        sharers, sharers == 1 ? "pod shares" : "pods share");
}

static json_t *describe_placed(const struct pod_view *pod, const struct node_view *on)
{
    return json_pack("{s:s, s:o, s:o, s:o}", "state", shown_state_names[shown_state_of(pod->state)], "node",
                     explain_string(on->node.name), "devices",
                     explain_devices(&on->node, &pod->booking, pod_name_key(pod->namespace, pod->name)), "why",
                     why_there(pod, &on->pods));
}

static json_t *why_pending(const json_t *misses)
{
    json_int_t fitting = tree_number(misses, "fittingNodes");
    if (fitting)
        return explain_text("gpupack has room for it on %lld %s, so GPU room is not what it waits for",
                            (long long)fitting, fitting == 1 ? "node" : "nodes");
    json_t *miss = tree_get(misses, "nearestMiss");
    return miss ? json_incref(miss) : json_string("no node suits it");
}

json_t *explanation_tree(struct explanation explanation)
{
    AUTO_POD_VIEW pod = explanation.pod;
    AUTO_NODE_VIEW on = explanation.on;
    json_t *tree =
        json_pack("{s:s, s:n, s:n, s:[], s:n, s:n, s:[], s:n, s:n}", "state", pod.uid ? "pending" : "unknown", "why",
                  "node", "devices", "fittingNodes", "nearestMiss", "reasons", "schedulerMessage", "asked");
    if (on.node.name) {
        json_object_update_new(tree, describe_placed(&pod, &on));
    } else if (pod.has_needs) {
        json_object_update_new(tree, misses_tree(explanation.misses));
        json_object_set_new(tree, "why", why_pending(tree));
        if (!explanation.selectors_known)
            json_object_set_new(tree, "asked", json_boolean(pod.asked));
    } else if (pod.uid) {
        json_object_update_new(tree,
                               json_pack("{s:s, s:o}", "state", "invalid", "why", explain_string(pod.problem ?: "")));
    }
    return tree;
}

void explanation_add_message(json_t *tree, const json_t *pod)
{
    tree_each_item (condition, tree_get(pod, "status", "conditions"))
        if (tree_is(condition, "type", "PodScheduled") && *tree_text(condition, "message") &&
            !tree_is(tree, "state", "bound"))
            json_object_set(tree, "schedulerMessage", tree_get(condition, "message"));
}
