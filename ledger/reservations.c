#include "ledger/reservations.h"

#include <stdlib.h>

#include "ledger/borrow.h"
#include "ledger/entry.h"

enum {
    REVIEW_MS = 100,
    NOMINATION_MS = 5000, /* that the scheduler has to nominate the node that /preempt gave it */
    DOUBT_MS = 10000,     /* that a reservation stands although its victims are not seen leaving */
    UNUSED_MS = 60000,    /* that it stands once its room is free */
    UNOFFERED_MS = 2000,  /* likewise, if the scheduler refuses the node: its cache may only be lagging */
    FIRST_ERASE_MS = CALL_MS + 500,
    MOST_ERASE_MS = 60000,
};

struct reservation {
    struct entry *entry;
    struct reservation *prev, *next; /* among the ledger's, next due first; unlinked once there is nothing to do */
    uint64_t node_key;
    enum reserver by;
    bool unrecorded; /* it was made here, and the pod does not show it yet */
    bool lapsed, woken;
    bool unoffered; /* at its latest try, the scheduler refused the node by itself */
    uint64_t epoch;
    int64_t made_ms, review_ms;
    int64_t doubted_since_ms, free_since_ms, unoffered_since_ms;
    struct backoff erasing;
};

bool reservation_stands(const struct entry *entry)
{
    return entry->reservation && !entry->reservation->lapsed;
}

bool reservation_is_ours(const struct entry *entry)
{
    return entry->reservation && entry->reservation->by == RESERVED_BY_US;
}

static void unlink_reservation(struct ledger *ledger, struct reservation *reservation)
{
    if (reservation->prev)
        DL_DELETE(ledger->reservations, reservation);
    reservation->prev = NULL;
}

void reservation_forget(struct ledger *ledger, struct entry *entry)
{
    if (entry->reservation)
        unlink_reservation(ledger, entry->reservation);
    free(entry->reservation);
    entry->reservation = NULL;
}

static void give_room_back(struct ledger *ledger, struct entry *entry)
{
    if (entry->state != POD_RESERVED)
        return;
    site_vacated(ledger, entry_unbook(ledger, entry));
    entry_enqueue(entry, &ledger->rechecking);
}

/* A node_key of 0 leaves none. */
static void replace(struct ledger *ledger, struct entry *entry, uint64_t node_key, enum reserver by)
{
    give_room_back(ledger, entry);
    /* /preempt has turned the scheduler away for as long as ours stood. */
    if (!node_key && entry->in_proposal && entry->state == POD_WAITING && reservation_is_ours(entry)) {
        entry->owed_wake = true;
        entry_enqueue(entry, &ledger->rechecking);
    }
    reservation_forget(ledger, entry);
    if (!node_key)
        return;
    entry->reservation = NEW(struct reservation);
    *entry->reservation = (struct reservation){.entry = entry, .node_key = node_key, .by = by, .epoch = ledger->epoch};
    DL_PREPEND(ledger->reservations, entry->reservation);
}

void reservation_follow(struct ledger *ledger, struct entry *entry, const struct pod *pod)
{
    enum reserver by = *pod->reserved_node ? RESERVED_BY_US : RESERVED_BY_SCHEDULER;
    const char *node = *pod->reserved_node ? pod->reserved_node : pod->nominated_node;
    bool is_plan = by == RESERVED_BY_SCHEDULER && pod->nomination == NOMINATION_OURS;
    uint64_t node_key = *node && !is_plan && !pod->terminating ? key_of(node) : 0;
    struct reservation *known = entry->reservation;
    if (known && known->node_key == node_key && known->by == by)
        known->unrecorded &= by == RESERVED_BY_US;
    else if (known ? !known->unrecorded : node_key != 0)
        replace(ledger, entry, node_key, by);
}

/* Books the pod on its reserved node if it could fit there. Returns whether no further pod would have to leave. */
static bool book(struct ledger *ledger, struct entry *entry, int64_t now_ms)
{
    struct victim_query query = {entry, reservation_node(ledger, entry), .now_ms = now_ms};
    AUTO_VICTIMS victims = {0};
    if (query.node == NO_NODE || !entry->needs || !victims_find(ledger, &query, &victims)) {
        give_room_back(ledger, entry);
        return false;
    }
    if (entry->state == POD_WAITING) {
        const struct node *node = &ledger->cluster.nodes[query.node];
        entry_book(ledger, entry, query.node, fit_booking(&entry->needs->request, node, &victims.placement),
                   POD_RESERVED);
        borrow_recall(ledger, query.node, now_ms);
    }
    return victims.loss.count == 0;
}

void reservation_make(struct ledger *ledger, struct entry *entry, uint32_t node, enum reserver by, int64_t now_ms)
{
    replace(ledger, entry, key_of(ledger->cluster.nodes[node].name), by);
    entry->reservation->unrecorded = true;
    entry->reservation->made_ms = now_ms;
    if (entry->state == POD_WAITING)
        book(ledger, entry, now_ms);
}

void reservation_written(struct ledger *ledger, struct pod *reply)
{
    struct entry *entry = ledger_find(ledger, reply->uid);
    if (!entry || !entry->reservation)
        return;
    entry->reservation->unrecorded &= !*reply->reserved_node;
    entry_update(ledger, reply);
}

void reservation_cancel(struct ledger *ledger, struct entry *entry, bool recorded)
{
    if (!reservation_is_ours(entry))
        return;
    give_room_back(ledger, entry);
    entry->reservation->lapsed = true;
    entry->reservation->unrecorded = false;
    if (!recorded)
        reservation_forget(ledger, entry);
}

uint32_t reservation_node(const struct ledger *ledger, const struct entry *entry)
{
    return entry->reservation ? cluster_find(&ledger->cluster, entry->reservation->node_key) : NO_NODE;
}

void reservation_tried(struct entry *entry, bool offered)
{
    if (!entry->reservation)
        return;
    entry->reservation->unoffered = !offered;
    entry->reservation->woken &= !offered;
}

void reservation_wake_failed(struct ledger *ledger, const char *uid)
{
    struct entry *entry = ledger_find(ledger, uid);
    if (entry && entry->reservation)
        entry->reservation->woken = false;
}

void reservations_restore(struct ledger *ledger, int64_t now_ms)
{
    for (struct reservation *each = ledger->reservations; each; each = each->next)
        if (!each->lapsed && each->entry->state == POD_WAITING)
            book(ledger, each->entry, now_ms);
}

bool reservations_contest(const struct ledger *ledger, const struct entry *entry, uint32_t node, int64_t now_ms)
{
    enum reach reach = entry->needs->reach;
    for (const struct entry *other = ledger->sites[node].pods; other; other = other->on_node.next)
        if (victim_is_in_doubt(other, now_ms) ||
            (other != entry && other->state == POD_RESERVED && !entry_yields_to(other, entry) &&
             (reach || (other->needs && other->needs->reach))))
            return true;
    for (const struct reservation *each = ledger->reservations; each && reach == REACH_CLUSTER; each = each->next) {
        const struct entry *other = each->entry;
        if (other != entry && other->state == POD_RESERVED && other->priority >= entry->priority && other->needs &&
            other->needs->reach == REACH_CLUSTER && strcmp(other->namespace, entry->namespace) == 0)
            return true;
    }
    return false;
}

/* Sets *since_ms when a condition begins to hold, and says whether it has held for that long. */
static bool has_lasted(int64_t *since_ms, bool holds, int64_t now_ms, int64_t limit_ms)
{
    *since_ms = !holds ? 0 : *since_ms ? *since_ms : MAX(now_ms, 1);
    return holds && now_ms - *since_ms >= limit_ms;
}

static enum review review_standing(struct ledger *ledger, struct reservation *reservation, int64_t now_ms)
{
    struct entry *entry = reservation->entry;
    /* A pod that the watch does not show may be long gone, and offered by a scheduler whose own watch lags. */
    bool sound = book(ledger, entry, now_ms) && entry->seen_in_list;
    bool free = entry->state == POD_RESERVED && entry_fits_without_yielders(ledger, entry, entry->node);
    bool wake = free && !reservation->woken && entry->queue;
    reservation->woken = free;
    bool changed = entry->state == POD_RESERVED && ledger->sites[entry->node].changed_epoch > reservation->epoch;
    reservation->lapsed =
        has_lasted(&reservation->unoffered_since_ms, reservation->unoffered && (free || changed), now_ms,
                   UNOFFERED_MS) ||
        has_lasted(&reservation->doubted_since_ms, !sound, now_ms, DOUBT_MS) ||
        has_lasted(&reservation->free_since_ms, free && reservation->by == RESERVED_BY_US, now_ms, UNUSED_MS);
    if (reservation->lapsed)
        give_room_back(ledger, entry);
    return wake || (reservation->lapsed && reservation->by == RESERVED_BY_SCHEDULER) ? REVIEW_WAKE
                                                                                     : REVIEW_NOTHING_TO_DO;
}

enum review reservation_review(struct ledger *ledger, int64_t now_ms, struct pod_ref *out)
{
    struct reservation *reservation = ledger->reservations;
    if (!reservation || reservation->review_ms > now_ms)
        return REVIEW_NONE_DUE;
    struct entry *entry = reservation->entry;
    *out = pod_ref_of(entry);
    unlink_reservation(ledger, reservation);
    if (reservation->lapsed && reservation->by == RESERVED_BY_SCHEDULER)
        return REVIEW_NOTHING_TO_DO;
    reservation->review_ms = now_ms + REVIEW_MS;
    DL_APPEND(ledger->reservations, reservation); /* NOLINT(clang-analyzer-core.NullDereference): a head has a prev */

    if (reservation->lapsed) {
        if (now_ms < reservation->erasing.due_ms)
            return REVIEW_NOTHING_TO_DO;
        backoff_extend(&reservation->erasing, now_ms, FIRST_ERASE_MS, MOST_ERASE_MS);
        return REVIEW_ERASE;
    }
    if (reservation->unrecorded && reservation->by == RESERVED_BY_US)
        return REVIEW_NOTHING_TO_DO;
    if (reservation->unrecorded && now_ms >= reservation->made_ms + NOMINATION_MS) {
        replace(ledger, entry, 0, RESERVED_BY_SCHEDULER);
        return entry->state == POD_WAITING ? REVIEW_WAKE : REVIEW_NOTHING_TO_DO;
    }
    return entry->state <= POD_RESERVED ? review_standing(ledger, reservation, now_ms) : REVIEW_NOTHING_TO_DO;
}

static void give_way(struct ledger *ledger, struct entry *other, const struct entry *entry)
{
    if (entry_yields_to(other, entry))
        site_vacated(ledger, entry_unbook(ledger, other));
}

static bool is_in_the_way(struct ledger *ledger, const struct entry *other, struct entry *entry,
                          const struct decision *decision)
{
    return entry_yields_to(other, entry) && entry_fits_without_yielders(ledger, entry, other->node) &&
           decision_offers(decision, other->node);
}

bool entry_make_way(struct ledger *ledger, struct entry *entry, const struct decision *decision)
{
    bool plans = false, reservations = false;
    for (struct entry *held = ledger->held; held && ledger->plans.count && !plans; held = held->in_queue.next)
        plans = is_in_the_way(ledger, held, entry, decision);
    for (struct entry *held = ledger->held, *next; held && plans; held = next) {
        next = held->in_queue.next;
        give_way(ledger, held, entry);
    }
    for (struct reservation *each = ledger->reservations; each; each = each->next) {
        if (is_in_the_way(ledger, each->entry, entry, decision)) {
            give_way(ledger, each->entry, entry);
            entry_enqueue(each->entry, &ledger->refused);
            reservations = true;
        }
    }
    return plans || reservations;
}
