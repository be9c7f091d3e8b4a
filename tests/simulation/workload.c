/* The pods and nodes that come and go, and the mishaps. The cluster is small, so that most pods contend for a device.
 */
#include <stdio.h>

#include "tests/simulation/replica.h"

enum {
    POD_NAMES = 20, /* few, so that names are reused */
    LEAST_NODES = 2,
    MOST_NODES = 4,
    ACTION_MS = 400,
    OUTAGE_MS = 30000,
    REGISTER_MS = 5000,
};

static const struct pod_shape pod_shapes[] = {
    {.containers = {{"main", 1, 4096, 0}}},
    {.containers = {{"main", 1, 9000, 0}}},
    {.containers = {{"main", 1, 6000, 40}}},
    {.containers = {{"main", 1, 2048, 60}}, .spreads = true},
    {.containers = {{"main", 1, 1024, 100}}},
    {.containers = {{"main", 2, 7000, 30}}},
    {.containers = {{"main", 1, 5000, 10}, {"second", 1, 5000, 10}}},
    {.containers = {{"setup", 1, 12000, 0, .init = true}, {"main", 1, 3000, 20}}},
    {.containers = {{"main", 1, 8000, 10}}, .isolated = true},
    {.containers = {{"main"}}, .seats = 1},
    {.containers = {{"main"}}, .seats = 1},
    {.containers = {{"main"}}, .seats = 2},
    {.containers = {{"main"}}},
};

#define CARD(uuid)                                                                                                     \
    {                                                                                                                  \
        uuid, 16384, 100, NULL                                                                                         \
    }
static const struct node_shape node_shapes[MAX_NODES] = {
    {.name = "lender", .devices = {CARD("GPU-lender-0"), CARD("GPU-lender-1"), CARD("GPU-lender-2")}, 3, 1},
    {.name = "small-lender", .devices = {CARD("GPU-small-0"), CARD("GPU-small-1")}, 2, 1},
    {.name = "pair", .devices = {CARD("GPU-pair-0"), CARD("GPU-pair-1")}},
    {.name = "single", .devices = {CARD("GPU-single")}},
    {.name = "sliced", .devices = {{"MIG-small", 9984, 14, "1g.10gb"}, {"MIG-large", 20096, 28, "2g.20gb"}}},
    {.name = "whole", .seats = 2, .replicas = 1},
    {.name = "shared", .seats = 2, .replicas = 2},
};

static json_t *numbered(const char *prefix, int number)
{
    return number == NONE ? NULL : json_sprintf("%s%d", prefix, number);
}

static json_t *container_of(const struct container_shape *shape, int seats, int cpus)
{
    json_t *limits = json_pack("{s:o}", "cpu", numbered("", cpus));
    if (seats)
        json_object_set_new(limits, NVIDIA_PREFIX "gpu", numbered("", seats));
    if (!shape->cards)
        return json_pack("{s:s, s:{s:o}}", "name", shape->name, "resources", "limits", limits);
    json_object_update_new(limits, json_pack("{s:o, s:o, s:o}", RESOURCE_GPUS, numbered("", shape->cards),
                                             RESOURCE_MEMORY, json_sprintf("%dMi", shape->cards * shape->memory_mib),
                                             RESOURCE_COMPUTE, numbered("", shape->cards * shape->compute)));
    return json_pack("{s:s, s:{s:o}, s:[{s:s, s:{s:{s:o}}}]}", "name", shape->name, "resources", "limits", limits,
                     "env", "name", VISIBLE_DEVICES_VARIABLE, "valueFrom", "fieldRef", "fieldPath",
                     json_sprintf("metadata.annotations['" ANNOTATION_DEVICES "%s']", shape->name));
}

/* NULL if the name is taken. */
static struct model_pod *add_pod(struct model_pod model, int name_number)
{
    json_auto_t *name = numbered("pod-", name_number);
    if (pod_named(json_string_value(name)))
        return NULL;
    const struct pod_shape *shape = model.shape;
    json_t *tree =
        json_pack("{s:{s:O, s:{s:o*}, s:{s:s*, s:s*}, s:[{s:o}]}, s:{s:s, s:{s:o*}, s:[], s:[]}}", "metadata", "name",
                  name, "labels", "team", numbered("team-", model.budget), "annotations", ANNOTATION_POLICY,
                  shape->spreads ? "spread" : NULL, ANNOTATION_ISOLATION, shape->isolated ? "hardware" : NULL,
                  "ownerReferences", "uid", numbered("owner-", (int)(shape - pod_shapes)), "spec", "schedulerName",
                  model.is_foreign ? "default-scheduler" : "gpupack", "nodeSelector", "pool",
                  numbered("pool-", model.pool), "initContainers", "containers");
    for (const struct container_shape *each = shape->containers; each->name; each++)
        json_array_append_new(tree_get(tree, "spec", each->init ? "initContainers" : "containers"),
                              container_of(each, shape->seats, strcmp(each->name, "main") == 0 ? model.cpus : 0));
    return pod_create(model, tree);
}

static struct model_pod random_model(void)
{
    struct model_pod model = {.shape = &pod_shapes[random_below(ARRAY_LEN(pod_shapes))]};
    /* The less urgent are more, so that there is someone to preempt. */
    model.priority = random_below(3) ? random_below(PRIORITIES) : 0;
    model.cpus = random_below(3) ? 1 : 2 + random_below(3);
    model.pool = random_below(3) ? NONE : random_below(POOLS);
    model.budget = random_below(2) ? NONE : random_below(MODEL_BUDGETS);
    return model;
}

struct model_pod *workload_add_probe(void)
{
    struct model_pod model;
    do
        model = random_model();
    while (!wants_gpu(&model));
    model.priority = PRIORITIES - 1;
    model.cpus = 0;
    return add_pod(model, POD_NAMES + (int)sim.tally[TALLY_PROBES]++);
}

static void create_pod(void)
{
    struct model_pod model = random_model();
    add_pod(model, random_below(POD_NAMES));
}

static void create_burst(void)
{
    struct model_pod model = random_model();
    for (int i = 0; i < 5; i++)
        add_pod(model, random_below(POD_NAMES));
}

static struct model_node *random_node(void)
{
    return &sim.nodes[random_below(sim.node_count)];
}

/* NULL if there is none. */
static struct model_pod *random_pod(bool holder)
{
    struct model_pod *chosen = NULL;
    size_t count = 0;
    FOR_EACH_POD (pod)
        if (is_live(pod) && pod->is_holder == holder && (pod->node || !holder) && !random_below(++count))
            chosen = pod;
    return chosen;
}

static void end_pod(void)
{
    struct model_pod *pod = random_pod(false);
    if (pod && pod->running && random_below(2))
        kubelet_end_pod(pod, "Succeeded");
    else if (pod)
        (random_below(2) ? pod_delete : pod_remove)(pod);
}

static void bind_to(struct model_pod *pod, const struct model_node *node)
{
    if (pod && !pod->node && node->tree)
        pod_patch(pod, json_pack("{s:{s:s}}", "spec", "nodeName", node->shape->name));
}

/* It races with gpupack for the node's cards, and knows nothing of sharers. */
static void schedule_by_another(void)
{
    struct model_pod model = random_model();
    const struct model_node *node = random_node();
    model.is_foreign = true;
    if (model.shape->seats && node->shape->seats && node->tree)
        bind_to(add_pod(model, random_below(POD_NAMES)), node);
}

/* The pod gets no record, so it may close its node. */
static void bind_by_hand(void)
{
    struct model_pod *pod = random_pod(false);
    bind_to(pod, random_node());
}

static void lose_holder(void)
{
    struct model_pod *holder = random_pod(true);
    if (!holder)
        return;
    TRACE("%s is lost", holder->uid);
    sim.tally[TALLY_LOST_HOLDERS]++;
    if (random_below(2))
        kubelet_end_pod(holder, "Failed");
    else
        pod_delete(holder);
}

static json_t *inventory_of(const struct model_node *node)
{
    json_t *cards = json_array();
    json_auto_t *slices = json_array();
    FOR_EACH_DEVICE (i, node) {
        const struct device_shape *each = &node->shape->devices[i];
        if (node->missing >> i & 1)
            continue;
        json_t *device = json_pack("{s:s, s:i}", "uuid", each->uuid, "memoryMiB", each->memory_mib);
        json_object_update_new(device, each->profile ? json_pack("{s:s}", "profile", each->profile)
                                                     : json_pack("{s:s, s:b}", "model", "Tesla-T4", "healthy",
                                                                 !(node->unhealthy >> i & 1)));
        json_array_append_new(each->profile ? slices : cards, device);
    }
    if (json_array_size(slices))
        json_array_append_new(cards, json_pack("{s:s, s:s, s:i, s:O}", "uuid", "GPU-sliced", "model",
                                               "NVIDIA-H100-80GB-HBM3", "memoryMiB", 81559, "slices", slices));
    json_auto_t *inventory = json_pack("{s:i, s:o}", "version", 1, "gpus", cards);
    AUTO_BUFFER text = {0};
    tree_write(inventory, &text);
    return json_string(text.data);
}

/* Keeps the agent's report, unless the Node is new. */
static void write_node(struct model_node *node)
{
    const struct node_shape *shape = node->shape;
    node->registrations += !node->tree;
    TRACE("%s is in pool %d, lacks %x and has %x bad", shape->name, node->pool, node->missing, node->unhealthy);
    json_t *labels =
        json_pack("{s:o, s:o}", "pool", numbered("pool-", node->pool), "revision", numbered("", node->revision));
    json_object_update_new(labels, !shape->seats
                                       ? json_pack("{s:s}", GPUPACK_PREFIX "managed", "true")
                                       : json_pack("{s:o, s:s, s:s, s:o, s:s}", NVIDIA_PREFIX "gpu.count",
                                                   numbered("", shape->seats / shape->replicas),
                                                   NVIDIA_PREFIX "gpu.memory", "16384", NVIDIA_PREFIX "gpu.product",
                                                   "Tesla-T4", NVIDIA_PREFIX "gpu.replicas",
                                                   numbered("", shape->replicas), NVIDIA_PREFIX "gpu.sharing-strategy",
                                                   shape->replicas > 1 ? "time-slicing" : "none"));
    json_t *amounts = json_pack("{s:o, s:o*}", "cpu", numbered("", NODE_CPUS), NVIDIA_PREFIX "gpu",
                                numbered("", shape->seats ?: NONE));
    json_auto_t *patch = json_pack("{s:{s:s, s:o, s:o, s:{s:o*}}, s:{s:O, s:o}}", "metadata", "name", shape->name,
                                   "uid", numbered(shape->name, node->registrations), "labels", labels, "annotations",
                                   GPUPACK_PREFIX "inventory", shape->devices[0].uuid ? inventory_of(node) : NULL,
                                   "status", "capacity", amounts, "allocatable", amounts);
    node_store(node, merged(node->tree, patch));
    agent_notice(node);
}

/* The revision keeps labels from ever coming back to what they were, which a watch that lags could not tell. */
static void move_to_next_pool(struct model_node *node)
{
    node->pool = (node->pool + 1) % POOLS;
    node->revision++;
    if (node->tree)
        write_node(node);
}

static void relabel_node(void)
{
    move_to_next_pool(random_node());
}

/* The scheduler may then find no node for the pod, and so never tell gpupack that its last offer is void. */
static void relabel_under_an_urgent_pod(void)
{
    struct model_pod model = random_model();
    model.priority = PRIORITIES - 1;
    model.pool = random_node()->pool;
    add_pod(model, random_below(POD_NAMES));
    time_pass(random_below(ACTION_MS));
    for (size_t i = 0; i < sim.node_count; i++)
        if (sim.nodes[i].pool == model.pool)
            move_to_next_pool(&sim.nodes[i]);
}

static void change_cards(void)
{
    struct model_node *node = random_node();
    if (node->shape->seats || !node->tree)
        return;
    node->missing = random_below(4) ? 0 : 1U << random_below(2);
    node->unhealthy = random_below(4) || node->shape->devices[0].profile ? 0 : 1U << random_below(2);
    write_node(node);
}

static void register_node(void *node)
{
    write_node(node);
}

/* Its holders belong to the Node and go with it. Its other pods go only if the machine does. */
static void delete_node(bool replaced)
{
    struct model_node *node = random_node();
    if (!node->tree)
        return;
    TRACE("%s is deleted", node->shape->name);
    node_store(node, NULL);
    FOR_EACH_POD (pod) {
        if (pod->node == node && replaced)
            pod_remove(pod);
        else if (pod->node == node && pod->is_holder)
            kubelet_notice(pod);
    }
    if (replaced)
        node->pool = random_below(POOLS);
    time_after(random_below(random_below(2) ? REGISTER_MS : 100), register_node, node);
}

static void replace_node(void)
{
    delete_node(true);
}

static void register_node_again(void)
{
    delete_node(false);
}

static void break_lender(void)
{
    struct model_node *node = random_node();
    int64_t until_ms = sim.now_ms + random_below(OUTAGE_MS);
    TRACE("%s has an outage until %.3f", node->shape->name, (double)until_ms / 1000);
    *(random_below(2) ? &node->silent_until_ms : &node->refusing_until_ms) = until_ms;
}

static void change_budget(void)
{
    struct model_budget *budget = &sim.budgets[random_below(MODEL_BUDGETS)];
    budget->min_available = random_below(3);
    model_changed();
}

/* Mostly the one that is scheduling. */
static int random_host(void)
{
    return random_below(3) ? sim.scheduling_host : !sim.scheduling_host;
}

static void disturb_watch(void)
{
    struct replica *replica = sim.replicas[random_host()];
    if (!replica)
        return;
    enum object_kind kind = random_below(KIND_COUNT);
    bool cut = random_below(2);
    TRACE("watch %d of host %d is %s", kind, replica->host, cut ? "cut" : "stalled");
    if (cut)
        feed_cut(&replica->feeds[kind]);
    else
        replica->feeds[kind].stalled_until_ms = sim.now_ms + random_below(OUTAGE_MS / 2);
}

static void stop_replica(void)
{
    int host = random_host();
    replica_stop(host, !random_below(3));
}

static void fail_over(void)
{
    scheduler_take_over(!sim.scheduling_host);
}

/* The old leader lives on, and so may lead again with what its ledger holds. */
static void pause_host(void)
{
    int host = random_host();
    sim.paused_until_ms[host] = sim.now_ms + random_below(OUTAGE_MS / 3);
    TRACE("host %d is paused until %.3f", host, (double)sim.paused_until_ms[host] / 1000);
    if (host == sim.scheduling_host && random_below(2))
        fail_over();
}

static const struct action {
    void (*take)(void);
    int weight;
} actions[] = {
    {create_pod, 300},
    {create_burst, 30},
    {end_pod, 250},
    {schedule_by_another, 200},
    {bind_by_hand, 4},
    {lose_holder, 25},
    {relabel_node, 25},
    {change_cards, 15},
    {replace_node, 4},
    {register_node_again, 5},
    {break_lender, 8},
    {change_budget, 15},
    {disturb_watch, 25},
    {stop_replica, 5},
    {fail_over, 4},
    {pause_host, 3},
    {relabel_under_an_urgent_pod, 15},
};

/* Each run slows some kinds of action and hurries others, which reaches states that an even mix would not. */
void workload_run(int64_t duration_ms)
{
    static const int paces[] = {0, 1, 4, 4, 4, 16}, fault_percents[] = {10, 50, 100, 250}, lags_ms[] = {5, 30, 300};
    int bounds[ARRAY_LEN(actions)], total = 0;
    for (size_t i = 0; i < ARRAY_LEN(actions); i++)
        bounds[i] = total += actions[i].weight * MAX(paces[random_below(ARRAY_LEN(paces))], i == 0);
    sim.fault_percent = fault_percents[random_below(ARRAY_LEN(fault_percents))];
    sim.lag_ms = lags_ms[random_below(ARRAY_LEN(lags_ms))];
    for (int64_t until_ms = sim.now_ms + duration_ms; sim.now_ms < until_ms; time_pass(random_below(ACTION_MS))) {
        size_t chosen = 0;
        for (int draw = random_below(total); chosen + 1 < ARRAY_LEN(actions) && bounds[chosen] <= draw;)
            chosen++;
        actions[chosen].take();
    }
    sim.fault_percent = 0;
    sim.lag_ms = lags_ms[0];
}

void workload_nudge(void)
{
    static void (*const nudges[])(void) = {end_pod, lose_holder, relabel_node, change_cards, change_budget};
    nudges[random_below(ARRAY_LEN(nudges))]();
}

void workload_start(void)
{
    for (size_t count = LEAST_NODES + random_below(MOST_NODES - LEAST_NODES + 1); sim.node_count < count;) {
        /* The first is mostly one that lends. */
        const struct node_shape *shape = &node_shapes[random_below(sim.node_count ? MAX_NODES : 3)];
        if (node_named(shape->name))
            continue;
        struct model_node *node = &sim.nodes[sim.node_count++];
        *node = (struct model_node){.shape = shape, .pool = random_below(POOLS)};
        write_node(node);
    }
}
