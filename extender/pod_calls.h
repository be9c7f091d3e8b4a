/* extender/pod_calls.h: API calls about one pod. None may be made with the lock held. */
#pragma once
#include "extender/service.h"

#define UNFINISHED_PODS "status.phase!=Succeeded,status.phase!=Failed"

/* kube_call() on the pod's path and a suffix, giving up at deadline_ms. */
int pod_call(struct service *service, const struct pod_ref *ref, const char *method, const char *suffix,
             const json_t *body, int64_t deadline_ms, json_t **reply, struct error *err);

/* Gives the pod a new resourceVersion, which makes kube-scheduler look at it again and voids any Binding that carries
 * an older one. Returns the status; 409 or 422 means that the name now belongs to another pod. */
int pod_touch(struct service *service, const struct pod_ref *ref, int64_t deadline_ms, json_t **reply,
              struct error *err);

/* Touches the pod for the scheduler's sake. False after a fault that calls for another try. */
bool pod_wake(struct service *service, const struct pod_ref *ref);

/* Nominates the node and marks that as ours; NULL withdraws both, or with `only_mark` just the mark. It names the
 * version in `ref`, so it never overwrites a nomination that someone else has made since. Returns the status. */
int pod_nominate(struct service *service, const struct pod_ref *ref, const char *node, bool only_mark,
                 struct error *err);
