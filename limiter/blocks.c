/* limiter/blocks.c: plain, pitched and managed memory. The driver packs small blocks into pages and rounds large ones
 * up to whole pages, so the charge is for the pages that live blocks touch. Managed memory moves between the host and
 * the card unseen, so all of it counts. */
#include "limiter/owned.h"
#include "limiter/places.h"
#include "limiter/reservoirs.h"

/* The widest that a row is taken to be padded to. */
#define PITCH_STEP 512

/* Both under `books`. Blocks go by address, and their bytes are what was asked for. A block may share only its first
 * and last pages; for those, extra counts the blocks. */
static PER_PROCESS struct table blocks, pages;

static uint64_t page_key(const struct record *block, uint64_t page)
{
    return page * MOST_CARDS + block->card->index + 1;
}

static bool enter_page(uint64_t key)
{
    return table_add(&pages, key)->extra++ == 0;
}

static bool leave_page(uint64_t key)
{
    struct record *page = table_find(&pages, key);
    if (!page || --page->extra)
        return false;
    table_remove(&pages, page);
    return true;
}

/* Enters or leaves the block's pages, and gives the size of those that it has to itself. */
static uint64_t own_pages(const struct record *block, bool (*visit)(uint64_t key))
{
    uint64_t first = block->key / DEVICE_PAGE, last = (block->key + block->bytes - 1) / DEVICE_PAGE;
    uint64_t count = visit(page_key(block, first));
    if (last > first)
        count += last - first - 1 + visit(page_key(block, last));
    return count * DEVICE_PAGE;
}

static void release(const struct record *block)
{
    if (block->card)
        ledger_change(block->card, own_pages(block, leave_page), 0);
}

static void store(const struct record *block)
{
    struct record *stored = table_add(&blocks, block->key), stale = *stored;
    *stored = *block;
    release(&stale);
}

struct request {
    struct place place;
    uint64_t ahead;
};

static bool begin(struct request *request, uint64_t bytes)
{
    *request = (struct request){place_current(), round_up(bytes, DEVICE_PAGE)};
    return charge_take(request->place.card, request->ahead);
}

/* The address is 0 if the driver gave nothing. */
static cu_result finish(const struct request *request, cu_result result, cu_address address, uint64_t bytes)
{
    struct record block = {address, request->place.card, bytes, request->place.owner, 0};
    if (!block.card)
        return result;
    bool made = address && bytes;
    LOCK(books);
    ledger_change(block.card, request->ahead, made ? own_pages(&block, enter_page) : 0);
    if (made)
        store(&block);
    return result;
}

cu_result cuMemAlloc(unsigned *address, unsigned bytes)
{
    PASS_UNLESS_LIMITED(cuMemAlloc, address, bytes);
    struct request request;
    if (!begin(&request, bytes))
        return CU_OUT_OF_MEMORY;
    cu_result result = REAL(cuMemAlloc)(address, bytes);
    return finish(&request, result, result ? 0 : *address, bytes);
}

cu_result cuMemAlloc_v2(cu_address *address, size_t bytes)
{
    PASS_UNLESS_LIMITED(cuMemAlloc_v2, address, bytes);
    struct request request;
    if (!begin(&request, bytes))
        return CU_OUT_OF_MEMORY;
    cu_result result = REAL(cuMemAlloc_v2)(address, bytes);
    return finish(&request, result, result ? 0 : *address, bytes);
}

cu_result cuMemAllocManaged(cu_address *address, size_t bytes, unsigned flags)
{
    PASS_UNLESS_LIMITED(cuMemAllocManaged, address, bytes, flags);
    struct request request;
    if (!begin(&request, bytes))
        return CU_OUT_OF_MEMORY;
    cu_result result = REAL(cuMemAllocManaged)(address, bytes, flags);
    return finish(&request, result, result ? 0 : *address, bytes);
}

cu_result cuMemAllocPitch(unsigned *address, unsigned *pitch, unsigned width, unsigned height, unsigned element)
{
    PASS_UNLESS_LIMITED(cuMemAllocPitch, address, pitch, width, height, element);
    struct request request;
    if (!begin(&request, times(round_up(width, PITCH_STEP), height)))
        return CU_OUT_OF_MEMORY;
    cu_result result = REAL(cuMemAllocPitch)(address, pitch, width, height, element);
    return finish(&request, result, result ? 0 : *address, result ? 0 : times(*pitch, height));
}

cu_result cuMemAllocPitch_v2(cu_address *address, size_t *pitch, size_t width, size_t height, unsigned element)
{
    PASS_UNLESS_LIMITED(cuMemAllocPitch_v2, address, pitch, width, height, element);
    struct request request;
    if (!begin(&request, times(round_up(width, PITCH_STEP), height)))
        return CU_OUT_OF_MEMORY;
    cu_result result = REAL(cuMemAllocPitch_v2)(address, pitch, width, height, element);
    return finish(&request, result, result ? 0 : *address, result ? 0 : times(*pitch, height));
}

/* At most one of the two has a key. */
struct freeing {
    struct record block, pooled;
};

static struct freeing begin_free(cu_address address)
{
    struct record block = charge_detach(&blocks, address);
    return (struct freeing){block, block.key ? (struct record){0} : pooled_detach(address)};
}

static cu_result finish_free(const struct freeing *freeing, cu_result result)
{
    if (freeing->pooled.key)
        pooled_end(&freeing->pooled, result == CU_OK);
    if (!freeing->block.key)
        return result;
    LOCK(books);
    if (result == CU_OK)
        release(&freeing->block);
    else
        store(&freeing->block);
    return result;
}

cu_result cuMemFree(unsigned address)
{
    PASS_UNLESS_LIMITED(cuMemFree, address);
    struct freeing freeing = begin_free(address);
    return finish_free(&freeing, REAL(cuMemFree)(address));
}

cu_result cuMemFree_v2(cu_address address)
{
    PASS_UNLESS_LIMITED(cuMemFree_v2, address);
    struct freeing freeing = begin_free(address);
    cu_result result = finish_free(&freeing, REAL(cuMemFree_v2)(address));
    /* Unlike a free in a stream, this one can shrink a pool at once. */
    if (freeing.pooled.key)
        reservoirs_settle();
    return result;
}

cu_result cuMemFreeAsync(cu_address address, struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuMemFreeAsync, address, stream);
    struct freeing freeing = begin_free(address);
    return finish_free(&freeing, REAL(cuMemFreeAsync)(address, stream));
}

cu_result cuMemFreeAsync_ptsz(cu_address address, struct cu_stream *stream)
{
    PASS_UNLESS_LIMITED(cuMemFreeAsync_ptsz, address, stream);
    struct freeing freeing = begin_free(address);
    return finish_free(&freeing, REAL(cuMemFreeAsync_ptsz)(address, stream));
}

void blocks_end_owned(uint64_t owner)
{
    LOCK(books);
    struct record *block;
    for (size_t at = 0; (block = table_from(&blocks, &at));) {
        if (block->owner == owner) {
            release(block);
            table_remove(&blocks, block);
        } else {
            at++;
        }
    }
}
