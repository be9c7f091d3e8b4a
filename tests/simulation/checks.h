/* tests/simulation/checks.h: what must hold. docs/internals/testing.md lists it all, with the tolerances. */
#pragma once
#include "base/error.h"
#include "tests/simulation/simulation.h"

/* checks.c judges from the model cluster alone. */
/* Call once a Binding of gpupack's has landed. */
void check_binding(const struct model_pod *pod, const struct evidence_age *evidence);
/* Call before gpupack's call removes a pod that was not leaving anyway. */
void check_eviction(struct model_pod *pod, const struct evidence_age *evidence);
void check_deletion(const struct model_pod *pod, const struct evidence_age *evidence);
/* Call before the scheduler deletes the victims that /preempt gave in place of those that it proposed. */
void check_amendment(const struct model_pod *pod, const struct model_node *node, const struct pod_set *proposed,
                     const struct pod_set *victims, const struct evidence_age *evidence);
/* Fails with whatever is left to be done. */
int check_cluster_at_rest(struct error *err);

/* ledger_checks.c is the only file that looks inside a ledger. */
void check_ledger(struct replica *replica);
/* Call only once pods that it merely heard of from the scheduler have had time to be forgotten. */
int check_ledger_at_rest(struct error *err);
