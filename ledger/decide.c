/* Ranks the nodes that the scheduler offers, and holds room on the best until the bind arrives. */
#include "ledger/entry.h"
#include "ledger/preemptors.h"
#include "ledger/reservations.h"
#include "scoring/fit/fit.h"

enum {
    STRANGER_MEMORY_MS = 10 * 60 * 1000
};

struct entry *ledger_pod_offered(struct ledger *ledger, struct pod *pod, int64_t now_ms)
{
    ledger_expire(ledger, now_ms);
    struct entry *entry = entry_update(ledger, pod);
    plan_check_order(ledger, entry);
    if (!entry->seen_in_list) {
        if (entry->among_strangers.prev)
            DL_DELETE2(ledger->strangers, entry, among_strangers.prev, among_strangers.next);
        else
            ledger->stranger_count++;
        DL_APPEND2(ledger->strangers, entry, among_strangers.prev, among_strangers.next);
        entry->forget_ms = now_ms + STRANGER_MEMORY_MS;
    }
    return entry;
}

struct query ledger_query(const struct ledger *ledger, struct entry *entry)
{
    struct needs *needs = entry->needs;
    needs->request.models = models_matching(&ledger->cluster.catalog.models, needs->models);
    const struct policy *policy = needs->spread ? &policy_spread : ledger->policy;
    return (struct query){policy, &needs->request, policy->reads_tenants ? entry->owner_key : 0};
}

/* Ties go to the node that came first, so that the order of the offer does not matter. */
static void find_best(struct decision *decision)
{
    float least = NO_FIT;
    uint32_t first = 0;
    decision->best = decision->count;
    for (size_t i = 0; i < decision->count; i++) {
        float cost = decision->costs[i];
        if (cost < least || (cost == least && decision->nodes[i] < first)) {
            least = cost;
            first = decision->nodes[i];
            decision->best = i;
        }
    }
}

void entry_hold(struct ledger *ledger, struct entry *entry, uint32_t node, const struct placement *placement,
                int64_t now_ms)
{
    struct booking booking = fit_booking(&entry->needs->request, &ledger->cluster.nodes[node], placement);
    booking.owner_key = entry->owner_key;
    entry_book(ledger, entry, node, booking, POD_HELD);
    entry->deadline_ms = now_ms + ledger->hold_ms;
    entry_enqueue(entry, &ledger->held);
}

void entry_hold_best(struct ledger *ledger, struct entry *entry, struct decision *decision, uint32_t favourite,
                     int64_t now_ms)
{
    if (!entry->decided && ledger->policy->update)
        ledger->policy->update(ledger->policy, &ledger->cluster);
    entry->decided = true;
    plan_review(ledger, entry);
    struct query query = ledger_query(ledger, entry);
    ranker_costs(ledger->ranker, &ledger->cluster, &query, decision->nodes, decision->count, decision->costs);
    find_best(decision);
    for (size_t i = 0; favourite != NO_NODE && i < decision->count; i++)
        if (decision->nodes[i] == favourite && decision->costs[i] != NO_FIT)
            decision->best = i;

    uint32_t node = decision->best < decision->count ? decision->nodes[decision->best] : NO_NODE;
    struct placement placement;
    if (node != NO_NODE && fit_place(&query, &ledger->cluster.nodes[node], &placement))
        entry_hold(ledger, entry, node, &placement, now_ms);
}

void ledger_decide(struct ledger *ledger, struct entry *entry, struct decision *decision, int64_t now_ms)
{
    entry->in_proposal = false;
    if (entry->planned)
        plan_count_outcome(&ledger->plans, decision->count == 1, now_ms);
    reservations_restore(ledger, now_ms);
    uint64_t place = entry_place(entry);
    /* A holder is starting for it there, and any other node would have to start one too. */
    bool stays = entry->awaits_card && !ledger->cluster.nodes[entry->node].lending_faults;
    uint32_t before = entry->state <= POD_HELD ? entry_unbook(ledger, entry) : entry->node;
    if (entry->state == POD_WAITING && entry->needs) {
        entry_hold_best(ledger, entry, decision, stays ? before : NO_NODE, now_ms);
        if (decision->best == decision->count && entry_make_way(ledger, entry, decision))
            entry_hold_best(ledger, entry, decision, NO_NODE, now_ms);
        if (decision->best == decision->count) {
            entry_enqueue(entry, &ledger->refused);
            preemptor_refused(ledger, entry, decision, now_ms);
        } else {
            preemptor_forget(ledger, entry);
            reservation_tried(entry, true);
        }
        reservations_restore(ledger, now_ms);
    } else {
        for (size_t i = 0; i < decision->count; i++)
            decision->costs[i] = entry->node != NO_NODE && decision->nodes[i] == entry->node ? 0 : NO_FIT;
        find_best(decision);
    }
    entry->owed_wake = entry->state >= POD_BINDING && decision->best == decision->count;
    if (place != entry_place(entry))
        site_vacated(ledger, before);
}
