/* limiter/reports.c: has CUDA and NVML describe the share as if it were the card. Neither total nor free memory is ever
 * more than the driver said. */
#include "limiter/places.h"
#include "limiter/reservoirs.h"

static uint64_t total_of(const struct card *card, uint64_t real)
{
    return card ? least(real, card->limit) : real;
}

static uint64_t used_of(const struct card *card)
{
    LOCK(books);
    return ledger_used(card);
}

static uint64_t free_of(const struct card *card, uint64_t real)
{
    if (!card)
        return real;
    reservoirs_settle();
    return least(real, excess(card->limit, used_of(card)));
}

cu_result cuDeviceTotalMem(unsigned *total, int device)
{
    PASS_UNLESS_LIMITED(cuDeviceTotalMem, total, device);
    cu_result result = REAL(cuDeviceTotalMem)(total, device);
    if (result == CU_OK && total)
        *total = total_of(card_of_device(device), *total);
    return result;
}

cu_result cuDeviceTotalMem_v2(size_t *total, int device)
{
    PASS_UNLESS_LIMITED(cuDeviceTotalMem_v2, total, device);
    cu_result result = REAL(cuDeviceTotalMem_v2)(total, device);
    if (result == CU_OK && total)
        *total = total_of(card_of_device(device), *total);
    return result;
}

cu_result cuMemGetInfo(unsigned *free, unsigned *total)
{
    PASS_UNLESS_LIMITED(cuMemGetInfo, free, total);
    cu_result result = REAL(cuMemGetInfo)(free, total);
    const struct card *card = result == CU_OK ? place_current().card : NULL;
    if (card && free)
        *free = free_of(card, *free);
    if (card && total)
        *total = total_of(card, *total);
    return result;
}

cu_result cuMemGetInfo_v2(size_t *free, size_t *total)
{
    PASS_UNLESS_LIMITED(cuMemGetInfo_v2, free, total);
    cu_result result = REAL(cuMemGetInfo_v2)(free, total);
    const struct card *card = result == CU_OK ? place_current().card : NULL;
    if (card && free)
        *free = free_of(card, *free);
    if (card && total)
        *total = total_of(card, *total);
    return result;
}

/* Gives whether the card has a limit. */
static bool show_share(struct ml_device *device, struct ml_memory *memory)
{
    char uuid[ML_UUID_SIZE] = {0};
    const struct card *card = TRY(nvmlDeviceGetUUID, device, uuid, sizeof uuid) == CU_OK ? card_of_uuid(uuid) : NULL;
    if (!card)
        return false;
    memory->total = total_of(card, memory->total);
    memory->used = least(used_of(card), memory->total);
    memory->free = least(memory->free, memory->total - memory->used);
    return true;
}

cu_result nvmlDeviceGetMemoryInfo(struct ml_device *device, struct ml_memory *memory)
{
    PASS_UNLESS_LIMITED(nvmlDeviceGetMemoryInfo, device, memory);
    cu_result result = REAL(nvmlDeviceGetMemoryInfo)(device, memory);
    if (result == CU_OK && memory)
        show_share(device, memory);
    return result;
}

cu_result nvmlDeviceGetMemoryInfo_v2(struct ml_device *device, struct ml_memory_v2 *memory)
{
    PASS_UNLESS_LIMITED(nvmlDeviceGetMemoryInfo_v2, device, memory);
    cu_result result = REAL(nvmlDeviceGetMemoryInfo_v2)(device, memory);
    if (result != CU_OK || !memory)
        return result;
    struct ml_memory share = {memory->total, memory->free, memory->used};
    if (show_share(device, &share))
        *memory = (struct ml_memory_v2){memory->version, share.total, 0, share.free, share.used};
    return result;
}
