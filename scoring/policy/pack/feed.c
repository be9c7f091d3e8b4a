#include "scoring/policy/pack/feed.h"

#include <math.h>
#include <stdlib.h>

enum {
    CORES,
    GIB,
    SIZE,
    DEVICES,
    TRAITS
};

/* So that rounding never makes a pod that just fits look too large. */
#define JUST_ENOUGH 1.001F

/* Traits are logarithms, so that classes gather pods that differ by like ratios. */
struct point {
    float traits[TRAITS];
    float weight, distance;
    int class;
};

static struct point point_of(const struct use *use)
{
    const struct request *request = &use->shape->request;
    float cards = use->size * shape_devices(use->shape);
    return (struct point){
        .traits = {logf(fmaxf(request->cpu_milli / 1e3F, 1e-3F) / cards),
                   logf(fmaxf(request->memory_bytes / 0x1p30F, 1e-3F) / cards), logf(use->size),
                   logf(shape_devices(use->shape))},
        .weight = use->shape->weight * cards,
        .distance = 1e6F,
    };
}

static float distance(const struct point *a, const struct point *b)
{
    static const float importance[TRAITS] = {1, 0.5F, 0.25F, 100};
    float sum = 0;
    for (int i = 0; i < TRAITS; i++)
        sum += importance[i] * (a->traits[i] - b->traits[i]) * (a->traits[i] - b->traits[i]);
    return sum;
}

/* Greedy clustering: each class forms around the point that, for its weight, is farthest from the earlier classes. */
static void assign_classes(struct point *points, size_t count)
{
    for (int class = 0; class < FEED_CLASSES && count; class ++) {
        const struct point *centre = points;
        for (size_t i = 1; i < count; i++)
            if (points[i].weight * points[i].distance > centre->weight * centre->distance)
                centre = &points[i];
        for (size_t i = 0; i < count; i++) {
            float to_centre = distance(&points[i], centre);
            if (to_centre < points[i].distance) {
                points[i].distance = to_centre;
                points[i].class = class;
            }
        }
    }
}

void feed_solve(struct feed *feed, const struct uses *uses, float device_cards)
{
    struct point *points = new_array(uses->count, sizeof *points), sums[FEED_CLASSES] = {0};
    for (size_t i = 0; i < uses->count; i++)
        points[i] = point_of(&uses->each[i]);
    assign_classes(points, uses->count);
    float total = 0;
    for (const struct point *point = points; point < points + uses->count; point++) {
        for (int i = 0; i < TRAITS; i++)
            sums[point->class].traits[i] += point->weight * point->traits[i];
        sums[point->class].weight += point->weight;
        total += point->weight;
    }
    free(points);

    for (int class = 0; class < FEED_CLASSES; class ++) {
        float mean[TRAITS];
        for (int i = 0; i < TRAITS; i++)
            mean[i] = sums[class].weight > 0 ? expf(sums[class].traits[i] / sums[class].weight) : 1;
        float devices = roundf(mean[DEVICES]), cards = mean[SIZE] * devices;
        feed->weight[class] = total > 0 ? uses->trust * sums[class].weight / total : 0;
        feed->cards_per_core[class] = JUST_ENOUGH / mean[CORES];
        feed->cards_per_gib[class] = JUST_ENOUGH / mean[GIB];
        feed->pod_cards[class] = cards;
        feed->pods_per_card[class] = 1 / cards;
        feed->pods_per_whole[class] = devices > 1 ? JUST_ENOUGH / (devices * device_cards) : 0;
    }
    feed->unknown_weight = total > 0 ? 1 - uses->trust : 1;
}

int feed_class_of(const struct feed *feed, const struct shape *shape, float device_cards)
{
    int nearest = -1;
    float least = INFINITY, whole = shape_devices(shape) * device_cards;
    for (int class = 0; class < FEED_CLASSES; class ++) {
        float cores = feed->pod_cards[class] / feed->cards_per_core[class];
        float apart = 1e4F * fabsf(feed->pods_per_whole[class] * whole - JUST_ENOUGH) +
                      fabsf(cores - shape->request.cpu_milli / 1e3F);
        if (feed->pods_per_whole[class] > 0 && apart < least) {
            least = apart;
            nearest = class;
        }
    }
    return nearest;
}
