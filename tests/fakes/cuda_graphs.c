/* The fake driver's graphs. An allocation that follows a free takes its address. Each device keeps enough memory for
 * the graph that is being run and for what earlier ones left allocated, until it is trimmed. */
#include "tests/fakes/cuda_parts.h"

#define STEP (32 * MIB)
#define FREE_NODE 11

struct cu_node {
    struct cu_node *next;
    unsigned type;
    struct region *region; /* whose users is 1 while a launch has left it allocated */
    size_t bytes;
    bool freed, reuses;
    struct cu_graph *child;
};

/* Never freed, since an executable graph and its allocations may outlive it. */
struct cu_graph {
    struct cu_node *nodes;
};

struct cu_exec {
    struct cu_graph *graph;
};

static uint64_t reserved[MOST_DEVICES], allocated[MOST_DEVICES];

static struct cu_node *add_node(struct cu_graph *graph, unsigned type, struct cu_node **out)
{
    struct cu_node *node = NEW(struct cu_node);
    *node = (struct cu_node){.next = graph->nodes, .type = type};
    graph->nodes = node;
    if (out)
        *out = node;
    return node;
}

/* The newest allocation node of the region. */
static struct cu_node *holder_of(const struct cu_graph *graph, const struct region *region)
{
    struct cu_node *node = graph->nodes;
    while (node && (node->type != CU_ALLOCATION_NODE || node->region != region))
        node = node->next;
    return node;
}

cu_address graph_allocate(struct cu_graph *graph, int device, size_t bytes, struct cu_node **out)
{
    struct region *region = NULL;
    for (const struct cu_node *old = graph->nodes; old && !region; old = old->next)
        if (old->freed && holder_of(graph, old->region) == old && old->region->length >= bytes &&
            old->region->device == device)
            region = old->region;
    struct cu_node *node = add_node(graph, CU_ALLOCATION_NODE, out);
    node->bytes = bytes;
    node->reuses = region;
    node->region = region ? region : region_new(OF_GRAPH, device, NULL, 0, ROUND_UP(bytes, PAGE));
    if (!node->region)
        abort();
    node->region->users = 0;
    return region_address(node->region);
}

cu_result graph_free(struct cu_graph *graph, cu_address address, struct cu_node **out)
{
    struct cu_node *holder = holder_of(graph, region_at(address));
    REQUIRE(holder && !holder->freed, INVALID_VALUE);
    holder->freed = true;
    add_node(graph, FREE_NODE, out);
    return CU_OK;
}

void graph_give_back(struct region *region)
{
    allocated[region->device] -= region->users * region->length;
    region->users = 0;
}

static void add_needs(const struct cu_graph *graph, uint64_t *needs)
{
    for (const struct cu_node *node = graph->nodes; node; node = node->next) {
        if (node->child)
            add_needs(node->child, needs);
        else if (node->region && !node->reuses && !node->region->users)
            needs[node->region->device] += node->region->length;
    }
}

static void leave_allocated(const struct cu_graph *graph)
{
    for (const struct cu_node *node = graph->nodes; node; node = node->next) {
        if (node->child) {
            leave_allocated(node->child);
        } else if (node->region && !node->freed && !node->region->users) {
            node->region->users = 1;
            allocated[node->region->device] += node->region->length;
        }
    }
}

static cu_result back(const struct cu_exec *exec)
{
    uint64_t needs[MOST_DEVICES] = {0};
    add_needs(exec->graph, needs);
    for (int device = 0; device < MOST_DEVICES; device++) {
        uint64_t needed = ROUND_UP(allocated[device] + needs[device], STEP);
        if (needed > reserved[device]) {
            REQUIRE(device_count(device, needed - reserved[device]), CU_OUT_OF_MEMORY);
            reserved[device] = needed;
        }
    }
    return CU_OK;
}

cu_result cuGraphUpload(struct cu_exec *exec, struct cu_stream *stream)
{
    ENTER();
    REQUIRE(exec && context_of(stream), INVALID_VALUE);
    return back(exec);
}

cu_result cuGraphLaunch(struct cu_exec *exec, struct cu_stream *stream)
{
    ENTER();
    REQUIRE(exec && context_of(stream), INVALID_VALUE);
    REQUIRE(exec->graph->nodes, CU_OK);
    REQUIRE(back(exec) == CU_OK, CU_OUT_OF_MEMORY);
    leave_allocated(exec->graph);
    return CU_OK;
}

cu_result cuDeviceGraphMemTrim(int device)
{
    ENTER();
    REQUIRE(device_exists(device), INVALID_DEVICE);
    device_count(device, ROUND_UP(allocated[device], STEP) - reserved[device]);
    reserved[device] = ROUND_UP(allocated[device], STEP);
    return CU_OK;
}

cu_result cuDeviceGetGraphMemAttribute(int device, unsigned attribute, void *value)
{
    ENTER();
    REQUIRE(device_exists(device), INVALID_DEVICE);
    *(uint64_t *)value = attribute == CU_GRAPHS_RESERVED ? reserved[device] : allocated[device];
    return CU_OK;
}

cu_result cuGraphCreate(struct cu_graph **graph, unsigned flags)
{
    REQUIRE(!flags, INVALID_VALUE);
    *graph = NEW(struct cu_graph);
    return CU_OK;
}

cu_result cuGraphDestroy(struct cu_graph *graph)
{
    return graph ? CU_OK : INVALID_VALUE;
}

cu_result cuGraphAddMemAllocNode(struct cu_node **node, struct cu_graph *graph, struct cu_node *const *after,
                                 size_t count, struct cu_allocation_node *allocation)
{
    (void)after, (void)count;
    ENTER();
    REQUIRE(device_exists(device_at(&allocation->pool.location)), INVALID_VALUE);
    allocation->address = graph_allocate(graph, allocation->pool.location.id, allocation->bytes, node);
    return CU_OK;
}

cu_result cuGraphAddMemFreeNode(struct cu_node **node, struct cu_graph *graph, struct cu_node *const *after,
                                size_t count, cu_address address)
{
    (void)after, (void)count;
    ENTER();
    return graph_free(graph, address, node);
}

/* The child is moved, which is the only way for one that allocates. */
cu_result cuGraphAddChildGraphNode(struct cu_node **node, struct cu_graph *graph, struct cu_node *const *after,
                                   size_t count, struct cu_graph *child)
{
    (void)after, (void)count;
    add_node(graph, CU_CHILD_NODE, node)->child = child;
    return CU_OK;
}

cu_result cuGraphGetNodes(struct cu_graph *graph, struct cu_node **nodes, size_t *count)
{
    size_t found = 0;
    for (struct cu_node *node = graph->nodes; node && (!nodes || found < *count); node = node->next, found++)
        if (nodes)
            nodes[found] = node;
    *count = found;
    return CU_OK;
}

cu_result cuGraphNodeGetType(struct cu_node *node, unsigned *type)
{
    *type = node->type;
    return CU_OK;
}

cu_result cuGraphChildGraphNodeGetGraph(struct cu_node *node, struct cu_graph **graph)
{
    return (*graph = node->child) ? CU_OK : INVALID_VALUE;
}

cu_result cuGraphMemAllocNodeGetParams(struct cu_node *node, struct cu_allocation_node *allocation)
{
    REQUIRE(node->region, INVALID_VALUE);
    *allocation = (struct cu_allocation_node){.pool.location = {CU_ON_DEVICE, node->region->device},
                                              .bytes = node->bytes,
                                              .address = region_address(node->region)};
    return CU_OK;
}

cu_result cuGraphInstantiateWithFlags(struct cu_exec **exec, struct cu_graph *graph, unsigned long long flags)
{
    REQUIRE(graph && !(flags & CU_UPLOAD_AT_ONCE), INVALID_VALUE);
    *exec = NEW(struct cu_exec);
    (*exec)->graph = graph;
    return CU_OK;
}

cu_result cuGraphInstantiate_v2(struct cu_exec **exec, struct cu_graph *graph, struct cu_node **failed, char *log,
                                size_t size)
{
    (void)failed;
    if (size)
        *log = '\0';
    return cuGraphInstantiateWithFlags(exec, graph, 0);
}

cu_result cuGraphInstantiateWithParams(struct cu_exec **exec, struct cu_graph *graph, struct cu_instantiation *options)
{
    cu_result result = cuGraphInstantiateWithFlags(exec, graph, 0);
    if (result == CU_OK && options->flags & CU_UPLOAD_AT_ONCE)
        result = cuGraphUpload(*exec, options->stream);
    options->result = result == CU_OK ? 0 : CU_INSTANTIATION_FAILED;
    return result;
}

cu_result cuGraphExecUpdate_v2(struct cu_exec *exec, struct cu_graph *graph, struct cu_update *outcome)
{
    (void)outcome;
    exec->graph = graph;
    return CU_OK;
}

cu_result cuGraphExecUpdate(struct cu_exec *exec, struct cu_graph *graph, struct cu_node **failed, unsigned *outcome)
{
    (void)failed;
    if (outcome)
        *outcome = 0;
    return cuGraphExecUpdate_v2(exec, graph, NULL);
}

cu_result cuGraphExecDestroy(struct cu_exec *exec)
{
    free(exec);
    return CU_OK;
}
