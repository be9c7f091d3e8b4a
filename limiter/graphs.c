/* limiter/graphs.c: graphs with allocation nodes, whether those were added or captured. The driver backs them from one
 * reservoir for each device, when a graph is uploaded or launched. */
#include "limiter/charges.h"
#include "limiter/reservoirs.h"

/* Under `books`: what an executable graph needs on one device. Its owner is the device, and extra is whether it has
 * been given that memory before. A graph that allocates nothing has no record. */
static PER_PROCESS struct table needs;
static PER_PROCESS int device_count; /* past the last device that any graph has needed */

static uint64_t need_key(const struct cu_exec *exec, int device)
{
    return (uintptr_t)exec * MOST_CARDS + device;
}

/* Nodes that can share memory are given the same addresses, so a graph needs the pages that they cover together. */
struct survey {
    struct table pages;
    uint64_t bytes[MOST_CARDS];
};

static void survey_allocation(struct survey *survey, struct cu_node *node)
{
    struct cu_allocation_node allocation = {0};
    if (TRY(cuGraphMemAllocNodeGetParams, node, &allocation) != CU_OK || !allocation.bytes)
        return;
    const struct card *card = card_at(&allocation.pool.location);
    if (!card)
        return;
    uint64_t *bytes = &survey->bytes[allocation.pool.location.id];
    uint64_t last = (allocation.address + least(allocation.bytes, TOO_LARGE) - 1) / DEVICE_PAGE;
    for (uint64_t page = allocation.address / DEVICE_PAGE; page <= last && *bytes <= card->limit; page++)
        if (table_add(&survey->pages, page * MOST_CARDS + card->index + 1)->extra++ == 0)
            *bytes += DEVICE_PAGE;
}

static void survey_graph(struct survey *survey, struct cu_graph *graph)
{
    size_t count = 0;
    if (TRY(cuGraphGetNodes, graph, NULL, &count) != CU_OK || !count)
        return;
    size_t size = count * sizeof(struct cu_node *);
    struct cu_node **nodes = map_zeroed(size);
    if (!nodes || TRY(cuGraphGetNodes, graph, nodes, &count) != CU_OK)
        count = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned type = 0;
        struct cu_graph *child = NULL;
        TRY(cuGraphNodeGetType, nodes[i], &type);
        if (type == CU_ALLOCATION_NODE)
            survey_allocation(survey, nodes[i]);
        else if (type == CU_CHILD_NODE && TRY(cuGraphChildGraphNodeGetGraph, nodes[i], &child) == CU_OK)
            survey_graph(survey, child);
    }
    unmap(nodes, size);
}

static void forget(const struct cu_exec *exec)
{
    LOCK(books);
    for (int device = 0; device < device_count; device++)
        table_take(&needs, need_key(exec, device));
}

static cu_result learn(cu_result result, struct cu_exec *const *exec, struct cu_graph *graph)
{
    if (result != CU_OK)
        return result;
    struct survey survey = {0};
    survey_graph(&survey, graph);
    table_clear(&survey.pages);
    forget(*exec);
    for (int device = 0; device < MOST_CARDS; device++) {
        if (!survey.bytes[device])
            continue;
        struct record need = {need_key(*exec, device), card_of_device(device),
                              round_up(survey.bytes[device], RESERVOIR_STEP), device, false};
        reservoir_add(reservoir_of_graphs(device), need.card);
        LOCK(books);
        *table_add(&needs, need.key) = need;
        device_count = device < device_count ? device_count : device + 1;
    }
    return result;
}

/* Makes sure of room for the graph, and leaves in need->bytes what was charged ahead. A graph that has run before
 * usually finds its memory still there. A launch cannot be undone, so an upload is used to find out. */
static bool admit(struct record *need, struct cu_exec *exec, struct cu_stream *stream)
{
    if (charge_try(need->card, need->bytes))
        return true;
    uint64_t reservoir = reservoir_of_graphs(need->owner), before = reservoir_settle(reservoir, need->card, 0);
    if (need->extra && before >= need->bytes) {
        TRY(cuGraphUpload, exec, stream);
        if (reservoir_settle(reservoir, need->card, 0) <= before || !charge_is_past_limit(need->card)) {
            need->bytes = 0;
            return true;
        }
    }
    return charge_take_after(need->card, need->bytes, stream);
}

static int list_needs(const struct cu_exec *exec, struct record *list)
{
    LOCK(books);
    int count = 0;
    for (int device = 0; device < device_count; device++) {
        const struct record *need = table_find(&needs, need_key(exec, device));
        if (need)
            list[count++] = *need;
    }
    return count;
}

/* Uploads or launches. `real` is the stream as a function with no _ptsz would take it. */
static cu_result run(typeof(cuGraphLaunch) *function, struct cu_exec *exec, struct cu_stream *stream,
                     struct cu_stream *real)
{
    if (table_is_empty(&needs))
        return function(exec, stream);
    struct record list[MOST_CARDS];
    int count = list_needs(exec, list), admitted = 0;
    while (admitted < count && admit(&list[admitted], exec, real))
        admitted++;
    cu_result result = admitted == count ? function(exec, stream) : CU_OUT_OF_MEMORY;
    for (int i = 0; i < admitted; i++) {
        reservoir_settle(reservoir_of_graphs(list[i].owner), list[i].card, list[i].bytes);
        LOCK(books);
        struct record *need = table_find(&needs, list[i].key);
        if (need && result == CU_OK)
            need->extra = true;
    }
    return result;
}

cu_result cuGraphLaunch(struct cu_exec *exec, struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuGraphLaunch, exec, stream);
    return run(REAL(cuGraphLaunch), exec, stream, stream);
}

cu_result cuGraphLaunch_ptsz(struct cu_exec *exec, struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuGraphLaunch_ptsz, exec, stream);
    return run(REAL(cuGraphLaunch_ptsz), exec, stream, per_thread(stream));
}

cu_result cuGraphUpload(struct cu_exec *exec, struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuGraphUpload, exec, stream);
    return run(REAL(cuGraphUpload), exec, stream, stream);
}

cu_result cuGraphUpload_ptsz(struct cu_exec *exec, struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuGraphUpload_ptsz, exec, stream);
    return run(REAL(cuGraphUpload_ptsz), exec, stream, per_thread(stream));
}

cu_result cuGraphInstantiate(struct cu_exec **exec, struct cu_graph *graph, struct cu_node **failed, char *log,
                             size_t size)
{
    PASS_UNLESS_LIMITED(cuGraphInstantiate, exec, graph, failed, log, size);
    return learn(REAL(cuGraphInstantiate)(exec, graph, failed, log, size), exec, graph);
}

cu_result cuGraphInstantiate_v2(struct cu_exec **exec, struct cu_graph *graph, struct cu_node **failed, char *log,
                                size_t size)
{
    PASS_UNLESS_LIMITED(cuGraphInstantiate_v2, exec, graph, failed, log, size);
    return learn(REAL(cuGraphInstantiate_v2)(exec, graph, failed, log, size), exec, graph);
}

cu_result cuGraphInstantiateWithFlags(struct cu_exec **exec, struct cu_graph *graph, unsigned long long flags)
{
    PASS_UNLESS_LIMITED(cuGraphInstantiateWithFlags, exec, graph, flags);
    return learn(REAL(cuGraphInstantiateWithFlags)(exec, graph, flags), exec, graph);
}

/* An upload that is asked for here is made as a second step, so that it can be refused. */
static cu_result instantiate(typeof(cuGraphInstantiateWithParams) *function, typeof(cuGraphUpload) *upload,
                             struct cu_exec **exec, struct cu_graph *graph, struct cu_instantiation *options)
{
    if (!options || !(options->flags & CU_UPLOAD_AT_ONCE))
        return learn(function(exec, graph, options), exec, graph);
    options->flags &= ~(uint64_t)CU_UPLOAD_AT_ONCE;
    cu_result result = learn(function(exec, graph, options), exec, graph);
    options->flags |= CU_UPLOAD_AT_ONCE;
    if (result == CU_OK && (result = upload(*exec, options->stream)) != CU_OK) {
        cuGraphExecDestroy(*exec);
        *exec = NULL;
        options->result = CU_INSTANTIATION_FAILED;
    }
    return result;
}

cu_result cuGraphInstantiateWithParams(struct cu_exec **exec, struct cu_graph *graph, struct cu_instantiation *options)
{
    PASS_UNLESS_LIMITED(cuGraphInstantiateWithParams, exec, graph, options);
    return instantiate(REAL(cuGraphInstantiateWithParams), cuGraphUpload, exec, graph, options);
}

cu_result cuGraphInstantiateWithParams_ptsz(struct cu_exec **exec, struct cu_graph *graph,
                                            struct cu_instantiation *options)
{
    PASS_UNLESS_LIMITED(cuGraphInstantiateWithParams_ptsz, exec, graph, options);
    return instantiate(REAL(cuGraphInstantiateWithParams_ptsz), cuGraphUpload_ptsz, exec, graph, options);
}

/* An update keeps the graph's shape, so one with no allocation nodes gains none, and need not be surveyed again. */
static cu_result learn_again(cu_result result, struct cu_exec *exec, struct cu_graph *graph)
{
    struct record list[MOST_CARDS];
    return list_needs(exec, list) ? learn(result, &exec, graph) : result;
}

cu_result cuGraphExecUpdate(struct cu_exec *exec, struct cu_graph *graph, struct cu_node **failed, unsigned *outcome)
{
    PASS_UNLESS_LIMITED(cuGraphExecUpdate, exec, graph, failed, outcome);
    return learn_again(REAL(cuGraphExecUpdate)(exec, graph, failed, outcome), exec, graph);
}

cu_result cuGraphExecUpdate_v2(struct cu_exec *exec, struct cu_graph *graph, struct cu_update *outcome)
{
    PASS_UNLESS_LIMITED(cuGraphExecUpdate_v2, exec, graph, outcome);
    return learn_again(REAL(cuGraphExecUpdate_v2)(exec, graph, outcome), exec, graph);
}

cu_result cuGraphExecDestroy(struct cu_exec *exec)
{
    PASS_UNLESS_LIMITED(cuGraphExecDestroy, exec);
    forget(exec);
    return REAL(cuGraphExecDestroy)(exec);
}
