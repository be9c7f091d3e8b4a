/* ledger/binding.h: checks that a pod still fits, and books it for its Binding. */
#pragma once
#include "ledger/tickets.h"
#include "scoring/fit/fit.h"

struct bind_order {
    const char *uid, *namespace, *name, *node;
    int64_t now_ms;
    bool host_checked; /* by kube-scheduler, whose count of CPU and memory is fresher than ours */
    bool wants_allocation;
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
