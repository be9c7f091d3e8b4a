#include "scoring/model/request.h"

struct amount shares_peak(const struct request *request, const struct share *container_shares, size_t count,
                          uint8_t device, int32_t whole_card_mib)
{
    struct amount by_container[MAX_CONTAINERS] = {0};
    for (size_t i = 0; i < count; i++)
        if (container_shares[i].device == device)
            by_container[container_shares[i].container] = container_shares[i].amount;

    struct peak memory = {0}, compute = {0};
    for (size_t i = 0; i < request->container_count; i++) {
        int32_t least_mib = by_container[i].compute == FULL_COMPUTE ? whole_card_mib : 0;
        peak_add(&memory, request->containers[i].phase, MAX(by_container[i].memory_mib, least_mib));
        peak_add(&compute, request->containers[i].phase, by_container[i].compute);
    }
    return (struct amount){memory.most, compute.most};
}
