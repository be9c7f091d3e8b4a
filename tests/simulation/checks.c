/* What must hold. Amounts in the model cluster come from the shapes, and never from gpupack's arithmetic. */
#include <stdio.h>

#include "tests/simulation/simulation.h"

static bool has_record(const json_t *pod)
{
    return tree_get(pod, "metadata", "annotations", ANNOTATION_ALLOCATION);
}

/* Its init container runs alone, and then the rest together. */
static struct load load_on(const json_t *pod, const char *uuid)
{
    struct load init = {0}, apps = {0};
    for (const struct container_shape *each = shape_of(pod)->containers; each->cards; each++) {
        char key[64];
        snprintf(key, sizeof key, ANNOTATION_DEVICES "%s", each->name);
        if (!strstr(tree_text(pod, "metadata", "annotations", key), uuid))
            continue;
        struct load *load = each->init ? &init : &apps;
        load->memory_mib += each->memory_mib;
        load->compute += each->compute;
    }
    return (struct load){MAX(init.memory_mib, apps.memory_mib), MAX(init.compute, apps.compute)};
}

static void check_device_not_overbooked(struct simulation *sim, const struct device_shape *device)
{
    struct load total = {0};
    int users = 0;
    bool for_one = device->profile;
    const char *name;
    json_t *pod;
    json_object_foreach (sim->pods.items, name, pod) {
        struct load load = load_on(pod, device->uuid);
        total.memory_mib += load.memory_mib;
        total.compute += load.compute;
        users += load.memory_mib > 0;
        for_one |= load.compute == FULL_COMPUTE;
    }
    EXPECT(sim, total.memory_mib <= device->memory_mib && total.compute <= device->compute && (users < 2 || !for_one),
           "%s is overbooked: %d pods take %d MiB and %d compute", device->uuid, users, total.memory_mib,
           total.compute);
}

void check_not_overbooked(struct simulation *sim, const char *node)
{
    const struct node_shape *shape = node_shape_named(node);
    for (const struct device_shape *device = shape->devices; device->uuid; device++)
        check_device_not_overbooked(sim, device);
    /* Pods that another scheduler bound are left out, since it may have raced with us. */
    int seats = 0;
    const char *name;
    json_t *pod;
    json_object_foreach (sim->pods.items, name, pod)
        seats += strcmp(node_of(pod), node) == 0 && has_record(pod) ? shape_of(pod)->seats : 0;
    EXPECT(sim, seats <= shape->plugin_cards * shape->replicas, "%s is overbooked: %d seats are taken", node, seats);
}

struct entries {
    const struct entry *at[512];
    size_t count;
};

static struct claim claimed(const struct entry *entry, uint64_t key)
{
    for (size_t i = 0; i < entry->booking.claim_count; i++)
        if (entry->booking.claims[i].key == key)
            return entry->booking.claims[i];
    return (struct claim){0};
}

static struct claim claimed_by_all(const struct entries *entries, uint64_t key)
{
    struct claim total = {0};
    for (size_t i = 0; i < entries->count; i++) {
        struct claim claim = claimed(entries->at[i], key);
        total.load.memory_mib += claim.load.memory_mib;
        total.load.compute += claim.load.compute;
        total.seats += claim.seats;
    }
    return total;
}

static void recount_node(struct simulation *sim, const struct node *node, const struct entries *residents)
{
    for (const struct device *device = node->devices; device < node->devices + node->device_count; device++) {
        struct load load = claimed_by_all(residents, node->unit_keys[device->unit]).load;
        bool full = device->state == DEVICE_CLOSED || (device->slice && load.memory_mib);
        EXPECT(sim,
               device->free_mib == (full ? 0 : MAX(device->memory_mib - load.memory_mib, 0)) &&
                   device->free_compute == (full ? 0 : MAX(device->compute - load.compute, 0)),
               "a device of %s shows %d MiB free, and its pods take %d", node->name, device->free_mib, load.memory_mib);
    }
    for (const struct pool *pool = node->pools; pool < node->pools + node->pool_count; pool++)
        EXPECT(sim, pool->used == claimed_by_all(residents, pool->resource_key).seats, "%s miscounts its seats",
               node->name);
    int64_t cpu_milli = 0;
    for (size_t i = 0; i < residents->count; i++)
        cpu_milli += residents->at[i]->booking.cpu_milli;
    EXPECT(sim, !node->inventory || node->free_cpu_milli == MAX(node->inventory->cpu_milli - cpu_milli, 0),
           "%s miscounts its CPU", node->name);
    EXPECT(sim, !node->name || node->inventory || residents->count, "%s is kept for nothing", node->name);
}

static void recount(struct simulation *sim, const struct ledger *ledger)
{
    struct entries residents[MAX_NODES];
    for (size_t i = 0; i < MAX_NODES; i++)
        residents[i].count = 0;
    size_t planned = 0, strangers = 0;
    for (size_t i = 0; i < ledger->pods.capacity; i++) {
        const struct entry *entry = ledger->pods.slots[i].pointer;
        if (!entry)
            continue;
        EXPECT(sim, (entry->state == POD_WAITING) == (entry->node == NO_NODE), "%s has the wrong node for its state",
               entry->uid);
        EXPECT(sim, (entry->state == POD_HELD) == (entry->queue == &ledger->held), "%s is wrongly queued", entry->uid);
        EXPECT(sim, !entry->seen_bound || entry->node != NO_NODE, "%s was seen bound, and has been freed", entry->uid);
        planned += entry->planned;
        strangers += !entry->seen_in_list;
        if (entry->node != NO_NODE)
            residents[entry->node].at[residents[entry->node].count++] = entry;
    }
    EXPECT(sim, planned == ledger->plans.count && strangers == ledger->stranger_count, "a counter has drifted");
    for (size_t i = 0; i < ledger->cluster.node_count; i++)
        recount_node(sim, &ledger->cluster.nodes[i], &residents[i]);
}

static const struct entry *booked_entry(struct simulation *sim, const struct ledger *ledger, const json_t *pod)
{
    const struct entry *entry = ledger_find(ledger, uid_of(pod));
    EXPECT(sim, entry && entry->state >= POD_BINDING && !strcmp(ledger->cluster.nodes[entry->node].name, node_of(pod)),
           "%s is or may yet be bound to %s, and is not booked there", uid_of(pod), node_of(pod));
    return entry;
}

void check_step(struct simulation *sim)
{
    for (size_t i = 0; i < ARRAY_LEN(sim->replicas); i++)
        recount(sim, sim->replicas[i].ledger);
    if (!leader(sim))
        return;
    /* The leader must never count on room that one of our Bindings, from any term, has taken or can still take. */
    const char *name;
    json_t *pod;
    json_object_foreach (sim->pods.items, name, pod)
        if (has_record(pod))
            booked_entry(sim, leader(sim)->ledger, pod);
    for (const struct flight *flight = sim->flights; flight < sim->flights + MAX_FLIGHTS; flight++)
        if (flight_can_land(sim, flight) && wants_gpu(pod_now(sim, flight->binding)))
            booked_entry(sim, leader(sim)->ledger, flight->binding);
}

static void check_bound_pod(struct simulation *sim, const struct ledger *ledger, const json_t *pod)
{
    const struct entry *entry = booked_entry(sim, ledger, pod);
    EXPECT(sim, entry->state == POD_BOUND, "%s was never settled", entry->uid);
    EXPECT(sim, claimed(entry, key_of(NVIDIA_PREFIX "gpu")).seats == shape_of(pod)->seats, "%s has the wrong seats",
           entry->uid);
    for (const struct device_shape *device = node_shape_named(node_of(pod))->devices; device->uuid; device++) {
        struct load booked = claimed(entry, key_of(device->uuid)).load, asked = load_on(pod, device->uuid);
        bool gets_all = asked.memory_mib && (device->profile || asked.compute == FULL_COMPUTE);
        EXPECT(sim, gets_all ? booked.memory_mib >= asked.memory_mib : memcmp(&booked, &asked, sizeof asked) == 0,
               "%s has %d MiB of %s booked, and asked for %d", entry->uid, booked.memory_mib, device->uuid,
               asked.memory_mib);
    }
}

static void check_unbound_pod(struct simulation *sim, const struct ledger *ledger, const json_t *pod)
{
    struct entry *entry = ledger_find(ledger, uid_of(pod));
    EXPECT(sim, entry && entry->state == POD_WAITING, "%s is unbound, and not waiting", uid_of(pod));
    EXPECT(sim,
           !*tree_text(pod, "metadata", "annotations", ANNOTATION_RESERVED) ||
               !json_object_get(sim->scheduler.parked, entry->uid),
           "%s is still reserved for", entry->uid);
    if (!wants_gpu(pod) || !json_object_get(sim->scheduler.parked, entry->uid))
        return;
    EXPECT(sim, !*tree_text(pod, "metadata", "annotations", ANNOTATION_NOMINATED), "%s is still nominated", entry->uid);
    struct query query = ledger_query(ledger, entry);
    for (const struct node *node = ledger->cluster.nodes; node < ledger->cluster.nodes + ledger->site_count; node++)
        EXPECT(sim, !node->inventory || rank_node(&query, node) == NO_FIT, "%s fits on %s, and was not woken",
               entry->uid, node->name);
}

void check_quiet(struct simulation *sim)
{
    EXPECT(sim, leader(sim), "nobody leads");
    const struct ledger *ledger = leader(sim)->ledger;
    const char *name;
    json_t *pod;
    json_object_foreach (sim->pods.items, name, pod)
        (*node_of(pod) ? check_bound_pod : check_unbound_pod)(sim, ledger, pod);
    for (size_t i = 0; i < ledger->pods.capacity; i++) {
        const struct entry *entry = ledger->pods.slots[i].pointer;
        EXPECT(sim, !entry || strcmp(uid_of(json_object_get(sim->pods.items, entry->name)), entry->uid) == 0,
               "%s is gone, and has leaked", entry->uid);
    }
    size_t known = 0;
    for (size_t i = 0; i < ledger->cluster.node_count; i++)
        known += ledger->cluster.nodes[i].inventory != NULL;
    EXPECT(sim, known == json_object_size(sim->nodes.items), "the ledger has %zu nodes, unlike the cluster", known);
}
