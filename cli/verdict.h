/* cli/verdict.h: the answer to `gpupack explain`, from a ledger that it leaves as it is. */
#pragma once
#include "ledger/ledger.h"

struct entry *verdict_find_by_name(const struct ledger *ledger, const char *namespace, const char *name);

/* The entry may be NULL, and `admitted` is as for explain_misses(). The tree names no other pod. */
json_t *verdict_of(const struct ledger *ledger, struct entry *entry, const bool *admitted);
/* Quotes kube-scheduler's message from the pod, if it is pending and has one. Accepts a NULL pod. */
void verdict_add_message(json_t *verdict, const json_t *pod);

/* For each of the ledger's nodes, whether the pod's selectors and tolerations allow it. The caller frees them. */
bool *verdict_admitted_nodes(const struct ledger *ledger, const json_t *nodes, const json_t *pod);
/* Prints the reasons of explain_misses(). */
void verdict_print_reasons(const json_t *misses);
