#include "extender/controllers/eviction.h"

#include <microhttpd.h>

#include "api/kube/budget.h"
#include "api/node/node.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/events.h"
#include "ledger/departures.h"

enum {
    WATCH_POLL_MS = 5
};

void search_run(struct service *service, struct search *search)
{
    while (LOCKED(service, search_advance(service->ledger, search, clock_ms())))
        continue;
}

bool pod_evict(struct service *service, const struct pod_ref *ref, bool dry_run, int64_t deadline_ms)
{
    json_auto_t *body =
        json_pack("{s:s, s:s, s:{s:s, s:s}, s:{s:{s:s}}}", "apiVersion", "policy/v1", "kind", "Eviction", "metadata",
                  "name", ref->name, "namespace", ref->namespace, "deleteOptions", "preconditions", "uid", ref->uid);
    struct error err;
    int status =
        pod_call(service, ref, "POST", dry_run ? "/eviction?dryRun=All" : "/eviction", body, deadline_ms, NULL, &err);
    if (kube_status_ok(status) || status == MHD_HTTP_NOT_FOUND)
        return true;
    log_info("pod spared", "namespace", ref->namespace, "pod", ref->name, "reason", err.text);
    LOCK(service);
    departure_refused(service->ledger, ref->uid, clock_ms());
    return false;
}

bool evictions_allowed(struct service *service, const char *node, struct victim_refs pods, int64_t deadline_ms)
{
    for (size_t i = 0; i < pods.count; i++)
        if (!pod_evict(service, &pods.each[i], true, deadline_ms))
            return false;
    return !*pods.lender_uid || holder_is_allowed(service, node, pods.lender_uid);
}

void pod_tell_of_budget(struct service *service, const struct pod_ref *ref)
{
    pod_event(service, ref, "Warning", "PreemptionBlocked",
              "The pods that could make room cannot be evicted now, most likely because of a PodDisruptionBudget");
}

static json_t *list(struct service *service, const char *path)
{
    struct error err;
    json_t *reply = kube_get(service->kube, path, CALL_MS, &err);
    if (!reply)
        log_warn("list failed", "path", path, "error", err.text);
    return reply;
}

/* A list needs no permission beyond the watch's. */
struct inventory *node_fetch(struct service *service, const char *name)
{
    AUTO_BUFFER path = {0};
    buffer_add_url_part(&path, "/api/v1/nodes?fieldSelector=metadata.name%3D", name);
    json_auto_t *reply = list(service, path.data);
    const json_t *node = json_array_get(tree_get(reply, "items"), 0);
    return node ? node_decode(node) : NULL;
}

bool budgets_fetch(struct service *service, const char *namespace, struct budget **budgets, size_t *count)
{
    AUTO_BUFFER path = {0};
    buffer_add_url_part(&path, "/apis/policy/v1/namespaces/", namespace);
    buffer_add_text(&path, "/poddisruptionbudgets");
    json_auto_t *reply = list(service, path.data);
    tree_each_item (budget, tree_get(reply, "items"))
        *APPEND(*budgets, *count) = budget_decode(budget);
    return reply;
}

bool pod_await_watch(struct service *service, const json_t *written, int64_t deadline_ms)
{
    const json_t *metadata = tree_get(written, "metadata");
    for (; clock_ms() < deadline_ms; clock_sleep(WATCH_POLL_MS)) {
        LOCK(service);
        if (ledger_has_watched(service->ledger, tree_text(metadata, "uid"), tree_text(metadata, "resourceVersion")))
            return true;
    }
    log_warn("nobody is evicted while the watch of pods lags", "pod", tree_text(metadata, "name"));
    return false;
}
