#include "scoring/model/loans.h"

int loans_pool(const struct inventory *inventory)
{
    int pool = -1;
    for (size_t i = 0; i < inventory->pool_count; i++)
        if (strcmp(inventory->pools[i].resource, WHOLE_GPU_RESOURCE) == 0 && inventory->pools[i].replicas == 1)
            pool = i;
    if (pool < 0 || !inventory->reported || inventory->own_closed == REFUSAL_PLUGIN_CONFLICT)
        return -1;
    const struct unit *first = NULL;
    for (const struct unit *unit = inventory->units; unit < inventory->units + inventory->unit_count; unit++) {
        if (unit->pool != pool)
            continue;
        first = first ? first : unit;
        if (unit->profile[0] || !unit->uuid[0] || !unit->memory_mib || unit->memory_mib != first->memory_mib ||
            strcmp(inventory->cards[unit->card].model, inventory->cards[first->card].model) != 0)
            return -1;
    }
    return pool;
}

struct device *loans_device_of(const struct node *node, uint64_t holder_key)
{
    for (size_t i = 0; node->lends && i < node->inventory->holding_count; i++)
        for (size_t at = 0; node->inventory->holdings[i].pod_key == holder_key && at < node->device_count; at++)
            if (node->devices[at].unit == node->inventory->holdings[i].unit)
                return &node->devices[at];
    return NULL;
}

static bool unit_is_taken(const struct inventory *inventory, int unit)
{
    for (size_t i = 0; i < inventory->holding_count; i++)
        if (inventory->holdings[i].unit == unit)
            return true;
    return false;
}

void loans_add_holder(struct node *node, const struct booking *holder)
{
    /* One that the cluster does not show bound may have ended unseen, so it keeps its seat but vouches for no card. */
    struct device *device = holder->seated_key || holder->closing ? loans_device_of(node, holder->holder_key) : NULL;
    if (device && !device->loan && device->state == DEVICE_WITHHELD)
        device_empty(device);
    if (device)
        device->loan |= holder->closing || holder->recalled ? LOAN_CLOSING : LOAN_OPEN;
    else
        node->coming_holders += !holder->closing;
}

struct loan_count loans_count(const struct node *node)
{
    struct loan_count count = {0};
    for (const struct device *device = node->devices; device < node->devices + node->device_count; device++) {
        count.wanted += device->loan == LOAN_HOPED;
        count.idle += device->loan == LOAN_OPEN && device->state != DEVICE_CLOSED;
    }
    return count;
}

static bool is_reclaimed(const struct node *node, const struct device *device)
{
    return device->loan & node->reclaimable && !loans_guards(node, device) &&
           !(device->loan & (LOAN_HOPED | LOAN_SHARED));
}

/* Each card of a lending node is one seat of the plugin's pool, which either a plugin pod or a holder can take. This
 * counts the seats that are left and makes only that many devices look empty, so that fitting cannot promise a card
 * twice. A card is wanted if pods have room on it but no holder has it yet. A spare holder, which is starting or has no
 * sharer, will serve one wanted card, and each of the others needs a new holder:
 *     missing holders = cards wanted - spare holders
 *     seats used      = seats of plugin pods and holders + max(missing holders, 0)
 *     empty devices   = free seats + starting holders that no wanted card needs
 * Say that of 8 cards, plugin pods have 3, one is shared, one holder is starting, and 2 are wanted. One holder is
 * missing, 5 + 1 seats are used, and 2 devices look empty. In a trial, a reclaimed card gives its seat back. */
void loans_balance(struct node *node)
{
    struct pool *pool = &node->pools[node->lending_pool];
    struct loan_count count = loans_count(node);
    int64_t reclaimed = 0;
    node->has_own_pods = false;
    for (const struct device *device = node->devices; device < node->devices + node->device_count; device++) {
        reclaimed += is_reclaimed(node, device);
        node->has_own_pods |= loans_is_lost(device);
    }
    node->missing_holders = count.wanted - node->coming_holders - (node->reclaimable & LOAN_OPEN ? 0 : count.idle);
    pool->used = MIN(node->lender_seats + MAX(node->missing_holders, 0) - reclaimed, INT32_MAX);

    int64_t free_seats = node_pool_closed_to_holders(node, pool) ? 0 : MAX(loans_good_seats(pool), 0);
    int64_t empty_left = node->lending_paused ? 0 : free_seats + MAX(node->coming_holders - count.wanted, 0);
    /* Cards that the plugin has not given out come first, only so that a waiting pod is shown in a likely place. */
    for (int taken = 0; taken <= 1; taken++) {
        for (struct device *device = node->devices; device < node->devices + node->device_count; device++) {
            if (unit_is_taken(node->inventory, device->unit) != taken || device->state == DEVICE_CLOSED)
                continue;
            if ((!device->loan || is_reclaimed(node, device)) && empty_left-- > 0)
                device_empty(device);
            else if (!device->loan || device->loan & LOAN_CLOSING)
                device_shut(device, DEVICE_WITHHELD);
        }
    }
}

void loans_keep_open_only(struct node *node)
{
    for (struct device *device = node->devices; device < node->devices + node->device_count; device++)
        if ((device->loan & (LOAN_OPEN | LOAN_CLOSING)) != LOAN_OPEN)
            device_shut(device, DEVICE_WITHHELD);
}
