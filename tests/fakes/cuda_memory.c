/* The fake driver's blocks, arrays and modules. Small blocks are packed into pages, large ones are rounded up to pages,
 * and a freed address is the first to be used again. */
#include "tests/fakes/cuda_parts.h"

#include <elf.h>
#include <stdio.h>

#define REGION_SPAN ((uint64_t)1 << 38)
#define MOST_REGIONS 65536
#define SHORT_START (16 * MIB)

/* Memory has no backing. Each region lists what was written to it, oldest first, as patterns that repeat. */
struct write {
    struct write *next;
    cu_address start;
    size_t length, period;
    unsigned char pattern[];
};

static struct region regions[MOST_REGIONS], *vacant;
static unsigned region_count;

struct region *region_new(int kind, int device, struct cu_context *context, uint64_t bytes, uint64_t length)
{
    if (length > REGION_SPAN || bytes > REGION_SPAN || (!vacant && region_count == MOST_REGIONS) ||
        !device_count(device, bytes))
        return NULL;
    struct region *region = vacant ? vacant : &regions[region_count++];
    vacant = region->next_vacant;
    *region = (struct region){kind, device, context, bytes, length, .users = 1};
    return region;
}

void region_end(struct region *region)
{
    mappings_end(region);
    device_count(region->device, -region->bytes);
    for (struct write *write; (write = region->writes); free(write))
        region->writes = write->next;
    if (region->context && region->context->chunk == region)
        region->context->chunk = NULL;
    *region = (struct region){.next_vacant = vacant};
    vacant = region;
}

void regions_end_with(const struct cu_context *context)
{
    for (unsigned i = 0; i < region_count; i++)
        if (regions[i].context == context)
            region_end(&regions[i]);
}

cu_address region_address(const struct region *region)
{
    return (region - regions + 1) * REGION_SPAN;
}

struct region *region_at(cu_address address)
{
    uint64_t index = address / REGION_SPAN - 1;
    return index < region_count && regions[index].kind != VACANT ? &regions[index] : NULL;
}

cu_result cuMemAlloc_v2(cu_address *address, size_t bytes)
{
    ENTER();
    struct cu_context *context = context_current();
    REQUIRE(context, INVALID_CONTEXT);
    REQUIRE(address && bytes, INVALID_VALUE);
    if (bytes > MIB) {
        struct region *block = region_new(BLOCK, context->device, context, ROUND_UP(bytes, PAGE), bytes);
        REQUIRE(block, CU_OUT_OF_MEMORY);
        *address = region_address(block);
        return CU_OK;
    }
    if (context->chunk && context->chunk->length + bytes <= PAGE)
        context->chunk->users++;
    else
        REQUIRE(context->chunk = region_new(CHUNK, context->device, context, PAGE, 0), CU_OUT_OF_MEMORY);
    *address = region_address(context->chunk) + context->chunk->length;
    context->chunk->length += ROUND_UP(bytes, 512);
    return CU_OK;
}

cu_result cuMemAllocManaged(cu_address *address, size_t bytes, unsigned flags)
{
    return flags ? cuMemAlloc_v2(address, bytes) : INVALID_VALUE;
}

cu_result cuMemAllocPitch_v2(cu_address *address, size_t *pitch, size_t width, size_t height, unsigned element)
{
    REQUIRE(element == 4 || element == 8 || element == 16, INVALID_VALUE);
    *pitch = ROUND_UP(width, 512);
    return cuMemAlloc_v2(address, *pitch * height);
}

cu_result region_free(cu_address address, struct cu_stream *stream, bool at_once)
{
    struct region *region = region_at(address);
    REQUIRE(address, CU_OK);
    REQUIRE(region && (region->kind == CHUNK || address == region_address(region)), INVALID_VALUE);
    if (region->kind == POOLED)
        pool_give_back(region, stream, at_once);
    else if (region->kind == OF_GRAPH)
        graph_give_back(region);
    else if (region->kind != BLOCK && region->kind != CHUNK)
        return INVALID_VALUE;
    else if (!--region->users)
        region_end(region);
    return CU_OK;
}

cu_result cuMemFree_v2(cu_address address)
{
    ENTER();
    return region_free(address, NULL, true);
}

/* The forms with 32-bit addresses give each block pages of its own, above those of the last that is still alive. */
cu_result cuMemAlloc(unsigned *address, unsigned bytes)
{
    ENTER();
    struct cu_context *context = context_current();
    REQUIRE(context, INVALID_CONTEXT);
    uint64_t start = SHORT_START, rounded = ROUND_UP((uint64_t)bytes, PAGE);
    for (unsigned i = 0; i < region_count; i++)
        if (regions[i].short_address >= start)
            start = regions[i].short_address + regions[i].bytes;
    REQUIRE(start + rounded <= UINT32_MAX, CU_OUT_OF_MEMORY);
    struct region *block = region_new(BLOCK, context->device, context, rounded, bytes);
    REQUIRE(block, CU_OUT_OF_MEMORY);
    *address = block->short_address = start;
    return CU_OK;
}

cu_result cuMemAllocPitch(unsigned *address, unsigned *pitch, unsigned width, unsigned height, unsigned element)
{
    REQUIRE(element == 4 || element == 8 || element == 16, INVALID_VALUE);
    *pitch = ROUND_UP(width, 512);
    return cuMemAlloc(address, *pitch * height);
}

cu_result cuMemFree(unsigned address)
{
    ENTER();
    for (unsigned i = 0; i < region_count && address; i++)
        if (regions[i].short_address == address)
            return region_free(region_address(&regions[i]), NULL, true);
    return address ? INVALID_VALUE : CU_OK;
}

static struct region *region_holding(cu_address start, size_t length)
{
    struct region *region = region_at(start);
    return region && start - region_address(region) + length <= region->length ? region : NULL;
}

static cu_result fill(cu_address start, size_t length, const void *pattern, size_t period)
{
    ENTER();
    struct region *region = region_holding(start, length);
    REQUIRE(region, INVALID_VALUE);
    struct write **last = &region->writes;
    while (*last)
        last = &(*last)->next;
    *last = malloc(sizeof **last + period);
    **last = (struct write){NULL, start, length, period};
    memcpy((*last)->pattern, pattern, period);
    return CU_OK;
}

cu_result cuMemsetD8_v2(cu_address address, unsigned char value, size_t count)
{
    return fill(address, count, &value, sizeof value);
}

cu_result cuMemsetD32_v2(cu_address address, unsigned value, size_t count)
{
    return fill(address, count * sizeof value, &value, sizeof value);
}

cu_result cuMemcpyHtoD_v2(cu_address to, const void *from, size_t bytes)
{
    return fill(to, bytes, from, bytes);
}

cu_result cuMemcpyDtoH_v2(void *to, cu_address from, size_t bytes)
{
    ENTER();
    const struct region *region = region_holding(from, bytes);
    REQUIRE(region, INVALID_VALUE);
    memset(to, 0, bytes);
    for (const struct write *write = region->writes; write; write = write->next)
        for (cu_address at = from > write->start ? from : write->start;
             at < from + bytes && at < write->start + write->length; at++)
            ((unsigned char *)to)[at - from] = write->pattern[(at - write->start) % write->period];
    return CU_OK;
}

static cu_result make_object(void *handle, uint64_t bytes)
{
    ENTER();
    struct cu_context *context = context_current();
    REQUIRE(context, INVALID_CONTEXT);
    struct region *object = region_new(OBJECT, context->device, context, bytes, bytes);
    REQUIRE(object, CU_OUT_OF_MEMORY);
    *(void **)handle = object;
    return CU_OK;
}

static cu_result end_object(void *handle)
{
    ENTER();
    REQUIRE(handle && ((struct region *)handle)->kind == OBJECT, INVALID_VALUE);
    region_end(handle);
    return CU_OK;
}

/* Knows the plain formats. Any other takes a byte for each channel. */
cu_result cuMipmappedArrayCreate(struct cu_mipmap **array, const struct cu_shape_3d *shape, unsigned levels)
{
    REQUIRE(shape && shape->width, INVALID_VALUE);
    unsigned format = shape->format;
    uint64_t element = format == 3 || format == 10 || format == 32  ? 4
                       : format == 2 || format == 9 || format == 16 ? 2
                                                                    : 1;
    uint64_t width = shape->width, height = shape->height, depth = shape->depth ? shape->depth : 1, bytes = 0;
    for (unsigned level = 0; level < levels && !(shape->flags & (CU_ARRAY_SPARSE | CU_ARRAY_DEFERRED)); level++) {
        bytes += ROUND_UP(width * element * shape->channels, 64) * (height ? ROUND_UP(height, 8) : 1) * depth;
        width = width > 1 ? width / 2 : 1;
        height = height > 1 ? height / 2 : height;
        depth = depth > 1 && !(shape->flags & (CU_ARRAY_LAYERED | CU_ARRAY_CUBEMAP)) ? depth / 2 : depth;
    }
    return make_object(array, bytes > MIB ? ROUND_UP(bytes, PAGE) : bytes);
}

cu_result cuArray3DCreate_v2(struct cu_array **array, const struct cu_shape_3d *shape)
{
    return cuMipmappedArrayCreate((struct cu_mipmap **)array, shape, 1);
}

cu_result cuArray3DCreate(struct cu_array **array, const struct cu_old_shape_3d *old)
{
    struct cu_shape_3d shape = {old->width, old->height, old->depth, old->format, old->channels, old->flags};
    return cuArray3DCreate_v2(array, &shape);
}

cu_result cuArrayCreate_v2(struct cu_array **array, const struct cu_shape *flat)
{
    REQUIRE(flat, INVALID_VALUE);
    return cuArray3DCreate_v2(array,
                              &(struct cu_shape_3d){flat->width, flat->height, 0, flat->format, flat->channels, 0});
}

cu_result cuArrayCreate(struct cu_array **array, const struct cu_old_shape *old)
{
    return cuArrayCreate_v2(array, &(struct cu_shape){old->width, old->height, old->format, old->channels});
}

cu_result cuArrayDestroy(struct cu_array *array)
{
    return end_object(array);
}

cu_result cuMipmappedArrayDestroy(struct cu_mipmap *array)
{
    return end_object(array);
}

/* A cubin takes the size of its section .nv.global. Text takes the number in its first brackets, as in the PTX
 * ".global .b8 data[1024];". Either way, that is its one variable. */
cu_result cuModuleLoadData(struct cu_module **module, const void *image)
{
    REQUIRE(image, INVALID_VALUE);
    if (strncmp(image, ELFMAG, SELFMAG) != 0)
        return make_object(module, strchr(image, '[') ? strtoull(strchr(image, '[') + 1, NULL, 10) : 0);
    const Elf64_Ehdr *header = image;
    const Elf64_Shdr *sections = (const void *)((const char *)image + header->e_shoff);
    const char *names = (const char *)image + sections[header->e_shstrndx].sh_offset;
    for (unsigned i = 0; i < header->e_shnum; i++)
        if (strcmp(names + sections[i].sh_name, ".nv.global") == 0)
            return make_object(module, sections[i].sh_size);
    return make_object(module, 0);
}

cu_result cuModuleLoad(struct cu_module **module, const char *path)
{
    uint64_t image[1024] = {0};
    FILE *file = fopen(path, "re");
    REQUIRE(file, INVALID_VALUE);
    size_t length = fread(image, 1, sizeof image - 1, file);
    fclose(file);
    return length ? cuModuleLoadData(module, image) : INVALID_VALUE;
}

/* NOLINTBEGIN(readability-non-const-parameter): the signatures are NVIDIA's. */
cu_result cuModuleLoadDataEx(struct cu_module **module, const void *image, unsigned count, unsigned *options,
                             void **values)
{
    (void)count, (void)options, (void)values;
    return cuModuleLoadData(module, image);
}

cu_result cuLibraryLoadData(struct cu_library **library, const void *image, unsigned *jit_options, void **jit_values,
                            unsigned jit_count, unsigned *options, void **values, unsigned count)
{
    (void)jit_options, (void)jit_values, (void)jit_count, (void)options, (void)values, (void)count;
    return cuModuleLoadData((struct cu_module **)library, image);
}

cu_result cuLibraryLoadFromFile(struct cu_library **library, const char *path, unsigned *jit_options, void **jit_values,
                                unsigned jit_count, unsigned *options, void **values, unsigned count)
{
    (void)jit_options, (void)jit_values, (void)jit_count, (void)options, (void)values, (void)count;
    return cuModuleLoad((struct cu_module **)library, path);
}

cu_result cuModuleGetGlobal(unsigned *address, unsigned *bytes, struct cu_module *module, const char *name)
{
    (void)name;
    if (address)
        *address = region_address((struct region *)module) / REGION_SPAN;
    if (bytes)
        *bytes = ((struct region *)module)->bytes;
    return CU_OK;
}
/* NOLINTEND(readability-non-const-parameter) */

cu_result cuModuleGetGlobal_v2(cu_address *address, size_t *bytes, struct cu_module *module, const char *name)
{
    (void)name;
    if (address)
        *address = region_address((struct region *)module);
    if (bytes)
        *bytes = ((struct region *)module)->bytes;
    return CU_OK;
}

cu_result cuLibraryGetGlobal(cu_address *address, size_t *bytes, struct cu_library *library, const char *name)
{
    return cuModuleGetGlobal_v2(address, bytes, (struct cu_module *)library, name);
}

cu_result cuModuleUnload(struct cu_module *module)
{
    return end_object(module);
}

cu_result cuLibraryUnload(struct cu_library *library)
{
    return end_object(library);
}
