/* base/backoff.h: the one rule for trying again. A zeroed struct is due at once. */
#pragma once
#include "base/base.h"

struct backoff {
    int64_t due_ms, pause_ms;
};

/* Each pause is twice the one before, from first_ms up to most_ms. */
static inline void backoff_extend(struct backoff *backoff, int64_t now_ms, int64_t first_ms, int64_t most_ms)
{
    backoff->pause_ms = MIN(MAX(2 * backoff->pause_ms, first_ms), most_ms);
    backoff->due_ms = now_ms + backoff->pause_ms;
}
