/* ledger/unwired.h: waiting pods that ask for gpupack's devices but never passed the webhook, as when they were created
 * while gpupack was uninstalled. Their variables and scheduler cannot be changed, so they can never run. */
#pragma once
#include "ledger/types.h"

/* Gives each such pod once. */
bool unwired_take(struct ledger *ledger, struct pod_ref *out);
/* Has it given again. */
void unwired_failed(struct ledger *ledger, const char *uid);
