/* tests/simulation/replica.h: one run of gpupack, from its start to its death. */
#pragma once
#include "extender/service.h"
#include "tests/simulation/feed.h"

struct replica {
    struct service service; /* whose `kube` points back here */
    int host;
    char host_name[16];
    bool dead; /* its calls fail at once, so its fibers end with no further effect */
    int users; /* fibers; the last frees it */
    struct feed feeds[KIND_COUNT];
};

/* Declares what the running fiber's calls rest on, to the end of the block. */
static inline void forget_evidence(struct evidence_age *evidence)
{
    (void)evidence;
    *fiber_local() = NULL;
}
#define REST_ON(found)                                                                                                 \
    __attribute__((cleanup(forget_evidence))) struct evidence_age rested_on = (found);                                 \
    *fiber_local() = &rested_on
