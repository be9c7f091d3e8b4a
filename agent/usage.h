/* agent/usage.h: how much of each device's memory each pod really uses. */
#pragma once
#include "agent/survey.h"

/* The report's "usage", which the caller owns. `proc` must show the host's processes, as NVML's process IDs do. */
json_t *usage_measure(const struct nvml *nvml, const struct survey *survey, const char *proc);

/* Whether the difference is worth a write. */
bool usage_differs(json_t *reported, json_t *measured);
