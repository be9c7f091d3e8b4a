/* Each node's kubelet and agent, and the garbage collector. */
#include "api/node/report.h"
#include "tests/simulation/simulation.h"

enum {
    ADMIT_MS = 300,
    WORST_ADMIT_MS = 5000,
    STOP_MS = 1500,
    WORST_STOP_MS = 30000, /* a pod's grace period */
    REPORT_MS = 300,
    WORST_REPORT_MS = 8000,
    COLLECT_MS = 3000,
};

void kubelet_end_pod(struct model_pod *pod, const char *phase)
{
    pod_patch(pod, json_pack("{s:{s:s}}", "status", "phase", phase));
}

/* The plugin knows nothing of sharers, so any card that it has not given out will do. */
static bool give_seats(struct model_pod *pod)
{
    struct model_node *node = pod->node;
    device_set free = 0, shared = 0;
    int seats = node->shape->seats;
    FOR_EACH_DEVICE (i, node)
        free |= 1U << i;
    FOR_EACH_POD (other) {
        if (other->node == node && is_live(other)) {
            seats -= other->admitted ? other->shape->seats : 0;
            free &= ~other->given;
            shared |= devices_of(other);
        }
    }
    if (pod->shape->seats > seats || (pod->is_holder && (sim.now_ms < node->refusing_until_ms || fault_strikes(30))))
        return false;
    while (lends(node) && __builtin_popcount(pod->given) < pod->shape->seats)
        pod->given |= free & 1U << random_below(NODE_DEVICES);
    pod->given_at = sim.version + 1;
    if (pod->is_holder)
        sim.tally[pod->given & shared ? TALLY_BORROWED_AGAIN : TALLY_LOANS]++;
    return true;
}

static void admit(void *context)
{
    struct model_pod *pod = context;
    if (!is_live(pod) || pod->terminating)
        return;
    /* It ignores a resource that the node does not have. */
    pod->admitted = !pod->shape->seats || !pod->node->shape->seats || give_seats(pod);
    TRACE("%s is %s, and given %x", pod->uid, pod->admitted ? "admitted" : "rejected", pod->given);
    if (pod->admitted)
        pod_patch(pod, json_pack("{s:{s:s, s:[{s:s, s:s}]}}", "status", "phase", "Running", "conditions", "type",
                                 "Ready", "status", "True"));
    else
        kubelet_end_pod(pod, "Failed");
    if (pod->given)
        agent_notice(pod->node);
}

static void remove_pod(void *pod)
{
    pod_remove(pod);
}

static void collect_if_orphaned(void *context)
{
    struct model_pod *pod = context;
    const json_t *owner = json_array_get(tree_get(pod->tree, "metadata", "ownerReferences"), 0);
    if (is_live(pod) && !pod->terminating &&
        !json_equal(tree_get(owner, "uid"), tree_get(pod->node->tree, "metadata", "uid"))) {
        sim.tally[TALLY_LOST_HOLDERS]++;
        pod_delete(pod);
    }
}

void kubelet_notice(struct model_pod *pod)
{
    if (!pod->node)
        return;
    if (!is_live(pod) && pod->given)
        agent_notice(pod->node);
    if (pod->tree && pod->finished && !pod->is_holder)
        time_after(random_below(COLLECT_MS), remove_pod, pod);
    if (!is_live(pod))
        return;
    if (pod->terminating)
        time_after(random_delay_ms(STOP_MS, pod->is_holder ? WORST_ADMIT_MS : WORST_STOP_MS), remove_pod, pod);
    else if (!pod->admitted)
        time_after(random_delay_ms(ADMIT_MS, WORST_ADMIT_MS), admit, pod);
    if (pod->is_holder)
        time_after(random_below(COLLECT_MS), collect_if_orphaned, pod);
}

static json_t *report_of(const struct model_node *node)
{
    json_auto_t *report = json_pack("{s:i, s:[]}", "version", REPORT_VERSION, "pods");
    FOR_EACH_POD (pod) {
        if (pod->node != node || !is_live(pod) || !pod->given)
            continue;
        json_t *devices = json_array();
        FOR_EACH_DEVICE (i, node)
            if (pod->given >> i & 1)
                json_array_append_new(devices, json_string(node->shape->devices[i].uuid));
        json_array_append_new(tree_get(report, "pods"),
                              json_pack("{s:O, s:s, s:o}", "namespace", tree_get(pod->tree, "metadata", "namespace"),
                                        "name", pod->name, "devices", devices));
    }
    AUTO_BUFFER text = {0};
    tree_write(report, &text);
    return json_string(text.data);
}

static void write_report(void *context)
{
    struct model_node *node = context;
    if (sim.now_ms < node->silent_until_ms) {
        time_after(REPORT_MS, write_report, node);
        return;
    }
    node->report_due = false;
    json_auto_t *report = report_of(node);
    if (!node->tree || json_equal(report, tree_get(node->tree, "metadata", "annotations", REPORT_ANNOTATION)))
        return;
    TRACE("%s reports %s", node->shape->name, json_string_value(report));
    json_auto_t *patch = json_pack("{s:{s:{s:O}}}", "metadata", "annotations", REPORT_ANNOTATION, report);
    node_store(node, merged(node->tree, patch));
}

void agent_notice(struct model_node *node)
{
    if (lends(node) && !node->report_due) {
        node->report_due = true;
        time_after(random_delay_ms(REPORT_MS, WORST_REPORT_MS), write_report, node);
    }
}
