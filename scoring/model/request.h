/* scoring/model/request.h: what a pod needs of a node, and how its containers add up on a device. */
#pragma once
#include "scoring/model/models.h"

enum {
    MAX_CONTAINERS = 16,
    MAX_SEAT_REQUESTS = 8,
    MAX_EXTRAS = 8,
    MAX_SHARES = 128,
};

enum request_flag {
    TOLERATES_CORDON = 1,
    TOLERATES_DISCOURAGEMENT = 2,
    CLAIMS_ELSEWHERE = 4, /* it has ResourceClaims, which a scheduler other than the default would allocate */
};

enum phase {
    PHASE_APP,
    PHASE_SIDECAR,
    PHASE_INIT,
};

/* An amount of one device. */
struct amount {
    int32_t memory_mib;
    int32_t compute;
};

/* The memory that the amount takes of a card of that size. Compute alone implies the same percentage of memory. */
static inline int32_t amount_mib_on(struct amount amount, int32_t card_mib)
{
    return amount.memory_mib ? amount.memory_mib : card_mib * amount.compute / FULL_COMPUTE;
}

/* One container's need for gpupack's own devices. */
struct container_request {
    struct amount each; /* on each card; memory is 0 if only compute was written */
    uint16_t cards;
    uint16_t phase;
};

/* The whole pod's need for one plugin resource. */
struct seat_request {
    uint64_t resource_key;
    int32_t seats;
    int32_t most_in_one_container;
};

/* Equal bytes mean an equal request, so start from zeroes. It has no padding. */
struct request {
    int64_t cpu_milli, memory_bytes;
    struct model_set models;
    int32_t min_memory_mib;
    uint8_t isolation;
    uint8_t flags;                                       /* enum request_flag */
    uint8_t container_count, seat_request_count;         /* at most one is above zero in a pod that gpupack places */
    struct container_request containers[MAX_CONTAINERS]; /* in the order of their containers */
    struct seat_request seat_requests[MAX_SEAT_REQUESTS];
    struct extra extras[MAX_EXTRAS]; /* up to the first with no key */
};

static inline bool request_wants_gpu(const struct request *request)
{
    return request->container_count || request->seat_request_count;
}

/* Whether it asks for anything that gpupack counts and kube-scheduler does not. */
static inline bool request_wants_device(const struct request *request)
{
    return request_wants_gpu(request) || request->extras[0].key;
}

/* A container's part of one device, or a whole pod's. */
struct share {
    struct amount amount;
    uint8_t device;
    uint8_t container; /* position in request.containers; unused for a whole pod */
};

/* The most that a pod uses at once, as Kubernetes counts it: an init container runs beside only the sidecars before it,
 * and all the others run together. Feed it containers in order, init containers first. */
struct peak {
    int64_t running, most;
};

static inline void peak_add(struct peak *peak, enum phase phase, int64_t amount)
{
    int64_t total;
    if (__builtin_add_overflow(peak->running, amount, &total))
        total = INT64_MAX;
    peak->most = MAX(peak->most, total);
    if (phase != PHASE_INIT)
        peak->running = total;
}

/* The most that the pod uses of one device at any time. A container that has the card to itself counts as using
 * at least whole_card_mib. */
struct amount shares_peak(const struct request *request, const struct share *container_shares, size_t count,
                          uint8_t device, int32_t whole_card_mib);
