#include "extender/controllers/eviction.h"

#include <microhttpd.h>
#include <stdlib.h>

#include "api/kube/selectors.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"

enum {
    SPARE_MS = 9000, /* just under the time after which a preemptor tries again */
    EVENT_MS = 2000,
};

struct pod_refs victim_refs(const struct victims *victims)
{
    struct pod_refs refs = {new_array(victims->count, sizeof *refs.each), victims->count};
    for (size_t i = 0; i < victims->count; i++)
        refs.each[i] = pod_ref_of(victims->pods[i]);
    return refs;
}

int pod_evict(struct service *service, const struct pod_ref *ref, bool dry_run, int64_t deadline_ms, struct error *err)
{
    json_auto_t *body =
        json_pack("{s:s, s:s, s:{s:s, s:s}, s:{s:{s:s}}}", "apiVersion", "policy/v1", "kind", "Eviction", "metadata",
                  "name", ref->name, "namespace", ref->namespace, "deleteOptions", "preconditions", "uid", ref->uid);
    int status =
        pod_call(service, ref, "POST", dry_run ? "/eviction?dryRun=All" : "/eviction", body, deadline_ms, NULL, err);
    return status / 100 == 2 || status == MHD_HTTP_NOT_FOUND ? 0 : -1;
}

/* The namespace's budgets, fetched once into the cache. NULL on a fault. */
static json_t *budgets_of(struct service *service, const char *namespace, json_t *cache, int64_t deadline_ms,
                          struct error *err)
{
    if (!tree_get(cache, namespace)) {
        AUTO_BUFFER path = {0};
        buffer_printf(&path, "/apis/policy/v1/namespaces/%s/poddisruptionbudgets", namespace);
        json_t *list = NULL;
        kube_call(service->kube, &(struct kube_call){"GET", path.data, NULL, MAX(deadline_ms - clock_ms(), 1)}, &list,
                  err);
        json_object_set_new(cache, namespace, list);
    }
    return tree_get(cache, namespace);
}

/* A dry run judges each pod alone, so pods that share a budget are counted against it here. */
static int charge_budgets(struct service *service, const struct pod_ref *ref, json_t *cache, int64_t deadline_ms,
                          struct error *err)
{
    json_t *list = budgets_of(service, ref->namespace, cache, deadline_ms, err), *budget;
    if (!list || !json_array_size(tree_get(list, "items")))
        return list ? 0 : -1;
    json_auto_t *pod = NULL;
    int status = pod_call(service, ref, "GET", "", NULL, deadline_ms, &pod, err);
    if (!pod)
        return status == MHD_HTTP_NOT_FOUND ? 0 : -1;
    size_t i;
    json_array_foreach (tree_get(list, "items"), i, budget) {
        if (!budget_covers(budget, pod) || strcmp(tree_text(pod, "status", "phase"), "Pending") == 0)
            continue;
        json_int_t charged = json_integer_value(tree_get(budget, "charged"));
        if (charged > 0 && charged >= json_integer_value(tree_get(budget, "status", "disruptionsAllowed")))
            return error_set(err, "budget %s allows too few disruptions", tree_text(budget, "metadata", "name"));
        json_object_set_new(budget, "charged", json_integer(charged + 1));
    }
    return 0;
}

bool evictions_allowed(struct service *service, struct pod_refs pods, int64_t deadline_ms)
{
    json_auto_t *budgets = json_object();
    bool allowed = true;
    for (size_t i = 0; i < pods.count && service->kube; i++) {
        const struct pod_ref *ref = &pods.each[i];
        struct error err;
        if (pod_evict(service, ref, true, deadline_ms, &err) == 0 &&
            (pods.count == 1 || charge_budgets(service, ref, budgets, deadline_ms, &err) == 0))
            continue;
        log_info("pod spared", "namespace", ref->namespace, "pod", ref->name, "reason", err.text);
        allowed = false;
        LOCK(service);
        ledger_mark(service->ledger, ref->uid, MARK_SPARED, clock_ms() + SPARE_MS);
    }
    return allowed;
}

void pod_event(struct service *service, const struct pod_ref *ref, const char *type, const char *reason,
               const char *message)
{
    char now[32];
    struct tm utc;
    strftime(now, sizeof now, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &utc));
    json_auto_t *event =
        json_pack("{s:{s:s}, s:{s:s, s:s, s:s, s:s, s:s}, s:s, s:s, s:s, s:{s:s}, s:s, s:s, s:i}", "metadata",
                  "generateName", "gpupack-", "involvedObject", "apiVersion", "v1", "kind", "Pod", "namespace",
                  ref->namespace, "name", ref->name, "uid", ref->uid, "type", type, "reason", reason, "message",
                  message, "source", "component", "gpupack", "firstTimestamp", now, "lastTimestamp", now, "count", 1);
    AUTO_BUFFER path = {0};
    buffer_printf(&path, "/api/v1/namespaces/%s/events", ref->namespace);
    struct error err;
    if (kube_call(service->kube, &(struct kube_call){"POST", path.data, event, EVENT_MS}, NULL, &err) / 100 != 2)
        log_warn("event not recorded", "namespace", ref->namespace, "pod", ref->name, "error", err.text);
}
