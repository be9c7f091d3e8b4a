/* Preemption, as extender/serve does it: reserve, record that on the pod, then evict. */
#include <stdlib.h>

#include "tests/simulation/simulation.h"

/* An empty node erases the reservation. */
static void start_write(struct replica *replica, const struct entry *entry, const char *node, json_t *victims)
{
    replica->reservation = reference_to(entry);
    json_object_set_new(tree_get(replica->reservation, "metadata"), "annotations",
                        json_pack("{s:s}", ANNOTATION_RESERVED, node));
    replica->victims = victims;
}

bool preempt(struct simulation *sim)
{
    struct replica *replica = leader(sim);
    if (!replica || replica->reservation)
        return false;
    struct node_list nodes = {0};
    struct entry *entry = ledger_take_preemptor(replica->ledger, sim->now_ms, &nodes);
    uint32_t node = nodes.count ? nodes.nodes[random_below(sim, nodes.count)] : NO_NODE;
    free(nodes.nodes);
    AUTO_VICTIMS victims = {0};
    if (node == NO_NODE || !ledger_victims(replica->ledger, entry, node, NULL, sim->now_ms, &victims))
        return entry;
    start_write(replica, entry, replica->ledger->cluster.nodes[node].name, json_array());
    for (size_t i = 0; i < victims.count; i++) {
        EXPECT(sim, victims.pods[i]->priority < entry->priority, "%s is no less urgent than its preemptor",
               victims.pods[i]->uid);
        json_array_append_new(replica->victims, reference_to(victims.pods[i]));
    }
    ledger_reserve(replica->ledger, entry, &victims, sim->now_ms);
    return true;
}

static bool finish_write(struct simulation *sim, struct replica *replica)
{
    json_auto_t *patch = replica->reservation, *victims = replica->victims;
    replica->reservation = replica->victims = NULL;
    if (!patch)
        return false;
    bool unanswered = fault_strikes(sim, 6);
    if (!(unanswered && fault_strikes(sim, 2)))
        pod_patch(sim, patch, json_deep_copy(patch));
    const json_t *reply = unanswered ? NULL : pod_now(sim, patch);
    AUTO_POD pod = {0};
    if (reply)
        decode_pod(reply, &pod);
    ledger_reservation_written(replica->ledger, uid_of(patch), reply ? &pod : NULL);
    for (size_t i = 0; reply && replica == leader(sim) && i < json_array_size(victims) && !fault_strikes(sim, 8); i++) {
        pod_terminate(sim, json_array_get(victims, i));
        sim->evicted++;
    }
    return true;
}

bool write_reservation(struct simulation *sim)
{
    return finish_write(sim, &sim->replicas[0]) || finish_write(sim, &sim->replicas[1]);
}

bool review_reservation(struct simulation *sim)
{
    struct replica *replica = leader(sim);
    if (!replica || replica->reservation)
        return false;
    struct entry *entry;
    enum review review = ledger_review_reservation(replica->ledger, sim->now_ms, &entry);
    if (review == REVIEW_ERASE)
        start_write(replica, entry, "", NULL);
    else if (review == REVIEW_WAKE)
        wake_entry(sim, replica->ledger, entry);
    return review != REVIEW_NONE_DUE;
}
