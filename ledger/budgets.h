/* ledger/budgets.h: the cluster's disruption budgets, and which of them covers a pod. */
#pragma once
#include "ledger/types.h"

/* News from the cluster, as for pods and nodes. The ledger takes over the selector. */
void budgets_seen(struct ledger *ledger, struct budget budget);
void budgets_gone(struct ledger *ledger, uint64_t key);
void budgets_listing(struct ledger *ledger);
void budgets_listed(struct ledger *ledger);

/* For the ledger's own files. */
bool budgets_are_listed(const struct ledger *ledger);
/* Rises whenever some budget comes, goes, changes its selector or allows more. */
uint64_t budgets_changes(const struct ledger *ledger);
/* The budget that the pod's eviction would draw on; NULL if there is none. */
struct known_budget *budget_of(struct ledger *ledger, struct entry *entry);
/* How many more of its pods may go. */
int budget_left(const struct known_budget *budget, int64_t now_ms);
/* Whether that is fewer than its status says, and so may rise with no news. */
bool budget_has_promises(const struct known_budget *budget, int64_t now_ms);
/* Counts a pod that kube-scheduler is about to delete, until the budget's status has had time to show that.
 * Accepts NULL. */
void budget_promise(struct known_budget *budget, int64_t now_ms);
