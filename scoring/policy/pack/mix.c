#include "scoring/policy/pack/mix.h"

#include <math.h>
#include <stdlib.h>

#define FADED_WEIGHT 0.02F

/* Keeps the top bits, so that pods whose CPU or memory differs by a few percent share a shape. */
static int64_t rough(int64_t amount)
{
    int dropped = amount ? MAX(64 - __builtin_clzll(amount) - 4, 0) : 0;
    return amount >> dropped << dropped;
}

static void drop(struct mix *mix, size_t at)
{
    key_map_remove(&mix->by_key, mix->shapes[at].key);
    mix->total -= mix->shapes[at].weight;
    mix->shapes[at] = mix->shapes[--mix->count];
    if (at < mix->count)
        key_map_find(&mix->by_key, mix->shapes[at].key)->index = at;
}

static size_t lightest(const struct mix *mix)
{
    size_t found = 0;
    for (size_t i = 1; i < mix->count; i++)
        if (mix->shapes[i].weight < mix->shapes[found].weight)
            found = i;
    return found;
}

static void add_shape(struct mix *mix, const struct request *request)
{
    struct request like = *request;
    like.cpu_milli = rough(like.cpu_milli);
    like.memory_bytes = rough(like.memory_bytes);
    uint64_t key = key_of_bytes(&like, sizeof like);
    if (!key_map_find(&mix->by_key, key)) {
        if (mix->count == MAX_SHAPES)
            drop(mix, lightest(mix));
        key_map_add(&mix->by_key, key)->index = mix->count;
        *APPEND(mix->shapes, mix->count) = (struct shape){.request = *request, .key = key};
    }
    mix->shapes[key_map_find(&mix->by_key, key)->index].weight++;
    mix->total++;
}

void mix_add(struct mix *mix, const struct request *request)
{
    int parts = request->container_count + request->seat_request_count;
    for (int i = 0; i < parts; i++) {
        struct request part = {
            .cpu_milli = request->cpu_milli / parts,
            .memory_bytes = request->memory_bytes / parts,
            .models = request->models,
            .min_memory_mib = request->min_memory_mib,
            .isolation = request->isolation,
            .container_count = i < request->container_count,
            .seat_request_count = i >= request->container_count,
        };
        if (part.container_count)
            part.containers[0] =
                (struct container_request){.each = request->containers[i].each, .cards = request->containers[i].cards};
        else
            part.seat_requests[0] = request->seat_requests[i - request->container_count];
        add_shape(mix, &part);
    }
}

void mix_fade(struct mix *mix, float window)
{
    if (mix->total <= window)
        return;
    float factor = window / mix->total;
    mix->total = window;
    for (size_t i = mix->count; i-- > 0;) {
        mix->shapes[i].weight *= factor;
        if (mix->shapes[i].weight < FADED_WEIGHT)
            drop(mix, i);
    }
}

float mix_drift(const struct mix *mix)
{
    float gained = 0;
    for (size_t i = 0; i < mix->count; i++) {
        const struct shape *shape = &mix->shapes[i];
        gained += fmaxf(shape->weight / mix->total - shape->priced_weight / fmaxf(mix->priced_total, 1), 0);
    }
    return gained;
}

void mix_mark_priced(struct mix *mix)
{
    for (size_t i = 0; i < mix->count; i++)
        mix->shapes[i].priced_weight = mix->shapes[i].weight;
    mix->priced_total = mix->total;
}

void mix_free(struct mix *mix)
{
    free(mix->shapes);
    key_map_free(&mix->by_key);
}
