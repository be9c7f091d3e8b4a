/* Voids the Bindings of earlier leaders. Each carries a resourceVersion that was read while its sender still led, so
 * none can land once every unbound GPU pod has moved on from the version that it has after the takeover. */
#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/kube/objects.h"
#include "api/kube/watch.h"
#include "api/pod/keys.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/leader/leader.h"
#include "extender/leader/term.h"
#include "extender/pod_calls.h"

enum {
    WORKERS = 8,
    PODS_PER_PAGE = 500,
    RETRY_MS = 500,
    /* A Binding is sent within BIND_MS of the lease check or never, and the API server gives it as long again. The
     * rest is for the network. */
    OUTWAIT_MS = 2 * BIND_MS + 7000,
};

struct target {
    struct pod_ref ref;
    bool done;
};

struct fence {
    struct service *service;
    struct term term;
    int64_t outwaited_ms;
    struct target *targets;
    size_t count;
    atomic_size_t next;
};

static void start_over(void *context)
{
    struct fence *fence = context;
    free(fence->targets);
    fence->targets = NULL;
    fence->count = 0;
}

static void add_target(void *context, struct span object)
{
    struct fence *fence = context;
    struct error unused; /* the pod watcher reports it, and such a pod is never bound */
    json_auto_t *tree = object_parse(object, &unused);
    AUTO_POD pod = {0};
    if (pod_decode(tree, POD_FROM_CLUSTER, &pod, &unused) < 0 || *pod.node_name)
        return;
    /* A pod that this release finds invalid may have been valid to the last leader's. */
    if (pod.demand && !request_wants_gpu(&pod.demand->request))
        return;
    struct target *target = APPEND(fence->targets, fence->count);
    snprintf(target->ref.namespace, sizeof target->ref.namespace, "%s", pod.namespace);
    snprintf(target->ref.name, sizeof target->ref.name, "%s", pod.name);
    snprintf(target->ref.version, sizeof target->ref.version, "%s", pod.version);
}

static bool list_targets(struct fence *fence)
{
    struct kube_watcher lister = {.path = "/api/v1/pods",
                                  .field_selector = "spec.nodeName=," UNFINISHED_PODS,
                                  .page_size = PODS_PER_PAGE,
                                  .context = fence,
                                  .listing = start_over,
                                  .changed = add_target};
    return kube_list(fence->service->kube, &lister) == 0;
}

enum standing {
    STANDING_UNKNOWN,
    STANDING_SAME, /* the API server says that the pod is as it was listed */
    STANDING_MOVED,
};

static enum standing standing_of(int status, const json_t *reply, const struct pod_ref *ref)
{
    const char *version = tree_text(reply, "metadata", "resourceVersion");
    if (!*version)
        return status == MHD_HTTP_NOT_FOUND ? STANDING_MOVED : STANDING_UNKNOWN;
    return strcmp(version, ref->version) == 0 ? STANDING_SAME : STANDING_MOVED;
}

/* The patch names the listed version, so it does nothing to a pod that has been bound or replaced since. */
static enum standing try_patch(struct fence *fence, const struct pod_ref *ref, const char *suffix, const json_t *patch,
                               struct error *err)
{
    json_auto_t *patched = NULL, *found = NULL;
    int status = pod_call(fence->service, ref, "PATCH", suffix, patch, clock_ms() + CALL_MS, &patched, err);
    if (patched) {
        error_format(err, "the patch changed nothing");
        return standing_of(status, patched, ref);
    }
    if (status == KUBE_NOT_SENT || status == MHD_HTTP_TOO_MANY_REQUESTS)
        return STANDING_UNKNOWN;
    struct error unused; /* the patch's own error says more */
    status = pod_call(fence->service, ref, "GET", "", NULL, clock_ms() + CALL_MS, &found, &unused);
    return standing_of(status, found, ref);
}

static bool fence_pod(struct fence *fence, const struct pod_ref *ref)
{
    bool outwaited = clock_ms() >= fence->outwaited_ms;
    struct error err;
    json_auto_t *patch = json_pack("{s:{s:s, s:{s:s}}}", "metadata", "resourceVersion", ref->version, "annotations",
                                   ANNOTATION_TERM, fence->term.name);
    enum standing standing = try_patch(fence, ref, "", patch, &err);
    /* A pod's owner can fill its annotations to the limit, but cannot stop a write to its status. */
    if (standing == STANDING_SAME) {
        json_auto_t *note = json_pack("{s:{s:s}, s:{s:s+}}", "metadata", "resourceVersion", ref->version, "status",
                                      "message", "waiting for gpupack, in term ", fence->term.name);
        standing = try_patch(fence, ref, "/status", note, &err);
    }
    if (standing == STANDING_MOVED)
        return true;
    bool give_up = outwaited && standing == STANDING_SAME;
    log_write(give_up ? LOG_LEVEL_ERROR : LOG_LEVEL_WARN, give_up ? "pod left unfenced" : "pod not fenced yet",
              "namespace", ref->namespace, "pod", ref->name, "error", err.text, NULL);
    return give_up;
}

static void *work(void *context)
{
    struct fence *fence = context;
    for (size_t i; (i = fence->next++) < fence->count && term_lasts(fence->service, &fence->term, 0);)
        fence->targets[i].done = fence_pod(fence, &fence->targets[i].ref);
    return NULL;
}

/* Tries each target once, and keeps those that are not done. True if none is left. */
static bool fence_targets(struct fence *fence)
{
    pthread_t workers[WORKERS];
    size_t worker_count = MIN(fence->count, WORKERS), left = 0;
    fence->next = 0;
    for (size_t i = 0; i < worker_count; i++)
        if (pthread_create(&workers[i], NULL, work, fence) != 0)
            abort();
    for (size_t i = 0; i < worker_count; i++)
        pthread_join(workers[i], NULL);
    for (size_t i = 0; i < fence->count; i++)
        if (!fence->targets[i].done)
            fence->targets[left++] = fence->targets[i];
    fence->count = left;
    return !left;
}

/* False if the term ends first. */
static bool persist(struct fence *fence, bool (*step)(struct fence *fence))
{
    while (!step(fence))
        if (!term_lasts(fence->service, &fence->term, RETRY_MS))
            return false;
    return true;
}

void *fence_terms(void *context)
{
    struct fence fence = {.service = context};
    while (term_await_unfenced(fence.service, &fence.term)) {
        fence.outwaited_ms = clock_ms() + OUTWAIT_MS;
        if (persist(&fence, list_targets) && persist(&fence, fence_targets))
            term_fenced(fence.service, &fence.term);
        start_over(&fence);
    }
    return NULL;
}
