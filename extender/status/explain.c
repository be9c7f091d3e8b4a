/* /explain. A UID cannot be guessed, so whoever gives one has read the pod, and may be told about that pod alone. */
#include <stdlib.h>

#include "base/json/tree.h"
#include "cli/verdict.h"
#include "extender/service.h"

enum {
    POD_TIMEOUT_MS = 3000
};

/* The ledger does not keep kube-scheduler's message. The answer stands without it. */
static void fetch_message(struct service *service, json_t *verdict, const char *namespace, const char *name)
{
    char *path = kube_pod_path(namespace, name, NULL);
    json_auto_t *pod = NULL;
    struct error unused;
    kube_call(service->kube, &(struct kube_call){"GET", path, NULL, POD_TIMEOUT_MS}, &pod, &unused);
    verdict_add_message(verdict, pod);
    free(path);
}

int serve_explain(struct service *service, const struct http_request *request, struct http_reply *reply,
                  struct error *err)
{
    const char *uid = NULL, *namespace = NULL, *name = NULL;
    const struct http_parameter parameters[] = {{"uid", &uid}, {"namespace", &namespace}, {"name", &name}};
    if (http_read_query(request, parameters, ARRAY_LEN(parameters), err) < 0)
        return -1;
    if (uid ? name || namespace : !name || !namespace)
        return error_set(err, "give either uid, or namespace and name");
    /* A pod typed by hand has namespace/name for its UID. */
    if (!request->may_see_pods && (!uid || strchr(uid, '/')))
        return error_set(err, "this port explains a pod only to those who know its UID; use kubectl gpupack explain");
    json_auto_t *verdict = NULL;
    {
        LOCK(service);
        struct ledger *ledger = service->ledger;
        verdict =
            verdict_of(ledger, uid ? ledger_find(ledger, uid) : verdict_find_by_name(ledger, namespace, name), NULL);
    }
    if (!uid && service->kube && strcmp(tree_text(verdict, "state"), "pending") == 0)
        fetch_message(service, verdict, namespace, name);
    tree_write(verdict, &reply->body);
    return 0;
}
