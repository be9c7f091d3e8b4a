/* The fake driver's virtual memory, which lives until its last handle and its last mapping have gone. */
#include "tests/fakes/cuda_parts.h"

/* In a reservation, or in a sparse array, which has one at most. */
struct mapping {
    struct mapping *next;
    cu_address start;
    size_t length;
    struct region *memory;
};

static struct region *memory_of(cu_handle handle)
{
    struct region *memory = region_at(handle);
    return memory && memory->kind == PHYSICAL ? memory : NULL;
}

static void let_go(struct region *memory)
{
    if (!--memory->users)
        region_end(memory);
}

static void add_mapping(struct region *region, cu_address start, size_t length, struct region *memory)
{
    struct mapping *mapping = NEW(struct mapping);
    *mapping = (struct mapping){region->mappings, start, length, memory};
    region->mappings = mapping;
    memory->users++;
}

static bool unmap(struct region *region, cu_address start, size_t length)
{
    bool any = false;
    for (struct mapping **link = &region->mappings, *mapping; (mapping = *link);) {
        if (mapping->start - start < length) {
            *link = mapping->next;
            let_go(mapping->memory);
            free(mapping);
            any = true;
        } else {
            link = &mapping->next;
        }
    }
    return any;
}

void mappings_end(struct region *region)
{
    unmap(region, 0, SIZE_MAX);
}

cu_result cuMemGetAllocationGranularity(size_t *granularity, const struct cu_memory_options *options, unsigned kind)
{
    (void)options, (void)kind;
    *granularity = PAGE;
    return CU_OK;
}

cu_result cuMemAddressReserve(cu_address *address, size_t bytes, size_t alignment, cu_address wish,
                              unsigned long long flags)
{
    (void)alignment, (void)wish, (void)flags;
    ENTER();
    struct region *range = region_new(RESERVED, ON_HOST, NULL, 0, bytes);
    REQUIRE(range, CU_OUT_OF_MEMORY);
    *address = region_address(range);
    return CU_OK;
}

cu_result cuMemAddressFree(cu_address address, size_t bytes)
{
    ENTER();
    struct region *range = region_at(address);
    REQUIRE(range && range->kind == RESERVED && range->length == bytes && !range->mappings, INVALID_VALUE);
    region_end(range);
    return CU_OK;
}

cu_result cuMemCreate(cu_handle *handle, size_t bytes, const struct cu_memory_options *options,
                      unsigned long long flags)
{
    ENTER();
    REQUIRE(options && bytes && bytes % PAGE == 0 && !flags, INVALID_VALUE);
    int device = device_at(&options->location);
    REQUIRE(device == ON_HOST || device_exists(device), INVALID_DEVICE);
    struct region *memory = region_new(PHYSICAL, device, NULL, bytes, 0);
    REQUIRE(memory, CU_OUT_OF_MEMORY);
    *handle = region_address(memory);
    return CU_OK;
}

cu_result cuMemRelease(cu_handle handle)
{
    ENTER();
    REQUIRE(memory_of(handle), INVALID_VALUE);
    let_go(memory_of(handle));
    return CU_OK;
}

cu_result cuMemMap(cu_address address, size_t bytes, size_t offset, cu_handle handle, unsigned long long flags)
{
    ENTER();
    struct region *range = region_at(address);
    REQUIRE(range && range->kind == RESERVED && memory_of(handle) && !offset && !flags, INVALID_VALUE);
    add_mapping(range, address, bytes, memory_of(handle));
    return CU_OK;
}

cu_result cuMemUnmap(cu_address address, size_t bytes)
{
    ENTER();
    return region_at(address) && unmap(region_at(address), address, bytes) ? CU_OK : INVALID_VALUE;
}

cu_result cuMemSetAccess(cu_address address, size_t bytes, const void *access, size_t count)
{
    ENTER();
    return region_at(address) && bytes && access && count ? CU_OK : INVALID_VALUE;
}

cu_result cuMemRetainAllocationHandle(cu_handle *handle, void *address)
{
    ENTER();
    const struct region *range = region_at((uintptr_t)address);
    for (const struct mapping *mapping = range ? range->mappings : NULL; mapping; mapping = mapping->next) {
        if ((uintptr_t)address - mapping->start < mapping->length) {
            mapping->memory->users++;
            *handle = region_address(mapping->memory);
            return CU_OK;
        }
    }
    return INVALID_VALUE;
}

cu_result cuMemMapArrayAsync(struct cu_tile *list, unsigned count, struct cu_stream *stream)
{
    (void)stream;
    ENTER();
    for (const struct cu_tile *tile = list; tile < list + count; tile++) {
        mappings_end(tile->array);
        if (tile->operation == CU_TILE_MAP) {
            REQUIRE(memory_of(tile->handle), INVALID_VALUE);
            add_mapping(tile->array, 0, 1, memory_of(tile->handle));
        }
    }
    return CU_OK;
}
