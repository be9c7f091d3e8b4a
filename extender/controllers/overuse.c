/* Tells each pod that uses more GPU memory than it booked, once. The lock is taken for one node at a time. */
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "extender/controllers/eviction.h"
#include "extender/leader/leader.h"
#include "scoring/model/overuse.h"

enum {
    TICK_MS = 50,
    PERIOD_MS = 2000,
};

struct notice {
    struct pod_ref ref;
    struct error message;
};

enum finding {
    FOUND_POD,
    FOUND_NOTHING,
    FOUND_NO_NODE,
};

/* `told` has the UIDs of the pods that have had their Event. */
static enum finding find_untold(struct service *service, size_t index, json_t *told, struct notice *notice)
{
    LOCK(service);
    if (index >= service->ledger->cluster.node_count)
        return FOUND_NO_NODE;
    const struct node *node = &service->ledger->cluster.nodes[index];
    if (!node->inventory || !node->inventory->use_count)
        return FOUND_NOTHING;
    for (const struct entry *entry = service->ledger->sites[index].pods; entry; entry = entry->on_node.next) {
        const struct claim *claim = overuse_find(node, entry->key, &entry->booking);
        if (!claim || json_object_get(told, entry->uid))
            continue;
        int unit = node_unit(node, claim->key);
        notice->ref = pod_ref_of(entry);
        error_format(&notice->message,
                     "Uses %d MiB of %s but booked %d MiB, so other pods on that card may run out of memory",
                     overuse_used_mib(node->inventory, entry->key, unit), node->inventory->units[unit].uuid,
                     claim->load.memory_mib);
        return json_object_set_new(told, entry->uid, json_true()) == 0 ? FOUND_POD : FOUND_NOTHING;
    }
    return FOUND_NOTHING;
}

static void forget_gone(struct service *service, json_t *told)
{
    const char *uid;
    json_t *value;
    void *next;
    LOCK(service);
    json_object_foreach_safe (told, next, uid, value)
        if (!ledger_find(service->ledger, uid))
            json_object_del(told, uid);
}

static void tell_all(struct service *service, json_t *told)
{
    struct notice notice;
    for (size_t index = 0; !service->stopping && leader_term(service);) {
        enum finding finding = find_untold(service, index, told, &notice);
        if (finding == FOUND_NO_NODE)
            return;
        if (finding == FOUND_NOTHING) {
            index++;
            continue;
        }
        log_warn("pod uses more than it booked", "namespace", notice.ref.namespace, "pod", notice.ref.name);
        pod_event(service, &notice.ref, "Warning", "GPUMemoryOveruse", notice.message.text);
    }
}

void *tell_of_overuse(void *context)
{
    struct service *service = context;
    json_auto_t *told = json_object();
    for (int64_t due_ms = 0; !service->stopping; usleep(TICK_MS * 1000)) {
        if (clock_ms() < due_ms)
            continue;
        forget_gone(service, told);
        tell_all(service, told);
        due_ms = clock_ms() + PERIOD_MS;
    }
    return NULL;
}
