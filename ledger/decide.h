/* ledger/decide.h: ranks the nodes that kube-scheduler offers, and holds room on the best until the bind arrives. */
#pragma once
#include "ledger/binding.h"

/* Takes over the pod's needs. A pod that is already committed fits only its node. Fails if the UID is another's. */
int ledger_decide(struct ledger *ledger, struct pod *pod, struct decision *decision, int64_t now_ms, struct error *err);
/* After a decision in which nothing fits: why not, for each node. The caller frees them. NULL if the pod itself is the
 * problem. */
struct verdict *ledger_explain(struct ledger *ledger, const char *uid, const struct decision *decision,
                               struct error *problem);
/* Decides and binds in one step, in a cluster that exists only here. Returns the node and, unless it is NULL, sets
 * *allocation; or returns NO_NODE once the pod is forgotten again. */
uint32_t ledger_place(struct ledger *ledger, struct pod *pod, struct decision *decision,
                      struct allocation **allocation);
