/* scoring/policy/pack/mix.h: the request shapes seen lately, and how often. A zeroed struct is empty. */
#pragma once
#include "base/key_map.h"
#include "scoring/model/request.h"

enum {
    MAX_SHAPES = 1024
};

/* One container request or seat request, with its part of the pod's CPU and memory. */
struct shape {
    struct request request;
    uint64_t key;
    float weight;        /* recent pods */
    float priced_weight; /* as it was when prices were last set */
};

struct mix {
    struct shape *shapes;
    size_t count;
    struct key_map by_key;
    float total, priced_total;
};

void mix_add(struct mix *mix, const struct request *request);
/* Fades the weights until they add up to no more than `window` pods, and drops shapes that have faded away. */
void mix_fade(struct mix *mix, float window);
/* The share of the weight that has moved between shapes since mix_mark_priced. */
float mix_drift(const struct mix *mix);
void mix_mark_priced(struct mix *mix);
void mix_free(struct mix *mix);

static inline int shape_devices(const struct shape *shape)
{
    return shape->request.container_count ? shape->request.containers[0].cards : shape->request.seat_requests[0].seats;
}
