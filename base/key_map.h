/* base/key_map.h: a flat hash table from keys (see key_of) to an index or a pointer. A zeroed struct is empty. */
#pragma once
#include "base/base.h"

struct key_slot {
    uint64_t key; /* 0 if the slot is free */
    union {
        size_t index;
        void *pointer;
    };
};

struct key_map {
    struct key_slot *slots;
    size_t capacity, count; /* capacity is 0 or a power of two */
};

/* Slots stay valid until the next add or remove. */
static inline struct key_slot *key_map_find(const struct key_map *map, uint64_t key)
{
    for (size_t at = key; map->count; at++) {
        struct key_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->key)
            break;
        if (slot->key == key)
            return slot;
    }
    return NULL;
}

static inline void key_map_prefetch(const struct key_map *map, uint64_t key)
{
    if (map->count)
        __builtin_prefetch(&map->slots[key & (map->capacity - 1)]);
}

/* The key's slot, whose value is zero if it is new. */
struct key_slot *key_map_add(struct key_map *map, uint64_t key);
void key_map_remove(struct key_map *map, uint64_t key);
void key_map_free(struct key_map *map);
