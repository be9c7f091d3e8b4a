#include "ledger/holds.h"

#include "ledger/features.h"

struct hold {
    struct link link;
    enum hold_reason reason;
    uint64_t number;
    int64_t deadline_ms;
};

struct holds {
    struct list planned, others; /* all last equally long, so each list is in the order of its deadlines */
    uint64_t made;
};

uint64_t hold_number(const struct ledger *ledger, uint64_t pod_key)
{
    const struct entry *entry = entry_by_key(ledger, pod_key);
    return entry && entry->parts[HOLDS] ? ((const struct hold *)entry->parts[HOLDS])->number : 0;
}

enum hold_reason hold_reason(const struct entry *entry)
{
    return entry->parts[HOLDS] ? ((const struct hold *)entry->parts[HOLDS])->reason : HOLD_NONE;
}

const struct list *holds_planned(const struct ledger *ledger)
{
    return &((const struct holds *)ledger->parts[HOLDS])->planned;
}

void hold_make(struct ledger *ledger, struct entry *entry, uint32_t node, const struct placement *placement,
               enum hold_reason reason, int64_t now_ms)
{
    struct booking booking = fit_booking(&entry->needs->request, &ledger->cluster.nodes[node], placement);
    booking.owner_key = entry->owner_key;
    entry_book(ledger, entry, node, booking, POD_HELD);
    struct holds *holds = ledger->parts[HOLDS];
    struct hold *hold = POD_PART(entry, HOLDS, struct hold);
    *hold = (struct hold){hold->link, reason, ++holds->made, now_ms + ledger->settings.hold_ms};
    link_move(&hold->link, reason == HOLD_FOR_PLAN ? &holds->planned : &holds->others);
}

/* Ties go to the node that came first, so that the order of the offer does not matter. */
void decision_find_best(struct decision *decision)
{
    float least = NO_FIT;
    uint32_t first = 0;
    size_t best = decision->count;
#pragma GCC unroll 4
    for (size_t i = 0; i < decision->count; i++) {
        float cost = decision->costs[i];
        if (__builtin_expect(cost <= least, false) && (cost < least || decision->nodes[i] < first)) {
            least = cost;
            first = decision->nodes[i];
            best = i;
        }
    }
    decision->best = best;
}

void hold_best(struct ledger *ledger, struct entry *entry, struct decision *decision, uint32_t favourite,
               enum hold_reason reason, int64_t now_ms)
{
    struct policy *policy = ledger->settings.policy;
    if (!entry->ranked && policy->update)
        policy->update(policy, &ledger->cluster);
    entry->ranked = true;
    tell(POD_RANKED, (struct event){ledger, .entry = entry});
    struct query query = entry_query(ledger, entry);
    ranker_costs(ledger->ranker, &ledger->cluster, &query, decision->nodes, decision->count, decision->costs);
    decision_find_best(decision);
    for (size_t i = 0; favourite != NO_NODE && i < decision->count; i++)
        if (decision->nodes[i] == favourite && decision->costs[i] != NO_FIT)
            decision->best = i;

    uint32_t node = decision->best < decision->count ? decision->nodes[decision->best] : NO_NODE;
    struct placement placement;
    if (node != NO_NODE && fit_place(&query, &ledger->cluster.nodes[node], &placement))
        hold_make(ledger, entry, node, &placement, reason, now_ms);
}

static void expire(const struct event *event)
{
    const struct holds *holds = event->ledger->parts[HOLDS];
    const struct list *lists[] = {&holds->planned, &holds->others};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        while (lists[i]->first && ((const struct hold *)lists[i]->first)->deadline_ms <= event->now_ms)
            entry_release(event->ledger, lists[i]->first->entry);
}

const struct feature holds_feature = {sizeof(struct holds), .on = {[TIME_PASSED] = expire},
                                      .pod_part_ends = {[POD_UNBOOKED] = true}};
