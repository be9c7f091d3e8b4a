/* cli/simulate/stock.h: kube-scheduler's default scoring, as a policy to compare with. */
#pragma once
#include "scoring/policy/policy.h"

#define STOCK_POLICY "stock"

extern const struct policy policy_stock;
