/* A model kube-scheduler on each host. It judges selectors and CPU, and leaves GPUs to gpupack. Its queue follows a
 * watch that lags. Like the real one, it tries a parked pod again only after certain events; unlike it, hardly ever
 * because five minutes have passed. */
#include <stdlib.h>

#include "tests/simulation/checks.h"
#include "tests/simulation/feed.h"

enum {
    CYCLE_MS = 20,
    WORST_CYCLE_MS = 1000,
    BIND_DELAY_MS = 30,
    WORST_BIND_DELAY_MS = 8000, /* as for a volume */
    FIRST_BACKOFF_MS = 1000,
    MOST_BACKOFF_MS = 3000,
};

struct queue_place {
    json_t *tree; /* as the scheduler last heard; NULL unless that was unbound */
    enum {
        QUEUED,
        PARKED,
        ASSUMED,
    } state;
    bool extender_refused; /* some node, so that nearly any event queues it again */
    long term;             /* of gpupack, when it was last tried */
    int64_t due_ms, backoff_ms;
    struct model_node *assumed_on;
};

static struct scheduler {
    int host;
    struct feed feed;
    json_t *labels; /* by node, as it last heard */
} schedulers[HOSTS];

struct cycle {
    int host;
    struct model_pod *pod;
    json_t *tree;
    struct model_node *chosen;
    unsigned short_of_cpu, resolvable; /* nodes, one bit each */
    bool extender_refused, failed;
    uint64_t message; /* stands for the text of its condition */
};

static struct queue_place *place_of(struct model_pod *pod, int host)
{
    if (!pod->places)
        pod->places = new_array(HOSTS, sizeof *pod->places);
    return &pod->places[host];
}

/* Nearly any event queues the pods that gpupack refused some node. The others need one that can change the scheduler's
 * own verdict on pods of their priority. */
static void unpark(int host, int up_to_priority)
{
    FOR_EACH_POD (pod) {
        struct queue_place *place = place_of(pod, host);
        if (place->state == PARKED && (place->extender_refused || pod->priority <= up_to_priority))
            place->state = QUEUED;
    }
}

static struct model_node *nominated_node(const json_t *tree)
{
    return node_named(tree_text(tree, "status", "nominatedNodeName"));
}

static void hear_of_pod(int host, const struct watch_event *event)
{
    struct model_pod *pod = pod_with_uid(tree_text(event->tree, "metadata", "uid"));
    struct queue_place *place = place_of(pod, host);
    bool bound = tree_get(event->tree, "spec", "nodeName");
    /* CPU that was kept for the pod may be free again. */
    const json_t *nominated = tree_get(place->tree, "status", "nominatedNodeName");
    bool leaves = event->deleted || bound;
    bool released = nominated ? leaves || !json_equal(nominated, tree_get(event->tree, "status", "nominatedNodeName"))
                              : place->tree && place->state == ASSUMED && leaves;
    json_decref(place->tree);
    place->tree = bound || event->deleted || pod->is_foreign || pod->is_holder ? NULL : json_incref(event->tree);
    if (place->state == PARKED && place->extender_refused)
        place->state = QUEUED;
    if (bound || released)
        unpark(host, bound && event->deleted ? PRIORITIES : released ? pod->priority : NONE);
}

static void hear_of_node(struct scheduler *scheduler, const struct watch_event *event)
{
    const char *name = tree_text(event->tree, "metadata", "name");
    json_t *labels = event->deleted ? json_null() : tree_get(event->tree, "metadata", "labels");
    unpark(scheduler->host, json_equal(labels, json_object_get(scheduler->labels, name)) ? NONE : PRIORITIES);
    json_object_set(scheduler->labels, name, labels);
}

/* Where it is bound or being bound; or NULL. */
static struct model_node *node_of(struct model_pod *pod, int host)
{
    const struct queue_place *place = place_of(pod, host);
    return !is_live(pod) ? NULL : pod->node ?: place->state == ASSUMED ? place->assumed_on : NULL;
}

/* Room is kept for nominated pods that are no less urgent. */
static bool has_cpu(int host, const struct model_pod *pod, const struct model_node *node, const struct pod_set *leaving)
{
    int cpus = pod->cpus;
    FOR_EACH_POD (other) {
        if (other == pod || !is_live(other) || pod_set_has(leaving, other))
            continue;
        const struct model_node *on = node_of(other, host);
        if (!on && other->priority >= pod->priority)
            on = nominated_node(other->tree);
        cpus += on == node ? other->cpus : 0;
    }
    return !pod->cpus || cpus <= NODE_CPUS;
}

static json_t *wanted(struct cycle *cycle, const char *verb, json_t *names)
{
    return replica_post(cycle->host, verb,
                        json_pack("{s:O, s:n, s:O}", "Pod", cycle->tree, "Nodes", "NodeNames", names), NULL);
}

/* Mostly the best, but a pod's own preferences can beat gpupack's. */
static struct model_node *choose(struct cycle *cycle, json_t *passed)
{
    const char *name = json_string_value(json_array_get(passed, random_below(json_array_size(passed))));
    json_auto_t *scores = json_array_size(passed) > 1 ? wanted(cycle, "/prioritize", passed) : NULL;
    json_int_t best = random_below(6) ? 0 : INT_MAX;
    for (size_t i = 0; i < json_array_size(scores); i++) {
        json_int_t score = json_integer_value(tree_get(json_array_get(scores, i), "Score"));
        name = score > best ? tree_text(json_array_get(scores, i), "Host") : name;
        best = MAX(best, score);
    }
    return node_named(name);
}

/* Offers the one node or, given NULL, all. */
static void filter(struct cycle *cycle, const struct model_node *only)
{
    json_auto_t *names = json_array();
    cycle->short_of_cpu = 0;
    FOR_EACH_NODE (node) {
        if ((only && node != only) || !selects(cycle->pod, node, sim.version))
            continue;
        if (has_cpu(cycle->host, cycle->pod, node, &(struct pod_set){0}))
            json_array_append_new(names, json_string(node->shape->name));
        else
            cycle->short_of_cpu |= 1U << (node - sim.nodes);
    }
    cycle->message = cycle->resolvable = cycle->short_of_cpu;
    if (!json_array_size(names))
        return;
    json_auto_t *reply = wanted(cycle, "/filter", names);
    cycle->failed = !reply || *tree_text(reply, "Error");
    json_t *passed = tree_get(reply, "NodeNames");
    cycle->extender_refused |= json_array_size(passed) < json_array_size(names);
    FOR_EACH_NODE (node) {
        const char *name = node->shape->name;
        cycle->resolvable |= (tree_get(reply, "FailedNodes", name) != NULL) << (node - sim.nodes);
        cycle->message += key_of(tree_text(reply, "FailedNodes", name)) +
                          key_of(tree_text(reply, "FailedAndUnresolvableNodes", name));
    }
    if (!cycle->failed && json_array_size(passed))
        cycle->chosen = choose(cycle, passed);
}

/* All lower pods leave, and then as many as can are put back, the most urgent first. */
static struct pod_set victims_for_cpu(int host, const struct model_pod *pod, const struct model_node *node)
{
    struct pod_set victims = {0};
    for (int priority = 0; priority < pod->priority; priority++)
        FOR_EACH_POD (other)
            if (node_of(other, host) == node && other->priority == priority)
                pod_set_add(&victims, other);
    if (!has_cpu(host, pod, node, &victims))
        return (struct pod_set){0};
    for (size_t i = victims.count; i-- > 0;) {
        struct model_pod *spared = victims.each[i];
        victims.each[i] = victims.each[--victims.count];
        if (!has_cpu(host, pod, node, &victims))
            pod_set_add(&victims, spared);
    }
    return victims;
}

struct pod_set scheduler_victims(const struct model_pod *pod, const struct model_node *node)
{
    return victims_for_cpu(sim.scheduling_host, pod, node);
}

static bool awaits_victims(const struct cycle *cycle, const struct model_node *node)
{
    FOR_EACH_POD (other)
        if (other->node == node && is_live(other) && other->terminating && other->priority < cycle->pod->priority)
            return cycle->resolvable >> (node - sim.nodes) & 1;
    return false;
}

/* Returns the node to nominate, or NULL. */
static struct model_node *preempt(struct cycle *cycle)
{
    struct model_node *nominated = nominated_node(cycle->tree);
    if (nominated && awaits_victims(cycle, nominated))
        return nominated;
    struct pod_set proposed[MAX_NODES] = {0}, victims = {0};
    json_auto_t *proposal = json_object();
    for (size_t at = 0; at < sim.node_count; at++) {
        if (!(cycle->short_of_cpu >> at & 1) ||
            !(proposed[at] = victims_for_cpu(cycle->host, cycle->pod, &sim.nodes[at])).count)
            continue;
        json_t *uids = json_array();
        for (size_t i = 0; i < proposed[at].count; i++)
            json_array_append_new(uids, json_pack("{s:s}", "UID", proposed[at].each[i]->uid));
        json_object_set_new(proposal, sim.nodes[at].shape->name, json_pack("{s:o}", "Pods", uids));
    }
    if (!json_object_size(proposal))
        return NULL;
    struct evidence_age evidence;
    json_auto_t *reply =
        replica_post(cycle->host, "/preempt",
                     json_pack("{s:O, s:O}", "Pod", cycle->tree, "NodeNameToMetaVictims", proposal), &evidence);
    cycle->failed = !reply;
    void *answer = json_object_iter(tree_get(reply, "NodeNameToMetaVictims"));
    if (!answer)
        return NULL;
    struct model_node *node = node_named(json_object_iter_key(answer));
    const json_t *uids = tree_get(json_object_iter_value(answer), "Pods");
    for (size_t i = 0; i < json_array_size(uids); i++)
        pod_set_add(&victims, pod_with_uid(tree_text(json_array_get(uids, i), "UID")));
    /* A victim that it does not have on that node fails the whole preemption. */
    for (size_t i = 0; i < victims.count; i++)
        cycle->failed |= node_of(victims.each[i], cycle->host) != node;
    if (cycle->failed)
        return NULL;
    check_amendment(cycle->pod, node, &proposed[node - sim.nodes], &victims, &evidence);
    sim.tally[TALLY_AMENDMENTS] += victims.count > proposed[node - sim.nodes].count;
    for (size_t i = 0; i < victims.count; i++)
        pod_delete(victims.each[i]);
    return node;
}

static void give_up(struct cycle *cycle, const struct model_node *nominated)
{
    struct queue_place *place = place_of(cycle->pod, cycle->host);
    place->state = cycle->failed ? QUEUED : PARKED;
    place->extender_refused = cycle->extender_refused;
    place->backoff_ms = MIN(MAX(2 * place->backoff_ms, FIRST_BACKOFF_MS), MOST_BACKOFF_MS);
    /* When idle it takes refused pods before their backoff is over. */
    place->due_ms = sim.now_ms + (cycle->failed ? place->backoff_ms : random_below(place->backoff_ms));
    TRACE("%s is %s", cycle->pod->uid, cycle->failed ? "backing off" : "parked");
    if (!cycle->pod->node)
        pod_patch(cycle->pod, json_pack("{s:{s:s?, s:[{s:s, s:s, s:s, s:o}]}}", "status", "nominatedNodeName",
                                        nominated ? nominated->shape->name : NULL, "conditions", "type", "PodScheduled",
                                        "status", "False", "reason", cycle->failed ? "SchedulerError" : "Unschedulable",
                                        "message", json_sprintf("%x", (unsigned)cycle->message)));
}

static void forget_assumed(struct cycle *cycle)
{
    cycle->failed = true;
    give_up(cycle, NULL);
    unpark(cycle->host, PRIORITIES);
}

static void bind(void *context)
{
    struct cycle *cycle = context;
    fiber_sleep(random_delay_ms(BIND_DELAY_MS, WORST_BIND_DELAY_MS));
    /* After a broken connection it tries the pod again, while gpupack carries on with the bind. */
    bool abandoned = fault_strikes(30);
    if (abandoned)
        forget_assumed(cycle);
    TRACE("%s is to be bound to %s", cycle->pod->uid, cycle->chosen->shape->name);
    json_auto_t *reply =
        fault_strikes(30)
            ? NULL
            : replica_post(cycle->host, "/bind",
                           json_pack("{s:s, s:s, s:s, s:s}", "PodName", cycle->pod->name, "PodNamespace", "default",
                                     "PodUID", cycle->pod->uid, "Node", cycle->chosen->shape->name),
                           NULL);
    if (!abandoned && (!reply || *tree_text(reply, "Error")))
        forget_assumed(cycle);
    free(cycle);
}

static void schedule(int host, struct model_pod *pod)
{
    struct queue_place *place = place_of(pod, host);
    json_auto_t *tree = json_incref(place->tree);
    struct cycle cycle = {.host = host, .pod = pod, .tree = tree};
    place->term = sim.tally[TALLY_TERMS];
    TRACE("%s is tried on host %d", pod->uid, host);
    if (nominated_node(tree))
        filter(&cycle, nominated_node(tree));
    if (!cycle.chosen && !cycle.failed)
        filter(&cycle, NULL);
    if (!cycle.chosen) {
        give_up(&cycle, cycle.failed ? NULL : preempt(&cycle));
        return;
    }
    place->state = ASSUMED;
    place->assumed_on = cycle.chosen;
    fiber_start(host, bind, memcpy(NEW(struct cycle), &cycle, sizeof cycle));
}

/* The most urgent, and of those the oldest. */
static struct model_pod *next_in_queue(int host)
{
    struct model_pod *next = NULL;
    FOR_EACH_POD (pod) {
        const struct queue_place *place = place_of(pod, host);
        if (place->tree && place->state == QUEUED && place->due_ms <= sim.now_ms &&
            (!next || pod->priority >= next->priority))
            next = pod;
    }
    return next;
}

static void run(void *context)
{
    struct scheduler *scheduler = context;
    int host = scheduler->host;
    while (!sim.over) {
        for (struct watch_event event; feed_take(&scheduler->feed, &event); json_decref(event.tree)) {
            if (event.kind == KIND_POD)
                hear_of_pod(host, &event);
            else
                hear_of_node(scheduler, &event);
        }
        struct model_pod *pod = sim.scheduling_host == host ? next_in_queue(host) : NULL;
        if (pod) {
            schedule(host, pod);
            fiber_sleep(random_delay_ms(CYCLE_MS, WORST_CYCLE_MS));
        } else {
            feed_await(&scheduler->feed, FIRST_BACKOFF_MS / 4);
        }
    }
    FOR_EACH_POD (pod)
        json_decref(place_of(pod, host)->tree);
    feed_close(&scheduler->feed);
    json_decref(scheduler->labels);
}

void schedulers_start(void)
{
    for (int host = 0; host < HOSTS; host++) {
        struct scheduler *scheduler = &schedulers[host];
        *scheduler = (struct scheduler){.host = host, .labels = json_object()};
        feed_open(&scheduler->feed, 1U << KIND_POD | 1U << KIND_NODE);
        scheduler->feed.cut = false;
        fiber_start(host, run, scheduler);
    }
}

void scheduler_sweep(void)
{
    FOR_EACH_POD (pod) {
        struct queue_place *place = place_of(pod, sim.scheduling_host);
        if (place->state == PARKED && !place->extender_refused && place->term != sim.tally[TALLY_TERMS])
            place->state = QUEUED;
    }
}

void scheduler_take_over(int host)
{
    TRACE("the scheduler on host %d takes over", host);
    sim.scheduling_host = host;
    unpark(host, PRIORITIES);
}
