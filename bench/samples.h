/* bench/samples.h: measured times, and their quantiles. A zeroed struct is empty. */
#pragma once
#include <stdlib.h>

#include "base/base.h"

struct samples {
    double *micros;
    size_t count;
    double total_micros;
};

static inline void samples_add(struct samples *samples, int64_t nanoseconds)
{
    *APPEND(samples->micros, samples->count) = nanoseconds / 1e3;
    samples->total_micros += nanoseconds / 1e3;
}

static inline int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline double samples_quantile(struct samples *samples, double fraction)
{
    if (!samples->count)
        return 0;
    qsort(samples->micros, samples->count, sizeof *samples->micros, by_size);
    return samples->micros[(size_t)(fraction * (samples->count - 1))];
}

static inline void samples_free(struct samples *samples)
{
    free(samples->micros);
}
#define AUTO_SAMPLES __attribute__((cleanup(samples_free))) struct samples
