#include "api/admission/mutate.h"

#include "api/kube/quantity.h"
#include "api/kube/selectors.h"
#include "api/pod/keys.h"
#include "api/pod/record.h"
#include "api/pod/resources.h"
#include "base/json/tree.h"

#define FIELD_OPENING "metadata.annotations['"

static const struct {
    const char *name, *annotation;
} variables[] = {
    {VISIBLE_DEVICES_VARIABLE, ANNOTATION_DEVICES},
    {"GPUPACK_MEMORY_MIB", ANNOTATION_MEMORY_MIB},
    {"GPUPACK_MEMORY_FRACTION", ANNOTATION_MEMORY_FRACTION},
};

static void strip_internal(json_t *map)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe (map, next, key, value)
        if (after_prefix(key, INTERNAL_PREFIX))
            json_object_del(map, key);
}

static void strip_own_writing(json_t *pod, const struct admission_settings *settings)
{
    json_t *annotations = tree_get(pod, "metadata", "annotations"), *spec = tree_get(pod, "spec");
    /* In a copy of a pod that gpupack bound, the node is our writing too. */
    if (tree_get(annotations, ANNOTATION_ALLOCATION) && tree_is(spec, "schedulerName", settings->scheduler_name))
        json_object_del(spec, "nodeName");
    record_strip(annotations);
    strip_internal(annotations);
    strip_internal(tree_get(pod, "metadata", "labels"));
}

/* Reads the pod as filter will, except that it may have no name yet, and is neither bound nor wired. */
static int read_new_pod(const json_t *pod, struct pod *out, struct error *err)
{
    json_auto_t *unbound =
        json_pack("{s:{s:s, s:O*}, s:o*}", "metadata", "name", "new", "annotations",
                  tree_get(pod, "metadata", "annotations"), "spec", json_copy(tree_get(pod, "spec")));
    json_object_del(tree_get(unbound, "spec"), "nodeName");
    if (pod_decode(unbound, POD_FROM_FILE, out, err) < 0)
        return -1;
    return out->needs ? 0 : error_set(err, "%s", out->problem.text);
}

/* Fails if the pod has chosen some other way to a node. */
static int check_route(const json_t *spec, const char *ours, struct error *err)
{
    const char *scheduler = tree_text(spec, "schedulerName");
    if (*tree_text(spec, "nodeName"))
        return error_set(err, "spec.nodeName skips the scheduler, so the pod would get no card: remove it, and choose "
                              "the node with a nodeSelector on kubernetes.io/hostname");
    if (*scheduler && strcmp(scheduler, "default-scheduler") != 0 && strcmp(scheduler, ours) != 0)
        return error_set(err,
                         "spec.schedulerName: \"%.63s\" cannot place " GPUPACK_PREFIX
                         " resources: remove it, or set it to \"%s\"",
                         scheduler, ours);
    return 0;
}

static int check_cdi_names(const struct needs *needs, struct error *err)
{
    for (size_t i = 0; i < needs->request.container_count; i++)
        if (strlen(needs->container_names[i]) > MAX_CDI_CONTAINER_NAME)
            return error_set(err, "container \"%s\": shorten its name to %d characters, to fit in a CDI annotation",
                             needs->container_names[i], MAX_CDI_CONTAINER_NAME);
    return 0;
}

/* ResourceQuota counts only the keys that are written. */
static void write_out_compute(json_t *container, const struct container_request *request)
{
    static const char *const lists[] = {"limits", "requests"};
    if (request->each.memory_mib || request->each.compute != FULL_COMPUTE)
        return;
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        json_t *list = tree_get(container, "resources", lists[i]), *value = tree_get(list, RESOURCE_COMPUTE);
        int64_t written = 0;
        struct error unused;
        if (list && (!value || (quantity_read(value, QUANTITY_WHOLE, &written, &unused) == 0 && !written)))
            json_object_set_new(list, RESOURCE_COMPUTE, json_sprintf("%d", FULL_COMPUTE * (int)request->cards));
    }
}

/* Whether to drop a container's own variable: either it is among the first `set_count` of ours, which are being set, or
 * we wrote it into the pod that this one is a copy of. */
static bool is_superseded(const json_t *variable, size_t set_count)
{
    const char *source = after_prefix(tree_text(variable, "valueFrom", "fieldRef", "fieldPath"), FIELD_OPENING);
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        if (tree_is(variable, "name", variables[i].name))
            return i < set_count || (source && after_prefix(source, variables[i].annotation));
    return false;
}

/* Takes over `env`. Ours go first, so that the container's own variables can refer to them as $(NAME). */
static void prepend_environment(json_t *container, json_t *env)
{
    size_t set_count = json_array_size(env);
    json_t *earlier = tree_get(container, "env");
    tree_each_item (variable, earlier)
        if (!is_superseded(variable, set_count))
            json_array_append(env, variable);
    if (json_array_size(env) || json_array_size(earlier))
        json_object_set(container, "env", env);
    json_decref(env);
}

/* With the apiVersion that the API server would fill in, so that a second call finds nothing to change. */
static json_t *share_variables(const char *container)
{
    json_t *env = json_array();
    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        json_array_append_new(env, json_pack("{s:s, s:{s:{s:s, s:s+++}}}", "name", variables[i].name, "valueFrom",
                                             "fieldRef", "apiVersion", "v1", "fieldPath", FIELD_OPENING,
                                             variables[i].annotation, container, "']"));
    return env;
}

static void wire_containers(json_t *pod, const struct needs *needs)
{
    const struct request *request = &needs->request;
    enum phase phase;
    json_t *container;
    for (size_t i = 0, next = 0; (container = pod_container(pod, i, &phase)); i++) {
        if (next < request->container_count && tree_is(container, "name", needs->container_names[next])) {
            prepend_environment(container, share_variables(needs->container_names[next]));
            write_out_compute(container, &request->containers[next++]);
        } else if (request->container_count) {
            /* CUDA images say `all`, for which NVIDIA's runtime would give every card. */
            prepend_environment(container,
                                json_pack("[{s:s, s:s}]", "name", VISIBLE_DEVICES_VARIABLE, "value", "void"));
        } else {
            prepend_environment(container, json_array());
        }
    }
}

int admission_mutate(json_t *pod, const char *namespace, const struct admission_settings *settings, struct error *err)
{
    if (tree_get(pod, "metadata", "labels", LABEL_HOLDER) && strcmp(namespace, settings->own_namespace) == 0)
        return 0;
    strip_own_writing(pod, settings);
    AUTO_POD read = {0};
    if (read_new_pod(pod, &read, err) < 0 || (settings->cdi_annotations && check_cdi_names(read.needs, err) < 0))
        return -1;
    const struct request *request = &read.needs->request;
    json_t *spec = tree_get(pod, "spec");
    wire_containers(pod, read.needs);
    if (!request_wants_gpu(request) || check_route(spec, settings->scheduler_name, err) < 0)
        return request->container_count ? -1 : 0; /* a plugin device needs nothing from us */
    /* Two schedulers that allocate ResourceClaims can give a device twice, so such pods keep their scheduler. */
    if (!request->container_count && json_array_size(tree_get(spec, "resourceClaims")))
        return 0;
    json_object_set_new(spec, "schedulerName", json_string(settings->scheduler_name));
    for (char *keys = strdupa(settings->tolerations); keys && *keys;)
        toleration_add(spec, strsep(&keys, ","));
    /* The API server runs its own plugins again after a patch, so the class's overhead and selector still apply. */
    if (request->container_count && *settings->runtime_class && !*tree_text(spec, "runtimeClassName"))
        json_object_set_new(spec, "runtimeClassName", json_string(settings->runtime_class));
    return 0;
}
