/* Tells each pod that uses more GPU memory than it booked, once. */
#include "scoring/model/overuse.h"

#include "base/clock.h"
#include "base/log.h"
#include "extender/controllers/controllers.h"
#include "extender/pod_calls.h"

enum {
    PERIOD_MS = 2000
};

static bool take_untold(struct ledger *ledger, uint32_t index, struct pod_ref *ref, struct error *message)
{
    const struct node *node = &ledger->cluster.nodes[index];
    if (!node->inventory || !node->inventory->use_count)
        return false;
    for (struct entry *entry = ledger->sites[index].pods; entry; entry = entry->on_node.next) {
        const struct booking_item *item = overuse_find(node, entry->key, &entry->booking);
        if (!item || entry->told_of_overuse)
            continue;
        int unit = node_unit(node, item->key);
        entry->told_of_overuse = true;
        *ref = pod_ref_of(entry);
        error_format(message, "Uses %d MiB of %s but booked %d MiB, so other pods on that card may run out of memory",
                     overuse_used_mib(node->inventory, entry->key, unit), node->inventory->units[unit].uuid,
                     item->amount.memory_mib);
        return true;
    }
    return false;
}

/* Looks at one node a step. */
enum step overuse_step(struct service *service)
{
    struct overuse_round *round = &service->overuse_round;
    struct pod_ref ref;
    struct error message;
    {
        LOCK(service);
        if (round->node >= service->ledger->cluster.node_count)
            *round = (struct overuse_round){.due_ms = clock_ms() + PERIOD_MS};
        if (clock_ms() < round->due_ms)
            return STEP_IDLE;
        if (!take_untold(service->ledger, round->node, &ref, &message)) {
            round->node++;
            return STEP_DONE;
        }
    }
    log_warn("pod uses more than it booked", "namespace", ref.namespace, "pod", ref.name);
    pod_event(service, &ref, "Warning", "GPUMemoryOveruse", message.text);
    return STEP_DONE;
}
