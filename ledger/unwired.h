/* ledger/unwired.h: waiting pods that lack what the webhook would give them today, as when they were created
 * while gpupack was uninstalled. Their variables and scheduler cannot be changed, so they must be replaced. */
#pragma once
#include "ledger/types.h"

/* Adds the pods that this scheduler has refused, and that the default one might place through DRA. */
void unwired_add_dra_pods(struct ledger *ledger, uint64_t scheduler_key, bool plain_pods_too);
/* Gives each such pod once. */
bool unwired_take(struct ledger *ledger, struct pod_ref *out);
/* Has it given again. */
void unwired_failed(struct ledger *ledger, const char *uid);
