/* scoring/policy/pack/fill.h: how much of a shared card's leftover later pods can be expected to fill. */
#pragma once
#include "scoring/policy/pack/uses.h"

enum {
    FILL_COLUMNS = 104
}; /* free compute from 0 to 100, and padding for whole vectors */

/* Values in cards, by free memory and free compute. A zeroed struct has no table. */
struct fill {
    float rows_per_mib;
    float (*values)[FILL_COLUMNS];
};

/* Returns the number of distinct sizes, with which its work grows. */
size_t fill_solve(struct fill *fill, const struct device *card, const struct uses *uses, const float *leftovers,
                  float impatience);
void fill_free(struct fill *fill);

/* Covers the rounding down of a percentage of memory, and that of floats. */
#define FILL_SLACK 0.004F

static inline float fill_value(const struct fill *fill, const struct device *card)
{
    return fill->values[(int)(card->free_mib * fill->rows_per_mib + FILL_SLACK)][card->free_compute];
}
