#include "extender/pod_calls.h"

#include <microhttpd.h>
#include <stdlib.h>

#include "api/pod/keys.h"
#include "base/clock.h"
#include "base/log.h"
#include "ledger/waking.h"

int pod_call(struct service *service, const struct pod_ref *ref, const char *method, const char *suffix,
             const json_t *body, int64_t deadline_ms, json_t **reply, struct error *err)
{
    int64_t left_ms = deadline_ms - clock_ms();
    if (left_ms <= 0) {
        if (reply)
            *reply = NULL;
        error_format(err, "timed out");
        return KUBE_NOT_SENT;
    }
    char *path = kube_pod_path(ref->namespace, ref->name, suffix);
    struct kube_call call = {method, path, body, left_ms};
    int status = kube_call(service->kube, &call, reply, err);
    free(path);
    return status;
}

int pod_touch(struct service *service, const struct pod_ref *ref, int64_t deadline_ms, json_t **reply,
              struct error *err)
{
    struct timespec now = clock_wall();
    json_auto_t *patch = json_pack("{s:{s:s, s:{s:o}}}", "metadata", "uid", ref->uid, "annotations", ANNOTATION_WAKE,
                                   json_sprintf("%lld.%09ld", (long long)now.tv_sec, now.tv_nsec));
    return pod_call(service, ref, "PATCH", "", patch, deadline_ms, reply, err);
}

/* kube-scheduler ignores a new annotation on a pod that only its own plugins refused. It does try again when a
 * nomination ends, and the planner withdraws this one as soon as it sees it. */
bool pod_wake(struct service *service, const struct pod_ref *ref)
{
    struct error err;
    bool nominates = LOCKED(service, waking_needs_nomination(service->ledger, ref->uid));
    int status = nominates ? pod_nominate(service, ref, "gpupack-retry", false, &err)
                           : pod_touch(service, ref, clock_ms() + CALL_MS, NULL, &err);
    if (nominates && status == MHD_HTTP_CONFLICT)
        return false;
    if (kube_status_ok(status) || status == MHD_HTTP_NOT_FOUND)
        return true;
    log_warn("pod not woken", "namespace", ref->namespace, "pod", ref->name, "error", err.text);
    return status / 100 == 4 && status != MHD_HTTP_TOO_MANY_REQUESTS && status != MHD_HTTP_UNAUTHORIZED;
}

int pod_nominate(struct service *service, const struct pod_ref *ref, const char *node, bool only_mark,
                 struct error *err)
{
    json_auto_t *patch = json_pack("{s:{s:s, s:s, s:{s:s?}}}", "metadata", "uid", ref->uid, "resourceVersion",
                                   ref->version, "annotations", ANNOTATION_NOMINATED, node);
    if (!only_mark)
        json_object_set_new(patch, "status", json_pack("{s:s?}", "nominatedNodeName", node));
    return pod_call(service, ref, "PATCH", "/status", patch, clock_ms() + CALL_MS, NULL, err);
}
