#include "base/key_map.h"

#include <stdlib.h>

static struct key_slot *slot_for(const struct key_map *map, uint64_t key)
{
    size_t mask = map->capacity - 1, at = key & mask;
    while (map->slots[at].key && map->slots[at].key != key)
        at = (at + 1) & mask;
    return &map->slots[at];
}

static void grow(struct key_map *map)
{
    struct key_map old = *map;
    map->capacity = MAX(16, 2 * old.capacity);
    map->slots = new_array(map->capacity, sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *slot_for(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

struct key_slot *key_map_add(struct key_map *map, uint64_t key)
{
    if (2 * map->count >= map->capacity)
        grow(map);
    struct key_slot *slot = slot_for(map, key);
    map->count += !slot->key;
    slot->key = key;
    return slot;
}

void key_map_remove(struct key_map *map, uint64_t key)
{
    struct key_slot *slot = key_map_find(map, key);
    if (!slot)
        return;
    /* Later keys of the run move up, unless that would put them before their home slot. */
    size_t mask = map->capacity - 1, hole = slot - map->slots;
    for (size_t at = (hole + 1) & mask; map->slots[at].key; at = (at + 1) & mask) {
        if (((at - map->slots[at].key) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole] = (struct key_slot){0};
    map->count--;
}

void key_map_free(struct key_map *map)
{
    free(map->slots);
    *map = (struct key_map){0};
}
