#include "scoring/model/recent.h"

void recent_requests_add(struct recent_requests *recent, const struct request *request)
{
    for (size_t i = 0; i < request->container_count; i++)
        recent->amounts[recent->total++ % ARRAY_LEN(recent->amounts)] = request->containers[i].each;
}

struct least_request recent_requests_least(const struct recent_requests *recent)
{
    struct least_request least = {0};
    for (size_t i = 0; i < MIN(recent->total, ARRAY_LEN(recent->amounts)); i++) {
        struct amount amount = recent->amounts[i];
        int32_t *known = amount.memory_mib ? &least.memory_mib : &least.compute;
        int32_t size = amount.memory_mib ? amount.memory_mib : amount.compute;
        *known = *known ? MIN(*known, size) : size;
    }
    return least;
}

bool least_request_exceeds(struct least_request least, struct amount room, int32_t card_mib)
{
    if (least.memory_mib && least.memory_mib <= room.memory_mib)
        return false;
    if (!least.compute)
        return least.memory_mib;
    return least.compute > room.compute || amount_mib_on((struct amount){0, least.compute}, card_mib) > room.memory_mib;
}
