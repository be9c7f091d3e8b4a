#include "api/admission/mutate.h"

#include "api/admission/environment.h"
#include "api/admission/limiter.h"
#include "api/kube/quantity.h"
#include "api/kube/selectors.h"
#include "api/pod/keys.h"
#include "api/pod/record.h"
#include "api/pod/resources.h"
#include "base/json/tree.h"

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

static bool names_another_scheduler(const json_t *spec, const char *ours)
{
    const char *scheduler = tree_text(spec, "schedulerName");
    return *scheduler && strcmp(scheduler, DEFAULT_SCHEDULER) != 0 && strcmp(scheduler, ours) != 0;
}

/* Fails if the pod has chosen some other way to a node. */
static int check_route(const json_t *spec, const char *ours, struct error *err)
{
    const char *scheduler = tree_text(spec, "schedulerName");
    if (*tree_text(spec, "nodeName"))
        return error_set(err, "spec.nodeName skips the scheduler, so the pod would get no card: remove it, and choose "
                              "the node with a nodeSelector on kubernetes.io/hostname");
    if (names_another_scheduler(spec, ours))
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

/* Whether a device plugin or DRA may answer it with a GPU. The container's own variable would override theirs. */
static bool may_be_gpu(const char *resource)
{
    return !is_own_resource(resource) && (after_prefix(resource, NVIDIA_PREFIX) || strcasestr(resource, "gpu") ||
                                          is_foreign_resource(resource) || is_device_class_resource(resource));
}

static bool may_get_gpu(const json_t *container)
{
    return json_array_size(tree_get(container, "resources", "claims")) ||
           container_find_resource(container, may_be_gpu);
}

static void wire_containers(json_t *pod, const struct needs *needs, bool hides_gpus)
{
    const struct request *request = &needs->request;
    enum phase phase;
    json_t *container;
    for (size_t i = 0, next = 0; (container = pod_container(pod, i, &phase)); i++) {
        if (next < request->container_count && tree_is(container, "name", needs->container_names[next])) {
            environment_wire(container);
            write_out_compute(container, &request->containers[next++]);
        } else if (request->container_count || (hides_gpus && !may_get_gpu(container))) {
            environment_hide(container);
        } else {
            environment_unwire(container);
        }
    }
}

/* Before it upgrades a driver, the GPU Operator evicts the pods that it takes for GPU pods. It goes by the names of
 * resources alone, and overlooks init containers. */
static void mark_as_gpu_pod(json_t *spec, const struct needs *needs)
{
    json_t *containers = tree_get(spec, "containers");
    json_t *last_asking = tree_find(containers, "name", needs->container_names[needs->request.container_count - 1]);
    json_t *resources = tree_object_at(last_asking ?: json_array_get(containers, 0), "resources");
    json_object_set_new(tree_object_at(resources, "limits"), RESOURCE_MARK, json_string("0"));
}

static bool has_constraint(const json_t *pod)
{
    const json_t *annotations = tree_get(pod, "metadata", "annotations");
    return tree_get(annotations, ANNOTATION_ISOLATION) || tree_get(annotations, ANNOTATION_MIN_MEMORY) ||
           tree_get(annotations, ANNOTATION_MODELS);
}

/* Two schedulers that allocate ResourceClaims can give a device twice. But only gpupack heeds a constraint on a
 * plugin's devices, so such a pod stays, and is kept off the nodes that have GPUs to claim. */
static bool belongs_to_default_scheduler(const json_t *pod, struct admission_context context)
{
    bool has_seats = pod_find_resource(pod, is_seat_resource);
    if (pod_find_resource(pod, is_own_resource) || (has_seats && has_constraint(pod)))
        return false;
    return pod_has_claims(pod) || (context.dra_serves_plain_pods && has_seats);
}

bool admission_hand_back(json_t *pod, const struct admission_settings *settings, struct admission_context context)
{
    if (!belongs_to_default_scheduler(pod, context))
        return false;
    json_t *spec = tree_get(pod, "spec");
    if (tree_is(spec, "schedulerName", settings->scheduler_name)) {
        strip_own_writing(pod, settings);
        json_decref(limiter_unwire(pod));
        json_object_set_new(spec, "schedulerName", json_string(DEFAULT_SCHEDULER));
    }
    return true;
}

int admission_mutate(json_t *pod, const char *namespace, const struct admission_settings *settings,
                     struct admission_context context, struct error *err)
{
    bool is_own = strcmp(namespace, settings->own_namespace) == 0;
    if (is_own && tree_get(pod, "metadata", "labels", LABEL_HOLDER))
        return 0;
    strip_own_writing(pod, settings);
    json_auto_t *earlier_check = limiter_unwire(pod);
    AUTO_POD read = {0};
    if (read_new_pod(pod, &read, err) < 0 || (settings->cdi_annotations && check_cdi_names(read.needs, err) < 0))
        return -1;
    const struct request *request = &read.needs->request;
    json_t *spec = tree_get(pod, "spec");
    if (request->container_count)
        mark_as_gpu_pod(spec, read.needs);
    /* The agent asks for no GPU and needs them all. Another scheduler may hand out GPUs by that same variable. */
    wire_containers(pod, read.needs,
                    context.mode == MUTATE_OR_REFUSE && !is_own &&
                        !names_another_scheduler(spec, settings->scheduler_name));
    if (!request_wants_gpu(request) || check_route(spec, settings->scheduler_name, err) < 0)
        return request->container_count ? -1 : 0; /* a plugin device needs nothing from us */
    if (belongs_to_default_scheduler(pod, context))
        return 0;
    if (limiter_wire(pod, read.needs, settings, earlier_check, err) < 0)
        return -1;
    json_object_set_new(spec, "schedulerName", json_string(settings->scheduler_name));
    for (char *keys = strdupa(settings->tolerations); keys && *keys;)
        toleration_add(spec, strsep(&keys, ","));
    /* The API server runs its own plugins again after a patch, so the class's overhead and selector still apply. */
    if (request->container_count && *settings->runtime_class && !*tree_text(spec, "runtimeClassName"))
        json_object_set_new(spec, "runtimeClassName", json_string(settings->runtime_class));
    return 0;
}
