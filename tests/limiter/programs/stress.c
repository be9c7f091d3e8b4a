/* Usage: stress SEED
 * Workers allocate and free at random from several threads, and fork, while this process kills and replaces them. The
 * fake driver's alarm aborts any that passes the limit. In the end the survivors free everything, and the whole share
 * must be there again. Prints how many allocations were granted and refused. */
#include "tests/fakes/cuda.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define CONTEXT (80 * MIB)
#define WORKERS 3
#define THREADS 3
#define HELD 6
#define KILLS 12
#define STEPS_BETWEEN_KILLS 600
#define PATIENCE_S 60
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), abort()))

static struct {
    atomic_int steps, granted, refused, finishing, finished;
} * shared;
static struct cu_context *context;
static int lifeline[2]; /* closes when the test ends */

struct holding {
    enum {
        NOTHING,
        BLOCK,
        POOLED,
        VIRTUAL,
        ARRAY
    } kind;
    cu_address address;
    size_t bytes;
    struct cu_array *array;
};

static cu_result map_and_release(struct holding *holding)
{
    cu_handle handle;
    holding->bytes = (holding->bytes / (2 * MIB) + 1) * 2 * MIB;
    cu_result result =
        cuMemCreate(&handle, holding->bytes, &(struct cu_memory_options){.location.type = CU_ON_DEVICE}, 0);
    if (result == CU_OK)
        CHECK(!cuMemAddressReserve(&holding->address, holding->bytes, 0, 0, 0) &&
              !cuMemMap(holding->address, holding->bytes, 0, handle, 0) && !cuMemRelease(handle));
    return result;
}

static cu_result allocate_as(struct holding *holding)
{
    if (holding->kind == BLOCK)
        return cuMemAlloc_v2(&holding->address, holding->bytes);
    if (holding->kind == POOLED)
        return cuMemAllocAsync(&holding->address, holding->bytes, NULL);
    if (holding->kind == ARRAY)
        return cuArrayCreate_v2(&holding->array, &(struct cu_shape){1024, holding->bytes / 1024 + 1, 1, 1});
    return map_and_release(holding);
}

static void allocate(struct holding *holding, unsigned *seed)
{
    holding->kind = BLOCK + rand_r(seed) % 4;
    holding->bytes = 1 + rand_r(seed) % (rand_r(seed) % 3 ? 160 * MIB : MIB);
    cu_result result = allocate_as(holding);
    CHECK(result == CU_OK || result == CU_OUT_OF_MEMORY);
    ++*(result ? &shared->refused : &shared->granted);
    if (result)
        holding->kind = NOTHING;
}

static void release(struct holding *holding)
{
    if (holding->kind == VIRTUAL)
        CHECK(!cuMemUnmap(holding->address, holding->bytes) && !cuMemAddressFree(holding->address, holding->bytes));
    else if (holding->kind == ARRAY)
        CHECK(!cuArrayDestroy(holding->array));
    else if (holding->kind == POOLED)
        CHECK(!cuMemFreeAsync(holding->address, NULL));
    else if (holding->kind == BLOCK)
        CHECK(!cuMemFree_v2(holding->address));
    holding->kind = NOTHING;
}

static void linger(void)
{
    char nothing;
    _exit(read(lifeline[0], &nothing, 1));
}

/* The child outlives its parent, and must find none of the limiter's locks held. */
static void fork_a_child(void)
{
    if (fork() != 0)
        return;
    /* A child that hangs here keeps the test's pipes open, so the test runs out of time. */
    alarm(3 * PATIENCE_S);
    CHECK(cuMemFree_v2(0) == CU_NOT_INITIALIZED);
    linger();
}

static void *churn(void *argument)
{
    struct holding holdings[HELD] = {0};
    unsigned *seed = argument;
    cuCtxSetCurrent(context);
    for (; !shared->finishing; shared->steps++) {
        struct holding *holding = &holdings[rand_r(seed) % HELD];
        int choice = rand_r(seed) % 200;
        size_t free;
        if (choice == 0)
            fork_a_child();
        else if (choice < 10)
            CHECK(!cuStreamSynchronize(NULL) && !cuMemGetInfo_v2(&free, NULL));
        else if (holding->kind == NOTHING)
            allocate(holding, seed);
        else
            release(holding);
    }
    for (int i = 0; i < HELD; i++)
        release(&holdings[i]);
    return NULL;
}

/* The limiter says so when a context has no room, which here is no fault. */
static void retain_quietly(void)
{
    int errors = dup(2);
    dup2(open("/dev/null", O_WRONLY), 2);
    while (cuDevicePrimaryCtxRetain(&context, 0) == CU_OUT_OF_MEMORY)
        usleep(200);
    dup2(errors, 2);
}

static pid_t start_worker(unsigned seed)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(lifeline[1]);
    CHECK(!cuInit(0));
    retain_quietly();
    pthread_t threads[THREADS];
    unsigned seeds[THREADS];
    for (int i = 0; i < THREADS; i++) {
        seeds[i] = rand_r(&seed);
        pthread_create(&threads[i], NULL, churn, &seeds[i]);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK(!cuCtxSynchronize());
    shared->finished++;
    linger();
    return 0;
}

static void end_worker(pid_t pid)
{
    int status;
    kill(pid, SIGKILL);
    CHECK(waitpid(pid, &status, 0) == pid && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void check_alive(void)
{
    CHECK(waitpid(-1, NULL, WNOHANG) == 0);
    usleep(500);
}

static void check_room(size_t contexts)
{
    size_t free, total;
    cu_address address;
    CHECK(fake_cuda_used(0) == contexts * CONTEXT);
    CHECK(!cuMemGetInfo_v2(&free, &total) && free == total - contexts * CONTEXT);
    CHECK(!cuMemAlloc_v2(&address, free) && !cuMemFree_v2(address));
}

int main(int count, char **words)
{
    unsigned seed = count > 1 ? strtoul(words[1], NULL, 10) : 0;
    pid_t workers[WORKERS];
    alarm(PATIENCE_S);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED && pipe(lifeline) == 0);
    for (int i = 0; i < WORKERS; i++)
        workers[i] = start_worker(rand_r(&seed));
    for (int kills = 0; kills < KILLS; kills++) {
        for (int until = shared->steps + STEPS_BETWEEN_KILLS; shared->steps < until;)
            check_alive();
        pid_t *victim = &workers[rand_r(&seed) % WORKERS];
        end_worker(*victim);
        *victim = start_worker(rand_r(&seed));
    }
    shared->finishing = true;
    while (shared->finished < WORKERS)
        check_alive();
    CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    check_room(WORKERS + 1);
    for (int i = 0; i < WORKERS; i++)
        end_worker(workers[i]);
    check_room(1);
    printf("%d %d\n", shared->granted, shared->refused);
    return 0;
}
