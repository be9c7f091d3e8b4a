#include "scoring/model/request.h"

struct load grants_peak(const struct request *request, const struct grant *grants, size_t count, uint8_t device,
                        int32_t whole_card_mib)
{
    struct load by_ask[MAX_ASKS] = {0};
    for (size_t i = 0; i < count; i++)
        if (grants[i].device == device)
            by_ask[grants[i].ask] = grants[i].load;

    struct peak memory = {0}, compute = {0};
    for (size_t i = 0; i < request->ask_count; i++) {
        int32_t least_mib = by_ask[i].compute == FULL_COMPUTE ? whole_card_mib : 0;
        peak_add(&memory, request->asks[i].phase, MAX(by_ask[i].memory_mib, least_mib));
        peak_add(&compute, request->asks[i].phase, by_ask[i].compute);
    }
    return (struct load){memory.most, compute.most};
}
