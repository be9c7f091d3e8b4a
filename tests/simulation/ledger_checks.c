/* What must hold inside a ledger: it agrees with a recount of itself, and with the model cluster. */
#include "extender/leader/leader.h"
#include "ledger/features.h"
#include "ledger/holds.h"
#include "tests/simulation/api_server.h"
#include "tests/simulation/checks.h"
#include "tests/simulation/replica.h"

struct entries {
    size_t count;
    const struct entry *at[128];
};

static struct booking_item booked_of(const struct entry *entry, uint64_t key)
{
    for (size_t i = 0; i < entry->booking.item_count; i++)
        if (entry->booking.items[i].key == key)
            return entry->booking.items[i];
    return (struct booking_item){0};
}

static struct booking_item booked_of_all(const struct entries *entries, uint64_t key)
{
    struct booking_item total = {0};
    for (size_t i = 0; i < entries->count; i++) {
        struct booking_item item = booked_of(entries->at[i], key);
        total.amount.memory_mib += item.amount.memory_mib;
        total.amount.compute += item.amount.compute;
        total.seats += item.seats;
    }
    return total;
}

static void recount_node(const struct node *node, const struct entries *residents)
{
    for (const struct device *device = node->devices; device < node->devices + node->device_count; device++) {
        struct amount amount = booked_of_all(residents, node->unit_keys[device->unit]).amount;
        bool full = device->state >= DEVICE_WITHHELD || (device->slice && amount.memory_mib);
        EXPECT(device->free_mib == (full ? 0 : MAX(device->memory_mib - amount.memory_mib, 0)) &&
                   device->free_compute == (full ? 0 : MAX(device->compute - amount.compute, 0)),
               "%s miscounts a device: it shows %d MiB free, and its pods take %d", node->name, device->free_mib,
               amount.memory_mib);
    }
    for (const struct pool *pool = node->pools; pool < node->pools + node->pool_count; pool++)
        EXPECT((node->lends ? node->lender_seats : pool->used) == booked_of_all(residents, pool->resource_key).seats,
               "%s miscounts its seats", node->name);
    int64_t cpu_milli = 0;
    for (size_t i = 0; i < residents->count; i++)
        cpu_milli += residents->at[i]->booking.cpu_milli;
    EXPECT(!node->inventory || node->free_cpu_milli == MAX(node->inventory->cpu_milli - cpu_milli, 0),
           "%s miscounts its CPU", node->name);
}

static void recount(const struct ledger *ledger)
{
    struct entries residents[MAX_NODES];
    for (size_t i = 0; i < MAX_NODES; i++)
        residents[i].count = 0;
    size_t planned = 0, unlisted = 0;
    for (size_t i = 0; i < ledger->pods.capacity; i++) {
        const struct entry *entry = ledger->pods.slots[i].pointer;
        if (!entry)
            continue;
        EXPECT((entry->state == POD_WAITING) == (entry->node == NO_NODE), "%s has the wrong node for its state",
               entry->uid);
        EXPECT((entry->state == POD_HELD) == (hold_reason(entry) != HOLD_NONE), "%s has the wrong hold for its state",
               entry->uid);
        EXPECT(!entry->seen_bound || entry->node != NO_NODE, "%s was seen bound, and has been freed", entry->uid);
        planned += hold_reason(entry) == HOLD_FOR_PLAN;
        unlisted += !entry->listed;
        if (entry->node != NO_NODE)
            residents[entry->node].at[residents[entry->node].count++] = entry;
    }
    EXPECT(planned == holds_planned(ledger)->count && unlisted == ((struct list *)ledger->parts[UNLISTED])->count,
           "a counter has drifted");
    for (size_t i = 0; i < ledger->cluster.node_count; i++)
        recount_node(&ledger->cluster.nodes[i], &residents[i]);
}

static bool is_booked(const struct ledger *ledger, const struct model_pod *pod, const char *node)
{
    const struct entry *entry = entry_find(ledger, pod->uid);
    return entry && state_is_committed(entry->state) && strcmp(ledger->cluster.nodes[entry->node].name, node) == 0;
}

/* The leader must never count on room that one of our Bindings, from any term, has taken or can still take. */
void check_ledger(struct replica *replica)
{
    const struct ledger *ledger = replica->service.ledger;
    recount(ledger);
    if (!leader_term(&replica->service))
        return;
    const struct replica *other = sim.replicas[!replica->host];
    EXPECT(!other || !leader_term(&other->service), "two replicas lead");
    struct evidence_age evidence = replica_evidence(replica);
    EXPECT(MIN(evidence.pods, evidence.nodes) >= sim.lease_taken_at, "the leader's %s are from before its term",
           evidence.pods < evidence.nodes ? "pods" : "nodes");
    FOR_EACH_POD (pod)
        if (is_live(pod) && pod->node && (pod->recorded || pod->is_holder))
            EXPECT(is_booked(ledger, pod, pod->node->shape->name), "%s is bound to %s, and is not booked there",
                   pod->uid, pod->node->shape->name);
    for (const struct request_under_way *request = sim.requests; request; request = request->next) {
        const struct model_pod *pod = api_would_bind(request);
        const char *node = tree_text(request->body, "target", "name");
        EXPECT(!pod || !wants_gpu(pod) || is_booked(ledger, pod, node),
               "%s may yet be bound to %s, and is not booked there", pod->uid, node);
    }
}

static int check_bound_pod(const struct ledger *ledger, const struct model_pod *pod, struct error *err)
{
    const struct entry *entry = entry_find(ledger, pod->uid);
    if (!is_booked(ledger, pod, pod->node->shape->name) || entry->state != POD_BOUND)
        return error_set(err, "%s was never settled", pod->uid);
    if (booked_of(entry, key_of(NVIDIA_PREFIX "gpu")).seats != pod->shape->seats)
        return error_set(err, "%s has the wrong seats", pod->uid);
    FOR_EACH_DEVICE (i, pod->node) {
        const struct device_shape *device = &pod->node->shape->devices[i];
        struct amount booked = booked_of(entry, key_of(device->uuid)).amount;
        struct model_amount asked = amount_on(pod->shape, pod->devices, i);
        bool gets_all = asked.memory_mib && (device->profile || asked.compute == FULL_COMPUTE);
        if (gets_all ? booked.memory_mib < asked.memory_mib
                     : booked.memory_mib != asked.memory_mib || booked.compute != asked.compute)
            return error_set(err, "%s has %d MiB of %s booked, and asked for %d", pod->uid, booked.memory_mib,
                             device->uuid, asked.memory_mib);
    }
    return 0;
}

int check_ledger_at_rest(struct error *err)
{
    const struct replica *replica = sim.replicas[sim.scheduling_host];
    if (!replica || !leader_term(&replica->service))
        return error_set(err, "nobody leads");
    const struct ledger *ledger = replica->service.ledger;
    FOR_EACH_POD (pod) {
        const struct entry *entry = entry_find(ledger, pod->uid);
        if (!is_live(pod) && entry)
            return error_set(err, "%s is gone, and has leaked", pod->uid);
        if (is_live(pod) && pod->node && check_bound_pod(ledger, pod, err) < 0)
            return -1;
        if (is_live(pod) && !pod->node && !(entry && entry->state == POD_WAITING))
            return error_set(err, "%s is unbound, and not waiting", pod->uid);
    }
    for (size_t i = 0; i < ledger->cluster.node_count; i++)
        if (ledger->cluster.nodes[i].name && !ledger->cluster.nodes[i].inventory && !ledger->nodes[i].pods)
            return error_set(err, "%s is kept for nothing", ledger->cluster.nodes[i].name);
    FOR_EACH_NODE (node) {
        uint32_t index = cluster_find(&ledger->cluster, key_of(node->shape->name));
        if ((index != NO_NODE && ledger->cluster.nodes[index].inventory) != (node->tree != NULL))
            return error_set(err, "the ledger and the cluster disagree on whether %s exists", node->shape->name);
    }
    return 0;
}
