#include "agent/own_node.h"

#include "api/kube/watch.h"
#include "base/json/tree.h"
#include "base/log.h"

enum {
    PATCH_TIMEOUT_MS = 5000
};

/* Takes the node over. Given `only_after`, it does so only if nothing has come since that one. */
static void replace_node(struct own_node *own, json_t *node, const json_t *only_after)
{
    LOCK_MUTEX(&own->lock);
    bool outdated = only_after && own->node != only_after;
    json_decref(outdated ? node : own->node);
    own->node = outdated ? own->node : node;
}

static void on_listing(void *context)
{
    ((struct own_node *)context)->listed = false;
}

static void on_deleted(void *context, struct span object)
{
    (void)object;
    log_warn("waiting for the Node to exist", "node", ((struct own_node *)context)->name);
    replace_node(context, NULL, NULL);
}

static void on_listed(void *context)
{
    if (!((struct own_node *)context)->listed)
        on_deleted(context, (struct span){0});
}

static void on_changed(void *context, struct span object)
{
    ((struct own_node *)context)->listed = true;
    replace_node(context, span_parse(object, &(struct error){0}), NULL);
}

static void *follow(void *context)
{
    struct own_node *own = context;
    AUTO_BUFFER selector = {0};
    buffer_printf(&selector, "metadata.name=%s", own->name);
    kube_watch(own->client, &(struct kube_watcher){.path = "/api/v1/nodes",
                                                   .field_selector = selector.data,
                                                   .page_size = 1,
                                                   .context = own,
                                                   .listing = on_listing,
                                                   .listed = on_listed,
                                                   .changed = on_changed,
                                                   .deleted = on_deleted});
    return NULL;
}

void own_node_watch(struct own_node *own, struct kube_client *client, const char *name)
{
    *own = (struct own_node){.client = client, .name = name, .lock = PTHREAD_MUTEX_INITIALIZER};
    own->thread = thread_start(follow, own);
}

void own_node_stop(struct own_node *own)
{
    kube_client_stop(own->client);
    pthread_join(own->thread, NULL);
    json_decref(own->node);
}

json_t *own_node_get(struct own_node *own)
{
    LOCK_MUTEX(&own->lock);
    return json_incref(own->node);
}

int own_node_annotate(struct own_node *own, const json_t *node, json_t *annotations, struct error *err)
{
    json_auto_t *changes = json_object();
    json_t *reply;
    tree_each_member (key, value, annotations)
        if (!json_equal(value, tree_get(node, "metadata", "annotations", key)))
            json_object_set(changes, key, value);
    if (!json_object_size(changes))
        return 0;

    AUTO_BUFFER path = {0};
    buffer_add_url_part(&path, "/api/v1/nodes/", own->name);
    json_auto_t *patch = json_pack("{s:{s:O}}", "metadata", "annotations", changes);
    kube_call(own->client, &(struct kube_call){"PATCH", path.data, patch, PATCH_TIMEOUT_MS}, &reply, err);
    if (!reply)
        return -1;
    tree_each_member (key, value, changes)
        log_info("annotation written", "key", key);
    /* The watch may be slow to show this write, which would then be repeated. */
    replace_node(own, reply, node);
    return 0;
}
