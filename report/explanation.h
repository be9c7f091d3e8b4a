/* report/explanation.h: the answer to `gpupack explain`: where a pod is, or why it fits nowhere. */
#pragma once
#include "report/misses.h"
#include "report/state.h"

/* All that must be read under the lock. Zeroes stand for an unknown pod. */
struct explanation {
    struct pod_view pod;
    struct node_view on;  /* if it has a node */
    struct misses misses; /* if it has none, and is valid */
    bool selectors_known;
};

/* The UID may be NULL, and `admitted` is as for misses_find(). */
struct explanation explanation_of(const struct ledger *ledger, const char *uid, const bool *admitted);
/* Takes it over. The tree names no other pod. */
json_t *explanation_tree(struct explanation explanation);
/* Quotes kube-scheduler's message from the pod, if it is pending and has one. Accepts a NULL pod. */
void explanation_add_message(json_t *tree, const json_t *pod);
