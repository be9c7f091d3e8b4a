/* report/occupancy.h: which pods are on which of a node's units, and what that leaves free. */
#pragma once
#include "ledger/views.h"

/* One node and its pods, copied so that they can be described outside the lock. */
struct node_view {
    struct node node; /* with no name at a spare index */
    struct pod_views pods;
};

struct node_view node_view_of(const struct ledger *ledger, uint32_t node);
void node_view_free(struct node_view *view);
#define AUTO_NODE_VIEW __attribute__((cleanup(node_view_free))) struct node_view

/* What is booked and free on one unit. */
struct usage {
    int64_t booked_mib, free_mib;
    int64_t stranded_mib; /* unbooked, on a card with no compute left */
    int64_t seats;        /* of the pods shown on it, which can exceed its replicas */
    int32_t free_compute, free_seats;
    uint8_t loan; /* as its device has it */
};

static inline bool usage_is_borrowed(const struct usage *usage)
{
    return usage->loan & (LOAN_OPEN | LOAN_CLOSING);
}

/* Also true of a card whose holder is lost. */
static inline bool usage_is_lent(const struct usage *usage)
{
    return usage_is_borrowed(usage) || usage->loan & LOAN_SHARED;
}

/* One pod on one unit. */
struct stay {
    const struct pod_view *pod;
    const struct booking_item *item;
    size_t unit;
    int64_t seats, memory_mib;
    bool estimated; /* the unit is a guess */
};

struct occupancy {
    const struct node *node;
    const struct inventory *inventory; /* never NULL */
    struct stay *stays;
    size_t stay_count;
    struct usage usage[MAX_DEVICES];
};

/* It points into the view. */
void occupancy_find(struct occupancy *occupancy, const struct node_view *subject);
void occupancy_free(struct occupancy *occupancy);
