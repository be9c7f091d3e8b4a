/* api/node/resources.c: a Node's capacity and allocatable. */
#include <stdio.h>

#include "api/kube/quantity.h"
#include "api/node/label.h"

#define SHARED_SUFFIX ".shared"

enum {
    AMOUNT_ABSENT = -1,
    AMOUNT_UNREADABLE = -2,
};

static int64_t read_amount(struct inventory *inventory, const json_t *status, const char *list, const char *resource,
                           enum quantity_unit unit)
{
    const json_t *value = tree_get(status, list, resource);
    int64_t amount = AMOUNT_ABSENT;
    struct error err;
    if (value && quantity_read(value, unit, &amount, &err) < 0) {
        inventory_warn(inventory, "status.%s[%s] cannot be read: %s.", list, quotable(resource), err.text);
        return AMOUNT_UNREADABLE;
    }
    return amount;
}

static int64_t read_host_amount(struct inventory *inventory, const json_t *status, const char *resource,
                                enum quantity_unit unit)
{
    int64_t amount = read_amount(inventory, status, "allocatable", resource, unit);
    if (amount == AMOUNT_ABSENT)
        amount = read_amount(inventory, status, "capacity", resource, unit);
    return MAX(amount, -1);
}

size_t facts_for(struct node_reading *reading, const char *resource, size_t length)
{
    for (size_t i = 0; i < reading->facts_count; i++)
        if (strncmp(reading->facts[i].resource, resource, length) == 0 && !reading->facts[i].resource[length])
            return i;
    struct label_facts *facts = APPEND(reading->facts, reading->facts_count);
    memcpy(facts->resource, resource, length);
    const char *profile = after_prefix(facts->resource, NVIDIA_PREFIX "mig-");
    if (profile && !mig_name_parse(profile, &facts->profile)) {
        inventory_warn(reading->inventory, "%s names no MIG profile that gpupack can read.", facts->resource);
        facts->profile = (struct mig_name){.instance_slices = 1, .compute_slices = 1, .text = "unknown"};
    }
    return reading->facts_count - 1;
}

static void add_pool(struct node_reading *reading, const char *resource, int64_t capacity, int64_t allocatable,
                     enum refusal closed)
{
    struct inventory *inventory = reading->inventory;
    size_t length = strlen(resource);
    reading->plugin_present = true;
    if (length >= RESOURCE_SIZE) {
        inventory_warn(inventory, "Resource %s is ignored: its name has over %d bytes.", quotable(resource),
                       RESOURCE_SIZE - 1);
        return;
    }
    reading->over_limit |= reading->pool_count == MAX_POOLS || capacity > MAX_DEVICES * MAX_REPLICAS;
    if (reading->pool_count == MAX_POOLS)
        return;

    struct pool_spec *pool = APPEND(inventory->pools, inventory->pool_count);
    memcpy(pool->resource, resource, length);
    pool->allocatable = MIN(allocatable, MAX_DEVICES * MAX_REPLICAS);
    pool->closed = closed;

    struct advertised *advertised = APPEND(reading->advertised, reading->pool_count);
    size_t stem_length = length - strlen(SHARED_SUFFIX);
    advertised->capacity = MIN(capacity, MAX_DEVICES * MAX_REPLICAS);
    advertised->renamed = strcmp(resource + stem_length, SHARED_SUFFIX) == 0;
    advertised->facts_at = facts_for(reading, resource, advertised->renamed ? stem_length : length);
}

static void read_gpu_resource(struct node_reading *reading, const json_t *status, const char *resource)
{
    int64_t capacity = read_amount(reading->inventory, status, "capacity", resource, QUANTITY_WHOLE);
    int64_t allocatable = read_amount(reading->inventory, status, "allocatable", resource, QUANTITY_WHOLE);
    int64_t most = MAX(capacity, allocatable);
    if (capacity == AMOUNT_UNREADABLE || allocatable == AMOUNT_UNREADABLE)
        add_pool(reading, resource, MAX(most, 1), 0, REFUSAL_BAD_INVENTORY);
    else if (most > 0)
        add_pool(reading, resource, most, allocatable == AMOUNT_ABSENT ? capacity : allocatable, REFUSAL_NONE);
}

static void read_extras(struct inventory *inventory, const json_t *status)
{
    json_t *amounts = tree_get(status, "allocatable") ?: tree_get(status, "capacity");
    size_t name_count = 0;
    tree_each_member (name, value, amounts) {
        int64_t amount = after_prefix(name, NVIDIA_PREFIX) && !is_seat_resource(name)
                             ? read_host_amount(inventory, status, name, QUANTITY_WHOLE)
                             : 0;
        if (amount > 0 && inventory->extra_count == MAX_POOLS) {
            inventory_warn(inventory,
                           "Resources from %s on take no pods: a node may have at most %d other " NVIDIA_PREFIX
                           " resources.",
                           quotable(name), MAX_POOLS);
            return;
        }
        if (amount <= 0)
            continue;
        snprintf(*APPEND(inventory->extra_names, name_count), RESOURCE_SIZE, "%s", quotable(name));
        *APPEND(inventory->extras, inventory->extra_count) = (struct extra){key_of(name), amount};
    }
}

void resources_read(struct node_reading *reading, const json_t *status)
{
    struct inventory *inventory = reading->inventory;
    inventory->cpu_milli = read_host_amount(inventory, status, "cpu", QUANTITY_MILLI);
    inventory->memory_bytes = read_host_amount(inventory, status, "memory", QUANTITY_ROUNDED_UP);
    int64_t pod_slots = read_host_amount(inventory, status, "pods", QUANTITY_WHOLE);
    inventory->pod_slots = MAX(pod_slots, 0);
    read_extras(inventory, status);
    facts_for(reading, NVIDIA_PREFIX "gpu", strlen(NVIDIA_PREFIX "gpu"));

    json_t *capacity = tree_get(status, "capacity"), *allocatable = tree_get(status, "allocatable");
    tree_each_member (name, value, capacity)
        if (!reading->over_limit && is_seat_resource(name))
            read_gpu_resource(reading, status, name);
    tree_each_member (name, value, allocatable)
        if (!reading->over_limit && is_seat_resource(name) && !json_object_get(capacity, name))
            read_gpu_resource(reading, status, name);
}
