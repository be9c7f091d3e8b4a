/* ledger/dra.h: the ResourceSlices and ResourceClaims of NVIDIA's DRA driver. While a node has either, and for a while
 * after, its inventory is made from them, and gpupack hands out nothing there. */
#pragma once
#include "ledger/types.h"
#include "scoring/model/dra.h"

enum dra_kind {
    DRA_SLICE,
    DRA_CLAIM,
    DRA_KINDS,
};

/* News of one object, whose facts it takes over. With no node, the object is gone or says nothing. */
void dra_seen(struct ledger *ledger, enum dra_kind kind, uint64_t key, const char *node, struct dra_facts facts);
/* Whatever was not seen between the two calls is gone. */
void dra_listing(struct ledger *ledger, enum dra_kind kind);
void dra_listed(struct ledger *ledger, enum dra_kind kind);
/* Whether any node has such an object. */
bool dra_has_nodes(const struct ledger *ledger);

/* For the ledger's own files. */
/* Takes over what the Node says, which may be NULL, and gives the inventory to use. */
struct inventory *dra_overlay(struct ledger *ledger, uint32_t node, struct inventory *described);
/* Puts what claims give the pod in place of the seats in a copy of its booking, since DRA serves those too. */
void dra_show_booking(const struct ledger *ledger, const struct entry *entry, struct booking *copy);
