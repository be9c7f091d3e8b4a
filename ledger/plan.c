/* Follows kube-scheduler's queue, and holds room for the pods that it will take next. */
#include <stdlib.h>

#include "ledger/entry.h"
#include "ledger/reservations.h"

enum {
    OFFER_MS = 5000, /* after which a pod goes the ordinary way, so that changes to the nodes are noticed */
    MOST_LATE = 8,
    PAUSE_MS = 10000,
    MOST_PODS_SKIPPED = 1000,
};

void plan_set_lane(struct entry *entry, struct entry **lane)
{
    if (entry->lane)
        DL_DELETE2(*entry->lane, entry, in_lane.prev, in_lane.next);
    entry->lane = lane;
    if (!lane)
        return;
    /* Behind every pod of its own priority or higher. */
    struct entry *ahead = *lane && (*lane)->priority >= entry->priority ? (*lane)->in_lane.prev : NULL;
    while (ahead && ahead->priority < entry->priority)
        ahead = ahead->in_lane.prev;
    DL_APPEND_ELEM2(*lane, ahead, entry, in_lane.prev, in_lane.next);
}

void plan_review(struct ledger *ledger, struct entry *entry)
{
    struct entry **lane = NULL;
    if (entry->state == POD_WAITING && entry->nomination >= NOMINATION_OURS)
        lane = &ledger->plans.withdrawing;
    else if (entry->state == POD_WAITING && ledger->plans.most && entry->seen_in_list && entry->needs &&
             !entry->decided && !entry->parked && !entry->terminating)
        lane = &ledger->plans.upcoming;
    if (lane != entry->lane)
        plan_set_lane(entry, lane);
}

static int by_priority_then_name(const struct entry *a, const struct entry *b)
{
    if (a->priority != b->priority)
        return a->priority > b->priority ? -1 : 1;
    int order = strcmp(a->namespace, b->namespace);
    return order ? order : strcmp(a->name, b->name);
}

static bool same_scheduler(const struct entry *entry, uint64_t scheduler_key)
{
    return entry->needs->scheduler_key == scheduler_key;
}

/* A scheduler that starts with pods waiting takes them by name, as it lists them, and not as they arrived. */
void plan_check_order(struct ledger *ledger, const struct entry *entry)
{
    struct entry **upcoming = &ledger->plans.upcoming;
    if (entry->lane != upcoming || entry == *upcoming)
        return;
    bool overtook = false, passed = false;
    for (const struct entry *other = *upcoming; other; other = other->in_lane.next) {
        passed |= other == entry;
        if (other == entry || !same_scheduler(other, entry->needs->scheduler_key))
            continue;
        if (by_priority_then_name(other, entry) < 0)
            return;
        overtook |= !passed;
    }
    if (overtook)
        DL_SORT2(*upcoming, by_priority_then_name, in_lane.prev, in_lane.next);
}

/* On a small cluster the scheduler is quicker than a nomination, which is then only a wasted write. */
void plan_count_outcome(struct plans *plans, bool used, int64_t now_ms)
{
    ++*(used ? &plans->used_total : &plans->late_total);
    plans->late = used ? MAX(plans->late - 1, 0) : plans->late + 1;
    if (plans->late >= MOST_LATE) {
        plans->late = 0;
        plans->paused_until_ms = now_ms + PAUSE_MS;
    }
}

/* The slot of that likeness, or else the oldest. */
static struct past_offer *offer_slot(struct plans *plans, uint64_t likeness)
{
    struct past_offer *oldest = plans->offers;
    for (struct past_offer *offer = plans->offers; offer < plans->offers + ARRAY_LEN(plans->offers); offer++) {
        if (offer->likeness == likeness)
            return offer;
        if (offer->until_ms < oldest->until_ms)
            oldest = offer;
    }
    return oldest;
}

void ledger_plan_from(struct ledger *ledger, const struct entry *entry, const struct decision *decision, int64_t now_ms)
{
    struct plans *plans = &ledger->plans;
    if (!plans->most || decision->count < 2 || entry->state != POD_HELD || !entry->needs->likeness)
        return;
    struct past_offer *offer = offer_slot(plans, entry->needs->likeness);
    free(offer->offered.nodes);
    *offer = (struct past_offer){entry->needs->likeness, ledger->epoch, now_ms + OFFER_MS, {NULL, decision->count}};
    offer->offered.nodes = new_array(decision->count, sizeof *decision->nodes);
    memcpy(offer->offered.nodes, decision->nodes, decision->count * sizeof *decision->nodes);
    plans->scheduler_key = entry->needs->scheduler_key;
}

static struct entry *next_upcoming(const struct plans *plans)
{
    struct entry *entry = plans->upcoming;
    for (size_t skipped = 0; entry && !same_scheduler(entry, plans->scheduler_key); entry = entry->in_lane.next)
        if (++skipped > MOST_PODS_SKIPPED)
            return NULL;
    return entry;
}

struct entry *ledger_plan_next(struct ledger *ledger, int64_t now_ms)
{
    struct plans *plans = &ledger->plans;
    struct entry *entry = plans->count < plans->most && now_ms >= plans->paused_until_ms ? next_upcoming(plans) : NULL;
    if (!entry || !entry->needs->likeness || entry->nomination != NOMINATION_NONE || !entry->version ||
        entry->reservation)
        return NULL;
    struct past_offer *offer = offer_slot(plans, entry->needs->likeness);
    if (offer->likeness != entry->needs->likeness || offer->until_ms <= now_ms || offer->epoch < ledger->changed_epoch)
        return NULL;

    struct decision decision = {.count = offer->offered.count, .nodes = offer->offered.nodes};
    decision.costs = new_array(decision.count, sizeof *decision.costs);
    reservations_restore(ledger, now_ms);
    entry_hold_best(ledger, entry, &decision, NO_NODE, now_ms);
    free(decision.costs);
    if (entry->state != POD_HELD) {
        /* Nothing behind this pod may be planned before the scheduler has dealt with it. */
        for (size_t i = 0; i < ARRAY_LEN(plans->offers); i++)
            plans->offers[i].until_ms = 0;
        return NULL;
    }
    entry->planned = true;
    plans->count++;
    return entry;
}

void ledger_plan_failed(struct ledger *ledger, const char *uid)
{
    struct entry *entry = ledger_find(ledger, uid);
    if (entry && entry->planned)
        site_vacated(ledger, entry_unbook(ledger, entry));
}

struct entry *ledger_take_withdrawal(struct ledger *ledger, enum nomination *nomination)
{
    struct entry *entry = ledger->plans.withdrawing;
    if (entry) {
        *nomination = entry->nomination;
        entry->nomination = NOMINATION_FOREIGN; /* hands off until the pod is seen again */
        plan_review(ledger, entry);
    }
    return entry;
}

void ledger_withdrawal_failed(struct ledger *ledger, const char *uid, const char *version, enum nomination nomination)
{
    struct entry *entry = ledger_find(ledger, uid);
    if (entry && entry->version && strcmp(entry->version, version) == 0) {
        entry->nomination = nomination;
        plan_review(ledger, entry);
    }
}
