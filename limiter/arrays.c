/* limiter/arrays.c: arrays, which back textures and surfaces. The driver does not give their size, so it is worked out
 * from their shape. */
#include "limiter/owned.h"
#include "limiter/places.h"

/* The card stores an array in tiles of this many bytes by this many rows. */
#define TILE_WIDTH 64
#define TILE_HEIGHT 8

/* By handle, under `books`. */
static PER_PROCESS struct table arrays;

/* The bits in an element of each format: for the plain ones, up to 0x20, in each channel. */
static const unsigned char format_bits[] = {
    /* clang-format off */
    [0x01] = 8, 16, 32, [0x08] = 8, 16, 32, [0x10] = 16, [0x20] = 32,
    [0x50] = 32, 16, 32, 12, 24, 16, 32, 24, 48, 12, 24, 16, 32, 24, 48,              /* packed and planar */
    [0x91] = 4, 4, 8, 8, 8, 8, 4, 4, 8, 8, 8, 8, 8, 8,                                /* compressed */
    [0x9f] = 24, [0xa1] = 24, 16, 32, 32, 16, 32, 32, 32, 32, [0xb0] = 12, 64, 24, 48, 24, 48, /* video */
    [0xc0] = 8, 16, 32, 16, 32, 64, 8, 16, 32, 16, 32, 64,                            /* normalised */
    /* clang-format on */
};

static uint64_t element_bits(const struct cu_shape_3d *shape)
{
    uint64_t bits = shape->format < sizeof format_bits ? format_bits[shape->format] : 0;
    return shape->format <= 0x20 ? bits * shape->channels : bits;
}

/* A sparse or deferred array starts with no memory, and is later given some from cuMemCreate(). */
static uint64_t size_of(const struct cu_shape_3d *shape, unsigned levels)
{
    if (shape->flags & (CU_ARRAY_SPARSE | CU_ARRAY_DEFERRED))
        return 0;
    bool layered = shape->flags & (CU_ARRAY_LAYERED | CU_ARRAY_CUBEMAP);
    uint64_t bytes = 0;
    for (unsigned level = 0; level < least(levels ? levels : 1, 64); level++) {
        uint64_t width = shape->width >> level, height = shape->height >> level;
        uint64_t depth = layered ? shape->depth : shape->depth >> level;
        if (!width && !height && (layered || !depth))
            break;
        uint64_t row = round_up(times(width ? width : 1, element_bits(shape)), 8 * TILE_WIDTH) / 8;
        uint64_t rows = shape->height ? round_up(height ? height : 1, TILE_HEIGHT) : 1;
        bytes += times(times(row, rows), depth ? depth : 1);
    }
    return bytes > DEVICE_PAGE / 2 ? round_up(bytes, DEVICE_PAGE) : bytes;
}

/* The record's extra is whether the format is unknown. */
static bool begin(struct record *array, const struct cu_shape_3d *shape, unsigned levels)
{
    struct place place = place_current();
    *array = (struct record){0, place.card, size_of(shape, levels), place.owner, !element_bits(shape)};
    return charge_take(array->card, array->bytes);
}

static cu_result finish(struct record *array, cu_result result, const void *handle)
{
    if (result == CU_OK && array->card && array->extra)
        WARN_ONCE("the memory limit does not cover an array of an unknown format", "");
    array->key = (uintptr_t)handle;
    return charge_keep(&arrays, array, result);
}

cu_result cuArrayCreate(struct cu_array **handle, const struct cu_old_shape *shape)
{
    PASS_UNLESS_LIMITED(cuArrayCreate, handle, shape);
    struct record array = {0};
    if (shape &&
        !begin(&array, &(struct cu_shape_3d){shape->width, shape->height, 0, shape->format, shape->channels, 0}, 1))
        return CU_OUT_OF_MEMORY;
    cu_result result = REAL(cuArrayCreate)(handle, shape);
    return finish(&array, result, result ? NULL : *handle);
}

cu_result cuArrayCreate_v2(struct cu_array **handle, const struct cu_shape *shape)
{
    PASS_UNLESS_LIMITED(cuArrayCreate_v2, handle, shape);
    struct record array = {0};
    if (shape &&
        !begin(&array, &(struct cu_shape_3d){shape->width, shape->height, 0, shape->format, shape->channels, 0}, 1))
        return CU_OUT_OF_MEMORY;
    cu_result result = REAL(cuArrayCreate_v2)(handle, shape);
    return finish(&array, result, result ? NULL : *handle);
}

cu_result cuArray3DCreate(struct cu_array **handle, const struct cu_old_shape_3d *shape)
{
    PASS_UNLESS_LIMITED(cuArray3DCreate, handle, shape);
    struct record array = {0};
    if (shape) {
        struct cu_shape_3d wide = {shape->width,  shape->height,   shape->depth,
                                   shape->format, shape->channels, shape->flags};
        if (!begin(&array, &wide, 1))
            return CU_OUT_OF_MEMORY;
    }
    cu_result result = REAL(cuArray3DCreate)(handle, shape);
    return finish(&array, result, result ? NULL : *handle);
}

cu_result cuArray3DCreate_v2(struct cu_array **handle, const struct cu_shape_3d *shape)
{
    PASS_UNLESS_LIMITED(cuArray3DCreate_v2, handle, shape);
    struct record array = {0};
    if (shape && !begin(&array, shape, 1))
        return CU_OUT_OF_MEMORY;
    cu_result result = REAL(cuArray3DCreate_v2)(handle, shape);
    return finish(&array, result, result ? NULL : *handle);
}

cu_result cuMipmappedArrayCreate(struct cu_mipmap **handle, const struct cu_shape_3d *shape, unsigned levels)
{
    PASS_UNLESS_LIMITED(cuMipmappedArrayCreate, handle, shape, levels);
    struct record array = {0};
    if (shape && !begin(&array, shape, levels))
        return CU_OUT_OF_MEMORY;
    cu_result result = REAL(cuMipmappedArrayCreate)(handle, shape, levels);
    return finish(&array, result, result ? NULL : *handle);
}

static cu_result end(const struct record *array, const void *handle, cu_result result)
{
    if (result == CU_OK && !array->bytes)
        tiles_end_of_array(handle);
    return charge_end(&arrays, array, result);
}

cu_result cuArrayDestroy(struct cu_array *handle)
{
    PASS_UNLESS_LIMITED(cuArrayDestroy, handle);
    struct record array = charge_detach(&arrays, (uintptr_t)handle);
    return end(&array, handle, REAL(cuArrayDestroy)(handle));
}

cu_result cuMipmappedArrayDestroy(struct cu_mipmap *handle)
{
    PASS_UNLESS_LIMITED(cuMipmappedArrayDestroy, handle);
    struct record array = charge_detach(&arrays, (uintptr_t)handle);
    return end(&array, handle, REAL(cuMipmappedArrayDestroy)(handle));
}

void arrays_end_owned(uint64_t owner)
{
    charge_end_owned(&arrays, owner);
}
