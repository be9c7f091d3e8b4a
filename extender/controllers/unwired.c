/* Has pods that missed the webhook replaced where that costs nothing, and otherwise tells them why they wait. */
#include "ledger/unwired.h"

#include <microhttpd.h>

#include "api/pod/keys.h"
#include "api/pod/resources.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/events.h"
#include "extender/pod_calls.h"
#include "extender/webhook/webhook.h"

enum {
    SETTLING_S = 3
};

/* A Job would count the deletion as a failure. */
static bool would_be_replaced(const json_t *pod)
{
    tree_each_item (owner, tree_get(pod, "metadata", "ownerReferences"))
        if (json_is_true(tree_get(owner, "controller")) && tree_is(owner, "apiVersion", "apps/v1"))
            return tree_is(owner, "kind", "ReplicaSet") || tree_is(owner, "kind", "StatefulSet") ||
                   tree_is(owner, "kind", "DaemonSet");
    return false;
}

/* If a pod has missed the webhook as it is today, its replacement would too. The API server takes a moment to learn of
 * a new one. */
static bool predates_webhook(const struct service *service, const json_t *pod)
{
    struct tm created = {0};
    return service->webhook && strptime(tree_text(pod, "metadata", "creationTimestamp"), "%FT%TZ", &created) &&
           timegm(&created) < service->webhook->changed_s + SETTLING_S;
}

static int mend(struct service *service, const struct pod_ref *ref, struct error *err)
{
    json_auto_t *pod = NULL;
    int status = pod_call(service, ref, "GET", "", NULL, clock_ms() + CALL_MS, &pod, err);
    if (!pod || !tree_is(tree_get(pod, "metadata"), "uid", ref->uid) || *tree_text(pod, "spec", "nodeName"))
        return status;
    const char *cause = pod_find_resource(pod, is_own_resource)
                            ? "It was created while gpupack's webhook was not installed, so it cannot be given a GPU"
                            : "It names gpupack's scheduler, so it cannot get the GPUs that DRA serves";
    struct error message;
    if (!would_be_replaced(pod) || !predates_webhook(service, pod)) {
        error_format(&message, "%s. Delete it, and create it again", cause);
        pod_event(service, ref, "Warning", "MissedWebhook", message.text);
        return status;
    }
    json_auto_t *options = json_pack("{s:{s:s, s:s}}", "preconditions", "uid", ref->uid, "resourceVersion",
                                     tree_text(pod, "metadata", "resourceVersion"));
    status = pod_call(service, ref, "DELETE", "", options, clock_ms() + CALL_MS, NULL, err);
    error_format(&message, "%s. It was deleted, so that its controller creates it again", cause);
    if (kube_status_ok(status))
        pod_event(service, ref, "Normal", "MissedWebhook", message.text);
    return status;
}

enum step unwired_step(struct service *service)
{
    struct pod_ref ref;
    if (service->webhook_untrusted || !LOCKED(service, unwired_take(service->ledger, &ref)))
        return STEP_IDLE;
    struct error err;
    int status = mend(service, &ref, &err);
    if (kube_status_ok(status) || status == MHD_HTTP_NOT_FOUND)
        return STEP_DONE;
    log_warn("pod that missed the webhook not mended", "namespace", ref.namespace, "pod", ref.name, "error", err.text);
    LOCKED(service, unwired_failed(service->ledger, ref.uid));
    return STEP_FAULT;
}
