/* extender/service.h: the state that the server's threads share, and the job of each. */
#pragma once
#include <stdatomic.h>

#include "api/kube/client.h"
#include "api/pod/holder.h"
#include "api/protocol/protocol.h"
#include "base/threads.h"
#include "extender/http/http.h"
#include "extender/leader/fence.h"
#include "ledger/ledger.h"
#include "report/metrics.h"

/* The answer to the prioritize call that is about to follow the latest filter call. */
struct ready_scores {
    struct next_call next_call;
    uint64_t pod_key;
    uint64_t hold; /* the number of the one that filter made */
    struct buffer reply;
};

struct service {
    pthread_mutex_t lock; /* guards the next three, and is never held across an API call */
    struct ledger *ledger;
    struct ready_scores ready_scores;
    struct fence fence;
    struct runner *runner;    /* NULL where steps are taken by hand */
    struct kube_client *kube; /* NULL when serving a file */
    struct leadership *leadership;
    struct state_cache *state_cache;
    struct webhook *webhook;   /* NULL unless it is served */
    struct delivery *delivery; /* NULL without --limiter-dir */
    struct counters counters;
    const char *address, *device_prefix;
    struct holder_settings holders;
    bool shortlist, cdi_annotations;
    atomic_bool nodes_synced, pods_synced, webhook_untrusted, stopping;
    atomic_int dra_unlisted; /* kinds of object */
};

/* Holds the lock to the end of the block. */
#define LOCK(service) LOCK_MUTEX(&(service)->lock)
/* Holds it for one call, and gives that call's result. */
#define LOCKED(service, call)                                                                                          \
    ({                                                                                                                 \
        LOCK(service);                                                                                                 \
        call;                                                                                                          \
    })

static inline bool service_ready(const struct service *service)
{
    return service->nodes_synced && service->pods_synced && !service->dra_unlisted;
}

static inline enum pod_origin service_origin(const struct service *service)
{
    return service->kube ? POD_FROM_CLUSTER : POD_FROM_FILE;
}

/* Endpoints. routes.c picks one; after -1 it sends the error. */
typedef int endpoint(struct service *service, const struct http_request *request, struct http_reply *reply,
                     struct error *err);
endpoint serve_filter, serve_prioritize, serve_bind, serve_preempt, serve_state;
endpoint serve_metrics, serve_explain;
endpoint serve_dashboard;

/* Threads, each given the service. They end once it is stopping and its client is stopped. */
void *sync_nodes(void *service);
void *sync_pods(void *service);
void *sync_budgets(void *service);
