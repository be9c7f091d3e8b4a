/* What must hold in the model cluster. A replica acts on watches that lag, so a reason for what it does counts if it
 * was true at some moment since its evidence was read. */
#include "tests/simulation/checks.h"

static void check_device_not_overbooked(const struct model_node *node, int index)
{
    const struct device_shape *device = &node->shape->devices[index];
    struct model_amount total = {0};
    int users = 0;
    bool for_one = device->profile;
    FOR_EACH_POD (pod) {
        if (pod->node != node || !is_live(pod))
            continue;
        struct model_amount amount = amount_on(pod->shape, pod->devices, index);
        total.memory_mib += amount.memory_mib;
        total.compute += amount.compute;
        users += amount.memory_mib > 0;
        for_one |= amount.compute == 100;
    }
    EXPECT(total.memory_mib <= device->memory_mib && total.compute <= device->compute && (users < 2 || !for_one),
           "%s is overbooked: %d pods take %d MiB and %d compute", device->uuid, users, total.memory_mib,
           total.compute);
}

/* Pods that another scheduler bound are left out, since it may have raced with gpupack. */
static void check_seats_not_overbooked(const struct model_node *node)
{
    int seats = 0;
    FOR_EACH_POD (pod)
        seats += pod->node == node && is_live(pod) && pod->recorded ? pod->shape->seats : 0;
    EXPECT(seats <= node->shape->seats, "%s is overbooked: %d seats are taken", node->shape->name, seats);
}

/* The kubelet would turn the pod away. */
static void check_seats_not_held(const struct model_pod *bound)
{
    int seats = 0;
    FOR_EACH_POD (pod)
        if (pod->node == bound->node && is_live(pod) && (pod->recorded || pod->is_holder))
            seats += pod->shape->seats;
    EXPECT(seats <= bound->node->shape->seats, "%s is bound to a seat that a holder has", bound->uid);
}

void check_binding(const struct model_pod *pod, const struct evidence_age *evidence)
{
    const struct model_node *node = pod->node;
    for (int at = 0; at < MODEL_CONTAINERS; at++)
        EXPECT(__builtin_popcount(pod->devices[at]) == pod->shape->containers[at].cards,
               "%s is bound with the wrong number of cards", pod->uid);
    check_seats_not_overbooked(node);
    if (pod->shape->seats)
        check_seats_not_held(pod);
    FOR_EACH_DEVICE (i, node) {
        check_device_not_overbooked(node, i);
        EXPECT(!lends(node) || !(devices_of(pod) >> i & 1) || node->held_until[i] > evidence->pods,
               "%s is bound to a card that no holder has, and a plugin pod %s", pod->uid,
               node->taken_until[i] == STILL_TRUE ? "does" : "may get");
    }
    EXPECT(!pod->shape->seats || pod->is_holder || node->intact_until > evidence->pods,
           "%s is bound to %s, where the plugin may give it a sharer's card", pod->uid, node->shape->name);
}

static void check_holder_removal(const struct model_pod *holder, const struct evidence_age *evidence)
{
    FOR_EACH_POD (pod)
        EXPECT(!holder->node || pod->node != holder->node || !is_live(pod) || !(devices_of(pod) & holder->given) ||
                   holder->given_at > evidence->pods,
               "holder %s is deleted under its sharer %s", holder->uid, pod->uid);
}

/* This rests on direct reads, so no lag of a watch excuses it. */
void check_deletion(const struct model_pod *pod, const struct evidence_age *evidence)
{
    if (pod->is_holder) {
        check_holder_removal(pod, evidence);
        return;
    }
    bool taken = false;
    for (int i = 0; pod->node && i < NODE_DEVICES; i++)
        taken |= devices_of(pod) >> i & 1 && pod->node->taken_until[i] > evidence->began;
    EXPECT(taken, "%s is deleted, though no other pod has its card", pod->uid);
}

/* The steps of a justification, each of which presumes those before it. */
static const char *const eviction_faults[] = {
    "no waiting pod has room reserved on its node",
    "the preemptor is no more urgent",
    "the preemptor does not select its node",
    "the preemptor could not then run there",
};

static size_t steps_justified(struct model_pod *victim, const struct model_pod *pod,
                              const struct evidence_age *evidence)
{
    const struct model_node *node = victim->node;
    if (!node || pod->reserved_until[node - sim.nodes] <= evidence->pods)
        return 0;
    if (pod->priority <= victim->priority)
        return 1;
    if (!selects(pod, node, evidence->nodes))
        return 2;
    struct pod_set given = {1, {victim}};
    return price_on(pod, node, &given, evidence) == PRICE_NEVER ? 3 : ARRAY_LEN(eviction_faults);
}

/* This rests on direct reads too, and on a watch that has caught up. */
void check_eviction(struct model_pod *pod, const struct evidence_age *evidence)
{
    struct evidence_age fresh = evidence_at(evidence->began);
    EXPECT(!pod->is_holder, "holder %s is evicted", pod->uid);
    size_t best = 0;
    bool for_another = false;
    FOR_EACH_POD (preemptor) {
        size_t steps = steps_justified(pod, preemptor, &fresh);
        best = MAX(best, steps);
        for_another |= steps == ARRAY_LEN(eviction_faults) && preemptor != sim.probe;
    }
    EXPECT(best == ARRAY_LEN(eviction_faults), "%s is evicted, though %s", pod->uid, eviction_faults[best]);
    EXPECT(for_another || pod->priority <= sim.probe_price, "%s is evicted, though the preemptor had a cheaper way",
           pod->uid);
}

void check_amendment(const struct model_pod *pod, const struct model_node *node, const struct pod_set *proposed,
                     const struct pod_set *victims, const struct evidence_age *evidence)
{
    struct pod_set added = {0};
    for (size_t i = 0; i < victims->count; i++) {
        EXPECT(victims->each[i]->priority < pod->priority, "/preempt gives up %s, which is no less urgent than %s",
               victims->each[i]->uid, pod->uid);
        if (!pod_set_has(proposed, victims->each[i]))
            pod_set_add(&added, victims->each[i]);
    }
    EXPECT(budgets_allow(&added, evidence), "/preempt breaks a budget for %s", pod->uid);
    /* The scheduler has judged the rest, by a view of its own. */
    struct model_pod devices_alone = *pod;
    devices_alone.cpus = 0;
    devices_alone.pool = NONE;
    EXPECT(could_run(&devices_alone, node, victims, evidence),
           "/preempt gives up pods on %s, where %s could not then run", node->shape->name, pod->uid);
}

static int check_waiting_pod(const struct model_pod *pod, struct error *err)
{
    const struct model_node *node = NULL;
    int price = pod->is_foreign ? PRICE_NEVER : price_now(pod, &node);
    if (price == PRICE_FREE)
        return error_set(err, "%s is stuck, though it fits on %s", pod->uid, node->shape->name);
    if (price != PRICE_NEVER && wants_gpu(pod))
        return error_set(err, "%s is stuck, though it could preempt on %s", pod->uid, node->shape->name);
    if (tree_get(pod->tree, "metadata", "annotations", ANNOTATION_RESERVED))
        return error_set(err, "%s is still reserved for", pod->uid);
    if (tree_get(pod->tree, "metadata", "annotations", ANNOTATION_NOMINATED))
        return error_set(err, "%s is still nominated", pod->uid);
    return 0;
}

static int check_holder(const struct model_pod *holder, struct error *err)
{
    if (!holder->node)
        return error_set(err, "holder %s is left unbound", holder->uid);
    if (holder->finished)
        return error_set(err, "holder %s has ended, and is left behind", holder->uid);
    FOR_EACH_POD (pod)
        if (pod->node == holder->node && is_live(pod) &&
            (devices_of(pod) & holder->given || (is_sharer(pod) && !pod->recorded)))
            return 0;
    return error_set(err, "holder %s is left idle", holder->uid);
}

static int check_sharer(const struct model_pod *pod, struct error *err)
{
    FOR_EACH_DEVICE (i, pod->node) {
        if (devices_of(pod) >> i & 1 && pod->node->taken_until[i] == STILL_TRUE)
            return error_set(err, "%s is left on a card that a plugin pod has", pod->uid);
        if (devices_of(pod) >> i & 1 && pod->node->held_until[i] != STILL_TRUE)
            return error_set(err, "the card of %s is not borrowed again", pod->uid);
    }
    return 0;
}

int check_cluster_at_rest(struct error *err)
{
    FOR_EACH_NODE (node)
        if (node->report_due || sim.now_ms < node->refusing_until_ms)
            return error_set(err, "%s is still out of order", node->shape->name);
    FOR_EACH_POD (pod) {
        if (is_live(pod) && (pod->terminating || (pod->node && !pod->running)))
            return error_set(err, "%s is still on its way", pod->uid);
        if (is_live(pod) && pod->node && lends(pod->node) && check_sharer(pod, err) < 0)
            return -1;
    }
    FOR_EACH_POD (pod)
        if (pod->tree && pod->is_holder && check_holder(pod, err) < 0)
            return -1;
    FOR_EACH_POD (pod)
        if (is_live(pod) && !pod->node && check_waiting_pod(pod, err) < 0)
            return -1;
    return 0;
}
