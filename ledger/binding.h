/* ledger/binding.h: books a pod for its Binding, and keeps or frees the room by what becomes of that. */
#pragma once
#include "ledger/types.h"
#include "scoring/fit/fit.h"

struct bind_order {
    const char *uid, *namespace, *name, *node;
    int64_t now_ms;
    bool host_checked; /* by kube-scheduler, whose count of CPU and memory is fresher than ours */
    bool wants_allocation;
};

/* Stands for one attempt, so that a late outcome cannot be taken for that of another. */
struct ticket {
    uint64_t key, number;
    char version[64]; /* of the pod, for the Binding */
};

/* A copy of what the pod was given, from which to write its record. */
struct allocation {
    struct pod_ref pod;
    struct needs *needs;
    struct node node;
    struct placement placement;
};

void allocation_destroy(struct allocation *allocation); /* accepts NULL */

enum {
    BIND_REPEATED,    /* it is already bound there */
    BIND_BEGUN,       /* the caller must report an outcome */
    BIND_AWAITS_CARD, /* it is held on a card that is still being borrowed, so the caller should ask again soon */
    BIND_NO_ROOM,
};

struct bind_start {
    struct ticket ticket;          /* with BIND_BEGUN */
    struct allocation *allocation; /* likewise, if it is wanted; the caller destroys it */
    struct verdict refusal;        /* with BIND_NO_ROOM */
};

/* Books the pod on the node. Returns one of those, or -1 with the reason. */
int ledger_bind_begin(struct ledger *ledger, const struct bind_order *order, struct bind_start *out, struct error *err);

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
struct ticket binding_book(struct ledger *ledger, struct entry *entry, uint32_t node, struct booking booking);
