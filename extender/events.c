#include "extender/events.h"

#include <time.h>

#include "base/json/tree.h"
#include "base/log.h"

enum {
    EVENT_MS = 2000
};

/* Takes over the subject. */
static void record(struct service *service, json_t *subject, const char *type, const char *reason, const char *message)
{
    const char *namespace = tree_get(subject, "namespace") ? tree_text(subject, "namespace") : "default";
    char now[32];
    struct tm utc;
    strftime(now, sizeof now, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &utc));
    json_auto_t *event =
        json_pack("{s:{s:s}, s:o, s:s, s:s, s:s, s:{s:s}, s:s, s:s, s:i}", "metadata", "generateName", "gpupack-",
                  "involvedObject", subject, "type", type, "reason", reason, "message", message, "source", "component",
                  "gpupack", "firstTimestamp", now, "lastTimestamp", now, "count", 1);
    if (!event)
        return;
    AUTO_BUFFER path = {0};
    buffer_printf(&path, "/api/v1/namespaces/%s/events", namespace);
    struct error err;
    if (!kube_status_ok(kube_call(service->kube, &(struct kube_call){"POST", path.data, event, EVENT_MS}, NULL, &err)))
        log_warn("event not recorded", "namespace", namespace, "name", tree_text(subject, "name"), "error", err.text);
}

void pod_event(struct service *service, const struct pod_ref *ref, const char *type, const char *reason,
               const char *message)
{
    record(service,
           json_pack("{s:s, s:s, s:s, s:s, s:s}", "apiVersion", "v1", "kind", "Pod", "namespace", ref->namespace,
                     "name", ref->name, "uid", ref->uid),
           type, reason, message);
}

/* The name stands for the UID, as in the kubelet's own events, since `kubectl describe node` looks for that. */
void node_event(struct service *service, const char *node, const char *type, const char *reason, const char *message)
{
    record(service, json_pack("{s:s, s:s, s:s, s:s}", "apiVersion", "v1", "kind", "Node", "name", node, "uid", node),
           type, reason, message);
}
