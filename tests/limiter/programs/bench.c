/* What `make bench-limiter` runs.
 * Times calls to the fake driver, each directly and as the preloaded limiter hands it out, in alternating rounds. The
 * figures are the thread's CPU time in the fastest round, so that a busy machine adds little. */
#include "tests/fakes/cuda.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define LIVE_BLOCKS 10000
#define ROUNDS 60
#define CALLS_IN_ROUND 10000
#define MOST_ADDED_NS 300

struct driver {
    typeof(cuLaunchKernel) *launch;
    typeof(cuGraphLaunch) *launch_graph;
    typeof(cuMemAlloc_v2) *allocate;
    typeof(cuMemFree_v2) *free;
    typeof(cuMemAllocAsync) *allocate_in_stream;
    typeof(cuMemFreeAsync) *free_in_stream;
    cu_address blocks[LIVE_BLOCKS];
};

static struct cu_exec *graph;

static void check(cu_result result)
{
    if (result != CU_OK) {
        fprintf(stderr, "A call gave error %u.\n", result);
        exit(1);
    }
}

static size_t block_size(unsigned number)
{
    return number % 2 ? 4096 : 2 << 20;
}

static void launch(struct driver *driver, unsigned number)
{
    check(driver->launch(NULL, number + 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

static void launch_graph(struct driver *driver, unsigned number)
{
    (void)number;
    check(driver->launch_graph(graph, NULL));
}

/* It strides over all the live blocks, so that their records do not stay in the nearest cache. */
static void replace_block(struct driver *driver, unsigned number)
{
    unsigned at = number * 7919 % LIVE_BLOCKS;
    check(driver->free(driver->blocks[at]));
    check(driver->allocate(&driver->blocks[at], block_size(at)));
}

static void use_pool(struct driver *driver, unsigned number)
{
    cu_address address;
    check(driver->allocate_in_stream(&address, block_size(number), NULL));
    check(driver->free_in_stream(address, NULL));
}

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static double compare(const char *what, struct driver *drivers, void (*step)(struct driver *, unsigned))
{
    double best[2] = {1e18, 1e18};
    for (int round = 0; round < 2 * ROUNDS; round++) {
        double start = now_ns();
        for (unsigned i = 0; i < CALLS_IN_ROUND; i++)
            step(&drivers[round % 2], i);
        double each = (now_ns() - start) / CALLS_IN_ROUND;
        best[round % 2] = each < best[round % 2] ? each : best[round % 2];
    }
    printf("| %s | %.0f | %.0f | %.0f |\n", what, best[0], best[1], best[1] - best[0]);
    return best[1] - best[0];
}

static void fill(struct driver *driver, typeof(cuGetProcAddress_v2) *look_up)
{
#define FIND(field, name) check(look_up(name, (void **)&driver->field, 13000, 0, NULL))
    FIND(launch, "cuLaunchKernel");
    FIND(launch_graph, "cuGraphLaunch");
    FIND(allocate, "cuMemAlloc");
    FIND(free, "cuMemFree");
    FIND(allocate_in_stream, "cuMemAllocAsync");
    FIND(free_in_stream, "cuMemFreeAsync");
    for (unsigned i = 0; i < LIVE_BLOCKS; i++)
        check(driver->allocate(&driver->blocks[i], block_size(i)));
}

int main(void)
{
    static struct driver drivers[2];
    struct cu_context *context;
    struct cu_graph *empty;
    check(cuInit(0) ?: cuDevicePrimaryCtxRetain(&context, 0) ?: cuCtxSetCurrent(context));
    check(cuGraphCreate(&empty, 0) ?: cuGraphInstantiateWithFlags(&graph, empty, 0));
    fill(&drivers[0], fake_cuda_look_up);
    fill(&drivers[1], cuGetProcAddress_v2);
    if (drivers[0].allocate == drivers[1].allocate || drivers[0].launch != drivers[1].launch) {
        fprintf(stderr, "The limiter must be preloaded with a limit, and must leave a launch alone.\n");
        return 1;
    }
    printf("| Call | Fake driver, ns | With the limiter, ns | Added, ns |\n|---|---|---|---|\n");
    compare("Kernel launch", drivers, launch);
    compare("Graph launch", drivers, launch_graph);
    double added = compare("Allocation and free, 10,000 blocks live", drivers, replace_block);
    compare("Allocation and free in a stream", drivers, use_pool);
    if (added > MOST_ADDED_NS)
        fprintf(stderr, "An allocation and its free should gain at most %d ns.\n", MOST_ADDED_NS);
    return added > MOST_ADDED_NS;
}
