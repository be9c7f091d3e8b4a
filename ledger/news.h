/* ledger/news.h: brings an entry up to date with what the cluster or kube-scheduler says of its pod. */
#pragma once
#include "ledger/core.h"

/* Finds the pod's entry or adds a waiting one, and takes over the needs of a pod that is still to be placed. */
struct entry *entry_update(struct ledger *ledger, struct pod *pod);
/* The same, for a pod that kube-scheduler shows us. */
struct entry *entry_offered(struct ledger *ledger, struct pod *pod, int64_t now_ms);
/* The cluster has shown the pod. */
void entry_listed(struct ledger *ledger, struct entry *entry);
/* Takes over the booking of a pod that the cluster shows bound. Call entry_update() first. */
void entry_seen_bound(struct ledger *ledger, struct entry *entry, struct pod *pod);
/* Ends whatever has run out by then. No caller may still have an entry or a node's index. */
void time_passed(struct ledger *ledger, int64_t now_ms);
