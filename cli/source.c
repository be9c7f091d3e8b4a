#include "cli/source.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/kube/selectors.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/cluster_file.h"

#define CHART_LABELS "app.kubernetes.io/name=gpupack,app.kubernetes.io/component=scheduler"

enum {
    TIMEOUT_MS = 30000,
    PROBE_TIMEOUT_MS = 5000,
    MAX_REPLY_BYTES = 1 << 30,
};

int source_open_file(struct source *source, struct policy *policy, struct error *err)
{
    log_set_level("error"); /* the report says what is wrong with a node or pod */
    source->ledger = ledger_create((struct ledger_settings){.policy = policy});
    source->nodes = json_array();
    source->pods = json_array();
    return cluster_file_load_keeping(source->ledger, source->file, source->nodes, source->pods, err);
}

static int open_cluster(struct source *source, struct error *err)
{
    const char *listed = getenv("KUBECONFIG"), *home = getenv("HOME");
    AUTO_BUFFER path = {0};
    if (source->kubeconfig)
        buffer_add_text(&path, source->kubeconfig);
    else if (listed && strchr(listed, ':'))
        return error_set(err, "KUBECONFIG lists several files, which gpupack does not merge; "
                              "give --kubeconfig <(kubectl config view --minify --flatten)");
    else if (listed && *listed)
        buffer_add_text(&path, listed);
    else
        buffer_printf(&path, "%s/.kube/config", home ? home : "");
    source->kube = kube_client_create(path.data, 1, err);
    return source->kube ? 0 : -1;
}

int source_open(struct source *source, struct error *err)
{
    if (!!source->server + !!source->file + (source->kubeconfig || source->own_namespace) > 1)
        usage_error("give only one of --server, --cluster and --kubeconfig or --gpupack-namespace");
    if (source->file)
        return source_open_file(source, policy_create(DEFAULT_POLICY), err);
    bool is_plugin = after_prefix(program_invocation_short_name, "kubectl-");
    return source->kubeconfig || source->own_namespace || (is_plugin && !source->server) ? open_cluster(source, err)
                                                                                         : 0;
}

void source_close(struct source *source)
{
    kube_client_destroy(source->kube);
    if (source->ledger)
        ledger_destroy(source->ledger);
    json_decref(source->nodes);
    json_decref(source->pods);
}

static size_t collect(char *bytes, size_t size, size_t count, void *context)
{
    struct buffer *body = context;
    buffer_add(body, bytes, size * count);
    return body->length > MAX_REPLY_BYTES ? 0 : size * count;
}

static int download(const char *url, struct buffer *body, struct error *err)
{
    CURL *easy = must(curl_easy_init());
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, body);
    curl_easy_setopt(easy, CURLOPT_PROXY, "");
    CURLcode fault = curl_easy_perform(easy);
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(easy);
    return fault ? error_set(err, "%s; use --server URL, --cluster FILE or kubectl gpupack", curl_easy_strerror(fault))
                 : (int)status;
}

static json_t *get_from_server(const char *server, const char *path, struct error *err)
{
    AUTO_BUFFER url = {0};
    AUTO_BUFFER body = {0};
    int length = (int)strlen(server);
    buffer_printf(&url, "%.*s%s", length - (length && server[length - 1] == '/'), server, path);
    buffer_add_text(&body, "");
    int status = download(url.data, &body, err);
    json_auto_t *reply = status < 0 ? NULL : json_loadb(body.data, body.length, JSON_ALLOW_NUL, NULL);
    if (status == 200 && json_is_object(reply))
        return json_incref(reply);
    if (status >= 0)
        error_format(err, "HTTP %d: %s", status,
                     *tree_text(reply, "Error") ? tree_text(reply, "Error") : "that is not a reply of gpupack's");
    error_format_context(err, "%s", server);
    return NULL;
}

json_t *source_get_object(const struct source *source, const char *path, struct error *err)
{
    return kube_get(source->kube, path, TIMEOUT_MS, err);
}

static json_int_t status_port(const json_t *replica)
{
    tree_each_item (container, tree_get(replica, "spec", "containers"))
        tree_each_item (port, tree_get(container, "ports"))
            if (tree_is(port, "name", "status"))
                return tree_number(port, "containerPort");
    return 0;
}

/* The API server drops the user's credentials on the way, so gpupack never sees them. */
static json_t *get_from_replica(const struct source *source, const json_t *replica, const char *path, int timeout_ms,
                                struct error *err)
{
    AUTO_BUFFER suffix = {0};
    buffer_printf(&suffix, ":%lld/proxy%s", status_port(replica), path);
    const char *name = tree_text(replica, "metadata", "name");
    char *proxied = kube_pod_path(tree_text(replica, "metadata", "namespace"), name, suffix.data);
    json_t *reply = kube_get(source->kube, proxied, timeout_ms, err);
    free(proxied);
    if (!reply)
        error_format_context(err, "cannot reach gpupack's pod %s", name);
    return reply;
}

/* Only the leader knows of holds, but while there is none any replica knows what is bound. */
static const json_t *find_leader(const struct source *source, const json_t *replicas, struct error *err)
{
    json_t *answering = NULL;
    const char *namespace = tree_text(json_array_get(replicas, 0), "metadata", "namespace");
    tree_each_item (replica, replicas) {
        const char *other = tree_text(replica, "metadata", "namespace");
        if (strcmp(other, namespace) != 0) {
            error_format(err, "pods in both %s and %s have gpupack's labels; choose with --gpupack-namespace",
                         namespace, other);
            return NULL;
        }
    }
    error_format(err, "no running pod has the labels " CHART_LABELS "; is gpupack installed in this cluster?");
    tree_each_item (replica, replicas) {
        json_auto_t *state = get_from_replica(source, replica, "/state?summary=true", PROBE_TIMEOUT_MS, err);
        if (json_is_true(tree_get(state, "summary", "leading")))
            return replica;
        answering = state ? replica : answering;
    }
    if (answering)
        fputs("gpupack: no replica that answers is leading, so pods that are being placed may not show\n", stderr);
    return answering;
}

static json_t *get_from_cluster(const struct source *source, const char *path, struct error *err)
{
    AUTO_BUFFER list_path = {0};
    buffer_add_text(&list_path, "/api/v1");
    if (source->own_namespace)
        buffer_add_url_part(&list_path, "/namespaces/", source->own_namespace);
    buffer_add_url_part(&list_path, "/pods?fieldSelector=status.phase%3DRunning&labelSelector=", CHART_LABELS);
    json_auto_t *list = source_get_object(source, list_path.data, err);
    if (!list) {
        error_format_context(err, "cannot look for gpupack's pods%s",
                             source->own_namespace ? "" : " in all namespaces (see --gpupack-namespace)");
        return NULL;
    }
    const json_t *leader = find_leader(source, tree_get(list, "items"), err);
    return leader ? get_from_replica(source, leader, path, TIMEOUT_MS, err) : NULL;
}

json_t *source_get(const struct source *source, const char *path, struct error *err)
{
    return source->kube ? get_from_cluster(source, path, err)
                        : get_from_server(source->server ? source->server : DEFAULT_SERVER, path, err);
}

bool *source_admitted_nodes(const struct source *source, const json_t *pod)
{
    const struct cluster *cluster = ledger_cluster(source->ledger);
    bool *admitted = new_array(cluster->node_count, sizeof *admitted);
    for (size_t i = 0; i < json_array_size(source->nodes); i++) {
        const json_t *object = json_array_get(source->nodes, i);
        const char *name = tree_text(object, "metadata", "name"), *pinned = tree_text(pod, "spec", "nodeName");
        uint32_t node = cluster_find(cluster, key_of(name));
        admitted[node] = cluster->nodes[node].inventory->ready && (!*pinned || strcmp(pinned, name) == 0) &&
                         node_admits(object, pod);
    }
    return admitted;
}
