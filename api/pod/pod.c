#include "api/pod/pod.h"

#include <stdio.h>
#include <stdlib.h>

#include "api/kube/budget.h"
#include "api/pod/holder.h"
#include "api/pod/keys.h"
#include "api/pod/limiter.h"
#include "api/pod/record.h"
#include "api/pod/resources.h"
#include "api/pod/scheduling.h"
#include "base/json/tree.h"

enum {
    MAX_NAME_LENGTH = 253,
    MAX_MODELS_LENGTH = 1024,
};

struct needs *needs_copy(const struct needs *needs)
{
    struct needs *copy = NEW(struct needs);
    *copy = *needs;
    copy->models = copy_text(needs->models);
    for (size_t i = 0; i < needs->request.container_count; i++)
        copy->container_names[i] = copy_text(needs->container_names[i]);
    copy->plugin_uses = COPY_ARRAY(needs->plugin_uses, needs->plugin_use_count);
    for (struct plugin_use *use = copy->plugin_uses; use && use < copy->plugin_uses + copy->plugin_use_count; use++)
        *use = (struct plugin_use){copy_text(use->container), copy_text(use->resource), use->seats};
    copy->companions = NULL;
    copy->companion_count = 0;
    return copy;
}

void needs_destroy(struct needs *needs)
{
    if (!needs)
        return;
    for (size_t i = 0; i < needs->request.container_count; i++)
        free(needs->container_names[i]);
    for (size_t i = 0; i < needs->companion_count; i++)
        selector_free(&needs->companions[i]);
    free(needs->companions);
    free(needs->models);
    for (size_t i = 0; i < needs->plugin_use_count; i++) {
        free(needs->plugin_uses[i].container);
        free(needs->plugin_uses[i].resource);
    }
    free(needs->plugin_uses);
    free(needs);
}

static int read_isolation(const char *text, struct needs *needs, struct error *err)
{
    static const char *const names[] = {"shared", "limited", "hardware"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        if (strcmp(text, names[i]) == 0) {
            needs->request.isolation = i;
            return 0;
        }
    }
    return error_set(err, "\"%.63s\" is not shared, limited or hardware", text);
}

static int read_annotation(const char *key, const json_t *value, struct needs *needs, struct error *err)
{
    struct scalar_text spare;
    const char *text = tree_scalar(value, &spare);
    if (!text)
        return error_set(err, "must be text");
    if (strcmp(key, ANNOTATION_ISOLATION) == 0)
        return read_isolation(text, needs, err);
    if (strcmp(key, ANNOTATION_MIN_MEMORY) == 0) {
        int64_t mib;
        if (gpu_memory_read(value, &mib, err) < 0)
            return -1;
        needs->request.min_memory_mib = MIN(mib, INT32_MAX);
        return 0;
    }
    if (strcmp(key, ANNOTATION_MODELS) == 0) {
        if (!text[strspn(text, ", \t\r\n")] || strlen(text) > MAX_MODELS_LENGTH || strpbrk(text, "|;"))
            return error_set(err, "list models with commas, as in \"A100,H100\", in at most %d characters",
                             MAX_MODELS_LENGTH);
        needs->models = must(strdup(text));
        return 0;
    }
    if (strcmp(key, ANNOTATION_POLICY) == 0) {
        needs->spread = strcmp(text, "spread") == 0;
        return needs->spread || strcmp(text, "pack") == 0 ? 0 : error_set(err, "\"%.63s\" is not pack or spread", text);
    }
    if (strcmp(key, ANNOTATION_LIMITER) == 0) {
        needs->limiter = strcmp(text, "on") == 0 ? LIMITER_ON : strcmp(text, "off") == 0 ? LIMITER_OFF : LIMITER_UNSAID;
        return needs->limiter ? 0
                              : error_set(err, "\"%.63s\" is not \"on\" or \"off\", which YAML needs in quotes", text);
    }
    if (strcmp(key, ANNOTATION_ALLOCATION) == 0)
        return 0; /* from a copied pod; the Binding overwrites it */
    return error_set(err, "unknown key; the annotations are isolation, min-memory, models, policy and limiter, and "
                          "amounts go under resources.limits");
}

static int read_annotations(const json_t *pod, struct needs *needs, struct error *err)
{
    json_t *annotations = tree_get(pod, "metadata", "annotations");
    tree_each_member (key, value, annotations)
        if (after_prefix(key, GPUPACK_PREFIX) && read_annotation(key, value, needs, err) < 0)
            return error_wrap(err, "annotation %.100s", key);
    return 0;
}

static bool reads_its_devices(const json_t *container)
{
    char wanted[160];
    snprintf(wanted, sizeof wanted, "metadata.annotations['" ANNOTATION_DEVICES "%s']", tree_text(container, "name"));
    const char *last = "";
    tree_each_item (variable, tree_get(container, "env"))
        if (tree_is(variable, "name", VISIBLE_DEVICES_VARIABLE))
            last = tree_text(variable, "valueFrom", "fieldRef", "fieldPath");
    return strcmp(last, wanted) == 0;
}

static int check_wiring(const json_t *pod, const struct needs *needs, struct error *err)
{
    enum phase phase;
    const json_t *container;
    for (size_t i = 0, wanted = 0;
         wanted < needs->request.container_count && (container = pod_container(pod, i, &phase)); i++) {
        const char *name = needs->container_names[wanted];
        if (!tree_is(container, "name", name))
            continue;
        if (!reads_its_devices(container))
            return error_set(err,
                             "container \"%s\" would not get its GPU: create the pod again while the webhook runs, or "
                             "set its variable " VISIBLE_DEVICES_VARIABLE
                             " from the field metadata.annotations['" ANNOTATION_DEVICES "%s']",
                             name, name);
        wanted++;
    }
    return 0;
}

static int read_needs(const json_t *pod, enum pod_origin origin, struct needs *needs, struct pod *out)
{
    struct error *err = &out->problem;
    if (pod_resources_read(pod, needs, err) < 0 || read_annotations(pod, needs, err) < 0)
        return -1;
    if (needs->request.container_count && needs->request.seat_request_count)
        return error_set(err, "a pod cannot ask for both gpupack.io and nvidia.com resources; keep one kind");
    scheduling_read_needs(pod, needs);
    needs->mounts_limiter = needs->request.container_count && pod_has_limiter_volume(pod);
    out->unwired = origin == POD_FROM_CLUSTER && check_wiring(pod, needs, err) < 0;
    return out->unwired ? -1 : 0;
}

/* A bound pod counts by its resources and its record alone: its other annotations only teach the policy. */
static struct booking read_booking(const json_t *pod, struct needs *needs, struct error *err)
{
    bool readable = pod_resources_read(pod, needs, err) == 0;
    struct booking booking = request_booking(&needs->request);
    booking.unreadable = !readable || (needs->request.container_count && record_decode(pod, needs, &booking, err) < 0);
    struct error unused;
    (void)read_annotations(pod, needs, &unused);
    return booking;
}

/* 0 for the many pods that no spreading pod would care about. */
static uint64_t read_owner(const json_t *metadata, const struct needs *needs)
{
    if (!request_wants_gpu(&needs->request) && !tree_get(metadata, "annotations", ANNOTATION_POLICY))
        return 0;
    const json_t *owners = tree_get(metadata, "ownerReferences"), *owner = json_array_get(owners, 0);
    for (size_t i = 1; i < json_array_size(owners); i++)
        if (json_is_true(tree_get(json_array_get(owners, i), "controller")))
            owner = json_array_get(owners, i);
    return owner ? key_of(tree_text(owner, tree_get(owner, "uid") ? "uid" : "name")) : 0;
}

uint64_t pod_name_key(const char *namespace, const char *name)
{
    return XXH3_64bits_withSeed(name, strlen(name), key_of(namespace)) | 1;
}

int pod_decode(const json_t *tree, enum pod_origin origin, struct pod *out, struct error *err)
{
    const json_t *metadata = tree_get(tree, "metadata");
    const char *phase = tree_text(tree, "status", "phase");
    *out = (struct pod){
        .uid = tree_text(metadata, "uid"),
        .namespace = tree_get(metadata, "namespace") ? tree_text(metadata, "namespace") : "default",
        .name = tree_text(metadata, "name"),
        .version = tree_text(metadata, "resourceVersion"),
        .node_name = tree_text(tree, "spec", "nodeName"),
        .nominated_node = "",
        .reserved_node = "",
        .priority = tree_number(tree, "spec", "priority"),
        .grace_ms = 1000 * MIN(tree_number(metadata, "deletionGracePeriodSeconds"), INT32_MAX),
        .finished = strcmp(phase, "Succeeded") == 0 || strcmp(phase, "Failed") == 0,
        .terminating = tree_get(metadata, "deletionTimestamp"),
    };
    if (!*out->name || strlen(out->name) > MAX_NAME_LENGTH)
        return error_set(err, "metadata.name must be text of 1 to %d characters", MAX_NAME_LENGTH);
    if (strlen(out->namespace) > MAX_NAME_LENGTH || strlen(out->uid) > MAX_NAME_LENGTH)
        return error_set(err, "metadata.namespace and metadata.uid may have at most %d characters", MAX_NAME_LENGTH);
    if (!*out->uid) {
        snprintf(out->made_up_uid, sizeof out->made_up_uid, "%s/%s", out->namespace, out->name);
        out->uid = out->made_up_uid;
    }

    struct needs *needs = NEW(struct needs);
    if (!*out->node_name)
        scheduling_read_status(tree, out);
    out->made_as_holder = holder_recognise(tree);
    if (*out->node_name || out->made_as_holder)
        out->booking = read_booking(tree, needs, &out->problem);
    if (*out->node_name ? !out->booking.unreadable : !out->made_as_holder && read_needs(tree, origin, needs, out) == 0)
        out->needs = needs;
    if (*out->node_name && needs->request.seat_request_count && !out->terminating)
        out->booking.seated_key = pod_name_key(out->namespace, out->name);
    if (tree_get(metadata, "labels", LABEL_HOLDER) && out->booking.item_count) {
        out->booking.holder_key = pod_name_key(out->namespace, out->name);
        out->booking.closing = out->terminating || tree_get(metadata, "annotations", ANNOTATION_CLOSING);
    }
    if (request_wants_device(&needs->request))
        out->traits = traits_decode(tree);
    out->owner_key = out->booking.owner_key = read_owner(metadata, needs);
    if (!out->needs)
        needs_destroy(needs);
    return 0;
}

void pod_free(struct pod *pod)
{
    needs_destroy(pod->needs);
    free(pod->traits);
    booking_free(&pod->booking);
}
