#include "api/pod/workloads.h"

#include "api/kube/objects.h"
#include "api/kube/quantity.h"
#include "api/kube/selectors.h"
#include "api/pod/keys.h"
#include "api/pod/resources.h"
#include "base/json/tree.h"

struct reader {
    json_t *workloads, *skipped;
    const json_t *nodes;
    int64_t pods;
};

const char *object_namespace(const json_t *object)
{
    return tree_get(object, "metadata", "namespace") ? tree_text(object, "metadata", "namespace") : "default";
}

/* 1 or 0, or -1 if its resources are invalid. */
static int wants_gpu(const json_t *pod)
{
    struct needs *needs = NEW(struct needs);
    int result = pod_resources_read(pod, needs, &(struct error){0}) < 0 ? -1 : request_wants_gpu(&needs->request);
    needs_destroy(needs);
    return result;
}

json_t *pod_as_admitted(const json_t *pod)
{
    json_t *copy = must(json_deep_copy(pod));
    json_object_del(copy, "status");
    if (wants_gpu(pod) != 0)
        toleration_add(tree_get(copy, "spec"), WHOLE_GPU_RESOURCE);
    return copy;
}

/* Leaves *count alone if the field is not there. */
static int read_count(const json_t *spec, const char *field, int64_t *count, struct error *err)
{
    const json_t *value = tree_get(spec, field);
    return value && quantity_read(value, QUANTITY_WHOLE, count, err) < 0 ? error_wrap(err, "spec.%s", field) : 0;
}

static int read_replicas(const char *kind, const json_t *spec, int64_t *replicas, struct error *err)
{
    bool is_job = strcasestr(kind, "Job");
    int64_t completions = INT64_MAX;
    *replicas = 1;
    if (tree_get(spec, is_job ? "replicas" : "parallelism"))
        return error_set(err, "a %s counts its pods in spec.%s", kind, is_job ? "parallelism" : "replicas");
    if (read_count(spec, is_job ? "parallelism" : "replicas", replicas, err) < 0 ||
        read_count(spec, "completions", &completions, err) < 0)
        return -1;
    *replicas = MIN(*replicas, completions);
    return 0;
}

static int check_pod_spec(const json_t *spec, const char *field, struct error *err)
{
    if (!json_is_object(json_array_get(tree_get(spec, "containers"), 0)))
        return error_set(err, "%s.containers must list at least one container", field);
    json_t *selector = tree_get(spec, "nodeSelector");
    if (selector && !json_is_object(selector))
        return error_set(err, "%s.nodeSelector must map labels to values", field);
    tree_each_member (key, value, selector)
        if (!json_is_string(value))
            return error_set(err, "%s.nodeSelector: the value of %.100s must be text; put it in quotes", field, key);
    return 0;
}

static bool is_offered(const char *resource, const json_t *nodes)
{
    tree_each_item (node, nodes)
        if (tree_get(node, "status", "allocatable", resource))
            return true;
    return false;
}

/* Of one container's requests or limits. To ask for none of a resource is harmless. */
static const char *find_mistyped(const json_t *amounts, const json_t *nodes)
{
    tree_each_member (resource, value, amounts) {
        int64_t count;
        if (after_prefix(resource, NVIDIA_PREFIX) && !is_seat_resource(resource) && !is_offered(resource, nodes) &&
            (quantity_read(value, QUANTITY_WHOLE, &count, &(struct error){0}) < 0 || count))
            return resource;
    }
    return NULL;
}

/* A pod with a mistyped resource would seem to need no GPU, and so to fit. An invalid pod is reported when placed. */
static int check_resource_names(const json_t *pod, const json_t *nodes, struct error *err)
{
    const char *foreign = pod_find_resource(pod, is_foreign_resource);
    if (foreign)
        return error_set(err, "%.100s: only another scheduler can place this GPU resource, so gpupack cannot judge it",
                         foreign);
    bool is_valid = wants_gpu(pod) >= 0;
    const json_t *container;
    enum phase phase;
    for (size_t i = 0; is_valid && (container = pod_container(pod, i, &phase)); i++) {
        const char *mistyped = find_mistyped(tree_get(container, "resources", "limits"), nodes)
                                   ?: find_mistyped(tree_get(container, "resources", "requests"), nodes);
        if (mistyped)
            return error_set(err,
                             "container \"%.63s\": %.100s: unknown resource, which no node offers; did you mean %s?",
                             tree_text(container, "name"), mistyped, WHOLE_GPU_RESOURCE);
    }
    return 0;
}

static json_t *make_pod(const json_t *template, const char *namespace, const char *name, size_t position)
{
    json_t *pod = pod_as_admitted(template), *annotations = tree_get(template, "metadata", "annotations");
    json_object_set_new(pod, "metadata",
                        json_pack("{s:s, s:s, s:O*, s:[{s:o}]}", "namespace", namespace, "name", name, "annotations",
                                  annotations, "ownerReferences", "uid", json_sprintf("what-if/%zu", position)));
    return pod;
}

static bool makes_pods(const char *kind)
{
    static const char *const kinds[] = {"Pod", "Deployment", "StatefulSet", "ReplicaSet", "Job", "CronJob"};
    for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
        if (strcasecmp(kind, kinds[i]) == 0)
            return true;
    return false;
}

static int read_object(void *context, const char *kind, const json_t *object, struct error *err)
{
    struct reader *reader = context;
    if (!makes_pods(kind)) {
        /* To pass over a misspelt kind would be to report that everything fits. */
        if (tree_get(object, "spec", "containers") || tree_get(object, "spec", "template", "spec", "containers"))
            return error_set(err, "kind must be Pod, Deployment, StatefulSet, ReplicaSet, Job or CronJob");
        json_array_append_new(reader->skipped, json_string(kind));
        return 0;
    }
    const json_t *named = tree_get(object, "metadata", "name"), *spec = tree_get(object, "spec");
    const char *name = tree_scalar_text(named ? named : tree_get(object, "metadata", "generateName"));
    if (!name || !*name)
        return error_set(err, "metadata.name must be text");
    if (strcasecmp(kind, "CronJob") == 0)
        spec = tree_get(spec, "jobTemplate", "spec");
    bool is_pod = strcasecmp(kind, "Pod") == 0;
    const json_t *template = is_pod ? object : tree_get(spec, "template");
    int64_t replicas = 1;
    if (check_pod_spec(tree_get(template, "spec"), is_pod ? "spec" : "spec.template.spec", err) < 0 ||
        check_resource_names(template, reader->nodes, err) < 0 ||
        (!is_pod && read_replicas(kind, spec, &replicas, err) < 0))
        return -1;
    if (replicas > MAX_WORKLOAD_PODS - reader->pods)
        return error_set(err, "the file makes more than the limit of %d pods", MAX_WORKLOAD_PODS);
    reader->pods += replicas;
    const char *namespace = object_namespace(object);
    json_t *pod = make_pod(template, namespace, name, json_array_size(reader->workloads));
    json_array_append_new(reader->workloads,
                          json_pack("{s:s, s:s, s:s, s:I, s:o}", "kind", kind, "namespace", namespace, "name", name,
                                    "replicas", (json_int_t)replicas, "pod", pod));
    return 0;
}

json_t *workloads_read(const char *path, const json_t *nodes, struct error *err)
{
    json_auto_t *workloads = json_array(), *skipped = json_array();
    if (objects_read(path, read_object, &(struct reader){workloads, skipped, nodes, 0}, err) < 0)
        return NULL;
    if (json_array_size(workloads))
        return json_pack("{s:O, s:O}", "workloads", workloads, "skipped", skipped);
    return error_null(err, "%s: there is no Pod, Deployment, StatefulSet or Job in it", path);
}
