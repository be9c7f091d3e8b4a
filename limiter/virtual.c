/* limiter/virtual.c: memory from cuMemCreate(), which lives until its last handle and its last mapping have gone. What
 * another process exported is that one's charge. */
#include "limiter/owned.h"
#include "limiter/places.h"
#include "limiter/text.h"

/* All under `books`. The driver reuses a handle or an address as soon as it is free, which may be before the thread
 * that freed it is back here, so memory and mappings have serial numbers.
 *
 *   table     key                  bytes     owner         extra
 *   memories  serial               charged   its handle    handles and mappings that keep it alive
 *   handles   handle                                       the memory's serial
 *   mappings  address              length    own serial    the memory's serial, or 0
 *   tiles     hash of array, part  the array its context   the memory's serial */
static PER_PROCESS struct table memories, handles, mappings, tiles;
static PER_PROCESS uint64_t last_serial;

static uint64_t serial_of(cu_handle handle)
{
    const struct record *record = table_find(&handles, handle);
    return record ? record->extra : 0;
}

static uint64_t hold(cu_handle handle)
{
    struct record *memory = table_find(&memories, serial_of(handle));
    if (!memory)
        return 0;
    memory->extra++;
    return memory->key;
}

static void let_go(uint64_t serial)
{
    struct record *memory = table_find(&memories, serial);
    if (!memory || --memory->extra)
        return;
    if (serial_of(memory->owner) == serial)
        table_take(&handles, memory->owner);
    ledger_change(memory->card, memory->bytes, 0);
    table_remove(&memories, memory);
}

cu_result cuMemCreate(cu_handle *handle, size_t bytes, const struct cu_memory_options *options,
                      unsigned long long flags)
{
    PASS_UNLESS_LIMITED(cuMemCreate, handle, bytes, options, flags);
    const struct card *card = options ? card_at(&options->location) : NULL;
    if (!charge_take(card, bytes))
        return CU_OUT_OF_MEMORY;
    cu_result result = REAL(cuMemCreate)(handle, bytes, options, flags);
    LOCK(books);
    if (result != CU_OK) {
        ledger_change(card, bytes, 0);
        return result;
    }
    uint64_t serial = ++last_serial;
    *table_add(&memories, serial) = (struct record){serial, card, bytes, *handle, 1};
    table_add(&handles, *handle)->extra = serial;
    return result;
}

cu_result cuMemRetainAllocationHandle(cu_handle *handle, void *address)
{
    PASS_UNLESS_LIMITED(cuMemRetainAllocationHandle, handle, address);
    cu_result result = REAL(cuMemRetainAllocationHandle)(handle, address);
    LOCK(books);
    if (result == CU_OK)
        hold(*handle);
    return result;
}

cu_result cuMemRelease(cu_handle handle)
{
    PASS_UNLESS_LIMITED(cuMemRelease, handle);
    uint64_t serial;
    {
        LOCK(books);
        serial = serial_of(handle);
    }
    cu_result result = REAL(cuMemRelease)(handle);
    LOCK(books);
    if (result == CU_OK)
        let_go(serial);
    return result;
}

/* Whatever was mapped under that key has gone. */
static void replace(struct table *table, const struct record *mapping)
{
    struct record *stored = table_add(table, mapping->key);
    let_go(stored->extra);
    *stored = *mapping;
}

cu_result cuMemMap(cu_address address, size_t bytes, size_t offset, cu_handle handle, unsigned long long flags)
{
    PASS_UNLESS_LIMITED(cuMemMap, address, bytes, offset, handle, flags);
    cu_result result = REAL(cuMemMap)(address, bytes, offset, handle, flags);
    LOCK(books);
    if (result == CU_OK)
        replace(&mappings, &(struct record){address, NULL, bytes, ++last_serial, hold(handle)});
    return result;
}

static void end_mapping(struct table *table, struct record *mapping)
{
    let_go(mapping->extra);
    table_remove(table, mapping);
}

/* One call may unmap many mappings. They usually adjoin, which saves going through the table. */
static void end_mappings(cu_address address, cu_address end, uint64_t newest)
{
    struct record *mapping;
    while (address < end && (mapping = table_find(&mappings, address)) && mapping->owner <= newest) {
        address += mapping->bytes;
        end_mapping(&mappings, mapping);
    }
    for (size_t at = 0; address < end && (mapping = table_from(&mappings, &at));) {
        if (mapping->key >= address && mapping->key < end && mapping->owner <= newest)
            end_mapping(&mappings, mapping);
        else
            at++;
    }
}

cu_result cuMemUnmap(cu_address address, size_t bytes)
{
    PASS_UNLESS_LIMITED(cuMemUnmap, address, bytes);
    uint64_t newest;
    {
        LOCK(books);
        newest = last_serial;
    }
    cu_result result = REAL(cuMemUnmap)(address, bytes);
    LOCK(books);
    if (result == CU_OK)
        end_mappings(address, address + bytes, newest);
    return result;
}

static uint64_t tile_key(const struct cu_tile *tile)
{
    uint64_t key = hash_bytes(0, &tile->array, sizeof tile->array);
    if (tile->part_type != CU_TILE_MIP_TAIL)
        return hash_bytes(key, tile->part.box, sizeof tile->part.box);
    uint64_t tail[] = {tile->part.tail.layer, tile->part.tail.offset, tile->part.tail.bytes};
    return hash_bytes(key, tail, sizeof tail);
}

/* A part that is unmapped in other pieces than it was mapped in keeps its memory charged until the array ends. */
static cu_result note_tiles(cu_result result, const struct cu_tile *list, unsigned count)
{
    uint64_t owner = place_current().owner;
    LOCK(books);
    for (const struct cu_tile *tile = list; result == CU_OK && tile < list + count; tile++) {
        if (tile->operation == CU_TILE_MAP)
            replace(&tiles, &(struct record){tile_key(tile), NULL, (uintptr_t)tile->array, owner, hold(tile->handle)});
        else
            let_go(table_take(&tiles, tile_key(tile)).extra);
    }
    return result;
}

cu_result cuMemMapArrayAsync(struct cu_tile *list, unsigned count, struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuMemMapArrayAsync, list, count, stream);
    return note_tiles(REAL(cuMemMapArrayAsync)(list, count, stream), list, count);
}

cu_result cuMemMapArrayAsync_ptsz(struct cu_tile *list, unsigned count, struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuMemMapArrayAsync_ptsz, list, count, stream);
    return note_tiles(REAL(cuMemMapArrayAsync_ptsz)(list, count, stream), list, count);
}

static void end_tiles(const void *array, uint64_t owner)
{
    LOCK(books);
    struct record *tile;
    for (size_t at = 0; (tile = table_from(&tiles, &at));) {
        if (array ? tile->bytes == (uintptr_t)array : tile->owner == owner)
            end_mapping(&tiles, tile);
        else
            at++;
    }
}

void tiles_end_of_array(const void *array)
{
    if (array)
        end_tiles(array, 0);
}

void tiles_end_owned(uint64_t owner)
{
    end_tiles(NULL, owner);
}
