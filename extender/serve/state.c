/* /state. The lock is taken for one node at a time, so that a poller never stalls the scheduler. */
#include <stdlib.h>

#include "api/base/clock.h"
#include "api/json/tree.h"
#include "api/state.h"
#include "extender/serve/service.h"

static const char *const state_names[] = {[POD_RESERVED] = "reserved",
                                          [POD_HELD] = "held",
                                          [POD_BINDING] = "binding",
                                          [POD_UNCERTAIN] = "binding",
                                          [POD_BOUND] = "bound"};

static int by_text(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static char **list_nodes(struct service *service, size_t *count, struct state_totals *totals)
{
    LOCK(service);
    struct ledger *ledger = service->ledger;
    ledger_expire(ledger, clock_ms());
    char **names = new_array(ledger->cluster.node_count, sizeof *names);
    for (size_t i = 0; i < ledger->cluster.node_count; i++)
        if (ledger->cluster.nodes[i].name)
            names[(*count)++] = must(strdup(ledger->cluster.nodes[i].name));
    for (size_t i = 0; i < ledger->pods.capacity; i++) {
        const struct entry *entry = ledger->pods.slots[i].pointer;
        totals->pending_pods +=
            entry && entry->state == POD_WAITING && (!entry->demand || request_wants_gpu(&entry->demand->request));
    }
    return names;
}

static json_t *show_node(struct service *service, const char *name, bool may_see_pods, struct state_totals *totals)
{
    LOCK(service);
    const struct ledger *ledger = service->ledger;
    uint32_t node = cluster_find(&ledger->cluster, key_of(name));
    if (node == NO_NODE)
        return NULL;
    struct state_pod *pods = NULL;
    size_t count = 0;
    for (const struct entry *entry = ledger->sites[node].pods; entry; entry = entry->on_node.next) {
        if (!entry->booking.claim_count && !entry->booking.unreadable)
            continue;
        /* A holder is no workload: its card is shown as borrowed. */
        if (entry->booking.holder_key && ledger->cluster.nodes[node].lends)
            continue;
        struct state_pod pod = {.state = state_names[entry->state],
                                .booking = &entry->booking,
                                .uid_key = entry->key,
                                .name_key = entry->state > POD_HELD ? pod_name_key(entry->namespace, entry->name) : 0};
        if (may_see_pods) {
            pod.namespace = entry->namespace;
            pod.name = entry->name;
            pod.uid = entry->uid;
            pod.problem = entry->problem;
        }
        *APPEND(pods, count) = pod;
        ++*(entry->state <= POD_HELD ? &totals->held_pods : &totals->pods);
    }
    json_t *shown = state_node(&ledger->cluster.nodes[node], pods, count, totals);
    free(pods);
    return shown;
}

int serve_state(struct service *service, const struct http_request *request, struct http_reply *reply,
                struct error *err)
{
    (void)err;
    struct state_totals totals = {0};
    size_t count = 0;
    char **names = list_nodes(service, &count, &totals);
    qsort(names, count, sizeof *names, by_text);
    struct buffer *out = &reply->body;
    buffer_add_text(out, "{\"nodes\":[");
    for (size_t i = 0; i < count; i++) {
        json_auto_t *node = show_node(service, names[i], request->may_see_pods, &totals);
        free(names[i]);
        if (node && totals.nodes > 1)
            buffer_add_text(out, ",");
        if (node)
            tree_write(node, out);
    }
    free(names);
    json_auto_t *summary = state_summary(&totals);
    buffer_add_text(out, "],\"summary\":");
    tree_write(summary, out);
    buffer_add_text(out, "}");
    return 0;
}
