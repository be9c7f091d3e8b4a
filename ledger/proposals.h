/* ledger/proposals.h: kube-scheduler's own victims, which it picks for CPU, memory or ports without knowing who is on
 * which card. They are joined by any that the devices call for, and kept unless those make them needless. */
#pragma once
#include "ledger/preemptors.h"

struct proposal {
    const char *node;
    struct key_map chosen; /* keys of the victims' UIDs */
    int64_t budgets_broken;
    /* Filled in. */
    struct loss loss; /* of them all */
    struct victim_refs added;
    struct key_map spared; /* those of the chosen whose CPU and memory the added ones free anyway */
};

/* Call first. Takes over the pod's needs, and begins gpupack's own search for it. False if the pod is not waiting for
 * victims to be picked. */
bool proposals_begin(struct ledger *ledger, struct pod *pod, int64_t now_ms, struct search *own);
/* For a pod that is not waiting: the scheduler wants victims on this node. */
void proposal_ignored(struct ledger *ledger, const char *uid, const struct proposal *proposal);
/* False if the pod could not run there, or only at a greater loss than `rival` (or NULL). Adds to the hindrances. */
bool proposal_weigh(struct ledger *ledger, const char *uid, struct proposal *proposal, const struct proposal *rival,
                    unsigned *hindrances, int64_t now_ms);
/* Counts the victims as leaving and keeps their room, if the same ones are still needed. */
bool proposal_accept(struct ledger *ledger, const char *uid, const struct proposal *proposal, int64_t now_ms);
void proposal_free(struct proposal *proposal);
