#include "api/pod/scheduling.h"

#include "api/kube/budget.h"
#include "api/kube/selectors.h"
#include "api/pod/keys.h"
#include "api/pod/resources.h"
#include "base/json/tree.h"

static bool has_preferences(const json_t *spec)
{
    static const char *const kinds[] = {"nodeAffinity", "podAffinity", "podAntiAffinity"};
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (json_array_size(tree_get(spec, "affinity", kinds[i], "preferredDuringSchedulingIgnoredDuringExecution")))
            return true;
    return tree_find(tree_get(spec, "topologySpreadConstraints"), "whenUnsatisfiable", "ScheduleAnyway");
}

static uint8_t read_tolerances(const json_t *spec)
{
    bool cordon = tolerates(spec, "node.kubernetes.io/unschedulable", "", "NoSchedule");
    /* A toleration of any PreferNoSchedule taint stands for all of them. */
    bool discouragement = tolerates(spec, "", "", "PreferNoSchedule") ||
                          tree_find(tree_get(spec, "tolerations"), "effect", "PreferNoSchedule");
    return (cordon ? TOLERATES_CORDON : 0) | (discouragement ? TOLERATES_DISCOURAGEMENT : 0);
}

static bool has_host_port(const json_t *container)
{
    tree_each_item (port, tree_get(container, "ports"))
        if (tree_get(port, "hostPort"))
            return true;
    return false;
}

/* Whether the nodes that suit the pod depend on where other pods go. */
static bool minds_other_pods(const json_t *pod)
{
    const json_t *spec = tree_get(pod, "spec"), *container;
    enum phase phase;
    for (size_t i = 0; (container = pod_container(pod, i, &phase)); i++)
        if (has_host_port(container))
            return true;
    return tree_get(spec, "affinity", "podAffinity") || tree_get(spec, "affinity", "podAntiAffinity") ||
           json_array_size(tree_get(spec, "topologySpreadConstraints")) ||
           json_array_size(tree_get(spec, "resourceClaims"));
}

static bool asks_for_uncounted(const json_t *container)
{
    json_t *requests = tree_get(container, "resources", "requests");
    tree_each_member (name, amount, requests)
        if (strcmp(name, "cpu") != 0 && strcmp(name, "memory") != 0 && !after_prefix(name, NVIDIA_PREFIX) &&
            !after_prefix(name, GPUPACK_PREFIX))
            return true;
    return false;
}

static enum reach reach_of_terms(const json_t *terms)
{
    enum reach reach = REACH_NONE;
    tree_each_item (term, terms) {
        bool per_node = tree_is(term, "topologyKey", "kubernetes.io/hostname");
        if (!tree_is(term, "whenUnsatisfiable", "ScheduleAnyway"))
            reach = MAX(reach, per_node ? REACH_NODE : REACH_CLUSTER);
    }
    return reach;
}

static void read_company(const json_t *pod, struct needs *needs)
{
    static const char required[] = "requiredDuringSchedulingIgnoredDuringExecution";
    const json_t *spec = tree_get(pod, "spec"), *container;
    enum reach apart = reach_of_terms(tree_get(spec, "affinity", "podAntiAffinity", required));
    enum reach spread = reach_of_terms(tree_get(spec, "topologySpreadConstraints"));
    needs->reach = MAX(apart, spread);
    enum phase phase;
    for (size_t i = 0; !needs->reach && (container = pod_container(pod, i, &phase)); i++)
        if (has_host_port(container) || asks_for_uncounted(container) || tree_get(spec, "resourceClaims"))
            needs->reach = REACH_NODE;
    tree_each_item (term, tree_get(spec, "affinity", "podAffinity", required)) {
        *APPEND(needs->companions, needs->companion_count) = selector_decode(tree_get(term, "labelSelector"));
        needs->reach = REACH_CLUSTER;
    }
}

static uint64_t likeness(const json_t *pod, const struct needs *needs)
{
    static const char *const fields[] = {"schedulerName", "priority", "nodeSelector", "affinity", "tolerations"};
    if (needs->has_preferences || needs->minds_other_pods)
        return 0;
    AUTO_BUFFER traits = {0};
    buffer_add(&traits, &needs->request, sizeof needs->request);
    buffer_add_text(&traits, needs->models ? needs->models : "");
    buffer_add_text(&traits, tree_text(pod, "metadata", "namespace"));
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        tree_write(tree_get(pod, "spec", fields[i]), &traits);
    tree_each_item (volume, tree_get(pod, "spec", "volumes")) {
        if (tree_get(volume, "ephemeral"))
            return 0;
        buffer_add_text(&traits, tree_text(volume, "persistentVolumeClaim", "claimName"));
    }
    return key_of_bytes(traits.data, traits.length);
}

void scheduling_read_needs(const json_t *pod, struct needs *needs)
{
    needs->has_preferences = has_preferences(tree_get(pod, "spec"));
    const char *scheduler = tree_text(pod, "spec", "schedulerName");
    bool elsewhere = *scheduler && strcmp(scheduler, DEFAULT_SCHEDULER) != 0 && pod_has_claims(pod);
    needs->request.flags = read_tolerances(tree_get(pod, "spec")) | (elsewhere ? CLAIMS_ELSEWHERE : 0);
    needs->may_preempt = strcmp(tree_text(pod, "spec", "preemptionPolicy"), "Never") != 0;
    needs->scheduler_key = key_of(scheduler);
    needs->minds_other_pods = minds_other_pods(pod);
    read_company(pod, needs);
    needs->likeness = likeness(pod, needs);
}

void scheduling_read_status(const json_t *pod, struct pod *out)
{
    out->gated = json_array_size(tree_get(pod, "spec", "schedulingGates"));
    out->unschedulable =
        tree_is(tree_find(tree_get(pod, "status", "conditions"), "type", "PodScheduled"), "reason", "Unschedulable");
    out->reserved_node = tree_text(pod, "metadata", "annotations", ANNOTATION_RESERVED);
    const char *nominated = out->nominated_node = tree_text(pod, "status", "nominatedNodeName");
    const char *mark = tree_text(pod, "metadata", "annotations", ANNOTATION_NOMINATED);
    if (*mark)
        out->nomination = strcmp(mark, nominated) == 0 ? NOMINATION_OURS : NOMINATION_MARK_ONLY;
    else
        out->nomination = *nominated ? NOMINATION_FOREIGN : NOMINATION_NONE;
}
