/* api/kube/client.h: calls to the Kubernetes API server. A client is safe to use from any number of threads. */
#pragma once
#include <jansson.h>

#include "base/error.h"

struct kube_client;

/* Uses the kubeconfig file's current context or, given NULL, the pod's own credentials. Makes no call. At most
 * max_calls run at once, each on a kept-alive connection; further ones wait their turn. Watches do not count. */
struct kube_client *kube_client_create(const char *kubeconfig_path, int max_calls, struct error *err);
/* Makes running and later calls, waits and watches end promptly. */
void kube_client_stop(struct kube_client *client);
/* False, at once, when the client is stopped. */
bool kube_client_sleep(const struct kube_client *client, int64_t wait_ms);
void kube_client_destroy(struct kube_client *client); /* accepts NULL */
/* The namespace of the kubeconfig's context, or NULL. */
const char *kube_client_namespace(const struct kube_client *client);

/* In place of a method: a PATCH that is a server-side apply. */
#define KUBE_APPLY "APPLY"

struct kube_call {
    const char *method; /* PATCH is a JSON merge patch */
    const char *path;   /* escaped, with any query */
    const json_t *body; /* or NULL */
    int timeout_ms;     /* for everything: the wait for a turn, and retries after 401 and 429 */
};

/* What kube_call returns in place of an HTTP status. */
enum {
    KUBE_NOT_SENT = -1, /* the server cannot have acted */
    KUBE_NO_REPLY = -2, /* it may have, or may yet */
};

/* Returns the HTTP status. Unless that is 2xx, err says why, in the server's words if it gave any. If `reply` is not
 * NULL it gets the body of a 2xx, which the caller owns, and otherwise NULL; a 2xx that is no JSON is KUBE_NO_REPLY.
 * A write that may have reached the server is never sent again behind the caller's back. */
int kube_call(struct kube_client *client, const struct kube_call *call, json_t **reply, struct error *err);

static inline bool kube_status_ok(int status)
{
    return status >= 200 && status < 300;
}

/* The object at the path, which the caller owns, or NULL. */
static inline json_t *kube_get(struct kube_client *client, const char *path, int timeout_ms, struct error *err)
{
    json_t *reply;
    kube_call(client, &(struct kube_call){"GET", path, NULL, timeout_ms}, &reply, err);
    return reply;
}

/* "/api/v1/namespaces/NAMESPACE/pods/NAME" and the suffix, with both names escaped. The caller frees it. */
char *kube_pod_path(const char *namespace, const char *name, const char *suffix);
