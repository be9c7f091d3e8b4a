/* One projected volume brings the files of the namespace's ConfigMap, and the annotations that come with the Binding.
 * It needs no image, hostPath or emptyDir, and it is a tmpfs, so it works where the kubelet's folder is noexec. */
#include "api/admission/limiter.h"

#include "api/admission/environment.h"
#include "api/pod/limiter.h"
#include "api/pod/resources.h"
#include "base/json/tree.h"

#define ARCHITECTURE_VARIABLE "GPUPACK_ARCHITECTURE"
#define ARCHITECTURE "$(" ARCHITECTURE_VARIABLE ")"
#define CHECK_FOLDER "/.gpupack"

enum {
    FILE_MODE = 0555
};

/* The second is where the glibc of images built with Nix looks. */
static const char *const preload_paths[] = {"/etc/ld.so.preload", "/etc/ld-nix.so.preload"};
static const char *const driver_variables[] = {"NVIDIA_GPU_MEMORY_REQUEST", DRIVER_LIMIT_VARIABLE};

static void append(json_t *parent, const char *key, json_t *item)
{
    if (!json_is_array(json_object_get(parent, key)))
        json_object_set_new(parent, key, json_array());
    json_array_append_new(json_object_get(parent, key), item);
}

/* A list that this empties goes too, as it would in the API server. */
static void remove_named(json_t *parent, const char *key, const char *name)
{
    json_t *list = tree_get(parent, key);
    size_t size = json_array_size(list);
    for (size_t i = size; i-- > 0;)
        if (tree_is(json_array_get(list, i), "name", name))
            json_array_remove(list, i);
    if (size && !json_array_size(list))
        json_object_del(parent, key);
}

static bool is_our_check(const json_t *container)
{
    return after_prefix(tree_string_or_empty(json_array_get(tree_get(container, "command"), 0)), CHECK_FOLDER "/");
}

static bool is_our_volume(const json_t *volume)
{
    return tree_is(tree_get(json_array_get(tree_get(volume, "projected", "sources"), 0), "configMap"), "name",
                   LIMITER_NAME);
}

json_t *limiter_unwire(json_t *pod)
{
    json_t *spec = tree_get(pod, "spec"), *container;
    json_t *check = tree_find(tree_get(spec, "initContainers"), "name", CHECK_CONTAINER);
    check = is_our_check(check) ? json_incref(check) : NULL;
    if (check)
        remove_named(spec, "initContainers", CHECK_CONTAINER);
    bool has_our_volume = is_our_volume(tree_find(tree_get(spec, "volumes"), "name", LIMITER_NAME));
    if (has_our_volume)
        remove_named(spec, "volumes", LIMITER_NAME);
    enum phase phase;
    for (size_t i = 0; (container = pod_container(pod, i, &phase)); i++) {
        if (has_our_volume)
            remove_named(container, "volumeMounts", LIMITER_NAME);
        remove_named(container, "env", ARCHITECTURE_VARIABLE);
        /* What is left of a limit is the driver's. */
        if (container_is_limited(container))
            for (size_t j = 0; j < ARRAY_LEN(driver_variables); j++)
                remove_named(container, "env", driver_variables[j]);
    }
    return check;
}

static void set_variable(json_t *container, const char *name, const char *annotation, const char *suffix)
{
    remove_named(container, "env", name);
    append(container, "env", environment_variable(name, annotation, suffix));
}

/* What is left of the path below the folder, or NULL if it is elsewhere. To the kubelet, every path starts at the root,
 * and repeated slashes are one. */
static const char *below(const char *path, const char *folder)
{
    for (;;) {
        path += strspn(path, "/");
        folder += strspn(folder, "/");
        size_t length = strcspn(folder, "/");
        if (!length)
            return path;
        if (strcspn(path, "/") != length || strncmp(path, folder, length) != 0)
            return NULL;
        path += length;
        folder += length;
    }
}

/* Two mounts of one path make the pod invalid, and none can be made inside a read-only one. */
static bool has_mount_in_the_way(const json_t *container)
{
    tree_each_item (mount, tree_get(container, "volumeMounts")) {
        const char *path = tree_text(mount, "mountPath"), *in_etc = below(path, "/etc");
        if ((in_etc && !*in_etc) || below(path, LIMITER_FOLDER))
            return true;
        for (size_t i = 0; i < ARRAY_LEN(preload_paths); i++)
            if (below(path, preload_paths[i]))
                return true;
    }
    return false;
}

/* Takes over `source`. File by file, so that an upgrade of the ConfigMap leaves a running container's library alone. */
static void mount_file(json_t *container, const char *path, const char *source_key, json_t *source)
{
    append(container, "volumeMounts",
           json_pack("{s:s, s:b, s:s, s:o}", "name", LIMITER_NAME, "readOnly", true, "mountPath", path, source_key,
                     source));
}

static void mount_annotation(json_t *container, const char *path, const char *annotation, json_t *items)
{
    const char *name = tree_text(container, "name");
    json_t *file = json_sprintf("%s.%s", strrchr(path, '/') + 1, name);
    json_array_append_new(items,
                          json_pack("{s:O, s:o}", "path", file, "fieldRef", environment_field(annotation, name)));
    mount_file(container, path, "subPath", file);
}

static void mount_library(json_t *container, json_t *items)
{
    set_variable(container, ARCHITECTURE_VARIABLE, ANNOTATION_ARCHITECTURE, "");
    mount_file(container, LIBRARY_PATH, "subPathExpr", json_string(LIBRARY_KEY ARCHITECTURE));
    for (size_t i = 0; i < ARRAY_LEN(preload_paths); i++)
        mount_file(container, preload_paths[i], "subPath", json_string(PRELOAD_KEY));
    mount_annotation(container, LIMITER_FOLDER "/limits", ANNOTATION_LIMITS, items);
    mount_annotation(container, LIMITER_FOLDER "/container", ANNOTATION_CONTAINER, items);
}

/* Such a container may get a card that the check would not. */
static bool brings_own_devices(const json_t *container)
{
    tree_each_item (mount, tree_get(container, "volumeMounts")) {
        const char *path = tree_text(mount, "mountPath");
        if ((below(path, "/dev") && !below(path, "/dev/shm")) || strstr(path, "/nvidia-container-devices"))
            return true;
    }
    return json_array_size(tree_get(container, "resources", "claims"));
}

/* An init container counts only if it asks for more than the others, so the model's own amounts change neither the
 * pod's total nor its QoS class, and they pass any LimitRange that the model passes. Whatever else the earlier check
 * has, a LimitRange gave it, and there too the model's amount takes its place. */
static json_t *check_resources(const json_t *model, const json_t *earlier)
{
    static const char *const lists[] = {"limits", "requests"};
    json_t *resources = json_object();
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        json_auto_t *amounts = json_object();
        tree_each_member (name, amount, tree_get(model, "resources", lists[i]))
            if (!strchr(name, '/') || tree_get(earlier, "resources", "limits", name) ||
                tree_get(earlier, "resources", "requests", name))
                json_object_set(amounts, name, amount);
        if (json_object_size(amounts))
            json_object_set(resources, lists[i], amounts);
    }
    return resources;
}

/* The check runs first, so it cannot wait for a Secret or ConfigMap that another init container makes. */
static void make_optional(json_t *source)
{
    tree_each_member (kind, reference, source)
        if (after_prefix(kind, "secret") || after_prefix(kind, "configMap"))
            json_object_set_new(reference, "optional", json_true());
}

/* NVIDIA's runtime must treat both alike: without NVIDIA_DISABLE_REQUIRE, say, it could refuse the image. */
static void copy_runtime_variables(const json_t *model, json_t *check)
{
    tree_each_item (variable, tree_get(model, "env")) {
        const char *name = tree_text(variable, "name");
        if ((after_prefix(name, "NVIDIA_") || strcmp(name, "CUDA_VERSION") == 0) &&
            !after_prefix(name, "NVIDIA_GPU_MEMORY_") && !tree_get(variable, "valueFrom", "fileKeyRef")) {
            json_t *copy = json_deep_copy(variable);
            make_optional(tree_get(copy, "valueFrom"));
            append(check, "env", copy);
        }
    }
    tree_each_item (source, tree_get(model, "envFrom")) {
        json_t *copy = json_deep_copy(source);
        make_optional(copy);
        append(check, "envFrom", copy);
    }
}

/* It has the model's image, so it needs no other pull secret, and its security context, so it passes the same policies.
 * What the API server would fill in is written out, so that a second call finds nothing to change. */
static json_t *make_check(const json_t *model, const json_t *earlier)
{
    json_t *check =
        json_pack("{s:s, s:[s], s:o, s:[{s:s, s:b, s:s}], s:s, s:s}", "name", CHECK_CONTAINER, "command",
                  CHECK_FOLDER "/" CHECK_KEY ARCHITECTURE, "resources", check_resources(model, earlier), "volumeMounts",
                  "name", LIMITER_NAME, "readOnly", true, "mountPath", CHECK_FOLDER, "terminationMessagePath",
                  "/dev/termination-log", "terminationMessagePolicy", "FallbackToLogsOnError");
    static const char *const copied[] = {"image", "imagePullPolicy", "securityContext"};
    for (size_t i = 0; i < ARRAY_LEN(copied); i++)
        if (tree_get(model, copied[i]))
            json_object_set_new(check, copied[i], json_deep_copy(tree_get(model, copied[i])));
    copy_runtime_variables(model, check);
    set_variable(check, ARCHITECTURE_VARIABLE, ANNOTATION_ARCHITECTURE, "");
    /* A CDI runtime overwrites NVIDIA's variable. */
    set_variable(check, "GPUPACK_DEVICES", ANNOTATION_DEVICES, tree_text(model, "name"));
    return check;
}

static json_t *make_volume(json_t *items)
{
    json_t *sources = json_pack("[{s:{s:s}}]", "configMap", "name", LIMITER_NAME);
    if (json_array_size(items))
        json_array_append_new(sources, json_pack("{s:{s:O}}", "downwardAPI", "items", items));
    return json_pack("{s:s, s:{s:o, s:i}}", "name", LIMITER_NAME, "projected", "sources", sources, "defaultMode",
                     FILE_MODE);
}

static json_t *container_named(const json_t *spec, const char *name)
{
    return tree_find(tree_get(spec, "initContainers"), "name", name)
               ?: tree_find(tree_get(spec, "containers"), "name", name);
}

/* One check is enough, since the same runtime starts all of a pod's containers. */
static void add_check(json_t *spec, const json_t *model, const json_t *earlier)
{
    json_t *containers = json_pack("[o]", make_check(model, earlier));
    json_array_extend(containers, tree_get(spec, "initContainers"));
    json_object_set_new(spec, "initContainers", containers);
}

static int check_names(const json_t *spec, struct error *err)
{
    if (tree_find(tree_get(spec, "volumes"), "name", LIMITER_NAME))
        return error_set(err, "rename the volume " LIMITER_NAME ": gpupack adds one of that name");
    if (container_named(spec, CHECK_CONTAINER))
        return error_set(err, "rename the container " CHECK_CONTAINER ": gpupack adds one of that name");
    return 0;
}

int limiter_wire(json_t *pod, const struct needs *needs, const struct admission_settings *settings,
                 const json_t *earlier_check, struct error *err)
{
    if (needs->limiter == LIMITER_OFF || (!settings->limiter && !settings->driver_limit))
        return 0;
    json_t *spec = tree_get(pod, "spec");
    json_auto_t *items = json_array();
    const json_t *first = NULL;
    for (size_t i = 0; i < needs->request.container_count; i++) {
        if (!is_fraction(&needs->request.containers[i]))
            continue;
        json_t *container = container_named(spec, needs->container_names[i]);
        first = first ?: container;
        if (settings->limiter && !has_mount_in_the_way(container))
            mount_library(container, items);
        for (size_t j = 0; settings->driver_limit && j < ARRAY_LEN(driver_variables); j++)
            set_variable(container, driver_variables[j], ANNOTATION_MEMORY_MIB, needs->container_names[i]);
    }
    if (!first)
        return 0;
    if (settings->limiter) {
        if (check_names(spec, err) < 0)
            return -1;
        append(spec, "volumes", make_volume(items));
        if (!brings_own_devices(first))
            add_check(spec, first, earlier_check);
    }
    /* During an upgrade, a leader too old to write the limits does not know this key, and so leaves the pod waiting. */
    json_object_set_new(tree_object_at(tree_object_at(pod, "metadata"), "annotations"), ANNOTATION_LIMITER,
                        json_string("on"));
    return 0;
}
