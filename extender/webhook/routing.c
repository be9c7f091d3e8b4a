#include "extender/webhook/routing.h"

#include <microhttpd.h>
#include <stdlib.h>

#include "api/kube/transport.h"
#include "api/pod/keys.h"
#include "base/json/tree.h"
#include "base/log.h"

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

struct routing {
    struct service *service;
    _Atomic enum obstacle dra, logged;
    pthread_t thread;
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
        kube_add_escaped(&path, DRA_GROUP "/", tree_text(group, "preferredVersion", "version"));
        buffer_add_text(&path, dra_lists[i].path);
        json_auto_t *list = NULL;
        if (fetch(kube, path.data, &list, err) < 0)
            return DRA_UNKNOWN;
        const json_t *items = tree_get(list, "items");
        for (size_t at = 0; at < json_array_size(items); at++)
            if (dra_lists[i].shows_driver(json_array_get(items, at)))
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

bool routing_takes_plain_pods(struct routing *routing)
{
    static const char *const reasons[] = {
        [STARTING] = "gpupack is still reading the cluster",
        [NO_OBSTACLE] = "gpupack can place pods on every GPU",
        [DRA_UNKNOWN] = "gpupack cannot tell whether NVIDIA's DRA driver is installed",
        [DRA_FOUND] = "the cluster has NVIDIA's DRA driver",
        [FOREIGN_NODE] = "a node has HAMi's plugin, or GPUs that gpupack cannot model",
    };
    enum obstacle obstacle = routing->dra;
    if (obstacle == NO_OBSTACLE)
        obstacle = look_at_nodes(routing->service);
    if (atomic_exchange(&routing->logged, obstacle) != obstacle)
        log_info("routing of plain GPU pods", "scheduler", obstacle == NO_OBSTACLE ? "gpupack" : "default", "reason",
                 reasons[obstacle]);
    return obstacle == NO_OBSTACLE;
}

static void *keep_looking(void *context)
{
    struct routing *routing = context;
    struct kube_client *kube = routing->service->kube;
    const struct stop *stop = &kube_client_server(kube)->stop;
    do {
        struct error err;
        enum obstacle found = look_for_dra(kube, &err);
        if (stop->raised)
            break;
        if (atomic_exchange(&routing->dra, found) != found && found == DRA_UNKNOWN)
            log_warn("cannot look for NVIDIA's DRA driver", "error", err.text);
        (void)routing_takes_plain_pods(routing); /* so that a change is logged even if no pod comes */
    } while (stop_sleep(stop, LOOK_EVERY_MS));
    return NULL;
}

struct routing *routing_start(struct service *service)
{
    struct routing *routing = NEW(struct routing);
    routing->service = service;
    if (pthread_create(&routing->thread, NULL, keep_looking, routing) != 0)
        abort();
    return routing;
}

void routing_stop(struct routing *routing)
{
    if (!routing)
        return;
    kube_client_stop(routing->service->kube);
    pthread_join(routing->thread, NULL);
    free(routing);
}
