/* ledger/overuse.h: finds each pod that uses more GPU memory than it booked, once. */
#pragma once
#include "ledger/types.h"

struct overuse {
    struct pod_ref pod; /* with no name if the node has none to tell */
    char card[UUID_SIZE];
    int32_t used_mib, booked_mib;
};

/* Looks at the next node. False between rounds. */
bool overuse_take(struct ledger *ledger, int64_t now_ms, struct overuse *out);

/* For the ledger's own files. The item is of the pod's booking. */
struct overuse overuse_describe(const struct ledger *ledger, const struct entry *entry,
                                const struct booking_item *item);
