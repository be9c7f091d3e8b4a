#include "api/pod/scheduling.h"

#include "api/kube/budget.h"
#include "api/pod/keys.h"
#include "api/pod/resources.h"
#include "base/json/tree.h"

static bool has_preferences(const json_t *spec)
{
    static const char *const kinds[] = {"nodeAffinity", "podAffinity", "podAntiAffinity"};
    size_t i;
    for (i = 0; i < ARRAY_LEN(kinds); i++)
        if (json_array_size(tree_get(spec, "affinity", kinds[i], "preferredDuringSchedulingIgnoredDuringExecution")))
            return true;
    json_t *constraint;
    json_array_foreach (tree_get(spec, "topologySpreadConstraints"), i, constraint)
        if (strcmp(tree_text(constraint, "whenUnsatisfiable"), "ScheduleAnyway") == 0)
            return true;
    return false;
}

/* A toleration of any PreferNoSchedule taint stands for all of them. */
static uint8_t read_tolerances(const json_t *spec)
{
    uint8_t tolerances = 0;
    size_t i;
    json_t *toleration;
    json_array_foreach (tree_get(spec, "tolerations"), i, toleration) {
        const char *key = tree_text(toleration, "key"), *effect = tree_text(toleration, "effect");
        if ((!*key || strcmp(key, "node.kubernetes.io/unschedulable") == 0) &&
            (!*effect || strcmp(effect, "NoSchedule") == 0))
            tolerances |= TOLERATES_CORDON;
        if ((!*key && !*effect) || strcmp(effect, "PreferNoSchedule") == 0)
            tolerances |= TOLERATES_DISCOURAGEMENT;
    }
    return tolerances;
}

static bool has_host_port(const json_t *container)
{
    for (size_t port = 0; port < json_array_size(tree_get(container, "ports")); port++)
        if (tree_get(json_array_get(tree_get(container, "ports"), port), "hostPort"))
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
    const char *name;
    json_t *requests = tree_get(container, "resources", "requests"), *amount;
    json_object_foreach (requests, name, amount)
        if (strcmp(name, "cpu") != 0 && strcmp(name, "memory") != 0 && !after_prefix(name, NVIDIA_PREFIX) &&
            !after_prefix(name, GPUPACK_PREFIX))
            return true;
    return false;
}

static enum reach reach_of_terms(const json_t *terms)
{
    enum reach reach = REACH_NONE;
    size_t i;
    json_t *term;
    json_array_foreach (terms, i, term) {
        bool per_node = strcmp(tree_text(term, "topologyKey"), "kubernetes.io/hostname") == 0;
        if (strcmp(tree_text(term, "whenUnsatisfiable"), "ScheduleAnyway") != 0)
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
    size_t i;
    json_t *term;
    json_array_foreach (tree_get(spec, "affinity", "podAffinity", required), i, term) {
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
    size_t i;
    json_t *volume;
    json_array_foreach (tree_get(pod, "spec", "volumes"), i, volume) {
        if (tree_get(volume, "ephemeral"))
            return 0;
        buffer_add_text(&traits, tree_text(volume, "persistentVolumeClaim", "claimName"));
    }
    return key_of_bytes(traits.data, traits.length);
}

void scheduling_read_needs(const json_t *pod, struct needs *needs)
{
    needs->has_preferences = has_preferences(tree_get(pod, "spec"));
    needs->request.tolerates = read_tolerances(tree_get(pod, "spec"));
    needs->may_preempt = strcmp(tree_text(pod, "spec", "preemptionPolicy"), "Never") != 0;
    needs->scheduler_key = key_of(tree_text(pod, "spec", "schedulerName"));
    needs->minds_other_pods = minds_other_pods(pod);
    read_company(pod, needs);
    needs->likeness = likeness(pod, needs);
}

void scheduling_read_status(const json_t *pod, struct pod *out)
{
    out->gated = json_array_size(tree_get(pod, "spec", "schedulingGates"));
    size_t i;
    json_t *condition;
    json_array_foreach (tree_get(pod, "status", "conditions"), i, condition)
        out->unschedulable |= strcmp(tree_text(condition, "type"), "PodScheduled") == 0 &&
                              strcmp(tree_text(condition, "reason"), "Unschedulable") == 0;

    out->reserved_node = tree_text(pod, "metadata", "annotations", ANNOTATION_RESERVED);
    const char *nominated = out->nominated_node = tree_text(pod, "status", "nominatedNodeName");
    const char *mark = tree_text(pod, "metadata", "annotations", ANNOTATION_NOMINATED);
    if (*mark)
        out->nomination = strcmp(mark, nominated) == 0 ? NOMINATION_OURS : NOMINATION_MARK_ONLY;
    else
        out->nomination = *nominated ? NOMINATION_FOREIGN : NOMINATION_NONE;
}
