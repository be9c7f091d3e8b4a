/* ledger/reservations.h: the room that is kept for a pod while its victims leave.
 * A reservation is booked on top of those victims, so that their room is never free to others. */
#pragma once
#include "ledger/types.h"

/* Takes the reply to a write of our annotation. */
void reservation_written(struct ledger *ledger, struct pod *reply);

enum review {
    REVIEW_NONE_DUE,
    REVIEW_NOTHING_TO_DO,
    REVIEW_WAKE,  /* its room is free, or the scheduler should think again */
    REVIEW_ERASE, /* it has lapsed, and is ours to take off the pod */
};
/* Looks at the next reservation that is due. */
enum review reservation_review(struct ledger *ledger, int64_t now_ms, struct pod_ref *out);
void reservation_wake_failed(struct ledger *ledger, const char *uid);

/* For the ledger's own files. */
/* Who evicts the victims, and so how the reservation is recorded on the pod. */
enum reserver {
    RESERVED_BY_US,        /* our annotation */
    RESERVED_BY_SCHEDULER, /* status.nominatedNodeName */
};

bool reservation_exists(const struct entry *entry);
/* Whether it exists and has not lapsed. */
bool reservation_stands(const struct entry *entry);
/* Whether the pod carries our annotation, or may. */
bool reservation_is_ours(const struct entry *entry);
/* Keeps room for a pod whose victims are expected to leave. The pod's record is ignored until reservation_written() or,
 * for the scheduler, until the nomination shows. */
void reservation_make(struct ledger *ledger, struct entry *entry, uint32_t node, enum reserver by, int64_t now_ms);
/* Gives the room up. `recorded` says whether our annotation may have been written, and so must be erased. */
void reservation_cancel(struct ledger *ledger, struct entry *entry, bool recorded);
/* After each try by the scheduler. `offered` says whether the reserved node passed its own checks. */
void reservation_tried(struct entry *entry, bool offered);
/* The reserved node, or NO_NODE. */
uint32_t reservation_node(const struct ledger *ledger, const struct entry *entry);
/* Books each waiting pod whose reservation stands. Call before room is given to any pod. */
void reservations_restore(struct ledger *ledger, int64_t now_ms);
/* Whether the pod must wait before victims are picked on the node: another pod's reservation could yet make
 * kube-scheduler refuse it the node, or it is not yet sure who is leaving. */
bool reservations_contest(const struct ledger *ledger, const struct entry *entry, uint32_t node, int64_t now_ms);
/* Takes the room of pods that yield if that would let this one fit, and says whether it did. */
bool entry_make_way(struct ledger *ledger, struct entry *entry, const struct decision *decision);
