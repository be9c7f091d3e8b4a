/* limiter/table.h: a hash table from an address or a handle to what the limiter knows of it. It takes no lock. */
#pragma once
#include "limiter/system.h"

/* Each table says what its records' owner and extra mean. */
struct record {
    uint64_t key; /* never 0 */
    const struct card *card;
    uint64_t bytes, owner, extra;
};

/* Empty when zeroed. */
struct table {
    struct record *records;
    size_t capacity, count;
};

/* The one call that needs no lock, so that a program pays nothing for a feature that it does not use. */
static inline bool table_is_empty(const struct table *table)
{
    return !LOAD(table->count);
}

/* A record stays where it is only until the table next changes. */
struct record *table_find(const struct table *table, uint64_t key);
/* Finds the record, or adds a zeroed one. With no memory left it warns, and gives one that is not kept. */
struct record *table_add(struct table *table, uint64_t key);
void table_remove(struct table *table, struct record *record);
/* Removes the record and gives a copy, which is zeroed if there was none. */
struct record table_take(struct table *table, uint64_t key);
void table_clear(struct table *table);

/* For going through a table: gives the first record at or after *at, which starts at 0, or NULL. The caller then either
 * removes the record or adds one to *at. After a removal, a record may come up twice. */
struct record *table_from(const struct table *table, size_t *at);
