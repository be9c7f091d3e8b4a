/* api/kube/watch.h: keeps a caller informed of every object in one collection. */
#pragma once
#include "api/kube/client.h"
#include "base/json/scan.h"

/* Objects are well-formed JSON text, borrowed for the call. All callbacks run on the thread of kube_watch. */
struct kube_watcher {
    const char *path;           /* such as "/api/v1/pods" */
    const char *field_selector; /* not escaped; or NULL */
    int page_size;
    void *context;
    /* A consistent list begins. If it breaks off, `listing` comes again with no `listed` between. */
    void (*listing)(void *context);
    /* The list is whole: whatever `changed` did not show since `listing` is gone. */
    void (*listed)(void *context);
    void (*changed)(void *context, struct span object);
    void (*deleted)(void *context, struct span object);
    /* If set, a non-blocking eventfd. A write to it ends whatever is under way, and a new list begins after it. */
    const int *relist_fd;
    bool ends_if_absent; /* the watch ends once the API server says that it has no such path */
};

/* Lists, watches, and recovers from every fault, logging each, until the client is stopped. */
void kube_watch(struct kube_client *client, const struct kube_watcher *watcher);
/* One consistent list, for which only `listing` and `changed` are needed. A fault is logged, and gives -1 after any
 * wait that the server asked for. */
int kube_list(struct kube_client *client, const struct kube_watcher *watcher);
