/* Looks for running pods whose moving lets a pod fit: one on any node, then two, and so on. */
#include <stdlib.h>

#include "api/kube/selectors.h"
#include "api/pod/workloads.h"
#include "base/json/tree.h"
#include "cli/whatif/suggest.h"
#include "report/explain.h"
#include "scoring/model/scratch.h"

enum {
    MAX_MOVES = 4,
    MAX_DESTINATIONS = 4, /* tried for one pod, when those that follow it find no room */
    MAX_STEPS = 20000000, /* each is one fit or booking */
    SELECTOR_STEPS = 20,
};

struct mover {
    uint64_t key; /* of its UID */
    json_t *pod;
    struct needs *needs;
};

struct movers {
    struct mover *pods;
    size_t count;
};

/* A node as the moves so far leave it. */
struct overlay {
    uint32_t node;
    struct scratch scratch;
    const struct overlay *earlier;
};

struct search {
    const struct misfit *misfit;
    const struct ledger *ledger;
    const json_t **objects; /* by node */
    struct movers *movers;  /* by node */
    const struct mover *chosen[MAX_MOVES];
    size_t count;
    uint32_t node;
    int64_t steps_left;
    json_t *moves;
};

/* A pod that something ties to its node, or whose fit depends on what is not checked here, stays. */
static bool is_tied(const json_t *pod)
{
    tree_each_item (each, tree_get(pod, "metadata", "ownerReferences"))
        if (tree_is(each, "kind", "DaemonSet") || tree_is(each, "kind", "Node"))
            return true;
    tree_each_item (each, tree_get(pod, "spec", "volumes"))
        if (tree_get(each, "persistentVolumeClaim") || tree_get(each, "ephemeral"))
            return true;
    return false;
}

static void add_mover(struct search *search, const json_t *object)
{
    if (!*tree_text(object, "spec", "nodeName") || is_tied(object))
        return;
    json_auto_t *unbound = pod_as_admitted(object);
    json_object_del(tree_get(unbound, "spec"), "nodeName");
    AUTO_POD pod = {0};
    struct error unused;
    if (pod_decode(unbound, POD_FROM_FILE, &pod, &unused) < 0 || !pod.needs || pod.terminating ||
        pod.needs->minds_other_pods)
        return;
    AUTO_POD_VIEW bound = ledger_view_pod(search->ledger, pod.uid);
    if (!bound.uid || bound.booking.holder_key || bound.booking.unreadable)
        return;
    const struct node *node = &ledger_cluster(search->ledger)->nodes[bound.node];
    const struct request *wanted = search->misfit->request;
    if (!bound.booking.item_count && wanted->cpu_milli <= node->free_cpu_milli &&
        wanted->memory_bytes <= node->free_memory_bytes)
        return;
    pod.needs->request.models = models_matching(&ledger_cluster(search->ledger)->catalog.models, pod.needs->models);
    struct movers *movers = &search->movers[bound.node];
    *APPEND(movers->pods, movers->count) = (struct mover){bound.key, json_incref(unbound), pod.needs};
    pod.needs = NULL;
}

static const struct node *current(const struct search *search, const struct overlay *overlay, uint32_t node)
{
    for (; overlay; overlay = overlay->earlier)
        if (overlay->node == node)
            return &overlay->scratch.node;
    return &ledger_cluster(search->ledger)->nodes[node];
}

static bool place(const struct request *request, const struct node *node, struct placement *placement)
{
    return node->inventory && node->inventory->ready &&
           fit_place(&(struct query){&policy_best_fit, request, 0}, node, placement);
}

static json_t *show_move(const struct mover *mover, const struct node *to, const struct booking *booking)
{
    return json_pack("{s:s, s:s, s:s, s:o, s:b}", "namespace", object_namespace(mover->pod), "name",
                     tree_text(mover->pod, "metadata", "name"), "to", to->name, "devices",
                     explain_devices(to, booking, 0), "controlled",
                     json_array_size(tree_get(mover->pod, "metadata", "ownerReferences")) > 0);
}

/* Finds room for the chosen pods from `next` on. Another card of the same node counts. */
static bool rehouse(struct search *search, size_t next, const struct overlay *earlier)
{
    if (next == search->count)
        return true;
    const struct mover *mover = search->chosen[next];
    bool done = false;
    int tried = 0;
    for (uint32_t i = 0; i < ledger_cluster(search->ledger)->node_count && !done && tried < MAX_DESTINATIONS; i++) {
        const struct node *node = current(search, earlier, i);
        struct placement placement;
        search->steps_left--;
        if (!place(&mover->needs->request, node, &placement))
            continue;
        search->steps_left -= SELECTOR_STEPS;
        if (!node_admits(search->objects[i], mover->pod))
            continue;
        tried++;
        struct overlay overlay = {.node = i, .earlier = earlier};
        struct booking booking = fit_booking(&mover->needs->request, node, &placement);
        scratch_copy(&overlay.scratch, node);
        node_book_on_trial(&overlay.scratch.node, booking);
        done = rehouse(search, next + 1, &overlay);
        if (done)
            json_array_insert_new(search->moves, 0, show_move(mover, node, &booking));
        booking_free(&booking);
    }
    return done;
}

static bool try_chosen(struct search *search)
{
    struct overlay overlay = {.node = search->node};
    scratch_copy(&overlay.scratch, &ledger_cluster(search->ledger)->nodes[search->node]);
    uint64_t keys[MAX_MOVES];
    for (size_t i = 0; i < search->count; i++)
        keys[i] = search->chosen[i]->key;
    search->steps_left -=
        (int64_t)ledger_book_without(search->ledger, search->node, keys, search->count, &overlay.scratch.node);
    struct placement placement;
    if (!place(search->misfit->request, &overlay.scratch.node, &placement))
        return false;
    struct booking booking = fit_booking(search->misfit->request, &overlay.scratch.node, &placement);
    node_book_on_trial(&overlay.scratch.node, booking);
    booking_free(&booking);
    return rehouse(search, 0, &overlay);
}

static bool choose(struct search *search, size_t chosen, size_t first)
{
    if (chosen == search->count)
        return try_chosen(search);
    const struct movers *movers = &search->movers[search->node];
    for (size_t i = first; i < movers->count && search->steps_left > 0; i++) {
        search->chosen[chosen] = &movers->pods[i];
        if (choose(search, chosen + 1, i + 1))
            return true;
    }
    return false;
}

static json_t *find_fewest(struct search *search)
{
    const struct cluster *cluster = ledger_cluster(search->ledger);
    const struct query query = {&policy_best_fit, search->misfit->request, 0};
    for (search->count = 1; search->count <= MAX_MOVES; search->count++) {
        for (search->node = 0; search->node < cluster->node_count; search->node++) {
            const struct node *node = &cluster->nodes[search->node];
            if (search->misfit->admitted[search->node] && refusal_is_about_room(fit_explain(&query, node).refusal) &&
                choose(search, 0, 0))
                return json_pack("{s:s, s:O}", "node", node->name, "pods", search->moves);
        }
    }
    return json_null();
}

json_t *suggest_moves(const struct misfit *misfit)
{
    const struct source *source = misfit->source;
    const struct cluster *cluster = ledger_cluster(source->ledger);
    json_auto_t *moves = json_array();
    struct search search = {.misfit = misfit,
                            .ledger = source->ledger,
                            .objects = new_array(cluster->node_count, sizeof *search.objects),
                            .movers = new_array(cluster->node_count, sizeof *search.movers),
                            .steps_left = MAX_STEPS,
                            .moves = moves};
    tree_each_item (object, source->nodes)
        search.objects[cluster_find(cluster, key_of(tree_text(object, "metadata", "name")))] = object;
    tree_each_item (object, source->pods)
        add_mover(&search, object);
    json_t *found = find_fewest(&search);
    for (size_t i = 0; i < cluster->node_count; i++) {
        for (size_t j = 0; j < search.movers[i].count; j++) {
            json_decref(search.movers[i].pods[j].pod);
            needs_destroy(search.movers[i].pods[j].needs);
        }
        free(search.movers[i].pods);
    }
    free(search.movers);
    free(search.objects);
    return found;
}
