/* api/node/isolation.c: the most isolation that a node's devices can be relied on for. In doubt, a device is shared. */
#include "api/node/reading.h"

/* NVIDIA names a vGPU for its memory and series, as in GRID-A100-10C or NVIDIA-A10-24Q. */
static bool is_vgpu(const char *model)
{
    const char *size = strrchr(model, '-');
    size_t digits = size ? strspn(++size, "0123456789") : 0;
    return after_prefix(model, "GRID") || (digits && size[digits] && strchr("ABCQ", size[digits]) && !size[digits + 1]);
}

/* These machines of AWS and Azure have a part of a card. */
static bool is_vgpu_machine(const char *type)
{
    return after_prefix(type, "g6f.") || after_prefix(type, "gr6f.") ||
           (after_prefix(type, "Standard_NV") && strstr(type, "_A10_"));
}

static enum isolation of_hardware(const struct node_reading *reading)
{
    const struct inventory *inventory = reading->inventory;
    if (reading->foreign_sign || reading->renamed_resource)
        return ISOLATION_SHARED;
    /* The parts of a subdivided MIG instance, such as 1c.3g.20gb, share its memory. */
    for (size_t i = 0; i < inventory->unit_count; i++)
        if (strstr(inventory->units[i].profile, "c."))
            return ISOLATION_SHARED;
    /* A vGPU has memory of its own, but takes turns on its card with other machines. */
    bool virtual = strcmp(tree_scalar_text(tree_get(reading->labels, NVIDIA_PREFIX "vgpu.present")) ?: "", "true") == 0;
    virtual |= is_vgpu_machine(tree_text(reading->labels, "node.kubernetes.io/instance-type"));
    for (size_t i = 0; i < inventory->card_count; i++)
        virtual |= is_vgpu(inventory->cards[i].model);
    return virtual ? ISOLATION_LIMITED : ISOLATION_HARDWARE;
}

static enum isolation of_pool(const struct node_reading *reading, size_t position)
{
    const struct pool_spec *pool = &reading->inventory->pools[position];
    const struct advertised *advertised = &reading->advertised[position];
    if (pool->replicas > 1)
        return pool->sharing == SHARING_MPS ? ISOLATION_LIMITED : ISOLATION_SHARED;
    /* Seats beyond the devices that anything vouches for may be replicas. */
    bool uncounted = !reading->annotated && !(reading->gke && gke_serves_gpus(reading)) &&
                     !reading->facts[advertised->facts_at].count;
    return advertised->capacity > 1 && (advertised->has_unknown_devices || uncounted) ? ISOLATION_SHARED
                                                                                      : ISOLATION_HARDWARE;
}

void isolation_judge(struct node_reading *reading)
{
    struct inventory *inventory = reading->inventory;
    inventory->most_isolation = of_hardware(reading);
    for (size_t i = 0; i < inventory->pool_count; i++)
        inventory->pools[i].isolation = MIN(inventory->most_isolation, of_pool(reading, i));
}
