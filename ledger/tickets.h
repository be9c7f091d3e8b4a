/* ledger/tickets.h: keeps or frees a pod's room by what becomes of its Binding. */
#pragma once
#include "ledger/types.h"

/* Stands for one attempt, so that a late outcome cannot be taken for that of another. */
struct ticket {
    uint64_t key, number;
    char version[64]; /* of the pod, for the Binding */
};

enum outcome {
    OUTCOME_LANDED,
    OUTCOME_NEVER, /* no Binding of this ticket has landed or can */
    OUTCOME_UNSURE,
    OUTCOME_POD_GONE,
};

void ledger_bind_end(struct ledger *ledger, const struct ticket *ticket, enum outcome outcome);
/* The outcome was read from the API server: the pod is bound, though perhaps not by us. */
void ledger_bind_found(struct ledger *ledger, const struct ticket *ticket, struct pod *pod);
/* For a cluster that exists only here, where no watch will confirm the Binding. */
void ledger_bind_in_memory(struct ledger *ledger, const struct ticket *ticket);
/* Gives the next pod whose Binding needs looking into, if there is one. The caller must report an outcome. */
bool ledger_take_uncertain(struct ledger *ledger, struct ticket *ticket, struct pod_ref *pod);

/* For the ledger's own files. Takes over the booking. */
struct ticket ticket_book(struct ledger *ledger, struct entry *entry, uint32_t node, struct booking booking);
