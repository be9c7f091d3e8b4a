/* tests/api/node_check.h: builds Nodes from short rows, and compares inventories as text.
 *
 * Pools: "gpu 15 time-slicing/4 unhealthy" is the resource, allocatable, sharing and replicas, and why it is closed.
 * Cards: "2x ~T4 15360 mig bad: 7x ~1g.5gb 4864 gpu" is a run of like cards with model and memory, and then runs of
 * like units with profile, memory and pool. ~ is estimated and ? is unknown. */
#pragma once
#include <stdlib.h>

#include "api/node/node.h"
#include "base/json/tree.h"
#include "tests/support/unit.h"

struct node_case {
    const char *name;
    const char *labels;    /* key=value ...; a key with no slash is under nvidia.com */
    const char *resources; /* name=capacity or name=allocatable/capacity ... */
    const char *inventory; /* JSON with ' for " */
    const char *pools, *cards;
    const char *own;     /* why gpupack hands out nothing; NULL for "not-managed" */
    const char *warning; /* part of one; NULL if there must be none */
};

/* Joins texts, and counts those that repeat. */
struct runs {
    struct buffer text;
    char *last;
    int count;
};

static inline void runs_add(struct runs *runs, const char *item, const char *separator)
{
    if (runs->last && (!item || strcmp(item, runs->last) != 0)) {
        buffer_add_text(&runs->text, runs->text.length ? separator : "");
        if (runs->count > 1)
            buffer_printf(&runs->text, "%dx ", runs->count);
        buffer_add_text(&runs->text, runs->last);
        runs->count = 0;
    }
    free(runs->last);
    runs->last = item ? must(strdup(item)) : NULL;
    runs->count++;
}

static inline struct buffer runs_finish(struct runs *runs, const char *separator)
{
    runs_add(runs, NULL, separator);
    buffer_add_text(&runs->text, "");
    return runs->text;
}

static inline const char *refusal_word(enum refusal refusal)
{
    static const char *const words[REFUSAL_COUNT] = {[REFUSAL_NONE] = "open",
                                                     [REFUSAL_NOT_MANAGED] = "not-managed",
                                                     [REFUSAL_NO_FRACTIONS] = "no-fractions",
                                                     [REFUSAL_FOREIGN_PLUGIN] = "foreign",
                                                     [REFUSAL_DRIVER_CHANGING] = "driver-changing",
                                                     [REFUSAL_UNHEALTHY] = "unhealthy",
                                                     [REFUSAL_MIG_CHANGING] = "mig-changing",
                                                     [REFUSAL_PLUGIN_CONFLICT] = "conflict",
                                                     [REFUSAL_BAD_INVENTORY] = "bad-inventory"};
    return words[refusal] ? words[refusal] : "other";
}

static inline const char *pool_word(const struct inventory *inventory, int pool)
{
    if (pool < 0)
        return pool == POOL_OWN ? "own" : "none";
    return inventory->pools[pool].resource + strlen("nvidia.com/");
}

static inline struct buffer describe_pools(const struct inventory *inventory)
{
    struct buffer text = {0};
    buffer_add_text(&text, "");
    for (size_t i = 0; i < inventory->pool_count; i++) {
        const struct pool_spec *pool = &inventory->pools[i];
        buffer_printf(&text, "%s%s %d", i ? ", " : "", pool_word(inventory, i), pool->allocatable);
        if (pool->sharing != SHARING_NONE)
            buffer_printf(&text, " %s/%d%s", pool->sharing == SHARING_MPS ? "mps" : "time-slicing", pool->replicas,
                          pool->several_replicas ? " several" : "");
        else
            assert_true(pool->replicas == 1 && pool->several_replicas);
        if (pool->closed != REFUSAL_NONE)
            buffer_printf(&text, " %s", refusal_word(pool->closed));
        if (pool->bad_seats)
            buffer_printf(&text, " %d bad", pool->bad_seats);
    }
    return text;
}

static inline struct buffer describe_units(const struct inventory *inventory, int card)
{
    struct runs runs = {0};
    for (size_t i = 0; i < inventory->unit_count; i++) {
        const struct unit *unit = &inventory->units[i];
        AUTO_BUFFER text = {0};
        if (unit->profile[0])
            buffer_printf(&text, "%s%s ", unit->estimated ? "~" : "", unit->profile);
        buffer_printf(&text, "%d %s", unit->memory_mib, pool_word(inventory, unit->pool));
        if (unit->card == card)
            runs_add(&runs, text.data, ", ");
    }
    return runs_finish(&runs, ", ");
}

static inline struct buffer describe_cards(const struct inventory *inventory)
{
    struct runs runs = {0};
    for (size_t i = 0; i < inventory->card_count; i++) {
        const struct card *card = &inventory->cards[i];
        AUTO_BUFFER text = {0};
        AUTO_BUFFER units = describe_units(inventory, i);
        buffer_printf(&text, "%s%s %d%s%s%s%s", card->estimated ? "~" : "", card->model[0] ? card->model : "?",
                      card->memory_mib, card->mig ? " mig" : "", card->health == HEALTH_BAD ? " bad" : "",
                      units.length ? ": " : "", units.data);
        runs_add(&runs, text.data, "; ");
    }
    return runs_finish(&runs, "; ");
}

/* What scoring/model/inventory.h and node.h promise of every inventory. */
static inline void assert_well_formed(const struct inventory *inventory)
{
    assert_true(inventory->card_count <= MAX_CARDS && inventory->unit_count <= MAX_DEVICES);
    assert_true(inventory->pool_count <= MAX_POOLS);
    uint64_t pools_with_units = 0;
    for (size_t i = 0; i < inventory->unit_count; i++) {
        const struct unit *unit = &inventory->units[i];
        assert_in_range(unit->card, i ? unit[-1].card : 0, inventory->card_count - 1);
        assert_in_range(unit->compute, 1, FULL_COMPUTE);
        if (unit->pool >= 0)
            pools_with_units |= (uint64_t)1 << unit->pool;
        if (unit->pool == POOL_OWN)
            assert_true(unit->uuid[0] && unit->memory_mib > 0);
    }
    assert_int_equal(__builtin_popcountll(pools_with_units), inventory->pool_count);
}

static inline void assert_warns(const struct inventory *inventory, const char *part)
{
    AUTO_BUFFER all = {0};
    buffer_add_text(&all, "");
    for (size_t i = 0; i < inventory->warning_count; i++)
        buffer_printf(&all, "%s\n", inventory->warnings[i]);
    if (part)
        assert_contains(all.data, part);
    else
        assert_string_equal(all.data, "");
}

static inline void assert_reads_as(const json_t *node, const struct node_case *row)
{
    struct inventory *inventory = node_decode(node), *again = node_decode(node);
    AUTO_BUFFER pools = describe_pools(inventory);
    AUTO_BUFFER cards = describe_cards(inventory);
    assert_well_formed(inventory);
    assert_string_equal(pools.data, row->pools ? row->pools : "");
    assert_string_equal(cards.data, row->cards ? row->cards : "");
    assert_string_equal(refusal_word(inventory->own_closed), row->own ? row->own : "not-managed");
    assert_warns(inventory, row->warning);
    assert_true(inventory_equal(inventory, again));
    inventory_destroy(inventory);
    inventory_destroy(again);
}

static inline json_t *json_from_apostrophes(const char *text)
{
    char *copy = strdupa(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return must(json_string(copy));
}

/* `second` picks what follows the slash in a value that has one. */
static inline json_t *map_from_pairs(const char *pairs, bool second)
{
    json_t *map = json_object();
    char *rest = strdupa(pairs ? pairs : "");
    for (char *value; (value = strsep(&rest, " ")) && *value;) {
        const char *name = strsep(&value, "="), *first = strsep(&value, "/");
        AUTO_BUFFER key = {0};
        buffer_printf(&key, "%s%s", strchr(name, '/') ? "" : "nvidia.com/", name);
        json_object_set_new(map, key.data, json_string(second && value ? value : first));
    }
    return map;
}

static inline json_t *node_from(const struct node_case *row)
{
    return must(json_pack("{s:{s:o, s:{s:o*}}, s:{s:o, s:o}}", "metadata", "labels", map_from_pairs(row->labels, false),
                          "annotations", "gpupack.io/inventory",
                          row->inventory ? json_from_apostrophes(row->inventory) : NULL, "status", "capacity",
                          map_from_pairs(row->resources, true), "allocatable", map_from_pairs(row->resources, false)));
}

static inline void reads_row(void **state)
{
    json_auto_t *node = node_from(*state);
    assert_reads_as(node, *state);
}
