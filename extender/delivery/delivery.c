#include "extender/delivery/delivery.h"

#include "api/kube/objects.h"
#include "api/kube/watch.h"
#include "api/pod/limiter.h"
#include "base/backoff.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/key_map.h"
#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/delivery/files.h"

#define WAY_OUT "or give the pod the annotation " ANNOTATION_LIMITER ": \"off\""
#define USUAL_ARCHITECTURE "amd64"

enum {
    CONFIG_MAPS_PER_PAGE = 20,
    APPLY_MS = 5000,
    FIRST_RETRY_MS = 500,
    MOST_RETRY_MS = 10000,
};

struct namespace
{
    char *name;
    size_t users;    /* pods that mount the ConfigMap, and binds that wait for it */
    bool is_right;   /* the ConfigMap is there, with this replica's files */
    bool unlisted;   /* the list that is under way has not shown it yet */
    bool in_writing; /* by one step, which keeps this struct from being freed */
    bool overtaken;  /* the watch has spoken during that write, and knows better than its reply */
    char *fault;     /* why the last write failed, or NULL */
    struct backoff retry;
};

struct delivery {
    json_t *files;        /* never changed */
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct key_map namespaces; /* by name */
    struct key_map pods;       /* by UID, each to its namespace */
    json_t *architectures;     /* by node, unless it is the usual one */
    int64_t due_ms;            /* no namespace needs a write before */
};

struct delivery *delivery_create(const char *folder, struct error *err)
{
    json_t *files = delivery_files_read(folder, err);
    if (!files)
        return NULL;
    struct delivery *delivery = NEW(struct delivery);
    *delivery =
        (struct delivery){files, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .architectures = json_object()};
    return delivery;
}

/* The value in that slot of a map, or NULL if it is free. */
static struct namespace *namespace_at(const struct key_map *map, size_t at)
{
    return map->slots[at].key ? map->slots[at].pointer : NULL;
}

static void namespace_destroy(struct namespace *namespace)
{
    if (!namespace)
        return;
    free(namespace->name);
    free(namespace->fault);
    free(namespace);
}

void delivery_destroy(struct delivery *delivery)
{
    if (!delivery)
        return;
    for (size_t i = 0; i < delivery->namespaces.capacity; i++)
        namespace_destroy(namespace_at(&delivery->namespaces, i));
    key_map_free(&delivery->namespaces);
    key_map_free(&delivery->pods);
    json_decref(delivery->files);
    json_decref(delivery->architectures);
    free(delivery);
}

static struct namespace *namespace_named(struct delivery *delivery, const char *name)
{
    struct key_slot *slot = key_map_add(&delivery->namespaces, key_of(name));
    if (!slot->pointer) {
        struct namespace *namespace = slot->pointer = NEW(struct namespace);
        namespace->name = copy_text(name);
    }
    return slot->pointer;
}

static bool needs_write(const struct namespace *namespace)
{
    return namespace->users && !namespace->is_right && !namespace->in_writing;
}

/* Call after any change to the namespace, which this may free. */
static void settle(struct delivery *delivery, struct namespace *namespace)
{
    if (namespace->is_right) {
        free(namespace->fault);
        namespace->fault = NULL;
    } else if (needs_write(namespace)) {
        delivery->due_ms = MIN(delivery->due_ms, namespace->retry.due_ms);
    } else if (!namespace->in_writing) {
        key_map_remove(&delivery->namespaces, key_of(namespace->name));
        namespace_destroy(namespace);
    }
}

static struct namespace *add_user(struct delivery *delivery, const char *name)
{
    struct namespace *namespace = namespace_named(delivery, name);
    namespace->users++;
    if (needs_write(namespace))
        delivery->due_ms = 0;
    return namespace;
}

static void drop_user(struct delivery *delivery, struct namespace *namespace)
{
    namespace->users--;
    settle(delivery, namespace);
}

void delivery_node_seen(struct delivery *delivery, const json_t *node)
{
    const char *architecture = tree_text(node, "status", "nodeInfo", "architecture");
    if (!delivery || !*architecture || strcmp(architecture, USUAL_ARCHITECTURE) == 0) {
        delivery_node_gone(delivery, node);
        return;
    }
    LOCK_MUTEX(&delivery->lock);
    json_object_set_new(delivery->architectures, tree_text(node, "metadata", "name"), json_string(architecture));
}

void delivery_node_gone(struct delivery *delivery, const json_t *node)
{
    if (!delivery)
        return;
    LOCK_MUTEX(&delivery->lock);
    json_object_del(delivery->architectures, tree_text(node, "metadata", "name"));
}

void delivery_pods_listing(struct delivery *delivery)
{
    if (!delivery)
        return;
    LOCK_MUTEX(&delivery->lock);
    for (size_t i = 0; i < delivery->pods.capacity; i++)
        if (namespace_at(&delivery->pods, i))
            drop_user(delivery, namespace_at(&delivery->pods, i));
    key_map_free(&delivery->pods);
    delivery->pods = (struct key_map){0};
}

void delivery_pod_seen(struct delivery *delivery, const json_t *pod)
{
    if (!delivery || !pod_has_limiter_volume(pod))
        return;
    /* It starts no more containers, and its namespace may be on the way out. */
    if (tree_get(pod, "metadata", "deletionTimestamp")) {
        delivery_pod_gone(delivery, pod);
        return;
    }
    LOCK_MUTEX(&delivery->lock);
    struct key_slot *slot = key_map_add(&delivery->pods, key_of(tree_text(pod, "metadata", "uid")));
    if (!slot->pointer)
        slot->pointer = add_user(delivery, tree_text(pod, "metadata", "namespace"));
}

void delivery_pod_gone(struct delivery *delivery, const json_t *pod)
{
    if (!delivery)
        return;
    uint64_t key = key_of(tree_text(pod, "metadata", "uid"));
    LOCK_MUTEX(&delivery->lock);
    const struct key_slot *slot = key_map_find(&delivery->pods, key);
    if (!slot)
        return;
    drop_user(delivery, slot->pointer);
    key_map_remove(&delivery->pods, key);
}

static void note_watched(struct delivery *delivery, struct namespace *namespace, bool is_right)
{
    namespace->is_right = is_right;
    namespace->unlisted = false;
    namespace->overtaken = true;
    settle(delivery, namespace);
    pthread_cond_broadcast(&delivery->changed);
}

static void on_listing(void *context)
{
    struct delivery *delivery = context;
    LOCK_MUTEX(&delivery->lock);
    for (size_t i = 0; i < delivery->namespaces.capacity; i++) {
        struct namespace *namespace = namespace_at(&delivery->namespaces, i);
        if (namespace)
        namespace->unlisted = namespace->is_right;
    }
}

static void on_listed(void *context)
{
    struct delivery *delivery = context;
    LOCK_MUTEX(&delivery->lock);
    /* Gathered first, since a removal moves the map's other slots. */
    struct namespace **gone = NULL;
    size_t count = 0;
    for (size_t i = 0; i < delivery->namespaces.capacity; i++) {
        struct namespace *namespace = namespace_at(&delivery->namespaces, i);
        if (namespace && namespace->unlisted)
            *APPEND(gone, count) = namespace;
    }
    for (size_t i = 0; i < count; i++)
        note_watched(delivery, gone[i], false);
    free(gone);
}

static void on_event(struct delivery *delivery, struct span object, bool exists)
{
    json_auto_t *config_map = object_parse(object, &(struct error){0});
    bool is_right = exists && delivery_files_are_in(delivery->files, config_map);
    LOCK_MUTEX(&delivery->lock);
    note_watched(delivery, namespace_named(delivery, tree_text(config_map, "metadata", "namespace")), is_right);
}

static void on_changed(void *context, struct span object)
{
    on_event(context, object, true);
}

static void on_deleted(void *context, struct span object)
{
    on_event(context, object, false);
}

void *sync_config_maps(void *context)
{
    struct service *service = context;
    if (service->delivery)
        kube_watch(service->kube,
                   &(struct kube_watcher){"/api/v1/configmaps", "metadata.name=" LIMITER_NAME, CONFIG_MAPS_PER_PAGE,
                                          service->delivery, on_listing, on_listed, on_changed, .deleted = on_deleted});
    return NULL;
}

static struct namespace *take_task(struct delivery *delivery)
{
    LOCK_MUTEX(&delivery->lock);
    int64_t now_ms = clock_ms(), next_ms = INT64_MAX;
    if (now_ms < delivery->due_ms)
        return NULL;
    for (size_t i = 0; i < delivery->namespaces.capacity; i++) {
        struct namespace *namespace = namespace_at(&delivery->namespaces, i);
        if (!namespace || !needs_write(namespace))
            continue;
        if (namespace->retry.due_ms <= now_ms) {
            namespace->in_writing = true;
            namespace->overtaken = false;
            return namespace;
        }
        next_ms = MIN(next_ms, namespace->retry.due_ms);
    }
    delivery->due_ms = next_ms;
    return NULL;
}

/* Server-side apply, since RBAC can limit only that way of creating to one name. The ConfigMap has no owner: a pod
 * needs it again after its node restarts, even if gpupack has been uninstalled. */
static int write_config_map(struct service *service, const char *namespace, struct error *err)
{
    json_auto_t *body = json_pack("{s:s, s:s, s:{s:s, s:{s:s}}, s:o}", "apiVersion", "v1", "kind", "ConfigMap",
                                  "metadata", "name", LIMITER_NAME, "labels", "app.kubernetes.io/name", LIMITER_NAME,
                                  "binaryData", json_deep_copy(service->delivery->files));
    AUTO_BUFFER path = {0};
    buffer_add_url_part(&path, "/api/v1/namespaces/", namespace);
    buffer_add_text(&path, "/configmaps/" LIMITER_NAME "?fieldManager=gpupack&force=true");
    json_auto_t *stored = NULL;
    kube_call(service->kube, &(struct kube_call){KUBE_APPLY, path.data, body, APPLY_MS}, &stored, err);
    if (!stored)
        return -1;
    return delivery_files_are_in(service->delivery->files, stored) ? 0 : error_set(err, "a webhook changes its files");
}

/* A fault is one namespace's, so it does not slow the controller. */
enum step delivery_step(struct service *service)
{
    struct delivery *delivery = service->delivery;
    struct namespace *namespace = take_task(delivery);
    if (!namespace)
        return STEP_IDLE;
    struct error err;
    bool failed = write_config_map(service, namespace->name, &err) < 0;
    if (failed)
        log_warn("limiter not delivered", "namespace", namespace->name, "error", err.text);
    else
        log_info("limiter delivered", "namespace", namespace->name);

    LOCK_MUTEX(&delivery->lock);
    namespace->in_writing = false;
    namespace->is_right |= !failed && !namespace->overtaken;
    free(namespace->fault);
    namespace->fault = copy_text(failed ? err.text : NULL);
    /* After a success too, so that a fight with a tool that deletes the ConfigMap stays slow. */
    backoff_extend(&namespace->retry, clock_ms(), FIRST_RETRY_MS, failed ? MOST_RETRY_MS : FIRST_RETRY_MS);
    settle(delivery, namespace);
    pthread_cond_broadcast(&delivery->changed);
    return STEP_DONE;
}

static int describe_fault(const char *fault, struct error *err)
{
    return error_set(
        err, "gpupack cannot write the ConfigMap " LIMITER_NAME " in the pod's namespace: %.300s. Allow that, " WAY_OUT,
        fault);
}

int delivery_check(struct delivery *delivery, const char *namespace, struct error *err)
{
    if (!delivery)
        return error_set(err, "the pod mounts the limiter, but gpupack runs without --limiter-dir: add that option, or "
                              "create the pod again");
    LOCK_MUTEX(&delivery->lock);
    const struct key_slot *slot = key_map_find(&delivery->namespaces, key_of(namespace));
    const struct namespace *known = slot ? slot->pointer : NULL;
    return known && known->fault ? describe_fault(known->fault, err) : 0;
}

json_t *delivery_await(struct service *service, const char *name, const char *node, int64_t deadline_ms,
                       struct error *err)
{
    struct delivery *delivery = service->delivery;
    if (delivery_check(delivery, name, err) < 0)
        return NULL;
    LOCK_MUTEX(&delivery->lock);
    struct namespace *namespace = add_user(delivery, name);
    for (bool in_time = true; in_time && !namespace->is_right && !namespace->fault;)
        in_time = clock_wait(&delivery->changed, &delivery->lock, deadline_ms);
    int result = namespace->is_right ? 0 : describe_fault(namespace->fault ?: "the API server is slow", err);
    drop_user(delivery, namespace);
    if (result < 0)
        return NULL;
    const char *architecture = json_string_value(json_object_get(delivery->architectures, node)) ?: USUAL_ARCHITECTURE;
    if (!delivery_files_cover(delivery->files, architecture))
        return error_null(err, "this build of gpupack has no limiter for %.63s nodes: use one that has, " WAY_OUT,
                          architecture);
    return json_string(architecture);
}
