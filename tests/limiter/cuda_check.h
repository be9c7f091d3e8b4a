/* Compiles only if limiter/cuda.h agrees with NVIDIA's headers, which test_routing.py puts on the include path. */
#define __CUDA_API_VERSION_INTERNAL /* which also declares the older calls */
#include <cuda.h>
#include <nvml.h>

#include "limiter/cuda.h"

#define SAME(ours, theirs) _Static_assert((long long)(ours) == (long long)(theirs), #ours)
#define SAME_SIZE(ours, theirs) SAME(sizeof(struct ours), sizeof(theirs))
#define SAME_FIELD(ours, field, theirs, their_field)                                                                   \
    SAME(offsetof(struct ours, field), offsetof(theirs, their_field));                                                 \
    SAME(sizeof(((struct ours *)0)->field), sizeof(((theirs *)0)->their_field))

SAME(CU_OK, CUDA_SUCCESS);
SAME(CU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
SAME(CU_NOT_INITIALIZED, CUDA_ERROR_NOT_INITIALIZED);
SAME(CU_NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED);
SAME(ML_UNINITIALIZED, NVML_ERROR_UNINITIALIZED);
SAME(CU_PROCESSOR_COUNT, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME(CU_THREADS_PER_PROCESSOR, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
SAME(CU_STACK_LIMIT, CU_LIMIT_STACK_SIZE);
SAME(CU_PRINTF_LIMIT, CU_LIMIT_PRINTF_FIFO_SIZE);
SAME(CU_HEAP_LIMIT, CU_LIMIT_MALLOC_HEAP_SIZE);
SAME(CU_ON_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE);
SAME(CU_MANAGED, CU_MEM_ALLOCATION_TYPE_MANAGED);
SAME(CU_POOL_RESERVED, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
SAME(CU_POOL_USED, CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
SAME(CU_GRAPHS_RESERVED, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
SAME(CU_CHILD_NODE, CU_GRAPH_NODE_TYPE_GRAPH);
SAME(CU_ALLOCATION_NODE, CU_GRAPH_NODE_TYPE_MEM_ALLOC);
SAME(CU_UPLOAD_AT_ONCE, CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD);
SAME(CU_INSTANTIATION_FAILED, CUDA_GRAPH_INSTANTIATE_ERROR);
SAME(CU_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME(CU_THREAD_STREAM, CU_STREAM_PER_THREAD);
SAME(CU_ARRAY_LAYERED, CUDA_ARRAY3D_LAYERED);
SAME(CU_ARRAY_CUBEMAP, CUDA_ARRAY3D_CUBEMAP);
SAME(CU_ARRAY_SPARSE, CUDA_ARRAY3D_SPARSE);
SAME(CU_ARRAY_DEFERRED, CUDA_ARRAY3D_DEFERRED_MAPPING);
SAME(CU_TILE_MAP, CU_MEM_OPERATION_TYPE_MAP);
SAME(CU_TILE_MIP_TAIL, CU_ARRAY_SPARSE_SUBRESOURCE_TYPE_MIPTAIL);
SAME(ML_UUID_SIZE, NVML_DEVICE_UUID_V2_BUFFER_SIZE);

SAME_SIZE(cu_uuid, CUuuid);
SAME_SIZE(cu_location, CUmemLocation);
SAME_FIELD(cu_location, type, CUmemLocation, type);
SAME_FIELD(cu_location, id, CUmemLocation, id);
SAME_SIZE(cu_memory_options, CUmemAllocationProp);
SAME_FIELD(cu_memory_options, location, CUmemAllocationProp, location);
SAME_SIZE(cu_pool_options, CUmemPoolProps);
SAME_FIELD(cu_pool_options, type, CUmemPoolProps, allocType);
SAME_FIELD(cu_pool_options, location, CUmemPoolProps, location);
SAME_SIZE(cu_allocation_node, CUDA_MEM_ALLOC_NODE_PARAMS);
SAME_FIELD(cu_allocation_node, pool, CUDA_MEM_ALLOC_NODE_PARAMS, poolProps);
SAME_FIELD(cu_allocation_node, bytes, CUDA_MEM_ALLOC_NODE_PARAMS, bytesize);
SAME_FIELD(cu_allocation_node, address, CUDA_MEM_ALLOC_NODE_PARAMS, dptr);
SAME_SIZE(cu_instantiation, CUDA_GRAPH_INSTANTIATE_PARAMS);
SAME_FIELD(cu_instantiation, flags, CUDA_GRAPH_INSTANTIATE_PARAMS, flags);
SAME_FIELD(cu_instantiation, stream, CUDA_GRAPH_INSTANTIATE_PARAMS, hUploadStream);
SAME_FIELD(cu_instantiation, result, CUDA_GRAPH_INSTANTIATE_PARAMS, result_out);
SAME_SIZE(cu_shape, CUDA_ARRAY_DESCRIPTOR);
SAME_FIELD(cu_shape, width, CUDA_ARRAY_DESCRIPTOR, Width);
SAME_FIELD(cu_shape, height, CUDA_ARRAY_DESCRIPTOR, Height);
SAME_FIELD(cu_shape, format, CUDA_ARRAY_DESCRIPTOR, Format);
SAME_FIELD(cu_shape, channels, CUDA_ARRAY_DESCRIPTOR, NumChannels);
SAME_SIZE(cu_shape_3d, CUDA_ARRAY3D_DESCRIPTOR);
SAME_FIELD(cu_shape_3d, width, CUDA_ARRAY3D_DESCRIPTOR, Width);
SAME_FIELD(cu_shape_3d, height, CUDA_ARRAY3D_DESCRIPTOR, Height);
SAME_FIELD(cu_shape_3d, format, CUDA_ARRAY3D_DESCRIPTOR, Format);
SAME_FIELD(cu_shape_3d, channels, CUDA_ARRAY3D_DESCRIPTOR, NumChannels);
SAME_FIELD(cu_shape_3d, depth, CUDA_ARRAY3D_DESCRIPTOR, Depth);
SAME_FIELD(cu_shape_3d, flags, CUDA_ARRAY3D_DESCRIPTOR, Flags);
SAME_SIZE(cu_old_shape, CUDA_ARRAY_DESCRIPTOR_v1);
SAME_FIELD(cu_old_shape, width, CUDA_ARRAY_DESCRIPTOR_v1, Width);
SAME_FIELD(cu_old_shape, height, CUDA_ARRAY_DESCRIPTOR_v1, Height);
SAME_FIELD(cu_old_shape, format, CUDA_ARRAY_DESCRIPTOR_v1, Format);
SAME_FIELD(cu_old_shape, channels, CUDA_ARRAY_DESCRIPTOR_v1, NumChannels);
SAME_SIZE(cu_old_shape_3d, CUDA_ARRAY3D_DESCRIPTOR_v1);
SAME_FIELD(cu_old_shape_3d, width, CUDA_ARRAY3D_DESCRIPTOR_v1, Width);
SAME_FIELD(cu_old_shape_3d, height, CUDA_ARRAY3D_DESCRIPTOR_v1, Height);
SAME_FIELD(cu_old_shape_3d, format, CUDA_ARRAY3D_DESCRIPTOR_v1, Format);
SAME_FIELD(cu_old_shape_3d, channels, CUDA_ARRAY3D_DESCRIPTOR_v1, NumChannels);
SAME_FIELD(cu_old_shape_3d, depth, CUDA_ARRAY3D_DESCRIPTOR_v1, Depth);
SAME_FIELD(cu_old_shape_3d, flags, CUDA_ARRAY3D_DESCRIPTOR_v1, Flags);
SAME_SIZE(cu_tile, CUarrayMapInfo);
SAME_FIELD(cu_tile, array, CUarrayMapInfo, resource);
SAME_FIELD(cu_tile, part_type, CUarrayMapInfo, subresourceType);
SAME_FIELD(cu_tile, part.box, CUarrayMapInfo, subresource.sparseLevel);
SAME_FIELD(cu_tile, part.tail.offset, CUarrayMapInfo, subresource.miptail.offset);
SAME_FIELD(cu_tile, part.tail.bytes, CUarrayMapInfo, subresource.miptail.size);
SAME_FIELD(cu_tile, operation, CUarrayMapInfo, memOperationType);
SAME_FIELD(cu_tile, handle, CUarrayMapInfo, memHandle);
SAME_SIZE(ml_memory, nvmlMemory_t);
SAME_FIELD(ml_memory, total, nvmlMemory_t, total);
SAME_FIELD(ml_memory, free, nvmlMemory_t, free);
SAME_FIELD(ml_memory, used, nvmlMemory_t, used);
SAME_SIZE(ml_memory_v2, nvmlMemory_v2_t);
SAME_FIELD(ml_memory_v2, total, nvmlMemory_v2_t, total);
SAME_FIELD(ml_memory_v2, reserved, nvmlMemory_v2_t, reserved);
SAME_FIELD(ml_memory_v2, free, nvmlMemory_v2_t, free);
SAME_FIELD(ml_memory_v2, used, nvmlMemory_v2_t, used);

/* With the layouts alike, their names can stand for ours in each signature. */
#define cu_uuid CUuuid_st
#define cu_location CUmemLocation_st
#define cu_memory_options CUmemAllocationProp_st
#define cu_pool_options CUmemPoolProps_st
#define cu_allocation_node CUDA_MEM_ALLOC_NODE_PARAMS_v1_st
#define cu_instantiation CUDA_GRAPH_INSTANTIATE_PARAMS_st
#define cu_shape CUDA_ARRAY_DESCRIPTOR_st
#define cu_shape_3d CUDA_ARRAY3D_DESCRIPTOR_st
#define cu_old_shape CUDA_ARRAY_DESCRIPTOR_v1_st
#define cu_old_shape_3d CUDA_ARRAY3D_DESCRIPTOR_v1_st
#define cu_tile CUarrayMapInfo_st
#define ml_memory nvmlMemory_st
#define ml_memory_v2 nvmlMemory_v2_st
#define cu_affinity CUexecAffinityParam_st
#define cu_array CUarray_st
#define cu_context CUctx_st
#define cu_context_options CUctxCreateParams_st
#define cu_exec CUgraphExec_st
#define cu_graph CUgraph_st
#define cu_green CUgreenCtx_st
#define cu_event CUevent_st
#define cu_library CUlib_st
#define cu_mipmap CUmipmappedArray_st
#define cu_module CUmod_st
#define cu_node CUgraphNode_st
#define cu_pool CUmemPoolHandle_st
#define cu_resources CUdevResourceDesc_st
#define cu_stream CUstream_st
#define cu_update CUgraphExecUpdateResultInfo_st
#define ml_device nvmlDevice_st
#define SAME_SIGNATURE(name, ...)                                                                                      \
    _Static_assert(__builtin_types_compatible_p(typeof(name), cu_result(__VA_ARGS__)), #name);
ALL_CALLS(SAME_SIGNATURE)
