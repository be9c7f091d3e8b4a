#include "ledger/reservations.h"

#include "base/backoff.h"
#include "ledger/borrow.h"
#include "ledger/departures.h"
#include "ledger/features.h"
#include "ledger/holds.h"
#include "ledger/news.h"
#include "ledger/victims.h"
#include "ledger/waking.h"

enum {
    REVIEW_MS = 100,
    NOMINATION_MS = 5000, /* that the scheduler has to nominate the node that /preempt gave it */
    DOUBT_MS = 10000,     /* that it stands if its victims are not leaving, or have left a node that has changed */
    UNUSED_MS = 60000,    /* that it stands once its room is free */
    UNOFFERED_MS = 2000,  /* likewise, if the scheduler refuses the node: its cache may only be lagging */
    FIRST_ERASE_MS = CALL_MS + 500,
    MOST_ERASE_MS = 60000,
};

struct reservation {
    struct link link; /* in the ledger's part, a list with the next due first, until there is nothing left to do */
    uint64_t node_key;
    enum reserver by;
    bool unrecorded; /* it was made here, and the pod does not show it yet */
    bool lapsed, woken;
    bool unoffered;      /* at its latest try, the scheduler refused the node by itself */
    uint64_t traits_key; /* of the node, when room was first kept there */
    int64_t made_ms, review_ms;
    int64_t doubted_since_ms, free_since_ms, unoffered_since_ms;
    struct backoff erasing;
};

static struct reservation *reservation_of(const struct entry *entry)
{
    return (struct reservation *)entry->parts[RESERVATIONS];
}

static struct link *next_due(const struct ledger *ledger)
{
    return ((const struct list *)ledger->parts[RESERVATIONS])->first;
}

bool reservation_exists(const struct entry *entry)
{
    return reservation_of(entry);
}

bool reservation_stands(const struct entry *entry)
{
    return reservation_of(entry) && !reservation_of(entry)->lapsed;
}

bool reservation_is_ours(const struct entry *entry)
{
    return reservation_of(entry) && reservation_of(entry)->by == RESERVED_BY_US;
}

static void give_room_back(struct ledger *ledger, struct entry *entry)
{
    if (entry->state != POD_RESERVED)
        return;
    entry_release(ledger, entry);
    waking_enlist(ledger, entry, true);
}

/* A node_key of 0 leaves none. */
static void replace(struct ledger *ledger, struct entry *entry, uint64_t node_key, enum reserver by)
{
    give_room_back(ledger, entry);
    /* /preempt has turned the scheduler away for as long as ours stood. */
    struct refusal_note note = refusal_noted(entry);
    if (!node_key && note.in_proposal && entry->state == POD_WAITING && reservation_is_ours(entry)) {
        note.owed_wake = true;
        refusal_note(entry, note);
        waking_enlist(ledger, entry, true);
    }
    part_drop(&entry->parts[RESERVATIONS]);
    if (!node_key)
        return;
    struct reservation *made = POD_PART(entry, RESERVATIONS, struct reservation);
    *made = (struct reservation){made->link, node_key, .by = by};
    link_move_behind(&made->link, ledger->parts[RESERVATIONS], NULL);
}

/* Follows the annotation or nomination that an unbound pod carries. */
static void follow(const struct event *event)
{
    const struct pod *pod = event->pod;
    enum reserver by = *pod->reserved_node ? RESERVED_BY_US : RESERVED_BY_SCHEDULER;
    const char *node = *pod->reserved_node ? pod->reserved_node : pod->nominated_node;
    bool is_plan = by == RESERVED_BY_SCHEDULER && pod->nomination == NOMINATION_OURS;
    uint64_t node_key = *node && !is_plan && !pod->terminating ? key_of(node) : 0;
    struct reservation *known = reservation_of(event->entry);
    if (known && known->node_key == node_key && known->by == by)
        known->unrecorded &= by == RESERVED_BY_US;
    else if (known ? !known->unrecorded : node_key != 0)
        replace(event->ledger, event->entry, node_key, by);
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
        if (!reservation_of(entry)->traits_key && node->inventory)
            reservation_of(entry)->traits_key = node->inventory->traits_key;
        borrow_recall(ledger, query.node, now_ms);
    }
    return victims.loss.count == 0;
}

void reservation_make(struct ledger *ledger, struct entry *entry, uint32_t node, enum reserver by, int64_t now_ms)
{
    replace(ledger, entry, key_of(ledger->cluster.nodes[node].name), by);
    reservation_of(entry)->unrecorded = true;
    reservation_of(entry)->made_ms = now_ms;
    if (entry->state == POD_WAITING)
        book(ledger, entry, now_ms);
}

void reservation_written(struct ledger *ledger, struct pod *reply)
{
    struct entry *entry = entry_find(ledger, reply->uid);
    if (!entry || !reservation_of(entry))
        return;
    reservation_of(entry)->unrecorded &= !*reply->reserved_node;
    entry_update(ledger, reply);
}

void reservation_cancel(struct ledger *ledger, struct entry *entry, bool recorded)
{
    if (!reservation_is_ours(entry))
        return;
    give_room_back(ledger, entry);
    reservation_of(entry)->lapsed = true;
    reservation_of(entry)->unrecorded = false;
    if (!recorded)
        part_drop(&entry->parts[RESERVATIONS]);
}

uint32_t reservation_node(const struct ledger *ledger, const struct entry *entry)
{
    return reservation_of(entry) ? cluster_find(&ledger->cluster, reservation_of(entry)->node_key) : NO_NODE;
}

void reservation_tried(struct entry *entry, bool offered)
{
    if (!reservation_of(entry))
        return;
    reservation_of(entry)->unoffered = !offered;
    reservation_of(entry)->woken &= !offered;
}

void reservation_wake_failed(struct ledger *ledger, const char *uid)
{
    struct entry *entry = entry_find(ledger, uid);
    if (entry && reservation_of(entry))
        reservation_of(entry)->woken = false;
    waking_failed(ledger, uid);
}

void reservations_restore(struct ledger *ledger, int64_t now_ms)
{
    for (struct link *each = next_due(ledger); each; each = each->next)
        if (reservation_stands(each->entry) && each->entry->state == POD_WAITING)
            book(ledger, each->entry, now_ms);
}

bool reservations_contest(const struct ledger *ledger, const struct entry *entry, uint32_t node, int64_t now_ms)
{
    enum reach reach = entry->needs->reach;
    for (const struct entry *other = ledger->nodes[node].pods; other; other = other->next)
        if (pod_may_yet_stay(other, now_ms) ||
            (other != entry && other->state == POD_RESERVED && !entry_yields_to(other, entry) &&
             (reach || (other->needs && other->needs->reach))))
            return true;
    for (struct link *each = next_due(ledger); each && reach == REACH_CLUSTER; each = each->next) {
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
    struct entry *entry = reservation->link.entry;
    /* A pod that the watch does not show may be long gone, and offered by a scheduler whose own watch lags. */
    bool sound = book(ledger, entry, now_ms) && entry->listed;
    bool free = entry->state == POD_RESERVED && entry_fits_without_yielders(ledger, entry, entry->node);
    bool wake = free && !reservation->woken && waking_is_enlisted(entry);
    reservation->woken = free;
    /* If the node no longer suits the pod, the scheduler may find none that does, and then never calls us. */
    const struct inventory *node = entry->state == POD_RESERVED ? ledger->cluster.nodes[entry->node].inventory : NULL;
    bool changed = node && node->traits_key != reservation->traits_key;
    reservation->lapsed =
        has_lasted(&reservation->unoffered_since_ms, reservation->unoffered && (free || changed), now_ms,
                   UNOFFERED_MS) ||
        has_lasted(&reservation->doubted_since_ms, !sound || (free && changed), now_ms, DOUBT_MS) ||
        has_lasted(&reservation->free_since_ms, free && reservation->by == RESERVED_BY_US, now_ms, UNUSED_MS);
    if (reservation->lapsed)
        give_room_back(ledger, entry);
    return wake || (reservation->lapsed && reservation->by == RESERVED_BY_SCHEDULER) ? REVIEW_WAKE
                                                                                     : REVIEW_NOTHING_TO_DO;
}

enum review reservation_review(struct ledger *ledger, int64_t now_ms, struct pod_ref *out)
{
    struct reservation *reservation = (struct reservation *)next_due(ledger);
    if (!reservation || reservation->review_ms > now_ms)
        return REVIEW_NONE_DUE;
    struct entry *entry = reservation->link.entry;
    *out = pod_ref_of(entry);
    link_move(&reservation->link, NULL);
    if (reservation->lapsed && reservation->by == RESERVED_BY_SCHEDULER)
        return REVIEW_NOTHING_TO_DO;
    reservation->review_ms = now_ms + REVIEW_MS;
    link_move(&reservation->link, ledger->parts[RESERVATIONS]);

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
    return state_is_unplaced(entry->state) ? review_standing(ledger, reservation, now_ms) : REVIEW_NOTHING_TO_DO;
}

static bool is_in_the_way(struct ledger *ledger, const struct entry *other, struct entry *entry,
                          const struct decision *decision)
{
    return entry_yields_to(other, entry) && entry_fits_without_yielders(ledger, entry, other->node) &&
           decision_offers(decision, other->node);
}

bool entry_make_way(struct ledger *ledger, struct entry *entry, const struct decision *decision)
{
    const struct list *planned = holds_planned(ledger);
    bool gave_way = false;
    for (struct link *each = planned->first; each && !gave_way; each = each->next)
        gave_way = is_in_the_way(ledger, each->entry, entry, decision);
    while (gave_way && planned->first)
        entry_release(ledger, planned->first->entry);
    for (struct link *each = next_due(ledger); each; each = each->next) {
        if (is_in_the_way(ledger, each->entry, entry, decision)) {
            entry_release(ledger, each->entry);
            waking_enlist(ledger, each->entry, false);
            gave_way = true;
        }
    }
    return gave_way;
}

const struct feature reservations_feature = {sizeof(struct list), .on = {[POD_RENEWED] = follow},
                                             .pod_part_ends = {[POD_PLACED] = true}};
