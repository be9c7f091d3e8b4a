/* The fake driver's cuGetProcAddress(), and the variants that only forward. As in the driver, each has its own address.
 */
#include "tests/fakes/cuda_parts.h"

#include <stdio.h>

#define PER_THREAD_STREAM 2

static struct cu_stream *own(struct cu_stream *stream)
{
    return stream ? stream : (struct cu_stream *)CU_THREAD_STREAM; /* NOLINT(performance-no-int-to-ptr) */
}

#define FORWARD(name, parameters, call)                                                                                \
    cu_result name parameters                                                                                          \
    {                                                                                                                  \
        return call;                                                                                                   \
    }
/* clang-format off */
FORWARD(cuMemAllocAsync_ptsz, (cu_address *a, size_t n, struct cu_stream *s), cuMemAllocAsync(a, n, own(s)))
FORWARD(cuMemAllocFromPoolAsync_ptsz, (cu_address *a, size_t n, struct cu_pool *p, struct cu_stream *s),
        cuMemAllocFromPoolAsync(a, n, p, own(s)))
FORWARD(cuMemFreeAsync_ptsz, (cu_address a, struct cu_stream *s), cuMemFreeAsync(a, own(s)))
FORWARD(cuMemMapArrayAsync_ptsz, (struct cu_tile *t, unsigned n, struct cu_stream *s), cuMemMapArrayAsync(t, n, own(s)))
FORWARD(cuStreamSynchronize_ptsz, (struct cu_stream *s), cuStreamSynchronize(own(s)))
FORWARD(cuGraphUpload_ptsz, (struct cu_exec *e, struct cu_stream *s), cuGraphUpload(e, own(s)))
FORWARD(cuGraphLaunch_ptsz, (struct cu_exec *e, struct cu_stream *s), cuGraphLaunch(e, own(s)))
FORWARD(cuGraphInstantiateWithParams_ptsz, (struct cu_exec **e, struct cu_graph *g, struct cu_instantiation *o),
        cuGraphInstantiateWithParams(e, g, o))
FORWARD(cuGraphInstantiate, (struct cu_exec **e, struct cu_graph *g, struct cu_node **n, char *l, size_t s),
        cuGraphInstantiate_v2(e, g, n, l, s))
FORWARD(cuCtxCreate, (struct cu_context **c, unsigned f, int d), cuCtxCreate_v2(c, f, d))
FORWARD(cuCtxDestroy, (struct cu_context *c), cuCtxDestroy_v2(c))
FORWARD(cuDevicePrimaryCtxRelease, (int d), cuDevicePrimaryCtxRelease_v2(d))
FORWARD(cuDevicePrimaryCtxReset, (int d), cuDevicePrimaryCtxReset_v2(d))
FORWARD(cuGetProcAddress, (const char *n, void **f, int v, uint64_t flags), cuGetProcAddress_v2(n, f, v, flags, NULL))
FORWARD(cuGetProcAddress_v2, (const char *n, void **f, int v, uint64_t flags, unsigned *s),
        fake_cuda_look_up(n, f, v, flags, s))
/* clang-format on */

/* NVML's three are in the list, and not in this library. */
#define nvmlDeviceGetMemoryInfo NULL
#define nvmlDeviceGetMemoryInfo_v2 NULL
#define nvmlDeviceGetUUID NULL
#define ROW(name, ...) {#name, name},
static const struct {
    const char *name;
    void *function;
} exports[] = {ALL_CALLS(ROW) FAKE_CALLS(ROW)};

static void *find(const char *name, const char *suffix, int version)
{
    /* Any other _v2 came with CUDA 3.2. */
    static const struct {
        const char *name;
        int version;
    } arrivals[] = {
        {"cuGetProcAddress_v2", 12000},
        {"cuCtxCreate_v3", 11040},
        {"cuCtxCreate_v4", 12050},
        {"cuCtxSynchronize_v2", 13000},
        {"cuDeviceGetUuid_v2", 11040},
        {"cuGraphInstantiate_v2", 11000},
        {"cuGraphExecUpdate_v2", 12000},
        {"cuDevicePrimaryCtxRelease_v2", 11000},
        {"cuDevicePrimaryCtxReset_v2", 11000},
    };
    char full[128];
    snprintf(full, sizeof full, "%s%s", name, suffix);
    for (size_t i = 0; i < sizeof arrivals / sizeof *arrivals; i++)
        if (strcmp(full, arrivals[i].name) == 0 && version < arrivals[i].version)
            return NULL;
    for (size_t i = 0; i < sizeof exports / sizeof *exports && (!*suffix || version >= 3020); i++)
        if (strcmp(full, exports[i].name) == 0)
            return exports[i].function;
    return NULL;
}

cu_result fake_cuda_look_up(const char *name, void **function, int version, uint64_t flags, unsigned *status)
{
    static const char *const suffixes[] = {"_ptsz", "_v4", "_v3", "_v2", ""};
    REQUIRE(name && function, INVALID_VALUE);
    *function = NULL;
    for (size_t i = flags != PER_THREAD_STREAM; i < sizeof suffixes / sizeof *suffixes && !*function; i++)
        *function = find(name, suffixes[i], version);
    if (status)
        *status = !*function;
    return CU_OK;
}
