/* The model cluster's store. Each write gets a version, reaches the watches, and brings the facts up to date. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/simulation/feed.h"
#include "tests/simulation/simulation.h"

struct model_pod *pod_named(const char *name)
{
    FOR_EACH_POD (pod)
        if (pod->tree && strcmp(pod->name, name) == 0)
            return pod;
    return NULL;
}

struct model_pod *pod_with_uid(const char *uid)
{
    FOR_EACH_POD (pod)
        if (strcmp(pod->uid, uid) == 0)
            return pod;
    return NULL;
}

struct model_node *node_named(const char *name)
{
    FOR_EACH_NODE (node)
        if (strcmp(node->shape->name, name) == 0)
            return node;
    return NULL;
}

json_t *merged(json_t *tree, json_t *patch)
{
    if (!json_is_object(patch))
        return json_incref(patch);
    json_t *result = json_is_object(tree) ? json_copy(tree) : json_object(), *value;
    const char *key;
    json_object_foreach (patch, key, value) {
        if (json_is_null(value))
            json_object_del(result, key);
        else
            json_object_set_new(result, key, merged(json_object_get(result, key), value));
    }
    return result;
}

/* Takes over the tree, which is NULL for a deletion. */
static void store(json_t **slot, json_t *tree)
{
    json_auto_t *stamp = json_pack("{s:{s:o}}", "metadata", "resourceVersion", json_sprintf("%ld", ++sim.version));
    json_decref(*slot);
    *slot = tree ? merged(tree, stamp) : NULL;
    json_decref(tree);
}

static void note(long *until, bool is_true)
{
    *until = is_true ? STILL_TRUE : MIN(*until, sim.version);
}

static void note_pod(struct model_pod *pod)
{
    bool waiting = is_live(pod) && !pod->node;
    const char *reserved = tree_text(pod->tree, "metadata", "annotations", ANNOTATION_RESERVED);
    note(&pod->waiting_until, waiting);
    note(&pod->pending_until, !pod->running);
    FOR_EACH_NODE (node)
        note(&pod->reserved_until[node - sim.nodes], waiting && strcmp(reserved, node->shape->name) == 0);
}

static void note_nodes(void)
{
    device_set held[MAX_NODES] = {0}, taken[MAX_NODES] = {0}, shared[MAX_NODES] = {0};
    FOR_EACH_POD (pod) {
        if (is_live(pod) && pod->node) {
            (pod->is_holder ? held : taken)[pod->node - sim.nodes] |= pod->given;
            shared[pod->node - sim.nodes] |= devices_of(pod);
        }
    }
    for (size_t at = 0; at < sim.node_count; at++) {
        struct model_node *node = &sim.nodes[at];
        note(&node->present_until, node->tree);
        note(&node->intact_until, !lends(node) || !(shared[at] & ~held[at]));
        for (int pool = 0; pool < POOLS; pool++)
            note(&node->pool_until[pool], node->tree && node->pool == pool);
        FOR_EACH_DEVICE (i, node) {
            note(&node->usable_until[i], node->tree && !((node->missing | node->unhealthy) >> i & 1));
            note(&node->held_until[i], held[at] >> i & 1);
            note(&node->taken_until[i], taken[at] >> i & 1);
        }
    }
}

/* The disruption controller, with no lag of its own. */
static void review_budget(int index)
{
    struct model_budget *budget = &sim.budgets[index];
    int healthy = 0;
    FOR_EACH_POD (pod)
        healthy += is_live(pod) && pod->budget == index && pod->running && !pod->terminating;
    const json_t *status = tree_get(budget->tree, "status");
    if (status && json_integer_value(tree_get(status, "currentHealthy")) == healthy &&
        json_integer_value(tree_get(status, "desiredHealthy")) == budget->min_available)
        return;
    budget->allowed = MAX(healthy - budget->min_available, 0);
    json_auto_t *name = json_sprintf("team-%d", index);
    store(&budget->tree,
          json_pack("{s:{s:O, s:O, s:s}, s:{s:i, s:{s:{s:O}}}, s:{s:i, s:i, s:i}}", "metadata", "name", name, "uid",
                    name, "namespace", "default", "spec", "minAvailable", budget->min_available, "selector",
                    "matchLabels", "team", name, "status", "currentHealthy", healthy, "desiredHealthy",
                    budget->min_available, "disruptionsAllowed", budget->allowed));
    for (int count = 0; count <= MAX_ALLOWANCE; count++)
        note(&budget->allows_until[count], count <= budget->allowed);
    TRACE("budget team-%d allows %d", index, budget->allowed);
    feeds_publish(KIND_BUDGET, budget->tree, false);
}

static void follow_change(void)
{
    note_nodes();
    for (int i = 0; i < MODEL_BUDGETS; i++)
        review_budget(i);
}

void model_changed(void)
{
    sim.version++;
    follow_change();
}

static void read_record(struct model_pod *pod)
{
    const json_t *annotations = tree_get(pod->tree, "metadata", "annotations");
    pod->recorded = tree_get(annotations, ANNOTATION_ALLOCATION);
    for (int at = 0; pod->shape->containers[at].cards; at++) {
        char key[64];
        snprintf(key, sizeof key, ANNOTATION_DEVICES "%s", pod->shape->containers[at].name);
        FOR_EACH_DEVICE (i, pod->node)
            pod->devices[at] |= (strstr(tree_text(annotations, key), pod->node->shape->devices[i].uuid) != NULL) << i;
    }
}

static void read_pod(struct model_pod *pod)
{
    const char *phase = tree_text(pod->tree, "status", "phase");
    pod->running = strcmp(phase, "Running") == 0;
    pod->finished = !pod->running && strcmp(phase, "Pending") != 0;
    pod->terminating = tree_get(pod->tree, "metadata", "deletionTimestamp");
    if (!pod->node && (pod->node = node_named(tree_text(pod->tree, "spec", "nodeName")))) {
        pod->bound_at = sim.version;
        read_record(pod);
    }
}

/* Watches leave out pods that have finished, so to them that is a deletion. */
static void pod_store(struct model_pod *pod, json_t *tree)
{
    json_auto_t *before = json_incref(pod->tree);
    struct model_pod was = *pod;
    store(&pod->tree, tree);
    if (tree)
        read_pod(pod);
    note_pod(pod);
    if (is_live(pod) || is_live(&was))
        feeds_publish(KIND_POD, is_live(pod) ? pod->tree : before, !is_live(pod));
    if (is_live(pod) != is_live(&was) || pod->node != was.node || pod->terminating != was.terminating) {
        TRACE("%s is %s %s, devices %x", pod->uid,
              !is_live(pod)      ? "over"
              : pod->terminating ? "terminating"
                                 : "live",
              pod->node ? pod->node->shape->name : "nowhere", devices_of(pod) | pod->given);
        sim.stirred_ms = sim.now_ms;
        kubelet_notice(pod);
    }
    follow_change();
}

struct model_pod *pod_create(struct model_pod model, json_t *tree)
{
    struct model_pod *pod = NEW(struct model_pod);
    *pod = model;
    pod->older = sim.pods;
    sim.pods = pod;
    snprintf(pod->uid, sizeof pod->uid, "uid-%ld", ++sim.tally[TALLY_PODS]);
    snprintf(pod->name, sizeof pod->name, "%s", tree_text(tree, "metadata", "name"));
    TRACE("%s is %s: priority %d, %d CPUs, pool %d, budget %d, %d seats, %d cards of %d MiB%s", pod->uid, pod->name,
          pod->priority, pod->cpus, pod->pool, pod->budget, pod->shape->seats, pod->shape->containers[0].cards,
          pod->shape->containers[0].memory_mib, pod->is_foreign ? ", foreign" : "");
    json_auto_t *defaults = json_pack("{s:{s:s, s:s}, s:{s:i}, s:{s:s}}", "metadata", "uid", pod->uid, "namespace",
                                      pod->is_holder ? HOLDER_NAMESPACE : "default", "spec", "priority", pod->priority,
                                      "status", "phase", "Pending");
    pod_store(pod, merged(tree, defaults));
    json_decref(tree);
    return pod;
}

void pod_patch(struct model_pod *pod, json_t *patch)
{
    json_auto_t *changed = merged(pod->tree, patch);
    json_decref(patch);
    if (pod->tree && !json_equal(changed, pod->tree))
        pod_store(pod, json_incref(changed));
}

void pod_remove(struct model_pod *pod)
{
    if (pod->tree)
        pod_store(pod, NULL);
}

void pod_delete(struct model_pod *pod)
{
    if (!pod->node || pod->finished)
        pod_remove(pod);
    else
        pod_patch(pod, json_pack("{s:{s:s, s:i}}", "metadata", "deletionTimestamp", "2023-11-14T22:13:20Z",
                                 "deletionGracePeriodSeconds", pod->is_holder ? 1 : 30));
}

void node_store(struct model_node *node, json_t *tree)
{
    json_auto_t *before = json_incref(node->tree);
    store(&node->tree, tree);
    feeds_publish(KIND_NODE, node->tree ?: before, !node->tree);
    follow_change();
}

void model_free(void)
{
    for (struct model_pod *pod = sim.pods, *older; pod; pod = older) {
        older = pod->older;
        json_decref(pod->tree);
        free(pod->places);
        free(pod);
    }
    FOR_EACH_NODE (node)
        json_decref(node->tree);
    for (int i = 0; i < MODEL_BUDGETS; i++)
        json_decref(sim.budgets[i].tree);
}
