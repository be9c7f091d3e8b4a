/* limiter/cuda.h: the parts of NVIDIA's driver API and of NVML that the limiter uses. tests/limiter/cuda_check.h
 * compares these declarations with NVIDIA's. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef unsigned cu_result;
typedef unsigned long long cu_address, cu_handle;

enum {
    CU_OK = 0,
    CU_OUT_OF_MEMORY = 2,
    CU_NOT_INITIALIZED = 3,
    CU_NOT_SUPPORTED = 801,
    ML_UNINITIALIZED = 1,
};

enum {
    CU_PROCESSOR_COUNT = 16,
    CU_THREADS_PER_PROCESSOR = 39,
    CU_STACK_LIMIT = 0,
    CU_PRINTF_LIMIT = 1,
    CU_HEAP_LIMIT = 2,
    CU_ON_DEVICE = 1,
    CU_MANAGED = 2,
    CU_POOL_RESERVED = 5,
    CU_POOL_USED = 7,
    CU_GRAPHS_RESERVED = 2,
    CU_CHILD_NODE = 4,
    CU_ALLOCATION_NODE = 10,
    CU_UPLOAD_AT_ONCE = 2,
    CU_INSTANTIATION_FAILED = 1,
    CU_CAPTURE_RELAXED = 2,
    CU_THREAD_STREAM = 2,
    CU_ARRAY_LAYERED = 0x01,
    CU_ARRAY_CUBEMAP = 0x04,
    CU_ARRAY_SPARSE = 0x40,
    CU_ARRAY_DEFERRED = 0x80,
    CU_TILE_MAP = 1,
    CU_TILE_MIP_TAIL = 1,
    ML_UUID_SIZE = 96,
};

struct cu_affinity;
struct cu_array;
struct cu_context;
struct cu_context_options;
struct cu_exec; /* an executable graph */
struct cu_graph;
struct cu_green;
struct cu_event;
struct cu_library;
struct cu_mipmap;
struct cu_module;
struct cu_node;
struct cu_pool;
struct cu_resources;
struct cu_stream;
struct cu_update;
struct ml_device;

struct cu_uuid {
    char bytes[16];
};

struct cu_location {
    unsigned type;
    int id;
};

struct cu_memory_options {
    unsigned type, handle_types;
    struct cu_location location;
    uint64_t unused[2];
};

struct cu_pool_options {
    unsigned type, handle_types;
    struct cu_location location;
    uint64_t unused[9];
};

struct cu_allocation_node {
    struct cu_pool_options pool;
    uint64_t unused[2];
    size_t bytes;
    cu_address address;
};

struct cu_instantiation {
    uint64_t flags;
    struct cu_stream *stream;
    struct cu_node *failed_node;
    unsigned result;
};

struct cu_shape {
    size_t width, height;
    unsigned format, channels;
};

struct cu_shape_3d {
    size_t width, height, depth;
    unsigned format, channels, flags;
};

struct cu_old_shape {
    unsigned width, height, format, channels;
};

struct cu_old_shape_3d {
    unsigned width, height, depth, format, channels, flags;
};

/* A part of a sparse array, to be given memory or to lose it. */
struct cu_tile {
    unsigned array_type;
    void *array;
    unsigned part_type;
    union {
        unsigned box[8];
        struct {
            unsigned layer;
            unsigned long long offset, bytes;
        } tail;
    } part;
    unsigned operation, handle_type;
    cu_handle handle;
    uint64_t unused[3];
};

struct ml_memory {
    unsigned long long total, free, used;
};

struct ml_memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

/* X(name, parameters) for each function that the limiter stands in for. A name with no suffix is often the form from
 * before CUDA 3.2, with 32-bit sizes. In a _ptsz form, stream 0 is the calling thread's own. */
#define HOOKED_CALLS(X)                                                                                                \
    X(cuGetProcAddress, const char *, void **, int, uint64_t)                                                          \
    X(cuGetProcAddress_v2, const char *, void **, int, uint64_t, unsigned *)                                           \
    X(cuDeviceTotalMem, unsigned *, int)                                                                               \
    X(cuDeviceTotalMem_v2, size_t *, int)                                                                              \
    X(cuMemGetInfo, unsigned *, unsigned *)                                                                            \
    X(cuMemGetInfo_v2, size_t *, size_t *)                                                                             \
    X(cuMemAlloc, unsigned *, unsigned)                                                                                \
    X(cuMemAlloc_v2, cu_address *, size_t)                                                                             \
    X(cuMemAllocPitch, unsigned *, unsigned *, unsigned, unsigned, unsigned)                                           \
    X(cuMemAllocPitch_v2, cu_address *, size_t *, size_t, size_t, unsigned)                                            \
    X(cuMemAllocManaged, cu_address *, size_t, unsigned)                                                               \
    X(cuMemFree, unsigned)                                                                                             \
    X(cuMemFree_v2, cu_address)                                                                                        \
    X(cuMemFreeAsync, cu_address, struct cu_stream *)                                                                  \
    X(cuMemFreeAsync_ptsz, cu_address, struct cu_stream *)                                                             \
    X(cuMemAllocAsync, cu_address *, size_t, struct cu_stream *)                                                       \
    X(cuMemAllocAsync_ptsz, cu_address *, size_t, struct cu_stream *)                                                  \
    X(cuMemAllocFromPoolAsync, cu_address *, size_t, struct cu_pool *, struct cu_stream *)                             \
    X(cuMemAllocFromPoolAsync_ptsz, cu_address *, size_t, struct cu_pool *, struct cu_stream *)                        \
    X(cuMemPoolCreate, struct cu_pool **, const struct cu_pool_options *)                                              \
    X(cuMemPoolDestroy, struct cu_pool *)                                                                              \
    X(cuMemPoolTrimTo, struct cu_pool *, size_t)                                                                       \
    X(cuDeviceGetDefaultMemPool, struct cu_pool **, int)                                                               \
    X(cuDeviceGetMemPool, struct cu_pool **, int)                                                                      \
    X(cuMemGetDefaultMemPool, struct cu_pool **, struct cu_location *, unsigned)                                       \
    X(cuMemGetMemPool, struct cu_pool **, struct cu_location *, unsigned)                                              \
    X(cuCtxSynchronize, void)                                                                                          \
    X(cuCtxSynchronize_v2, struct cu_context *)                                                                        \
    X(cuStreamSynchronize, struct cu_stream *)                                                                         \
    X(cuStreamSynchronize_ptsz, struct cu_stream *)                                                                    \
    X(cuEventSynchronize, struct cu_event *)                                                                           \
    X(cuMemCreate, cu_handle *, size_t, const struct cu_memory_options *, unsigned long long)                          \
    X(cuMemRelease, cu_handle)                                                                                         \
    X(cuMemRetainAllocationHandle, cu_handle *, void *)                                                                \
    X(cuMemMap, cu_address, size_t, size_t, cu_handle, unsigned long long)                                             \
    X(cuMemUnmap, cu_address, size_t)                                                                                  \
    X(cuMemMapArrayAsync, struct cu_tile *, unsigned, struct cu_stream *)                                              \
    X(cuMemMapArrayAsync_ptsz, struct cu_tile *, unsigned, struct cu_stream *)                                         \
    X(cuArrayCreate, struct cu_array **, const struct cu_old_shape *)                                                  \
    X(cuArrayCreate_v2, struct cu_array **, const struct cu_shape *)                                                   \
    X(cuArray3DCreate, struct cu_array **, const struct cu_old_shape_3d *)                                             \
    X(cuArray3DCreate_v2, struct cu_array **, const struct cu_shape_3d *)                                              \
    X(cuArrayDestroy, struct cu_array *)                                                                               \
    X(cuMipmappedArrayCreate, struct cu_mipmap **, const struct cu_shape_3d *, unsigned)                               \
    X(cuMipmappedArrayDestroy, struct cu_mipmap *)                                                                     \
    X(cuGraphInstantiate, struct cu_exec **, struct cu_graph *, struct cu_node **, char *, size_t)                     \
    X(cuGraphInstantiate_v2, struct cu_exec **, struct cu_graph *, struct cu_node **, char *, size_t)                  \
    X(cuGraphInstantiateWithFlags, struct cu_exec **, struct cu_graph *, unsigned long long)                           \
    X(cuGraphInstantiateWithParams, struct cu_exec **, struct cu_graph *, struct cu_instantiation *)                   \
    X(cuGraphInstantiateWithParams_ptsz, struct cu_exec **, struct cu_graph *, struct cu_instantiation *)              \
    X(cuGraphExecUpdate, struct cu_exec *, struct cu_graph *, struct cu_node **, unsigned *)                           \
    X(cuGraphExecUpdate_v2, struct cu_exec *, struct cu_graph *, struct cu_update *)                                   \
    X(cuGraphExecDestroy, struct cu_exec *)                                                                            \
    X(cuGraphUpload, struct cu_exec *, struct cu_stream *)                                                             \
    X(cuGraphUpload_ptsz, struct cu_exec *, struct cu_stream *)                                                        \
    X(cuGraphLaunch, struct cu_exec *, struct cu_stream *)                                                             \
    X(cuGraphLaunch_ptsz, struct cu_exec *, struct cu_stream *)                                                        \
    X(cuDeviceGraphMemTrim, int)                                                                                       \
    X(cuDevicePrimaryCtxRetain, struct cu_context **, int)                                                             \
    X(cuDevicePrimaryCtxRelease, int)                                                                                  \
    X(cuDevicePrimaryCtxRelease_v2, int)                                                                               \
    X(cuDevicePrimaryCtxReset, int)                                                                                    \
    X(cuDevicePrimaryCtxReset_v2, int)                                                                                 \
    X(cuGreenCtxCreate, struct cu_green **, struct cu_resources *, int, unsigned)                                      \
    X(cuGreenCtxDestroy, struct cu_green *)                                                                            \
    X(cuCtxCreate, struct cu_context **, unsigned, int)                                                                \
    X(cuCtxCreate_v2, struct cu_context **, unsigned, int)                                                             \
    X(cuCtxCreate_v3, struct cu_context **, struct cu_affinity *, int, unsigned, int)                                  \
    X(cuCtxCreate_v4, struct cu_context **, struct cu_context_options *, unsigned, int)                                \
    X(cuCtxDestroy, struct cu_context *)                                                                               \
    X(cuCtxDestroy_v2, struct cu_context *)                                                                            \
    X(cuCtxAttach, struct cu_context **, unsigned)                                                                     \
    X(cuCtxDetach, struct cu_context *)                                                                                \
    X(cuCtxSetLimit, unsigned, size_t)                                                                                 \
    X(cuModuleLoad, struct cu_module **, const char *)                                                                 \
    X(cuModuleLoadData, struct cu_module **, const void *)                                                             \
    X(cuModuleLoadDataEx, struct cu_module **, const void *, unsigned, unsigned *, void **)                            \
    X(cuModuleUnload, struct cu_module *)                                                                              \
    X(cuModuleGetGlobal, unsigned *, unsigned *, struct cu_module *, const char *)                                     \
    X(cuModuleGetGlobal_v2, cu_address *, size_t *, struct cu_module *, const char *)                                  \
    X(cuLibraryLoadData, struct cu_library **, const void *, unsigned *, void **, unsigned, unsigned *, void **,       \
      unsigned)                                                                                                        \
    X(cuLibraryLoadFromFile, struct cu_library **, const char *, unsigned *, void **, unsigned, unsigned *, void **,   \
      unsigned)                                                                                                        \
    X(cuLibraryUnload, struct cu_library *)                                                                            \
    X(cuLibraryGetGlobal, cu_address *, size_t *, struct cu_library *, const char *)                                   \
    X(nvmlDeviceGetMemoryInfo, struct ml_device *, struct ml_memory *)                                                 \
    X(nvmlDeviceGetMemoryInfo_v2, struct ml_device *, struct ml_memory_v2 *)

/* Those that it only calls. */
#define OTHER_CALLS(X)                                                                                                 \
    X(cuDriverGetVersion, int *)                                                                                       \
    X(cuDeviceGetUuid, struct cu_uuid *, int)                                                                          \
    X(cuDeviceGetUuid_v2, struct cu_uuid *, int)                                                                       \
    X(cuDeviceGetAttribute, int *, unsigned, int)                                                                      \
    X(cuDevicePrimaryCtxGetState, int, unsigned *, int *)                                                              \
    X(cuCtxGetCurrent, struct cu_context **)                                                                           \
    X(cuCtxGetDevice, int *)                                                                                           \
    X(cuCtxPushCurrent_v2, struct cu_context *)                                                                        \
    X(cuCtxPopCurrent_v2, struct cu_context **)                                                                        \
    X(cuStreamGetCtx, struct cu_stream *, struct cu_context **)                                                        \
    X(cuStreamIsCapturing, struct cu_stream *, unsigned *)                                                             \
    X(cuThreadExchangeStreamCaptureMode, unsigned *)                                                                   \
    X(cuMemPoolGetAttribute, struct cu_pool *, unsigned, void *)                                                       \
    X(cuDeviceGetGraphMemAttribute, int, unsigned, void *)                                                             \
    X(cuGraphGetNodes, struct cu_graph *, struct cu_node **, size_t *)                                                 \
    X(cuGraphNodeGetType, struct cu_node *, unsigned *)                                                                \
    X(cuGraphChildGraphNodeGetGraph, struct cu_node *, struct cu_graph **)                                             \
    X(cuGraphMemAllocNodeGetParams, struct cu_node *, struct cu_allocation_node *)                                     \
    X(nvmlDeviceGetUUID, struct ml_device *, char *, unsigned)

#define ALL_CALLS(X) HOOKED_CALLS(X) OTHER_CALLS(X)
