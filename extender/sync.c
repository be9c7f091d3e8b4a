/* Feeds the ledger from the API server. Objects are decoded outside the lock. */
#include "api/kube/budget.h"
#include "api/kube/objects.h"
#include "api/kube/watch.h"
#include "api/node/node.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/leader/term.h"
#include "extender/pod_calls.h"
#include "ledger/budgets.h"

/* A page comes to at most a few megabytes. */
enum {
    NODES_PER_PAGE = 100,
    PODS_PER_PAGE = 500,
    BUDGETS_PER_PAGE = 500,
};

static json_t *parse(struct span object)
{
    struct error err;
    json_t *tree = object_parse(object, &err);
    if (!tree)
        log_error("object cannot be read", "error", err.text);
    return tree;
}

static void nodes_listing(void *context)
{
    struct service *service = context;
    LOCK(service);
    ledger_nodes_listing(service->ledger);
    term_listing(service, TERM_NODES);
}

static void nodes_listed(void *context)
{
    struct service *service = context;
    LOCK(service);
    ledger_nodes_listed(service->ledger);
    service->nodes_synced = true;
    log_info("nodes listed");
    term_listed(service, TERM_NODES);
}

static void node_changed(void *context, struct span object)
{
    struct service *service = context;
    json_auto_t *tree = parse(object);
    if (!tree)
        return;
    struct inventory *inventory = node_decode(tree);
    LOCK(service);
    ledger_node_seen(service->ledger, tree_text(tree, "metadata", "name"), inventory);
}

static void node_deleted(void *context, struct span object)
{
    struct service *service = context;
    json_auto_t *tree = parse(object);
    LOCK(service);
    ledger_node_gone(service->ledger, tree_text(tree, "metadata", "name"));
}

void *sync_nodes(void *context)
{
    struct service *service = context;
    struct kube_watcher watcher = {.path = "/api/v1/nodes",
                                   .page_size = NODES_PER_PAGE,
                                   .context = service,
                                   .listing = nodes_listing,
                                   .listed = nodes_listed,
                                   .changed = node_changed,
                                   .deleted = node_deleted,
                                   .relist_fd = term_await_first_list(service, TERM_NODES)};
    kube_watch(service->kube, &watcher);
    return NULL;
}

static void pods_listing(void *context)
{
    struct service *service = context;
    LOCK(service);
    ledger_pods_listing(service->ledger);
    term_listing(service, TERM_PODS);
}

static void pods_listed(void *context)
{
    struct service *service = context;
    LOCK(service);
    ledger_pods_listed(service->ledger);
    service->pods_synced = true;
    log_info("pods listed");
    term_listed(service, TERM_PODS);
}

static void pod_changed(void *context, struct span object)
{
    struct service *service = context;
    json_auto_t *tree = parse(object);
    AUTO_POD pod = {0};
    struct error err;
    if (pod_decode(tree, POD_FROM_CLUSTER, &pod, &err) < 0) {
        log_error("pod cannot be read", "error", err.text);
        return;
    }
    LOCK(service);
    ledger_pod_seen(service->ledger, &pod);
}

static void pod_deleted(void *context, struct span object)
{
    struct service *service = context;
    json_auto_t *tree = parse(object);
    LOCK(service);
    ledger_pod_gone(service->ledger, tree_text(tree, "metadata", "uid"));
}

void *sync_pods(void *context)
{
    struct service *service = context;
    struct kube_watcher watcher = {.path = "/api/v1/pods",
                                   .field_selector = UNFINISHED_PODS,
                                   .page_size = PODS_PER_PAGE,
                                   .context = service,
                                   .listing = pods_listing,
                                   .listed = pods_listed,
                                   .changed = pod_changed,
                                   .deleted = pod_deleted,
                                   .relist_fd = term_await_first_list(service, TERM_PODS)};
    kube_watch(service->kube, &watcher);
    return NULL;
}

static void budget_list_begun(void *context)
{
    struct service *service = context;
    LOCK(service);
    budgets_listing(service->ledger);
}

static void budget_list_ended(void *context)
{
    struct service *service = context;
    LOCK(service);
    budgets_listed(service->ledger);
}

static void budget_changed(void *context, struct span object)
{
    struct service *service = context;
    json_auto_t *tree = parse(object);
    if (!tree)
        return;
    struct budget budget = budget_decode(tree);
    LOCK(service);
    budgets_seen(service->ledger, budget);
}

static void budget_deleted(void *context, struct span object)
{
    struct service *service = context;
    json_auto_t *tree = parse(object);
    LOCK(service);
    budgets_gone(service->ledger, key_of(tree_text(tree, "metadata", "uid")));
}

void *sync_budgets(void *context)
{
    struct service *service = context;
    struct kube_watcher watcher = {.path = "/apis/policy/v1/poddisruptionbudgets",
                                   .page_size = BUDGETS_PER_PAGE,
                                   .context = service,
                                   .listing = budget_list_begun,
                                   .listed = budget_list_ended,
                                   .changed = budget_changed,
                                   .deleted = budget_deleted};
    kube_watch(service->kube, &watcher);
    return NULL;
}
