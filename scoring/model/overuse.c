#include "scoring/model/overuse.h"

enum {
    ALLOWANCE_MIB = 128,
    ALLOWANCE_PERCENT = 5,
};

int32_t overuse_used_mib(const struct inventory *inventory, uint64_t pod_key, int unit)
{
    for (size_t i = 0; i < inventory->use_count; i++)
        if (inventory->uses[i].pod_key == pod_key && inventory->uses[i].unit == unit)
            return inventory->uses[i].used_mib;
    return 0;
}

bool overuse_exceeds(const struct node *node, uint64_t pod_key, const struct booking_item *item)
{
    int unit = item->seats ? -1 : node_unit(node, item->key);
    if (unit < 0 || node->inventory->units[unit].profile[0] || item->amount.compute == FULL_COMPUTE)
        return false;
    int64_t booked_mib = item->amount.memory_mib;
    return overuse_used_mib(node->inventory, pod_key, unit) - booked_mib >
           MIN(MAX(ALLOWANCE_MIB, booked_mib * ALLOWANCE_PERCENT / 100), MOST_ALLOWANCE_MIB);
}

const struct booking_item *overuse_find(const struct node *node, uint64_t pod_key, const struct booking *booking)
{
    for (size_t i = 0; i < booking->item_count; i++)
        if (overuse_exceeds(node, pod_key, &booking->items[i]))
            return &booking->items[i];
    return NULL;
}
