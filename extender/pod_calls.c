#include "extender/pod_calls.h"

#include <stdio.h>
#include <stdlib.h>

#include "api/pod/keys.h"
#include "base/clock.h"

struct pod_ref pod_ref_of(const struct entry *entry)
{
    struct pod_ref ref;
    snprintf(ref.uid, sizeof ref.uid, "%s", entry->uid);
    snprintf(ref.namespace, sizeof ref.namespace, "%s", entry->namespace);
    snprintf(ref.name, sizeof ref.name, "%s", entry->name);
    snprintf(ref.version, sizeof ref.version, "%s", entry->version ? entry->version : "");
    return ref;
}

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
