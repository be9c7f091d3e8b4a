#include "limiter/table.h"

#define FIRST_CAPACITY 64

static size_t home_of(const struct table *table, uint64_t key)
{
    return key * 0x9e3779b97f4a7c15 >> (64 - __builtin_ctzl(table->capacity));
}

/* The key's record, or the vacant one where it belongs. */
static struct record *probe(const struct table *table, uint64_t key)
{
    size_t at = home_of(table, key);
    while (table->records[at].key && table->records[at].key != key)
        at = (at + 1) & (table->capacity - 1);
    return &table->records[at];
}

struct record *table_find(const struct table *table, uint64_t key)
{
    struct record *record = table->count ? probe(table, key) : NULL;
    return record && record->key ? record : NULL;
}

static bool grow(struct table *table)
{
    struct table larger = {.capacity = table->capacity ? 2 * table->capacity : FIRST_CAPACITY};
    if (!(larger.records = map_zeroed(larger.capacity * sizeof(struct record))))
        return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->records[i].key)
            *probe(&larger, table->records[i].key) = table->records[i];
    unmap(table->records, table->capacity * sizeof(struct record));
    table->records = larger.records;
    table->capacity = larger.capacity;
    return true;
}

struct record *table_add(struct table *table, uint64_t key)
{
    static struct record lost;
    if (!key || (2 * table->count >= table->capacity && !grow(table))) {
        WARN_ONCE("an allocation could not be recorded, and counts until this process ends", "");
        lost = (struct record){.key = key};
        return table_find(table, key) ?: &lost;
    }
    struct record *record = probe(table, key);
    if (!record->key) {
        *record = (struct record){.key = key};
        PUBLISH(table->count, table->count + 1);
    }
    return record;
}

/* Moves back each later record whose probe would otherwise stop at the hole. */
void table_remove(struct table *table, struct record *record)
{
    size_t mask = table->capacity - 1, hole = record - table->records;
    for (size_t at = (hole + 1) & mask; table->records[at].key; at = (at + 1) & mask) {
        if (((at - home_of(table, table->records[at].key)) & mask) >= ((at - hole) & mask)) {
            table->records[hole] = table->records[at];
            hole = at;
        }
    }
    table->records[hole].key = 0;
    PUBLISH(table->count, table->count - 1);
}

struct record table_take(struct table *table, uint64_t key)
{
    struct record *record = table_find(table, key);
    if (!record)
        return (struct record){0};
    struct record copy = *record;
    table_remove(table, record);
    return copy;
}

void table_clear(struct table *table)
{
    unmap(table->records, table->capacity * sizeof(struct record));
    *table = (struct table){0};
}

struct record *table_from(const struct table *table, size_t *at)
{
    for (; *at < table->capacity; ++*at)
        if (table->records[*at].key)
            return &table->records[*at];
    return NULL;
}
