/* ledger/faults.h: who is still to be told that a card has failed. Each is told once for each failure. */
#pragma once
#include "ledger/types.h"

struct fault_notice {
    char node[NAME_SIZE];
    struct card card;
    struct pod_ref *pods; /* on that card; the caller frees them */
    size_t pod_count;
};

bool faults_take(struct ledger *ledger, struct fault_notice *out);
