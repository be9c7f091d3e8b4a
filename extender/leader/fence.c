/* A Binding that an earlier leader sent may still be on its way, and would use room that the new leader thinks is free.
 * Each names the pod's resourceVersion, read while its sender still led. So a new leader lists the unbound GPU pods and
 * changes each one, after which the API server rejects every such Binding. */
#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#include "api/kube/objects.h"
#include "api/kube/watch.h"
#include "api/pod/keys.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/binding.h"
#include "extender/controllers/controllers.h"
#include "extender/leader/term.h"
#include "extender/pod_calls.h"

enum {
    PODS_PER_PAGE = 500,
    /* After this long no earlier Binding can land, so a pod that cannot be changed may be left. A Binding is sent
     * within BIND_MS of the lease check or never, and the API server gives it as long again. The rest is for the
     * network. */
    OUTWAIT_MS = 2 * BIND_MS + 7000,
};

/* A pod to fence or, with no name, the list that finds them. */
struct fence_task {
    struct pod_ref ref;
    struct fence_task *prev, *next;
};

static void drop_tasks(void *list)
{
    struct fence_task **tasks = list, *task, *next;
    DL_FOREACH_SAFE (*tasks, task, next)
        free(task);
    *tasks = NULL;
}

void fence_free(struct fence *fence)
{
    drop_tasks(&fence->tasks);
}

static struct pod_ref *add_task(struct fence_task **tasks)
{
    struct fence_task *task = NEW(struct fence_task);
    DL_APPEND(*tasks, task);
    return &task->ref;
}

static void add_pod(void *tasks, struct span object)
{
    struct error unused; /* the pod watcher reports it, and such a pod is never bound */
    json_auto_t *tree = object_parse(object, &unused);
    AUTO_POD pod = {0};
    if (pod_decode(tree, POD_FROM_CLUSTER, &pod, &unused) < 0 || *pod.node_name)
        return;
    /* A pod that this release finds invalid may have been valid to the last leader's. */
    if (pod.needs && !request_wants_device(&pod.needs->request))
        return;
    struct pod_ref *ref = add_task(tasks);
    snprintf(ref->namespace, sizeof ref->namespace, "%s", pod.namespace);
    snprintf(ref->name, sizeof ref->name, "%s", pod.name);
    snprintf(ref->version, sizeof ref->version, "%s", pod.version);
}

static bool list_pods(struct service *service, struct fence_task **tasks)
{
    struct kube_watcher lister = {.path = "/api/v1/pods",
                                  .field_selector = "spec.nodeName=," UNFINISHED_PODS,
                                  .page_size = PODS_PER_PAGE,
                                  .context = tasks,
                                  .listing = drop_tasks,
                                  .changed = add_pod};
    return kube_list(service->kube, &lister) == 0;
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
static enum standing try_patch(struct service *service, const struct pod_ref *ref, const char *suffix,
                               const json_t *patch, struct error *err)
{
    json_auto_t *patched = NULL, *found = NULL;
    int status = pod_call(service, ref, "PATCH", suffix, patch, clock_ms() + CALL_MS, &patched, err);
    if (patched) {
        error_format(err, "the patch changed nothing");
        return standing_of(status, patched, ref);
    }
    if (status == KUBE_NOT_SENT || status == MHD_HTTP_TOO_MANY_REQUESTS)
        return STANDING_UNKNOWN;
    struct error unused; /* the patch's own error says more */
    status = pod_call(service, ref, "GET", "", NULL, clock_ms() + CALL_MS, &found, &unused);
    return standing_of(status, found, ref);
}

static bool fence_pod(struct service *service, const struct pod_ref *ref, const struct term *term, bool outwaited)
{
    struct error err;
    json_auto_t *patch = json_pack("{s:{s:s, s:{s:s}}}", "metadata", "resourceVersion", ref->version, "annotations",
                                   ANNOTATION_TERM, term->name);
    enum standing standing = try_patch(service, ref, "", patch, &err);
    /* A pod's owner can fill its annotations to the limit, but cannot stop a write to its status. */
    if (standing == STANDING_SAME) {
        json_auto_t *note = json_pack("{s:{s:s}, s:{s:s+}}", "metadata", "resourceVersion", ref->version, "status",
                                      "message", "waiting for gpupack, in term ", term->name);
        standing = try_patch(service, ref, "/status", note, &err);
    }
    if (standing == STANDING_MOVED)
        return true;
    bool give_up = outwaited && standing == STANDING_SAME;
    log_write(give_up ? LOG_LEVEL_ERROR : LOG_LEVEL_WARN, give_up ? "pod left unfenced" : "pod not fenced yet",
              "namespace", ref->namespace, "pod", ref->name, "error", err.text, NULL);
    return give_up;
}

static struct fence_task *take_task(struct service *service, struct term *term, bool *outwaited)
{
    LOCK(service);
    struct fence *fence = &service->fence;
    if (!term_needs_fence(service, term))
        return NULL;
    if (fence->term != term->number) {
        fence_free(fence);
        *fence = (struct fence){.term = term->number, .outwaited_ms = clock_ms() + OUTWAIT_MS};
        add_task(&fence->tasks);
    }
    struct fence_task *task = fence->tasks;
    if (task) {
        DL_DELETE(fence->tasks, task);
        fence->under_way++;
    }
    *outwaited = clock_ms() >= fence->outwaited_ms;
    return task;
}

/* Queues what follows from the task that has ended: the pods that a list found, or the same task if it failed. */
static void end_task(struct service *service, const struct term *term, struct fence_task *followers)
{
    LOCK(service);
    struct fence *fence = &service->fence;
    if (fence->term != term->number) {
        drop_tasks(&followers);
        return;
    }
    DL_CONCAT(fence->tasks, followers);
    if (!--fence->under_way && !fence->tasks)
        term_fenced(service, term);
}

enum step fence_step(struct service *service)
{
    struct term term;
    bool outwaited;
    struct fence_task *task = take_task(service, &term, &outwaited), *followers = NULL;
    if (!task)
        return STEP_IDLE;
    bool done = *task->ref.name ? fence_pod(service, &task->ref, &term, outwaited) : list_pods(service, &followers);
    if (!done) {
        drop_tasks(&followers);
        *add_task(&followers) = task->ref;
    }
    free(task);
    end_task(service, &term, followers);
    return done ? STEP_DONE : STEP_FAULT;
}
