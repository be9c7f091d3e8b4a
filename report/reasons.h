/* report/reasons.h: refusals in words. kube-scheduler counts equal texts, and retries a pod at once if they change. */
#pragma once
#include "scoring/fit/fit.h"

struct reason {
    char text[160];
};

struct reason reason_text(struct verdict verdict);
