/* /explain. A UID cannot be guessed, so whoever gives one has read the pod, and may be told about that pod alone. */
#include <stdlib.h>

#include "base/json/tree.h"
#include "extender/service.h"
#include "report/explanation.h"

enum {
    POD_TIMEOUT_MS = 3000
};

/* The ledger does not keep kube-scheduler's message. The answer stands without it. */
static void fetch_message(struct service *service, json_t *answer, const char *namespace, const char *name)
{
    char *path = kube_pod_path(namespace, name, NULL);
    json_auto_t *pod = kube_get(service->kube, path, POD_TIMEOUT_MS, &(struct error){0});
    explanation_add_message(answer, pod);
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
    struct explanation explanation =
        LOCKED(service, explanation_of(service->ledger, uid ?: ledger_uid_of(service->ledger, namespace, name), NULL));
    json_auto_t *answer = explanation_tree(explanation);
    if (!uid && service->kube && strcmp(tree_text(answer, "state"), "pending") == 0)
        fetch_message(service, answer, namespace, name);
    tree_write(answer, &reply->body);
    return 0;
}
