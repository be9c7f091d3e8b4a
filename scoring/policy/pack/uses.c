#include "scoring/policy/pack/uses.h"

#include "scoring/fit/fit.h"
#include "scoring/policy/pack/tuning.h"

struct uses uses_of(const struct kind *kind, const struct mix *mix)
{
    struct uses uses = {.each = new_array(mix->count, sizeof *uses.each)};
    float memory = 0, compute = 0, pods = 0;
    for (size_t i = 0; i < mix->count; i++) {
        const struct shape *shape = &mix->shapes[i];
        struct use use = {.shape = shape, .size = kind_cards(kind)};
        if (!fit_kind(&shape->request, kind, &use.amount))
            continue;
        if (kind_is_divisible(kind) && use.amount.compute < FULL_COMPUTE) {
            memory += shape->weight * shape_devices(shape) * use.amount.memory_mib / kind->device.memory_mib;
            compute += shape->weight * shape_devices(shape) * use.amount.compute / FULL_COMPUTE;
        }
        pods += shape->weight;
        uses.each[uses.count++] = use;
    }
    uses.memory_part = memory > 0 ? memory / (memory + compute) : 1;
    uses.trust = pods / (pods + HALF_TRUST_PODS);
    for (struct use *use = uses.each; use < uses.each + uses.count; use++)
        if (kind_is_divisible(kind) && use->amount.compute < FULL_COMPUTE)
            use->size = uses.memory_part * use->amount.memory_mib / kind->device.memory_mib +
                        (1 - uses.memory_part) * use->amount.compute / FULL_COMPUTE;
    return uses;
}
