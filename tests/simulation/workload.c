/* The pods and nodes that come and go. The cluster is small, so that most pods contend for a device. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/simulation/simulation.h"

static const struct shape shapes[] = {
    {.containers = {{"main", 1, 4096, 0}}},
    {.containers = {{"main", 1, 9000, 0}}},
    {.containers = {{"main", 1, 6000, 40}}},
    {.containers = {{"main", 1, 2048, 60}}, .annotations = "gpupack.io/policy: spread"},
    {.containers = {{"main", 1, 1024, 100}}},
    {.containers = {{"main", 2, 7000, 30}}},
    {.containers = {{"main", 1, 5000, 10}, {"second", 1, 5000, 10}}},
    {.containers = {{"setup", 1, 12000, 0, .init = true}, {"main", 1, 3000, 20}}},
    {.containers = {{"main", 1, 8000, 10}}, .annotations = "gpupack.io/isolation: hardware"},
    {.containers = {{"main"}}, .seats = 1},
    {.containers = {{"main"}}, .seats = 2},
    {.containers = {{"main"}}},
};

static const struct node_shape node_shapes[] = {
    {.name = "pair", .devices = {{"GPU-pair-0", 16384, 100}, {"GPU-pair-1", 16384, 100}}},
    {.name = "single", .devices = {{"GPU-single", 16384, 100}}},
    {.name = "sliced", .devices = {{"MIG-small", 9984, 14, "1g.10gb"}, {"MIG-large", 20096, 28, "2g.20gb"}}},
    {.name = "whole", .plugin_cards = 2, .replicas = 1},
    {.name = "shared", .plugin_cards = 1, .replicas = 2},
};

const struct shape *shape_of(const json_t *pod)
{
    return &shapes[json_integer_value(tree_get(pod, "shape"))];
}

bool wants_gpu(const json_t *pod)
{
    return shape_of(pod)->seats || shape_of(pod)->containers[0].cards;
}

const struct node_shape *node_shape_named(const char *name)
{
    const struct node_shape *shape = node_shapes;
    while (strcmp(shape->name, name) != 0)
        shape++;
    return shape;
}

static json_t *container_of(const struct container_shape *shape, int seats)
{
    return yaml_of("{name: %s, resources: {limits: {cpu: 1, nvidia.com/gpu: %d, gpupack.io/gpus: %d,"
                   " gpupack.io/memory: %dMi, gpupack.io/compute: %d}}, env: [{name: " VISIBLE_DEVICES_VARIABLE
                   ", valueFrom: {fieldRef: {fieldPath: \"metadata.annotations['" ANNOTATION_DEVICES "%s']\"}}}]}",
                   shape->name, seats, shape->cards, shape->cards * shape->memory_mib, shape->cards * shape->compute,
                   shape->name);
}

/* NULL if the name that it drew is taken. */
static json_t *new_pod(struct simulation *sim, size_t shape_index, size_t priority)
{
    char name[16];
    snprintf(name, sizeof name, "pod-%zu", random_below(sim, POD_NAMES));
    if (json_object_get(sim->pods.items, name))
        return NULL;
    const struct shape *shape = &shapes[shape_index];
    json_t *pod = yaml_of("{shape: %zu, metadata: {name: %s, uid: uid-%ld, ownerReferences: [{uid: owner-%zu}],"
                          " annotations: {%s}}, spec: {priority: %zu, initContainers: [], containers: []}, status: {}}",
                          shape_index, name, ++sim->uids, shape_index, shape->annotations ?: "", priority);
    for (const struct container_shape *each = shape->containers; each->name; each++)
        json_array_append_new(tree_get(pod, "spec", each->init ? "initContainers" : "containers"),
                              container_of(each, shape->seats));
    return pod;
}

static bool create_like_pods(struct simulation *sim, size_t count)
{
    size_t shape = random_below(sim, ARRAY_LEN(shapes)), priority = random_below(sim, 3);
    for (size_t i = 0; i < count; i++) {
        json_t *pod = new_pod(sim, shape, priority);
        if (pod)
            store_put(sim, &sim->pods, pod);
    }
    return true;
}

bool create_pod(struct simulation *sim)
{
    return create_like_pods(sim, 1);
}

bool create_burst(struct simulation *sim)
{
    return create_like_pods(sim, 6);
}

bool delete_pod(struct simulation *sim)
{
    json_t *pod = random_member(sim, sim->pods.items);
    if (!pod || (!*node_of(pod) && random_below(sim, 8)))
        return false;
    store_delete(&sim->pods, pod);
    return true;
}

bool terminate_pod(struct simulation *sim)
{
    const json_t *pod = random_member(sim, sim->pods.items);
    if (!*node_of(pod))
        return false;
    pod_terminate(sim, pod);
    return true;
}

bool finish_terminating(struct simulation *sim)
{
    const char *name;
    json_t *pod;
    json_object_foreach (sim->pods.items, name, pod) {
        if (tree_get(pod, "metadata", "deletionTimestamp")) {
            store_delete(&sim->pods, pod);
            return true;
        }
    }
    return false;
}

/* It gets no record, so one that asks for gpupack's own devices closes its node. That is kept rare. */
bool bind_by_another(struct simulation *sim)
{
    const json_t *pod = random_member(sim, sim->pods.items);
    if (!pod || *node_of(pod) || (shape_of(pod)->containers[0].cards && random_below(sim, 4)))
        return false;
    pod_patch(sim, pod, yaml_of("{spec: {nodeName: %s}}", node_shapes[random_below(sim, ARRAY_LEN(node_shapes))].name));
    return true;
}

static json_t *plugin_node(const struct node_shape *shape)
{
    return yaml_of("{metadata: {name: %s, labels: {nvidia.com/gpu.count: '%d', nvidia.com/gpu.memory: '16384',"
                   " nvidia.com/gpu.product: Tesla-T4, nvidia.com/gpu.replicas: '%d', nvidia.com/gpu.sharing-strategy:"
                   " %s}}, status: {capacity: {nvidia.com/gpu: 2}, allocatable: {cpu: 8, nvidia.com/gpu: 2}}}",
                   shape->name, shape->plugin_cards, shape->replicas, shape->replicas > 1 ? "time-slicing" : "none");
}

static json_t *managed_node(const struct node_shape *shape, const struct device_shape *missing, bool healthy)
{
    json_t *cards = json_array(), *slices = json_array();
    for (const struct device_shape *each = shape->devices; each->uuid; each++) {
        if (each == missing)
            continue;
        json_t *device = json_pack("{s:s, s:i}", "uuid", each->uuid, "memoryMiB", each->memory_mib);
        json_object_update_new(device, each->profile ? json_pack("{s:s}", "profile", each->profile)
                                                     : json_pack("{s:s, s:b}", "model", "T4", "healthy", healthy));
        json_array_append_new(each->profile ? slices : cards, device);
    }
    if (json_array_size(slices))
        json_array_append_new(cards, json_pack("{s:s, s:s, s:i, s:O}", "uuid", "GPU-sliced", "model",
                                               "NVIDIA-H100-80GB-HBM3", "memoryMiB", 81559, "slices", slices));
    json_decref(slices);
    json_auto_t *inventory = json_pack("{s:i, s:o}", "version", 1, "gpus", cards);
    AUTO_BUFFER text = {0};
    tree_write(inventory, &text);
    return yaml_of("{metadata: {name: %s, labels: {gpupack.io/managed: 'true'}, annotations: {gpupack.io/inventory:"
                   " '%s'}}, status: {allocatable: {cpu: 8}}}",
                   shape->name, text.data);
}

static void put_node(struct simulation *sim, const struct node_shape *shape, const struct device_shape *missing,
                     bool healthy)
{
    /* kube-scheduler retries its unschedulable pods for a new node, but not for a change of annotation. */
    if (!json_object_get(sim->nodes.items, shape->name))
        json_object_clear(sim->scheduler.parked);
    store_put(sim, &sim->nodes, shape->plugin_cards ? plugin_node(shape) : managed_node(shape, missing, healthy));
}

void create_nodes(struct simulation *sim)
{
    for (size_t i = 0; i < ARRAY_LEN(node_shapes); i++)
        put_node(sim, &node_shapes[i], NULL, true);
}

bool change_node(struct simulation *sim)
{
    const struct node_shape *shape = &node_shapes[random_below(sim, ARRAY_LEN(node_shapes))];
    json_t *node = json_object_get(sim->nodes.items, shape->name);
    if (node && fault_strikes(sim, 5))
        store_delete(&sim->nodes, node);
    else
        put_node(sim, shape, fault_strikes(sim, 5) ? &shape->devices[random_below(sim, 2)] : NULL,
                 !fault_strikes(sim, 8));
    return true;
}
