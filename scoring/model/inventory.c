#include "scoring/model/inventory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void inventory_warn(struct inventory *inventory, const char *format, ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    *APPEND(inventory->warnings, inventory->warning_count) = must(strdup(text));
}

bool inventory_gives(const struct inventory *inventory, int unit, uint64_t pod_key)
{
    for (size_t i = 0; i < inventory->holding_count; i++)
        if (inventory->holdings[i].unit == unit && inventory->holdings[i].pod_key == pod_key)
            return true;
    return false;
}

struct inventory *inventory_copy_host(const struct inventory *inventory)
{
    struct inventory *copy = NEW(struct inventory);
    *copy = (struct inventory){.traits_key = inventory->traits_key,
                               .pod_slots = inventory->pod_slots,
                               .extra_count = inventory->extra_count,
                               .extras = COPY_ARRAY(inventory->extras, inventory->extra_count),
                               .extra_names = COPY_ARRAY(inventory->extra_names, inventory->extra_count),
                               .cpu_milli = inventory->cpu_milli,
                               .memory_bytes = inventory->memory_bytes,
                               .cordoned = inventory->cordoned,
                               .foreign = inventory->foreign,
                               .discouraged = inventory->discouraged,
                               .ready = inventory->ready,
                               .most_isolation = inventory->most_isolation,
                               .own_closed = inventory->own_closed};
    memcpy(copy->uid, inventory->uid, UUID_SIZE);
    return copy;
}

static bool arrays_equal(const void *a, size_t a_count, const void *b, size_t b_count, size_t size)
{
    return a_count == b_count && (a_count == 0 || memcmp(a, b, a_count * size) == 0);
}

static size_t link_count(const struct inventory *inventory)
{
    return inventory->links ? inventory->card_count * inventory->card_count : 0;
}

bool inventory_same_room(const struct inventory *a, const struct inventory *b)
{
    return a->traits_key == b->traits_key && a->cpu_milli == b->cpu_milli && a->memory_bytes == b->memory_bytes &&
           a->pod_slots == b->pod_slots && a->ready == b->ready && a->own_closed == b->own_closed &&
           a->reported == b->reported && a->most_isolation == b->most_isolation &&
           arrays_equal(a->extras, a->extra_count, b->extras, b->extra_count, sizeof *a->extras) &&
           arrays_equal(a->cards, a->card_count, b->cards, b->card_count, sizeof *a->cards) &&
           arrays_equal(a->units, a->unit_count, b->units, b->unit_count, sizeof *a->units) &&
           arrays_equal(a->pools, a->pool_count, b->pools, b->pool_count, sizeof *a->pools);
}

bool inventory_equal(const struct inventory *a, const struct inventory *b)
{
    if (!inventory_same_room(a, b) || a->foreign != b->foreign || a->warning_count != b->warning_count ||
        a->measured_key != b->measured_key)
        return false;
    for (size_t i = 0; i < a->warning_count; i++)
        if (strcmp(a->warnings[i], b->warnings[i]) != 0)
            return false;
    return arrays_equal(a->holdings, a->holding_count, b->holdings, b->holding_count, sizeof *a->holdings) &&
           arrays_equal(a->uses, a->use_count, b->uses, b->use_count, sizeof *a->uses) &&
           arrays_equal(a->links, link_count(a), b->links, link_count(b), sizeof *a->links);
}

struct inventory *inventory_share(struct inventory *inventory)
{
    if (inventory)
        inventory->other_owners++;
    return inventory;
}

void inventory_destroy(struct inventory *inventory)
{
    if (!inventory || inventory->other_owners--)
        return;
    for (size_t i = 0; i < inventory->warning_count; i++)
        free(inventory->warnings[i]);
    free(inventory->warnings);
    free(inventory->holdings);
    free(inventory->uses);
    free(inventory->extras);
    free(inventory->extra_names);
    free(inventory->links);
    free(inventory->cards);
    free(inventory->units);
    free(inventory->pools);
    free(inventory);
}
