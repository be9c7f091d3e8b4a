/* extender/leader/fence.h: how far fence_step() has come. A zeroed one has not begun. */
#pragma once
#include <stdint.h>

struct fence {
    uint64_t term;
    int64_t outwaited_ms;
    struct fence_task *tasks; /* that are due, oldest first */
    int under_way;
};

void fence_free(struct fence *fence);
