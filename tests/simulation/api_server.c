/* A model API server. Only gpupack calls it, so this is where its writes are judged. */
#include "tests/simulation/api_server.h"

#include <microhttpd.h>
#include <stdio.h>

#include "tests/simulation/checks.h"

enum {
    HOLDER_PRIORITY = 1000000000
};

static json_t *lease;
static long lease_version;

static bool is_call(const struct request_under_way *request, const char *method, const char *rest, const char *suffix)
{
    size_t length = strcspn(rest, "?");
    return strcmp(request->method, method) == 0 && length == strlen(suffix) && strncmp(rest, suffix, length) == 0;
}

/* Whether each of these that the request names is the stored one. */
static bool preconditions_hold(const json_t *given, const json_t *stored)
{
    const json_t *uid = tree_get(given, "uid"), *version = tree_get(given, "resourceVersion");
    return (!uid || json_equal(uid, tree_get(stored, "metadata", "uid"))) &&
           (!version || json_equal(version, tree_get(stored, "metadata", "resourceVersion")));
}

static int serve_lease(const struct request_under_way *request, json_t **reply)
{
    if (strstr(request->path, "/gpupack-scheduler")) {
        *reply = json_pack("{s:{s:s}, s:{s:o, s:i, s:I}}", "metadata", "resourceVersion", "1", "spec", "holderIdentity",
                           json_sprintf("host-%d_", sim.scheduling_host), "leaseDurationSeconds", 10, "renewTime",
                           (json_int_t)sim.now_ms);
        return MHD_HTTP_OK;
    }
    if (request->body) {
        bool creates = strcmp(request->method, "POST") == 0;
        if (creates ? lease != NULL : !preconditions_hold(tree_get(request->body, "metadata"), lease))
            return MHD_HTTP_CONFLICT;
        const char *holder = tree_text(request->body, "spec", "holderIdentity");
        if (*holder && strcmp(holder, tree_text(lease, "spec", "holderIdentity")) != 0) {
            TRACE("the lease goes to %s", holder);
            sim.tally[TALLY_TERMS]++;
            sim.lease_taken_at = sim.version;
        }
        json_decref(lease);
        lease = json_pack("{s:{s:o}, s:O}", "metadata", "resourceVersion", json_sprintf("%ld", ++lease_version), "spec",
                          tree_get(request->body, "spec"));
    }
    *reply = json_incref(lease);
    return lease ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND;
}

/* Gives the length of the path up to the end of the pod's name; or 0 if it is not about one pod. */
static int find_pod(const struct request_under_way *request, struct model_pod **pod)
{
    char name[64] = "";
    int length = 0;
    sscanf(request->path, "/api/v1/namespaces/%*[^/]/pods/%63[^/?]%n", name, &length);
    *pod = pod_named(name);
    return length;
}

struct model_pod *api_would_bind(const struct request_under_way *request)
{
    struct model_pod *pod = NULL;
    if (!tree_get(request->body, "target") || !find_pod(request, &pod) || !pod || pod->node)
        return NULL;
    return preconditions_hold(tree_get(request->body, "metadata"), pod->tree) ? pod : NULL;
}

static int bind_pod(const struct request_under_way *request, struct model_pod *pod)
{
    if (!api_would_bind(request))
        return MHD_HTTP_CONFLICT;
    pod_patch(pod, json_pack("{s:{s:O*}, s:{s:O}}", "metadata", "annotations",
                             tree_get(request->body, "metadata", "annotations"), "spec", "nodeName",
                             tree_get(request->body, "target", "name")));
    sim.tally[TALLY_BINDINGS]++;
    check_binding(pod, &request->evidence);
    return MHD_HTTP_CREATED;
}

static int patch_pod(const struct request_under_way *request, struct model_pod *pod, bool status, json_t **reply)
{
    const json_t *metadata = tree_get(request->body, "metadata");
    if (!preconditions_hold(metadata, pod->tree))
        return tree_get(metadata, "resourceVersion") ? MHD_HTTP_CONFLICT : MHD_HTTP_UNPROCESSABLE_CONTENT;
    pod_patch(pod, json_pack("{s:O*, s:O*}", "metadata", metadata, "status",
                             status ? tree_get(request->body, "status") : NULL));
    *reply = json_incref(pod->tree);
    return MHD_HTTP_OK;
}

static int evict_pod(const struct request_under_way *request, struct model_pod *pod)
{
    if (!preconditions_hold(tree_get(request->body, "deleteOptions", "preconditions"), pod->tree))
        return MHD_HTTP_CONFLICT;
    bool guarded = pod->is_holder || (pod->budget != NONE && !sim.budgets[pod->budget].allowed);
    if (guarded && pod->running && !pod->terminating)
        return MHD_HTTP_TOO_MANY_REQUESTS;
    if (strstr(request->path, "dryRun=All"))
        return MHD_HTTP_CREATED;
    if (is_live(pod) && !pod->terminating) {
        check_eviction(pod, &request->evidence);
        sim.tally[TALLY_EVICTIONS]++;
    }
    pod_delete(pod);
    return MHD_HTTP_CREATED;
}

static int delete_pod(const struct request_under_way *request, struct model_pod *pod)
{
    if (!preconditions_hold(tree_get(request->body, "preconditions"), pod->tree))
        return MHD_HTTP_CONFLICT;
    if (is_live(pod) && !pod->terminating) {
        check_deletion(pod, &request->evidence);
        sim.tally[TALLY_CARDS_LOST] += !pod->is_holder;
    }
    pod_delete(pod);
    return MHD_HTTP_OK;
}

static int serve_pod(const struct request_under_way *request, struct model_pod *pod, const char *rest, json_t **reply)
{
    if (!pod)
        return MHD_HTTP_NOT_FOUND;
    if (is_call(request, "POST", rest, "/binding"))
        return bind_pod(request, pod);
    if (is_call(request, "POST", rest, "/eviction"))
        return evict_pod(request, pod);
    if (is_call(request, "PATCH", rest, "") || is_call(request, "PATCH", rest, "/status"))
        return patch_pod(request, pod, *rest == '/', reply);
    if (is_call(request, "DELETE", rest, ""))
        return delete_pod(request, pod);
    EXPECT(is_call(request, "GET", rest, ""), "the model has no %s %s", request->method, request->path);
    *reply = json_incref(pod->tree);
    return MHD_HTTP_OK;
}

static int create_holder(const struct request_under_way *request, json_t **reply)
{
    static const struct pod_shape shape = {.seats = 1};
    if (pod_named(tree_text(request->body, "metadata", "name")))
        return MHD_HTTP_CONFLICT;
    if (strstr(request->path, "dryRun=All"))
        return MHD_HTTP_CREATED;
    struct model_pod holder = {
        .shape = &shape, .priority = HOLDER_PRIORITY, .pool = NONE, .budget = NONE, .is_holder = true};
    *reply = json_incref(pod_create(holder, json_incref(request->body))->tree);
    return MHD_HTTP_CREATED;
}

static int delete_ended_holders(const struct request_under_way *request)
{
    EXPECT(strstr(request->path, LABEL_HOLDER) && strstr(request->path, "status.phase!=Running"),
           "the model has no DELETE %s", request->path);
    FOR_EACH_POD (pod)
        if (pod->is_holder && pod->finished)
            pod_remove(pod);
    return MHD_HTTP_OK;
}

int api_serve(const struct request_under_way *request, json_t **reply)
{
    struct model_pod *pod;
    int length = find_pod(request, &pod);
    *reply = NULL;
    if (length)
        return serve_pod(request, pod, request->path + length, reply);
    if (strstr(request->path, "/leases"))
        return serve_lease(request, reply);
    if (strstr(request->path, "/events"))
        return MHD_HTTP_CREATED;
    const char *rest = after_prefix(request->path, "/api/v1/namespaces/" HOLDER_NAMESPACE "/pods");
    if (rest)
        return is_call(request, "POST", rest, "") ? create_holder(request, reply) : delete_ended_holders(request);
    if (strstr(request->path, "/poddisruptionbudgets")) {
        *reply = json_pack("{s:o}", "items", api_list(KIND_BUDGET, false));
        return MHD_HTTP_OK;
    }
    rest = after_prefix(request->path, "/api/v1/nodes?fieldSelector=metadata.name%3D");
    EXPECT(rest && node_named(rest), "the model has no %s %s", request->method, request->path);
    *reply = json_pack("{s:[O*]}", "items", node_named(rest)->tree);
    return MHD_HTTP_OK;
}

json_t *api_list(enum object_kind kind, bool unbound_only)
{
    json_t *items = json_array();
    FOR_EACH_POD (pod)
        if (kind == KIND_POD && is_live(pod) && !(unbound_only && pod->node))
            json_array_insert(items, random_below(json_array_size(items) + 1), pod->tree);
    FOR_EACH_NODE (node)
        if (kind == KIND_NODE && node->tree)
            json_array_append(items, node->tree);
    for (int i = 0; kind == KIND_BUDGET && i < MODEL_BUDGETS; i++)
        json_array_append(items, sim.budgets[i].tree);
    return items;
}

void api_free(void)
{
    json_decref(lease);
    lease = NULL;
    lease_version = 0;
}
