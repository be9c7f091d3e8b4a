#include "scoring/model/recent.h"

void recent_asks_add(struct recent_asks *recent, const struct request *request)
{
    for (size_t i = 0; i < request->ask_count; i++)
        recent->loads[recent->total++ % ARRAY_LEN(recent->loads)] = request->asks[i].each;
}

struct least_ask recent_asks_least(const struct recent_asks *recent)
{
    struct least_ask least = {0};
    for (size_t i = 0; i < MIN(recent->total, ARRAY_LEN(recent->loads)); i++) {
        struct load load = recent->loads[i];
        int32_t *known = load.memory_mib ? &least.memory_mib : &least.compute;
        int32_t amount = load.memory_mib ? load.memory_mib : load.compute;
        *known = *known ? MIN(*known, amount) : amount;
    }
    return least;
}

bool least_ask_exceeds(struct least_ask least, struct load room, int32_t card_mib)
{
    if (least.memory_mib && least.memory_mib <= room.memory_mib)
        return false;
    if (!least.compute)
        return least.memory_mib;
    return least.compute > room.compute || (int64_t)card_mib * least.compute / FULL_COMPUTE > room.memory_mib;
}
