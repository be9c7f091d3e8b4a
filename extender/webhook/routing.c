/* Looks for GPUs that gpupack could not place pods on. While there are any, plain GPU pods keep their scheduler. */
#include <microhttpd.h>

#include "api/pod/keys.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/dra.h"
#include "extender/webhook/webhook.h"
#include "ledger/unwired.h"

enum {
    LOOK_EVERY_MS = 5000,
};

enum obstacle {
    STARTING,
    NO_OBSTACLE,
    DRA_UNKNOWN,
    DRA_FOUND,
    DRA_SERVES_PLAIN_PODS,
    FOREIGN_NODE,
};

/* Leaves `object` NULL if the API server has no such path, as where DRA is turned off. */
static int fetch(struct kube_client *kube, const char *path, json_t **object, struct error *err)
{
    int status = kube_call(kube, &(struct kube_call){"GET", path, NULL, CALL_MS}, object, err);
    return kube_status_ok(status) || status == MHD_HTTP_NOT_FOUND ? 0 : error_wrap(err, "%s", path);
}

static enum obstacle judge_classes(const json_t *classes)
{
    enum obstacle found = NO_OBSTACLE;
    tree_each_item (class, tree_get(classes, "items")) {
        /* The API server keeps this field only where the feature is on. */
        if (after_prefix(tree_text(class, "spec", "extendedResourceName"), NVIDIA_PREFIX))
            return DRA_SERVES_PLAIN_PODS;
        if (tree_is(tree_get(class, "metadata"), "name", DRA_DRIVER))
            found = DRA_FOUND;
    }
    return found;
}

/* Sets err along with DRA_UNKNOWN. Version 0 is answered from the API server's cache. */
static enum obstacle look_for_dra(struct kube_client *kube, struct error *err)
{
    AUTO_BUFFER path = {0};
    json_auto_t *classes = NULL;
    if (dra_api_find(kube, &path, err) < 0)
        return DRA_UNKNOWN;
    if (!path.length)
        return NO_OBSTACLE;
    buffer_add_text(&path, "/deviceclasses?resourceVersion=0");
    return fetch(kube, path.data, &classes, err) < 0 ? DRA_UNKNOWN : judge_classes(classes);
}

static enum obstacle look_at_nodes(struct service *service)
{
    if (!service->nodes_synced || service->dra_unlisted)
        return STARTING;
    LOCK(service);
    if (dra_has_nodes(service->ledger))
        return DRA_FOUND;
    return ledger_has_foreign_gpus(service->ledger) ? FOREIGN_NODE : NO_OBSTACLE;
}

bool routing_takes_plain_pods(struct webhook *webhook)
{
    static const char *const reasons[] = {
        [STARTING] = "gpupack is still reading the cluster",
        [NO_OBSTACLE] = "gpupack can place pods on every GPU",
        [DRA_UNKNOWN] = "gpupack cannot tell whether NVIDIA's DRA driver is installed",
        [DRA_FOUND] = "the cluster has NVIDIA's DRA driver",
        [DRA_SERVES_PLAIN_PODS] = "the cluster has NVIDIA's DRA driver, which serves plain GPU pods",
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

bool routing_dra_serves_plain_pods(const struct webhook *webhook)
{
    return webhook->routing.dra == DRA_SERVES_PLAIN_PODS;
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
    bool changed = atomic_exchange(&routing->dra, found) != found;
    if (changed && found == DRA_UNKNOWN)
        log_warn("cannot look for NVIDIA's DRA driver", "error", err.text);
    /* The other replicas have heard of a change by their next look, and so will hand the replacements back too. */
    if (changed)
        service->webhook->changed_s = clock_wall().tv_sec + LOOK_EVERY_MS / 1000;
    else if (LOCKED(service, dra_has_nodes(service->ledger)))
        LOCKED(service, unwired_add_dra_pods(service->ledger, key_of(service->webhook->admission.scheduler_name),
                                             found == DRA_SERVES_PLAIN_PODS));
    (void)routing_takes_plain_pods(service->webhook); /* so that a change is logged even if no pod comes */
    routing->due_ms = clock_ms() + LOOK_EVERY_MS;
    return STEP_DONE;
}
