/* extender/pod_calls.h: API calls about one pod. None may be made with the lock held. */
#pragma once
#include "extender/service.h"

enum {
    BIND_MS = 4000, /* within kube-scheduler's default timeout of 5 s */
    CALL_MS = 3000, /* for a call that no scheduler is waiting on */
};

#define UNFINISHED_PODS "status.phase!=Succeeded,status.phase!=Failed"

/* A copy of a pod's identity that outlives its entry. */
struct pod_ref {
    char uid[512], namespace[256], name[256], version[64];
};

struct pod_ref pod_ref_of(const struct entry *entry);

/* kube_call() on the pod's path and a suffix, giving up at deadline_ms. */
int pod_call(struct service *service, const struct pod_ref *ref, const char *method, const char *suffix,
             const json_t *body, int64_t deadline_ms, json_t **reply, struct error *err);

/* Gives the pod a new resourceVersion, which makes kube-scheduler look at it again and voids any Binding that carries
 * an older one. Returns the status; 409 or 422 means that the name now belongs to another pod. */
int pod_touch(struct service *service, const struct pod_ref *ref, int64_t deadline_ms, json_t **reply,
              struct error *err);

/* Finds out what became of the ticket's Binding, and tells the ledger. */
void binding_settle(struct service *service, const struct pod_ref *ref, struct ticket *ticket, int64_t deadline_ms);
