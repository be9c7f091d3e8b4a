#include "scoring/model/node.h"

#include <stdlib.h>

#include "scoring/model/loans.h"

static void add_to_pool(struct pool *pool, const struct pool_spec *spec, const struct unit *unit, uint8_t model)
{
    int32_t offered_mib = unit->memory_mib / (spec->sharing == SHARING_MPS ? spec->replicas : 1);
    if (!pool->resource_key) {
        pool->resource_key = key_of(spec->resource);
        pool->allocatable = spec->allocatable;
        pool->replicas = spec->replicas;
        pool->offered_mib = offered_mib;
        pool->compute = unit->compute;
        pool->model = model;
        pool->isolation = spec->isolation;
        pool->closed = spec->closed;
        pool->several_replicas = spec->several_replicas;
    }
    pool->offered_mib = MIN(pool->offered_mib, offered_mib);
    model_set_add(&pool->models, model);
}

static uint8_t kind_number(struct catalog *catalog, const struct kind *kind)
{
    for (size_t i = 1; i <= catalog->last_kind; i++)
        if (memcmp(&catalog->kinds[i], kind, sizeof *kind) == 0)
            return i;
    if (catalog->last_kind == MAX_KINDS - 1)
        return KIND_OTHER;
    memcpy(&catalog->kinds[++catalog->last_kind], kind, sizeof *kind);
    return catalog->last_kind;
}

static void set_kinds(struct node *node, struct catalog *catalog)
{
    for (size_t i = 0; i < node->device_count; i++) {
        struct kind kind = {.device = node->devices[i]};
        kind.device.unit = 0;
        kind.device.free_mib = kind.device.memory_mib;
        kind.device.free_compute = kind.device.compute;
        node->devices[i].kind = kind_number(catalog, &kind);
    }
    for (size_t i = 0; i < node->pool_count; i++) {
        struct kind kind = {.pool = node->pools[i]};
        kind.pool.allocatable = 0;
        kind.pool.closed = REFUSAL_NONE;
        node->pools[i].kind = kind_number(catalog, &kind);
    }
}

static void free_room(struct node *node)
{
    inventory_destroy(node->inventory);
    free(node->devices);
    free(node->pools);
    free(node->unit_keys);
    free(node->free_extras);
    free(node->tenants);
}

void node_set_inventory(struct node *node, struct inventory *inventory, struct catalog *catalog)
{
    struct node old = *node;
    *node = (struct node){.name = old.name,
                          .inventory = inventory,
                          .own_closed = REFUSAL_UNKNOWN_NODE,
                          .lending_paused = old.lending_paused,
                          .lending_faults = old.lending_faults};
    free_room(&old);
    if (inventory) {
        node->own_closed = inventory->own_closed;
        node->most_isolation = inventory->most_isolation;
        node->cordoned = inventory->cordoned;
        node->discouraged = inventory->discouraged;
        node->linked = inventory->links;
        int lender = catalog->borrowing ? loans_pool(inventory) : -1;
        node->lends = lender >= 0;
        node->lending_pool = MAX(lender, 0);
        if (node->lends && node->own_closed == REFUSAL_NOT_MANAGED)
            node->own_closed = REFUSAL_NONE;
        node->pool_count = inventory->pool_count;
        node->pools = new_array(inventory->pool_count, sizeof *node->pools);
        node->extra_count = inventory->extra_count;
        node->free_extras = node->extra_count ? new_array(node->extra_count, sizeof *node->free_extras) : NULL;
        node->unit_keys = new_array(inventory->unit_count, sizeof *node->unit_keys);
    }
    for (size_t i = 0; inventory && i < inventory->unit_count; i++) {
        const struct unit *unit = &inventory->units[i];
        uint8_t model = model_number(&catalog->models, inventory->cards[unit->card].model);
        node->unit_keys[i] = unit->uuid[0] ? key_of(unit->uuid) : 0;
        if (unit->pool >= 0)
            add_to_pool(&node->pools[unit->pool], &inventory->pools[unit->pool], unit, model);
        if (unit->pool == POOL_OWN || (node->lends && unit->pool == node->lending_pool))
            *APPEND(node->devices, node->device_count) = (struct device){
                .memory_mib = unit->memory_mib,
                .compute = unit->compute,
                .model = model,
                .unit = i,
                .slice = unit->profile[0] != 0,
            };
    }
    set_kinds(node, catalog);
    node_clear(node);
}

void node_clear(struct node *node)
{
    const struct inventory *inventory = node->inventory;
    node->has_own_pods = node->has_plugin_pods = node->has_unreadable_pod = false;
    node->tenant_count = 0;
    node->coming_holders = 0;
    node->lender_seats = 0;
    node->free_cpu_milli = node->free_memory_bytes = HOST_UNLIMITED;
    if (!inventory)
        return;
    node->free_pod_slots = inventory->pod_slots ? MIN(inventory->pod_slots, INT32_MAX) : INT32_MAX;
    for (size_t i = 0; i < node->extra_count; i++)
        node->free_extras[i] = inventory->extras[i].amount;
    if (inventory->cpu_milli >= 0)
        node->free_cpu_milli = inventory->cpu_milli;
    if (inventory->memory_bytes >= 0)
        node->free_memory_bytes = inventory->memory_bytes;
    for (size_t i = 0; i < node->pool_count; i++) {
        node->pools[i].used = 0;
        node->pools[i].bad_seats = inventory->pools[i].bad_seats;
    }
    for (size_t i = 0; i < node->device_count; i++) {
        struct device *device = &node->devices[i];
        device->loan = 0;
        device_empty(device);
        if (inventory->cards[node_card(node, device)].health == HEALTH_BAD)
            device_shut(device, DEVICE_CLOSED);
    }
    if (node->lends)
        loans_balance(node);
}

static void add_tenant(struct node *node, uint64_t owner_key, int card)
{
    if (owner_key)
        *APPEND(node->tenants, node->tenant_count) = (struct tenant){owner_key, card};
}

static void book_device(struct node *node, const struct booking_item *item, const struct booking *booking)
{
    node->has_own_pods = true;
    for (size_t i = 0; i < node->device_count; i++) {
        struct device *device = &node->devices[i];
        if (node->unit_keys[device->unit] == item->key) {
            if (!device->loan && device->state == DEVICE_WITHHELD)
                device_empty(device);
            device->loan |= !node->lends ? 0 : booking->tentative ? LOAN_HOPED : LOAN_SHARED;
            *device = device_after(*device, item->amount);
            add_tenant(node, booking->owner_key, node_card(node, device));
            return;
        }
    }
    /* The device is gone. If its card is still here in another MIG layout, the pod may be on any part of it. */
    for (size_t i = 0; i < node->device_count; i++)
        if (key_of(node->inventory->cards[node_card(node, &node->devices[i])].uuid) == item->card_key)
            device_shut(&node->devices[i], DEVICE_CLOSED);
}

static void cover_bad_seats(const struct node *node, struct pool *pool, uint64_t pod_key)
{
    const struct inventory *inventory = node->inventory;
    for (size_t i = 0; i < inventory->holding_count && pool->bad_seats; i++) {
        const struct unit *unit = &inventory->units[inventory->holdings[i].unit];
        pool->bad_seats -= inventory->holdings[i].pod_key == pod_key && unit->pool == pool - node->pools &&
                           inventory->cards[unit->card].health == HEALTH_BAD;
    }
}

static void book_seats(struct node *node, const struct booking_item *item, const struct booking *booking)
{
    node->has_plugin_pods = true;
    struct pool *pool = (struct pool *)node_pool(node, item->key);
    if (pool)
        pool->used = MIN((int64_t)pool->used + item->seats, INT32_MAX);
    if (pool && pool->bad_seats && !booking->closing)
        cover_bad_seats(node, pool, booking->seated_key);
    if (node_lends_from(node, pool))
        node->lender_seats += item->seats;
}

static void book_host(int64_t *free_amount, int64_t amount)
{
    if (*free_amount != HOST_UNLIMITED)
        *free_amount -= MIN(amount, *free_amount);
}

void node_book(struct node *node, const struct booking *booking)
{
    book_host(&node->free_cpu_milli, booking->cpu_milli);
    book_host(&node->free_memory_bytes, booking->memory_bytes);
    node->free_pod_slots--;
    for (size_t i = 0; i < booking->extra_count; i++) {
        int at = node_extra(node, booking->extras[i].key);
        if (at >= 0)
            node->free_extras[at] -= MIN(booking->extras[i].amount, node->free_extras[at]);
    }
    node->has_unreadable_pod |= booking->unreadable;
    add_tenant(node, booking->owner_key, TENANT_OF_NODE);
    for (size_t i = 0; i < booking->item_count; i++) {
        if (booking->items[i].seats)
            book_seats(node, &booking->items[i], booking);
        else
            book_device(node, &booking->items[i], booking);
    }
    if (node->lends && booking->holder_key)
        loans_add_holder(node, booking);
    if (node->lends && booking->item_count)
        loans_balance(node);
}

struct booking booking_copy(const struct booking *booking)
{
    struct booking copy = *booking;
    copy.items = COPY_ARRAY(booking->items, booking->item_count);
    copy.extras = COPY_ARRAY(booking->extras, booking->extra_count);
    return copy;
}

void booking_free(struct booking *booking)
{
    free(booking->items);
    free(booking->extras);
    *booking = (struct booking){0};
}

struct node node_copy(const struct node *node)
{
    struct node copy = *node;
    copy.devices = COPY_ARRAY(node->devices, node->device_count);
    copy.pools = COPY_ARRAY(node->pools, node->pool_count);
    copy.free_extras = COPY_ARRAY(node->free_extras, node->extra_count);
    copy.unit_keys = COPY_ARRAY(node->unit_keys, node->inventory ? node->inventory->unit_count : 0);
    copy.inventory = inventory_share(node->inventory);
    copy.name = copy_text(node->name);
    copy.tenants = NULL;
    copy.tenant_count = 0;
    return copy;
}

void node_free(struct node *node)
{
    free_room(node);
    free(node->name);
    *node = (struct node){0};
}

uint64_t node_fingerprint(const struct node *node)
{
    int64_t summary[] = {
        node->free_cpu_milli,
        node->free_memory_bytes,
        node->inventory ? node->inventory->cpu_milli : 0,
        node->inventory ? node->inventory->memory_bytes : 0,
        node->own_closed | node->cordoned << 8 | node->has_own_pods << 9 | node->has_plugin_pods << 10 |
            node->has_unreadable_pod << 11 | node->discouraged << 12 | node->lends << 13 | node->lending_paused << 14 |
            node->most_isolation << 15,
        node->lends ? node->lending_faults + 256 * node->missing_holders : 0,
        node->lends ? MIN(node->free_pod_slots, node->device_count + 1) : 0,
        node->inventory && node->extra_count
            ? key_of_bytes(node->inventory->extras, node->extra_count * sizeof(struct extra)) +
                  key_of_bytes(node->free_extras, node->extra_count * sizeof *node->free_extras)
            : 0,
        node->inventory && node->linked
            ? key_of_bytes(node->inventory->links,
                           node->inventory->card_count * node->inventory->card_count * sizeof(uint16_t))
            : 0,
        node->device_count ? key_of_bytes(node->devices, node->device_count * sizeof *node->devices) : 0,
        node->pool_count ? key_of_bytes(node->pools, node->pool_count * sizeof *node->pools) : 0,
    };
    return key_of_bytes(summary, sizeof summary);
}

bool node_hosts(const struct node *node, uint64_t owner_key)
{
    for (size_t i = 0; i < node->tenant_count; i++)
        if (node->tenants[i].owner_key == owner_key)
            return true;
    return false;
}

const struct pool *node_pool(const struct node *node, uint64_t resource_key)
{
    for (size_t i = 0; i < node->pool_count; i++)
        if (node->pools[i].resource_key == resource_key)
            return &node->pools[i];
    return NULL;
}

int node_extra(const struct node *node, uint64_t key)
{
    for (size_t i = 0; i < node->extra_count; i++)
        if (node->inventory->extras[i].key == key)
            return i;
    return -1;
}

int node_unit(const struct node *node, uint64_t key)
{
    for (size_t i = 0; node->inventory && i < node->inventory->unit_count; i++)
        if (node->unit_keys[i] == key)
            return i;
    return -1;
}
