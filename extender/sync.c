/* Feeds the ledger from the API server. Objects are decoded outside the lock. */
#include "api/kube/budget.h"
#include "api/kube/objects.h"
#include "api/kube/watch.h"
#include "api/node/node.h"
#include "api/pod/keys.h"
#include "api/pod/resources.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/delivery/delivery.h"
#include "extender/leader/term.h"
#include "extender/pod_calls.h"
#include "extender/webhook/webhook.h"
#include "ledger/budgets.h"

/* A page comes to at most a few megabytes. */
enum {
    NODES_PER_PAGE = 100,
    PODS_PER_PAGE = 500,
    BUDGETS_PER_PAGE = 500,
};

/* Takes the lock itself, once it has decoded what it needs. */
typedef void object_handler(struct service *service, const json_t *tree);

/* What differs between the watches of nodes, pods and budgets. */
struct collection {
    struct service *service;
    const char *path, *field_selector;
    int page_size;
    void (*listing)(struct ledger *ledger), (*listed)(struct ledger *ledger);
    object_handler *changed, *deleted;
    /* The rest is only for a list that readiness and each new term wait for. */
    atomic_bool *synced;
    enum term_list term_list;
    const char *listed_message;
};

static void on_listing(void *context)
{
    const struct collection *collection = context;
    if (collection->synced && collection->term_list == TERM_PODS)
        delivery_pods_listing(collection->service->delivery);
    LOCK(collection->service);
    collection->listing(collection->service->ledger);
    if (collection->synced)
        term_listing(collection->service, collection->term_list);
}

static void on_listed(void *context)
{
    const struct collection *collection = context;
    LOCK(collection->service);
    collection->listed(collection->service->ledger);
    if (!collection->synced)
        return;
    *collection->synced = true;
    log_info(collection->listed_message);
    term_listed(collection->service, collection->term_list);
}

static void pass_on(struct service *service, struct span object, object_handler *handle)
{
    struct error err;
    json_auto_t *tree = object_parse(object, &err);
    if (tree)
        handle(service, tree);
    else
        log_error("object cannot be read", "error", err.text);
}

static void on_changed(void *context, struct span object)
{
    const struct collection *collection = context;
    pass_on(collection->service, object, collection->changed);
}

static void on_deleted(void *context, struct span object)
{
    const struct collection *collection = context;
    pass_on(collection->service, object, collection->deleted);
}

static void *follow(struct collection *collection)
{
    struct kube_client *kube = collection->service->kube;
    struct kube_watcher watcher = {.path = collection->path,
                                   .field_selector = collection->field_selector,
                                   .page_size = collection->page_size,
                                   .context = collection,
                                   .listing = on_listing,
                                   .listed = on_listed,
                                   .changed = on_changed,
                                   .deleted = on_deleted};
    if (collection->synced)
        watcher.relist_fd = term_await_first_list(collection->service, collection->term_list);
    kube_watch(kube, &watcher);
    return NULL;
}

static void node_changed(struct service *service, const json_t *tree)
{
    struct inventory *inventory = node_decode(tree);
    delivery_node_seen(service->delivery, tree);
    LOCK(service);
    ledger_node_seen(service->ledger, tree_text(tree, "metadata", "name"), inventory);
}

static void node_deleted(struct service *service, const json_t *tree)
{
    delivery_node_gone(service->delivery, tree);
    LOCK(service);
    ledger_node_gone(service->ledger, tree_text(tree, "metadata", "name"));
}

void *sync_nodes(void *context)
{
    struct service *service = context;
    return follow(&(struct collection){service, "/api/v1/nodes", NULL, NODES_PER_PAGE, ledger_nodes_listing,
                                       ledger_nodes_listed, node_changed, node_deleted, &service->nodes_synced,
                                       TERM_NODES, "nodes listed"});
}

static void pod_changed(struct service *service, const json_t *tree)
{
    AUTO_POD pod = {0};
    struct error err;
    if (pod_decode(tree, POD_FROM_CLUSTER, &pod, &err) < 0) {
        log_error("pod cannot be read", "error", err.text);
        return;
    }
    /* One that is mistaken, or was wired by hand, shows it by its scheduler. */
    pod.unwired |= service->webhook && !*pod.node_name &&
                   !tree_is(tree_get(tree, "spec"), "schedulerName", service->webhook->admission.scheduler_name) &&
                   pod_find_resource(tree, is_own_resource);
    delivery_pod_seen(service->delivery, tree);
    LOCK(service);
    ledger_pod_seen(service->ledger, &pod);
}

static void pod_deleted(struct service *service, const json_t *tree)
{
    delivery_pod_gone(service->delivery, tree);
    LOCK(service);
    ledger_pod_gone(service->ledger, tree_text(tree, "metadata", "uid"));
}

void *sync_pods(void *context)
{
    struct service *service = context;
    return follow(&(struct collection){service, "/api/v1/pods", UNFINISHED_PODS, PODS_PER_PAGE, ledger_pods_listing,
                                       ledger_pods_listed, pod_changed, pod_deleted, &service->pods_synced, TERM_PODS,
                                       "pods listed"});
}

static void budget_changed(struct service *service, const json_t *tree)
{
    struct budget budget = budget_decode(tree);
    LOCK(service);
    budgets_seen(service->ledger, budget);
}

static void budget_deleted(struct service *service, const json_t *tree)
{
    LOCK(service);
    budgets_gone(service->ledger, key_of(tree_text(tree, "metadata", "uid")));
}

void *sync_budgets(void *service)
{
    return follow(&(struct collection){service, "/apis/policy/v1/poddisruptionbudgets", NULL, BUDGETS_PER_PAGE,
                                       budgets_listing, budgets_listed, budget_changed, budget_deleted,
                                       .synced = NULL});
}
