#include "cli/simulate/manifest.h"

#include <inttypes.h>
#include <stdio.h>

#include "api/pod/keys.h"
#include "base/json/tree.h"

#define CONTAINER_NAME "main"

struct object_name manifest_node_name(size_t number)
{
    struct object_name name;
    snprintf(name.text, sizeof name.text, "node-%06zu", number);
    return name;
}

struct object_name manifest_pod_name(size_t number)
{
    struct object_name name;
    snprintf(name.text, sizeof name.text, "pod-%07zu", number);
    return name;
}

static void set_amount(json_t *object, const char *key, int64_t amount, const char *unit)
{
    json_object_set_new(object, key, json_sprintf("%" PRId64 "%s", amount, unit));
}

static json_t *host_amounts(int64_t cpu_milli, int64_t memory_mib)
{
    json_t *amounts = json_object();
    set_amount(amounts, "cpu", cpu_milli, "m");
    set_amount(amounts, "memory", memory_mib, "Mi");
    return amounts;
}

static json_t *card_object(const struct node_spec *spec, size_t node, int card)
{
    json_t *object = json_pack("{s:o, s:i}", "uuid", json_sprintf("GPU-%08zx-0000-4000-8000-%012d", node, card),
                               "memoryMiB", spec->card_mib);
    if (*spec->model)
        json_object_set_new(object, "model", json_string(spec->model));
    const struct slice_spec *const *layout = spec->layouts[card];
    if (layout)
        json_object_set_new(object, "slices", json_array());
    for (int i = 0; layout && layout[i]; i++)
        json_array_append_new(tree_get(object, "slices"),
                              json_pack("{s:o, s:s, s:i}", "uuid", json_sprintf("MIG-%zu-%d-%d", node, card, i),
                                        "profile", layout[i]->profile, "memoryMiB", layout[i]->memory_mib));
    return object;
}

static json_t *inventory_annotation(const struct node_spec *spec, size_t node)
{
    json_auto_t *inventory = json_pack("{s:i, s:[]}", "version", 1, "gpus");
    for (int card = 0; card < spec->cards; card++)
        json_array_append_new(tree_get(inventory, "gpus"), card_object(spec, node, card));
    return tree_as_string(inventory);
}

static void add_plugin(const struct node_spec *spec, json_t *labels, json_t *room)
{
    bool shared = spec->replicas > 1;
    json_object_set_new(labels, "nvidia.com/gpu.product", json_sprintf("%s%s", spec->model, shared ? "-SHARED" : ""));
    json_object_set_new(labels, "nvidia.com/gpu.sharing-strategy", json_string(shared ? "time-slicing" : "none"));
    set_amount(labels, "nvidia.com/gpu.memory", spec->card_mib, "");
    set_amount(labels, "nvidia.com/gpu.count", spec->cards, "");
    set_amount(labels, "nvidia.com/gpu.replicas", spec->replicas, "");
    set_amount(room, "nvidia.com/gpu", spec->cards * spec->replicas, "");
}

json_t *manifest_node(const struct node_spec *spec, size_t number)
{
    json_t *labels = json_object(), *annotations = json_object();
    json_t *room = host_amounts(spec->cpu_milli, spec->memory_mib);
    set_amount(room, "pods", 10000, ""); /* the simulation has no such limit */
    if (spec->replicas) {
        add_plugin(spec, labels, room);
    } else if (spec->cards) {
        json_object_set_new(labels, GPUPACK_PREFIX "managed", json_string("true"));
        json_object_set_new(annotations, GPUPACK_PREFIX "inventory", inventory_annotation(spec, number));
    }
    return json_pack("{s:s, s:s, s:{s:s, s:o, s:o}, s:{s:O, s:o, s:[{s:s, s:s}]}}", "apiVersion", "v1", "kind", "Node",
                     "metadata", "name", manifest_node_name(number).text, "labels", labels, "annotations", annotations,
                     "status", "capacity", room, "allocatable", room, "conditions", "type", "Ready", "status", "True");
}

static json_t *pod_limits(const struct pod_spec *spec)
{
    json_t *limits = host_amounts(spec->cpu_milli, spec->memory_mib);
    if (spec->cards)
        set_amount(limits, spec->plugin ? "nvidia.com/gpu" : GPUPACK_PREFIX "gpus", spec->cards, "");
    if (spec->gpu_mib)
        set_amount(limits, GPUPACK_PREFIX "memory", spec->cards * spec->gpu_mib, "Mi");
    if (spec->compute)
        set_amount(limits, GPUPACK_PREFIX "compute", spec->cards * spec->compute, "");
    return limits;
}

static json_t *pod_annotations(const struct pod_spec *spec)
{
    json_t *annotations = json_object();
    if (spec->models && *spec->models)
        json_object_set_new(annotations, ANNOTATION_MODELS, json_string(spec->models));
    if (spec->isolated)
        json_object_set_new(annotations, ANNOTATION_ISOLATION, json_string("hardware"));
    if (spec->min_gpu_mib)
        set_amount(annotations, ANNOTATION_MIN_MEMORY, spec->min_gpu_mib, "Mi");
    return annotations;
}

json_t *manifest_pod(const struct pod_spec *spec, size_t number)
{
    json_t *limits = pod_limits(spec);
    json_t *container = json_pack("{s:s, s:s, s:{s:O, s:o}}", "name", CONTAINER_NAME, "image",
                                  "registry.k8s.io/pause:3.10", "resources", "limits", limits, "requests", limits);
    if (spec->cards && !spec->plugin)
        json_object_set_new(container, "env",
                            json_pack("[{s:s, s:{s:{s:s}}}]", "name", VISIBLE_DEVICES_VARIABLE, "valueFrom", "fieldRef",
                                      "fieldPath", "metadata.annotations['" ANNOTATION_DEVICES CONTAINER_NAME "']"));
    return json_pack("{s:s, s:s, s:{s:s, s:s, s:o}, s:{s:s, s:[o]}}", "apiVersion", "v1", "kind", "Pod", "metadata",
                     "name", manifest_pod_name(number).text, "namespace", "default", "annotations",
                     pod_annotations(spec), "spec", "schedulerName", "gpupack", "containers", container);
}
