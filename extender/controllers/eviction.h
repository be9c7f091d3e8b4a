/* extender/controllers/eviction.h: the steps towards removing a pod that /preempt and the controllers share. None may
 * be called with the lock held. */
#pragma once
#include "extender/pod_calls.h"
#include "ledger/preemptors.h"

/* Takes the lock for one node at a time. */
void search_run(struct service *service, struct search *search);

/* True too if the pod is already gone. One that the API server will not evict is spared for a while. */
bool pod_evict(struct service *service, const struct pod_ref *ref, bool dry_run, int64_t deadline_ms);
/* Whether each of these pods could be evicted, and any holder that is then needed could be made. */
bool evictions_allowed(struct service *service, const char *node, struct victim_refs pods, int64_t deadline_ms);
void pod_tell_of_budget(struct service *service, const struct pod_ref *ref);

/* By a dry run. Tells the ledger if the holder is refused (borrow.c). */
bool holder_is_allowed(struct service *service, const char *node, const char *node_uid);

/* Fresh evidence, from the API server itself. Each logs why it has none. */
/* The caller owns the inventory. NULL too if there is no such node. */
struct inventory *node_fetch(struct service *service, const char *name);
/* Adds to the array. The caller frees it, and each selector. */
bool budgets_fetch(struct service *service, const char *namespace, struct budget **budgets, size_t *count);
/* Given the reply to a write, waits until the ledger has heard of all that happened to any pod before it. */
bool pod_await_watch(struct service *service, const json_t *written, int64_t deadline_ms);
