/* scoring/policy/pack/feed.h: how much of a node's free GPU its free CPU and memory could feed. If pods bring 8 cores
 * for each card, a node with 4 free cards and 16 free cores can feed only 2. */
#pragma once
#include "scoring/policy/pack/uses.h"

enum {
    FEED_CLASSES = 32
};

/* The workload boiled down to a few classes, laid out for vector instructions. The weights add up to 1. */
struct feed {
    float weight[FEED_CLASSES], unknown_weight;
    float cards_per_core[FEED_CLASSES], cards_per_gib[FEED_CLASSES];
    float pod_cards[FEED_CLASSES], pods_per_card[FEED_CLASSES];
    float pods_per_whole[FEED_CLASSES]; /* to each empty card, if they take several devices; otherwise 0 */
};

void feed_solve(struct feed *feed, const struct uses *uses, float device_cards);
/* The class of multi-device pods that is most like this shape; -1 if there is none. */
int feed_class_of(const struct feed *feed, const struct shape *shape, float device_cards);
