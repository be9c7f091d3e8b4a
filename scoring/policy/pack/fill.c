#include "scoring/policy/pack/fill.h"
#include "scoring/policy/pack/tuning.h"
#include "scoring/policy/pack/vector.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_ROWS = 160,
    NEWTON_STEPS = 3
};

/* One size of pod: the rows of memory and the compute that it takes, and its part of all arrivals. */
struct item {
    int rows, compute;
    float size, chance;
};

static int rows_of(const struct use *use, float rows_per_mib)
{
    return MAX((int)ceilf(use->amount.memory_mib * rows_per_mib - FILL_SLACK), 1);
}

static float rounding_loss(const struct uses *uses, float rows_per_mib)
{
    float loss = 0;
    for (size_t i = 0; i < uses->count; i++) {
        const struct use *use = &uses->each[i];
        if (use->amount.compute < FULL_COMPUTE)
            loss += use->shape->weight * (rows_of(use, rows_per_mib) / rows_per_mib - use->amount.memory_mib);
    }
    return loss;
}

/* Requests come in percent or round MiB. Rows follow whichever is commoner, so that exact fits are seen as exact. */
static float choose_rows_per_mib(const struct device *card, const struct uses *uses)
{
    float by_percent = (float)FULL_COMPUTE / card->memory_mib, by_mib = 1;
    while (card->memory_mib * by_mib > MAX_ROWS)
        by_mib /= 2;
    return rounding_loss(uses, by_percent) <= rounding_loss(uses, by_mib) ? by_percent : by_mib;
}

/* Merges the uses that take the same room. */
static size_t list_items(const struct uses *uses, float rows_per_mib, struct item *items)
{
    size_t count = 0;
    float total = 0;
    for (size_t i = 0; i < uses->count; i++) {
        const struct use *use = &uses->each[i];
        total += use->shape->weight;
        if (use->amount.compute == FULL_COMPUTE)
            continue;
        struct item item = {rows_of(use, rows_per_mib), use->amount.compute, use->size, 0};
        size_t at = 0;
        while (at < count && (items[at].rows != item.rows || items[at].compute != item.compute))
            at++;
        if (at == count)
            items[count++] = item;
        items[at].chance += use->shape->weight;
    }
    for (size_t i = 0; i < count; i++)
        items[i].chance /= total;
    return count;
}

static int item_level(const struct item *item, float levels_per_row)
{
    return MIN(MAX((int)(item->rows * levels_per_row + FILL_SLACK), item->compute), FULL_COMPUTE);
}

/* If the cluster has far more small leftovers than there are pods to fit them, one more is of little use. So a pod
 * counts for less the greater that surplus, and the policy does not keep room for it. */
static void discount_surpluses(struct item *items, size_t count, const struct uses *uses, const float *leftovers,
                               float levels_per_row)
{
    float demand[LEVELS] = {0}, pods = 0, cards = 0;
    for (size_t i = 0; i < uses->count; i++) {
        pods += uses->each[i].shape->weight;
        cards += uses->each[i].shape->weight * uses->each[i].size * shape_devices(uses->each[i].shape);
    }
    for (size_t i = 0; i < count; i++)
        demand[item_level(&items[i], levels_per_row)] += items[i].chance * pods * items[i].size / cards;
    for (int level = 1; level < LEVELS; level++)
        demand[level] += demand[level - 1];
    for (size_t i = 0; i < count; i++) {
        float room = 0, surplus = 0;
        for (int level = item_level(&items[i], levels_per_row); level <= FULL_COMPUTE; level++) {
            room += leftovers[level];
            surplus = MAX(surplus, room / demand[level]);
        }
        items[i].size /= 1 + SURPLUS_DISCOUNT * surplus * surplus;
    }
}

/* Finds v, the part of a leftover that later pods can be expected to fill, for one row of free memory. Each arriving
 * pod is taken only if that beats waiting, and `impatience` is the chance that no more arrive:
 *     impatience·v = Σ over items: chance·max(0, size + v(what would be left) − v)
 * The right side is convex and piecewise linear in v, so Newton's method climbs to the answer from below, and the row
 * before is a close start. */
VECTORISED static void solve_row(float (*values)[FILL_COLUMNS], int row, const struct item *items, size_t count,
                                 float impatience)
{
    /* Wide enough that an item's last vector may run over. */
    float value[FILL_COLUMNS + LANES] = {0};
    memcpy(value, values[row - 1], sizeof values[row]);
    for (int step = 0; step < NEWTON_STEPS; step++) {
        float gain[FILL_COLUMNS + LANES] = {0}, chance[FILL_COLUMNS + LANES] = {0};
        for (const struct item *item = items; item < items + count; item++) {
            if (item->rows > row)
                continue;
            const float *left = values[row - item->rows];
            for (int at = item->compute; at <= FULL_COMPUTE; at += LANES) {
                lanes taking = item->size + LANES_AT(&left[at - item->compute]), none = {0};
                lanes taken = LANES_PICK(taking > LANES_AT(&value[at]), none + item->chance, none);
                LANES_AT(&gain[at]) += taken * taking;
                LANES_AT(&chance[at]) += taken;
            }
        }
        for (int compute = 1; compute <= FULL_COMPUTE; compute++)
            value[compute] = gain[compute] / (impatience + chance[compute]);
    }
    memcpy(values[row], value, sizeof values[row]);
}

/* With nothing known, a leftover is worth less than its size, and more so the smaller it is. That is best fit. */
static void blend_with_caution(struct fill *fill, const struct device *card, int last_row, float trust)
{
    for (int row = 0; row <= last_row; row++) {
        for (int compute = 0; compute <= FULL_COMPUTE; compute++) {
            float share = MIN(row / fill->rows_per_mib / card->memory_mib, (float)compute / FULL_COMPUTE);
            float *value = &fill->values[row][compute];
            *value = trust * *value + (1 - trust) * share * (1 - GUESS_CURVE + GUESS_CURVE * share);
        }
    }
}

size_t fill_solve(struct fill *fill, const struct device *card, const struct uses *uses, const float *leftovers,
                  float impatience)
{
    fill_free(fill);
    fill->rows_per_mib = choose_rows_per_mib(card, uses);
    int last_row = card->memory_mib * fill->rows_per_mib + FILL_SLACK;
    fill->values = new_array(last_row + 1, sizeof *fill->values);
    struct item *items = new_array(uses->count, sizeof *items);
    size_t count = list_items(uses, fill->rows_per_mib, items);
    discount_surpluses(items, count, uses, leftovers, (float)FULL_COMPUTE / (card->memory_mib * fill->rows_per_mib));
    for (int row = 1; row <= last_row; row++)
        solve_row(fill->values, row, items, count, impatience);
    free(items);
    blend_with_caution(fill, card, last_row, uses->trust);
    return count;
}

void fill_free(struct fill *fill)
{
    free(fill->values);
    fill->values = NULL;
}
