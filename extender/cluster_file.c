#include "extender/cluster_file.h"

#include "api/kube/objects.h"
#include "api/node/node.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/dra.h"
#include "ledger/views.h"

static int load_node(struct ledger *ledger, const json_t *object, struct error *err)
{
    const char *name = tree_text(object, "metadata", "name");
    if (!*name)
        return error_set(err, "metadata.name must be text");
    uint32_t known = cluster_find(ledger_cluster(ledger), key_of(name));
    if (known != NO_NODE && ledger_cluster(ledger)->nodes[known].inventory)
        return error_set(err, "node \"%s\" is listed twice", name);
    struct inventory *inventory = node_decode(object);
    for (size_t i = 0; i < inventory->warning_count; i++)
        log_warn("node needs attention", "node", name, "warning", inventory->warnings[i]);
    ledger_node_seen(ledger, name, inventory);
    return 0;
}

static int load_pod(struct ledger *ledger, const json_t *object, struct error *err)
{
    AUTO_POD pod = {0};
    if (pod_decode(object, POD_FROM_FILE, &pod, err) < 0)
        return -1;
    AUTO_POD_VIEW earlier = ledger_view_pod(ledger, pod.uid);
    if (earlier.uid)
        return error_set(err, "pod \"%s\" has the same UID as an earlier one: %s", pod.name, pod.uid);
    if (*pod.problem.text && !pod.finished)
        log_warn("pod cannot be read", "namespace", pod.namespace, "pod", pod.name, "error", pod.problem.text);
    ledger_pod_seen(ledger, &pod);
    return 0;
}

struct loader {
    struct ledger *ledger;
    json_t *nodes, *pods; /* NULL unless the objects are wanted */
};

static int load_object(void *context, const char *kind, const json_t *object, struct error *err)
{
    const struct loader *loader = context;
    bool is_node = strcasecmp(kind, "Node") == 0, is_slice = strcasecmp(kind, "ResourceSlice") == 0;
    if (is_slice || strcasecmp(kind, "ResourceClaim") == 0)
        dra_object_seen(loader->ledger, is_slice ? DRA_SLICE : DRA_CLAIM, object, false);
    if (!is_node && strcasecmp(kind, "Pod") != 0)
        return 0;
    if (loader->nodes)
        json_array_append(is_node ? loader->nodes : loader->pods, (json_t *)object);
    return is_node ? load_node(loader->ledger, object, err) : load_pod(loader->ledger, object, err);
}

int cluster_file_load(struct ledger *ledger, const char *path, struct error *err)
{
    return cluster_file_load_keeping(ledger, path, NULL, NULL, err);
}

int cluster_file_load_keeping(struct ledger *ledger, const char *path, json_t *nodes, json_t *pods, struct error *err)
{
    if (objects_read(path, load_object, &(struct loader){ledger, nodes, pods}, err) < 0)
        return -1;
    for (size_t i = 0; i < ledger_cluster(ledger)->node_count; i++)
        if (ledger_cluster(ledger)->nodes[i].inventory)
            return 0;
    return error_set(err, "%s: there is no Node in it; save one with: kubectl get nodes,pods -A -o json", path);
}
