/* tests/fakes/cuda.h: a libcuda.so.1 with no GPUs behind it. It hands out addresses and counts memory as the driver
 * does, and runs no kernel. Link it with -Bsymbolic, as the driver is.
 *
 *   FAKE_CUDA_CARDS      "UUID:MiB,UUID:MiB", with whole UUIDs; by default two cards of 16384 MiB, GPU-0000...0a and 0b
 *   FAKE_CUDA_STATE      a file through which processes share the cards; without it, each has them to itself
 *   FAKE_CUDA_ALARM_MIB  aborts the process that takes a card's true count past this
 *   FAKE_CUDA_DELAY_US   how long an allocation from a pool takes to begin, which brings out races
 *   CUDA_VISIBLE_DEVICES positions or UUIDs */
#pragma once
#include "limiter/cuda.h"

#include <stdbool.h>

/* What it has beyond the limiter's own list. */
#define FAKE_CALLS(X)                                                                                                  \
    X(cuInit, unsigned)                                                                                                \
    X(cuGetErrorName, cu_result, const char **)                                                                        \
    X(cuGetErrorString, cu_result, const char **)                                                                      \
    X(cuDeviceGetCount, int *)                                                                                         \
    X(cuDeviceGet, int *, int)                                                                                         \
    X(cuDeviceGetName, char *, int, int)                                                                               \
    X(cuDeviceSetMemPool, int, struct cu_pool *)                                                                       \
    X(cuCtxSetCurrent, struct cu_context *)                                                                            \
    X(cuStreamCreate, struct cu_stream **, unsigned)                                                                   \
    X(cuStreamDestroy_v2, struct cu_stream *)                                                                          \
    X(cuStreamBeginCapture_v2, struct cu_stream *, unsigned)                                                           \
    X(cuStreamEndCapture, struct cu_stream *, struct cu_graph **)                                                      \
    X(cuMemPoolSetAttribute, struct cu_pool *, unsigned, void *)                                                       \
    X(cuMemAddressReserve, cu_address *, size_t, size_t, cu_address, unsigned long long)                               \
    X(cuMemAddressFree, cu_address, size_t)                                                                            \
    X(cuMemSetAccess, cu_address, size_t, const void *, size_t)                                                        \
    X(cuMemGetAllocationGranularity, size_t *, const struct cu_memory_options *, unsigned)                             \
    X(cuMemsetD8_v2, cu_address, unsigned char, size_t)                                                                \
    X(cuMemsetD32_v2, cu_address, unsigned, size_t)                                                                    \
    X(cuMemcpyHtoD_v2, cu_address, const void *, size_t)                                                               \
    X(cuMemcpyDtoH_v2, void *, cu_address, size_t)                                                                     \
    X(cuGraphCreate, struct cu_graph **, unsigned)                                                                     \
    X(cuGraphDestroy, struct cu_graph *)                                                                               \
    X(cuGraphAddMemAllocNode, struct cu_node **, struct cu_graph *, struct cu_node *const *, size_t,                   \
      struct cu_allocation_node *)                                                                                     \
    X(cuGraphAddMemFreeNode, struct cu_node **, struct cu_graph *, struct cu_node *const *, size_t, cu_address)        \
    X(cuGraphAddChildGraphNode, struct cu_node **, struct cu_graph *, struct cu_node *const *, size_t,                 \
      struct cu_graph *)                                                                                               \
    X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,                    \
      struct cu_stream *, void **, void **)

#define DECLARE_FAKE(name, ...) __attribute__((visibility("default"))) cu_result name(__VA_ARGS__);
ALL_CALLS(DECLARE_FAKE)
FAKE_CALLS(DECLARE_FAKE)

/* The device's true count, over all processes. */
__attribute__((visibility("default"))) uint64_t fake_cuda_used(int device);
/* Retains the primary context where no hook can see it, as CUDA's runtime may. */
DECLARE_FAKE(fake_cuda_retain_privately, struct cu_context **, int)
/* cuGetProcAddress_v2(), under a name that no hook has. */
DECLARE_FAKE(fake_cuda_look_up, const char *, void **, int, uint64_t, unsigned *)
