/* extender/binding.h: writes a booked pod's Binding, and finds out what became of one whose fate is unclear. */
#pragma once
#include "extender/service.h"
#include "ledger/binding.h"

enum {
    BIND_MS = 4000, /* within kube-scheduler's default timeout of 5 s */
};

struct binding {
    struct pod_ref ref;
    struct ticket ticket;
    const char *node;
    json_t *annotations; /* or NULL */
    int64_t deadline_ms;
    uint64_t term; /* in which it was booked */
};

/* Always reports an outcome to the ledger. Returns 0 if this Binding is known to have landed. */
int binding_write(struct service *service, struct binding *binding, struct error *err);
/* Finds out what became of the ticket's Binding, and tells the ledger. */
void binding_settle(struct service *service, const struct pod_ref *ref, struct ticket *ticket, int64_t deadline_ms);
