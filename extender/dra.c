#include "extender/dra.h"

#include <microhttpd.h>

#include "api/kube/objects.h"
#include "api/kube/watch.h"
#include "api/node/dra.h"
#include "base/json/tree.h"
#include "base/log.h"
#include "extender/leader/leader.h"

#define DRA_GROUP "/apis/resource.k8s.io"

enum {
    OBJECTS_PER_PAGE = 200,
    AFTER_FAULT_MS = 500,
    WHILE_ABSENT_MS = 5000,
};

int dra_api_find(struct kube_client *kube, struct buffer *path, struct error *err)
{
    json_auto_t *group = NULL;
    int status = kube_call(kube, &(struct kube_call){"GET", DRA_GROUP, NULL, CALL_MS}, &group, err);
    const char *version = tree_text(group, "preferredVersion", "version");
    /* NVIDIA's driver needs a beta version or later. */
    if (*version && !strstr(version, "alpha"))
        buffer_add_url_part(path, DRA_GROUP "/", version);
    return group || status == MHD_HTTP_NOT_FOUND ? 0 : error_wrap(err, DRA_GROUP);
}

void dra_object_seen(struct ledger *ledger, enum dra_kind kind, const json_t *object, bool deleted)
{
    struct dra_facts facts = {0};
    const char *node = deleted ? "" : (kind == DRA_SLICE ? dra_slice_decode : dra_claim_decode)(object, &facts);
    uint64_t key = pod_name_key(tree_text(object, "metadata", "namespace"), tree_text(object, "metadata", "name"));
    dra_seen(ledger, kind, key, node, facts);
}

struct follower {
    struct service *service;
    enum dra_kind kind;
    bool has_listed;
};

static void on_listing(void *context)
{
    const struct follower *follower = context;
    LOCKED(follower->service, dra_listing(follower->service->ledger, follower->kind));
}

static void on_listed(void *context)
{
    struct follower *follower = context;
    LOCKED(follower->service, dra_listed(follower->service->ledger, follower->kind));
    if (follower->has_listed)
        return;
    follower->has_listed = true;
    follower->service->dra_unlisted--;
    leader_wake(follower->service);
}

static void pass_on(const struct follower *follower, struct span text, bool deleted)
{
    struct error err;
    json_auto_t *object = object_parse(text, &err);
    if (object)
        LOCKED(follower->service, dra_object_seen(follower->service->ledger, follower->kind, object, deleted));
    else
        log_error("object cannot be read", "error", err.text);
}

static void on_changed(void *follower, struct span text)
{
    pass_on(follower, text, false);
}

static void on_deleted(void *follower, struct span text)
{
    pass_on(follower, text, true);
}

/* An upgrade of the cluster can bring the API, or change its version. */
static void *follow(struct follower follower, const char *collection, const char *field_selector)
{
    struct kube_client *kube = follower.service->kube;
    for (int pause_ms = 0; kube_client_sleep(kube, pause_ms);) {
        AUTO_BUFFER path = {0};
        struct error err;
        pause_ms = AFTER_FAULT_MS;
        if (dra_api_find(kube, &path, &err) < 0) {
            if (!follower.service->stopping)
                log_warn("cannot tell whether the cluster has DRA", "error", err.text);
        } else if (path.length) {
            buffer_add_text(&path, collection);
            kube_watch(kube, &(struct kube_watcher){path.data, field_selector, OBJECTS_PER_PAGE, &follower, on_listing,
                                                    on_listed, on_changed, on_deleted, .ends_if_absent = true});
        } else {
            on_listing(&follower);
            on_listed(&follower);
            pause_ms = WHILE_ABSENT_MS;
        }
    }
    return NULL;
}

void *sync_slices(void *service)
{
    return follow((struct follower){service, DRA_SLICE, false}, "/resourceslices", "spec.driver=" DRA_DRIVER);
}

void *sync_claims(void *service)
{
    return follow((struct follower){service, DRA_CLAIM, false}, "/resourceclaims", NULL);
}
