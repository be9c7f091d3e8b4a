/* /metrics. It names no pod or namespace, so any caller may have it. */
#include "extender/status/state_cache.h"

int serve_metrics(struct service *service, const struct http_request *request, struct http_reply *reply,
                  struct error *err)
{
    (void)request, (void)err;
    AUTO_STATE_CACHE *cache = state_cache_open(service, NULL);
    AUTO_SUMMARY summary = {0};
    state_cache_summarize(cache, &summary);
    reply->content_type = "text/plain; version=0.0.4; charset=utf-8";
    metrics_write(&summary, &service->counters, LOCKED(service, plan_counts(service->ledger)), &reply->body);
    return 0;
}
