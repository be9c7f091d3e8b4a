#include "agent/holdings.h"

#include "agent/kubelet.h"
#include "api/node/report.h"
#include "base/clock.h"
#include "base/json/tree.h"
#include "base/log.h"

enum {
    /* A kubelet that has just started answers before it has learnt of its pods. */
    DOUBT_MS = 30000
};

static json_t *pods_reported_on(const json_t *node)
{
    json_auto_t *report = json_loads(tree_text(node, "metadata", "annotations", REPORT_ANNOTATION), 0, NULL);
    json_t *pods = json_object();
    tree_each_item (entry, tree_get(report, "pods"))
        kubelet_pods_add(pods, entry);
    return pods;
}

/* For DOUBT_MS after a gap, adds to the kubelet's list the earlier pods that it has not shown again. */
static void keep_unconfirmed(struct holdings *holdings, json_t *listed)
{
    if (clock_ms() >= holdings->doubt_until_ms)
        json_object_clear(holdings->unconfirmed);
    tree_each_member (key, entry, listed)
        json_object_del(holdings->unconfirmed, key);
    json_object_update(listed, holdings->unconfirmed);
}

void holdings_poll(struct holdings *holdings, const json_t *node, const json_t *uuids)
{
    struct error err;
    json_t *listed = kubelet_list_pods(holdings->socket_path, uuids, &err);
    if (!listed && !holdings->failing)
        log_warn("cannot ask the kubelet", "socket", holdings->socket_path, "error", err.text);
    if (listed && (holdings->failing || !holdings->pods)) {
        log_info("the kubelet answers", "socket", holdings->socket_path);
        json_decref(holdings->unconfirmed);
        holdings->unconfirmed = holdings->pods ? json_copy(holdings->pods) : pods_reported_on(node);
        holdings->doubt_until_ms = clock_ms() + DOUBT_MS;
    }
    holdings->failing = !listed;
    if (!listed)
        return;
    keep_unconfirmed(holdings, listed);
    json_decref(holdings->pods);
    holdings->pods = listed;
}

json_t *holdings_report(const struct holdings *holdings, json_t *usage, json_t *measured)
{
    if (!holdings->pods)
        return NULL;
    return json_pack("{s:i, s:o, s:O*, s:O*}", "version", REPORT_VERSION, "pods", sorted_values(holdings->pods),
                     "usage", json_object_size(usage) ? usage : NULL, "measured", measured);
}

void holdings_free(struct holdings *holdings)
{
    json_decref(holdings->pods);
    json_decref(holdings->unconfirmed);
}
