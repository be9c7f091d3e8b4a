/* Whether a pod can run on a node, by trying every placement and every set of victims. */
#include "tests/simulation/simulation.h"

struct room {
    const struct node_shape *node;
    struct model_amount free[NODE_DEVICES];
    device_set usable, used;
    int seats, cpus;
};

void pod_set_add(struct pod_set *set, struct model_pod *pod)
{
    EXPECT(set->count < ARRAY_LEN(set->each), "too many pods are on one node");
    set->each[set->count++] = pod;
}

bool pod_set_has(const struct pod_set *set, const struct model_pod *pod)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->each[i] == pod)
            return true;
    return false;
}

/* An init container runs alone, and then the rest together. */
struct model_amount amount_on(const struct pod_shape *shape, const device_set *devices, int device)
{
    struct model_amount init = {0}, apps = {0};
    for (int at = 0; shape->containers[at].cards; at++) {
        struct model_amount *amount = shape->containers[at].init ? &init : &apps;
        amount->memory_mib += (int)(devices[at] >> device & 1) * shape->containers[at].memory_mib;
        amount->compute += (int)(devices[at] >> device & 1) * shape->containers[at].compute;
    }
    return (struct model_amount){MAX(init.memory_mib, apps.memory_mib), MAX(init.compute, apps.compute)};
}

static bool placement_fits(const struct room *room, const struct pod_shape *shape, const device_set *devices)
{
    device_set all = devices[0] | devices[1];
    for (int i = 0; i < NODE_DEVICES; i++) {
        struct model_amount asked = amount_on(shape, devices, i), free = room->free[i];
        bool slice = room->node->devices[i].profile, alone = slice || asked.compute == 100;
        bool suits = slice ? shape->containers[0].cards == 1 : !shape->isolated;
        if (all >> i & 1 && (!suits || (alone && room->used >> i & 1) || asked.memory_mib > free.memory_mib ||
                             MAX(asked.compute, 1) > free.compute))
            return false;
    }
    /* On a node that lends, each card that is not shared yet costs a seat. */
    return !(all & ~room->usable) &&
           (!room->node->seats || __builtin_popcount(all & ~room->used) <= MAX(room->seats, 0));
}

static bool fits(const struct room *room, const struct pod_shape *shape)
{
    if (shape->seats)
        return shape->seats <= room->seats && (shape->seats == 1 || room->node->replicas == 1);
    for (device_set first = 0; first < 1U << NODE_DEVICES; first++)
        for (device_set second = 0; second < 1U << NODE_DEVICES; second++)
            if (__builtin_popcount(first) == shape->containers[0].cards &&
                __builtin_popcount(second) == shape->containers[1].cards &&
                placement_fits(room, shape, (device_set[]){first, second}))
                return true;
    return false;
}

/* One that another scheduler put where gpupack cannot tell which device it uses. That closes the node. */
static bool is_stray(const struct model_pod *pod)
{
    return is_sharer(pod) ? !pod->recorded : pod->shape->seats && !pod->node->shape->seats;
}

/* It has been there since the evidence was read, and has not been told to go. Holders come and go with their sharers.
 */
static bool stays_on(const struct model_pod *pod, const struct model_node *node, const struct evidence_age *evidence)
{
    return pod->node == node && is_live(pod) && !pod->terminating && !pod->is_holder && pod->bound_at <= evidence->pods;
}

bool selects(const struct model_pod *pod, const struct model_node *node, long since)
{
    return (pod->pool == NONE ? node->present_until : node->pool_until[pod->pool]) > since;
}

bool could_run(const struct model_pod *pod, const struct model_node *node, const struct pod_set *leaving,
               const struct evidence_age *evidence)
{
    struct room room = {.node = node->shape, .seats = node->shape->seats, .cpus = NODE_CPUS};
    FOR_EACH_DEVICE (i, node) {
        room.free[i] = (struct model_amount){node->shape->devices[i].memory_mib, node->shape->devices[i].compute};
        room.usable |= (node->usable_until[i] > evidence->nodes) << i;
    }
    FOR_EACH_POD (other) {
        if (!stays_on(other, node, evidence) || pod_set_has(leaving, other))
            continue;
        if (is_stray(other) && wants_gpu(pod))
            return false;
        /* A pod whose slice has vanished may be on any part of its card. */
        if (node->shape->devices[0].profile && devices_of(other) & ~room.usable)
            room.usable = 0;
        room.cpus -= other->cpus;
        /* The kubelet may yet turn away a pod that another scheduler bound. */
        room.seats -= other->recorded || other->admitted ? other->shape->seats : 0;
        room.seats -= __builtin_popcount(devices_of(other) & ~room.used);
        room.used |= devices_of(other);
        FOR_EACH_DEVICE (i, node) {
            struct model_amount amount = amount_on(other->shape, other->devices, i);
            room.free[i].memory_mib -= amount.memory_mib;
            room.free[i].compute -= amount.compute;
        }
    }
    return selects(pod, node, evidence->nodes) && (!pod->cpus || pod->cpus <= room.cpus) && fits(&room, pod->shape);
}

/* The API server lets a pod that is still pending go whatever its budget says. */
bool budgets_allow(const struct pod_set *victims, const struct evidence_age *evidence)
{
    int charged[MODEL_BUDGETS] = {0};
    for (size_t i = 0; i < victims->count; i++) {
        const struct model_pod *pod = victims->each[i];
        if (pod->budget != NONE && is_live(pod) && !pod->terminating && pod->pending_until <= evidence->pods)
            charged[pod->budget]++;
    }
    for (int i = 0; i < MODEL_BUDGETS; i++)
        if (sim.budgets[i].allows_until[MIN(charged[i], MAX_ALLOWANCE)] <= evidence->budgets)
            return false;
    return true;
}

int price_on(const struct model_pod *pod, const struct model_node *node, const struct pod_set *given,
             const struct evidence_age *evidence)
{
    struct pod_set lower = {0};
    int given_price = PRICE_FREE;
    FOR_EACH_POD (other) {
        if (pod_set_has(given, other))
            given_price = MAX(given_price, other->priority);
        else if (stays_on(other, node, evidence) && other->priority < pod->priority &&
                 (other->shape->seats || devices_of(other)))
            pod_set_add(&lower, other);
    }
    int least = PRICE_NEVER;
    for (uint64_t chosen = 0; chosen < 1ULL << lower.count; chosen++) {
        struct pod_set victims = *given;
        int price = given_price;
        for (size_t i = 0; i < lower.count; i++) {
            if (chosen >> i & 1) {
                pod_set_add(&victims, lower.each[i]);
                price = MAX(price, lower.each[i]->priority);
            }
        }
        if (price < least && budgets_allow(&victims, evidence) && could_run(pod, node, &victims, evidence))
            least = price;
    }
    return least;
}

int price_now(const struct model_pod *pod, const struct model_node **where)
{
    struct evidence_age now = evidence_at(sim.version);
    int least = PRICE_NEVER;
    FOR_EACH_NODE (node) {
        struct pod_set for_cpu = scheduler_victims(pod, node);
        int price = price_on(pod, node, &for_cpu, &now);
        if (price < least) {
            least = price;
            *where = node;
        }
    }
    return least;
}
