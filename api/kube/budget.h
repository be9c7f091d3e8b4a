/* api/kube/budget.h: reads label selectors, disruption budgets, and what they look at in a pod. */
#pragma once
#include <jansson.h>

#include "scoring/model/budget.h"

/* The caller frees each result, or the selector in it. */
struct selector selector_decode(const json_t *selector);
struct budget budget_decode(const json_t *budget);
struct traits *traits_decode(const json_t *pod);
