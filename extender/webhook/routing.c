/* Looks for GPUs that gpupack could not place pods on. While there are any, plain GPU pods keep their scheduler. */
#include <microhttpd.h>

#include "api/pod/keys.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/webhook/webhook.h"

#define DRA_GROUP "/apis/resource.k8s.io"
#define DRA_DRIVER "gpu.nvidia.com"

enum {
    LOOK_EVERY_MS = 5000,
};

enum obstacle {
    STARTING,
    NO_OBSTACLE,
    DRA_UNKNOWN,
    DRA_FOUND,
    FOREIGN_NODE,
};

/* Leaves `object` NULL if the API server has no such path, as where DRA is turned off. */
static int fetch(struct kube_client *kube, const char *path, json_t **object, struct error *err)
{
    int status = kube_call(kube, &(struct kube_call){"GET", path, NULL, CALL_MS}, object, err);
    return kube_status_ok(status) || status == MHD_HTTP_NOT_FOUND ? 0 : error_wrap(err, "%s", path);
}

static bool is_nvidia_class(const json_t *class)
{
    return strcmp(tree_text(class, "metadata", "name"), DRA_DRIVER) == 0 ||
           after_prefix(tree_text(class, "spec", "extendedResourceName"), NVIDIA_PREFIX);
}

static bool is_nvidia_slice(const json_t *slice)
{
    return strcmp(tree_text(slice, "spec", "driver"), DRA_DRIVER) == 0;
}

/* Version 0 is answered from the API server's cache. Slices come last, since a driver has one on every node. */
static const struct {
    const char *path;
    bool (*shows_driver)(const json_t *item);
} dra_lists[] = {
    {"/deviceclasses?resourceVersion=0", is_nvidia_class},
    {"/resourceslices?resourceVersion=0&limit=1&fieldSelector=spec.driver%3D" DRA_DRIVER, is_nvidia_slice},
};

/* Sets err along with DRA_UNKNOWN. The group's version differs between releases of Kubernetes. */
static enum obstacle look_for_dra(struct kube_client *kube, struct error *err)
{
    json_auto_t *group = NULL;
    if (fetch(kube, DRA_GROUP, &group, err) < 0)
        return DRA_UNKNOWN;
    for (size_t i = 0; group && i < ARRAY_LEN(dra_lists); i++) {
        AUTO_BUFFER path = {0};
        buffer_add_url_part(&path, DRA_GROUP "/", tree_text(group, "preferredVersion", "version"));
        buffer_add_text(&path, dra_lists[i].path);
        json_auto_t *list = NULL;
        if (fetch(kube, path.data, &list, err) < 0)
            return DRA_UNKNOWN;
        tree_each_item (item, tree_get(list, "items"))
            if (dra_lists[i].shows_driver(item))
                return DRA_FOUND;
    }
    return NO_OBSTACLE;
}

static enum obstacle look_at_nodes(struct service *service)
{
    if (!service->nodes_synced)
        return STARTING;
    LOCK(service);
    return ledger_has_foreign_gpus(service->ledger) ? FOREIGN_NODE : NO_OBSTACLE;
}

bool routing_takes_plain_pods(struct webhook *webhook)
{
    static const char *const reasons[] = {
        [STARTING] = "gpupack is still reading the cluster",
        [NO_OBSTACLE] = "gpupack can place pods on every GPU",
        [DRA_UNKNOWN] = "gpupack cannot tell whether NVIDIA's DRA driver is installed",
        [DRA_FOUND] = "the cluster has NVIDIA's DRA driver",
        [FOREIGN_NODE] = "a node has HAMi's plugin, or GPUs that gpupack cannot model",
    };
    enum obstacle obstacle = webhook->routing.dra;
    if (obstacle == NO_OBSTACLE)
        obstacle = look_at_nodes(webhook->service);
    if (atomic_exchange(&webhook->routing.logged, obstacle) != obstacle)
        log_info("routing of plain GPU pods", "scheduler", obstacle == NO_OBSTACLE ? "gpupack" : "default", "reason",
                 reasons[obstacle]);
    return obstacle == NO_OBSTACLE;
}

enum step routing_step(struct service *service)
{
    struct routing *routing = &service->webhook->routing;
    if (clock_ms() < routing->due_ms)
        return STEP_IDLE;
    struct error err;
    enum obstacle found = look_for_dra(service->kube, &err);
    if (service->stopping)
        return STEP_IDLE;
    if (atomic_exchange(&routing->dra, found) != found && found == DRA_UNKNOWN)
        log_warn("cannot look for NVIDIA's DRA driver", "error", err.text);
    (void)routing_takes_plain_pods(service->webhook); /* so that a change is logged even if no pod comes */
    routing->due_ms = clock_ms() + LOOK_EVERY_MS;
    return STEP_DONE;
}
