#include "ledger/proposals.h"

#include <stdlib.h>

#include "ledger/budgets.h"
#include "ledger/entry.h"
#include "ledger/reservations.h"

bool proposals_begin(struct ledger *ledger, struct entry *entry, int64_t now_ms)
{
    entry->in_proposal = true;
    entry->owed_wake &= entry->state > POD_HELD;
    /* The scheduler has found no node, so a hold from an earlier try is of no use. */
    if (entry->state == POD_HELD)
        site_vacated(ledger, entry_unbook(ledger, entry));
    reservations_restore(ledger, now_ms);
    return preemptor_may_begin(entry);
}

static bool find_added(struct ledger *ledger, const char *uid, const struct proposal *proposal,
                       struct victim_query *query, struct victims *added)
{
    query->preemptor = ledger_find(ledger, uid);
    query->node = cluster_find(&ledger->cluster, key_of(proposal->node));
    query->chosen = &proposal->chosen;
    if (!preemptor_may_begin(query->preemptor))
        return false;
    if (query->node == NO_NODE || preemption_under_way(ledger, query->node) ||
        reservations_contest(ledger, query->preemptor, query->node, query->now_ms)) {
        query->hindrances |= HINDERED_FOR_NOW;
        return false;
    }
    for (const struct entry *other = ledger->sites[query->node].pods; other; other = other->on_node.next)
        if (other->booking.holder_key && key_map_find(&proposal->chosen, other->key))
            return false;
    return victims_find(ledger, query, added);
}

bool proposal_weigh(struct ledger *ledger, const char *uid, struct proposal *proposal, const struct proposal *rival,
                    unsigned *hindrances, int64_t now_ms)
{
    struct victim_query query = {.now_ms = now_ms, .hindrances = *hindrances};
    AUTO_VICTIMS added = {0};
    bool fits = find_added(ledger, uid, proposal, &query, &added);
    *hindrances = query.hindrances;
    /* A node with no victims would fail the scheduler's whole preemption. */
    if (!fits || added.loss.count + proposal->chosen.count == 0)
        return false;
    proposal->loss = added.loss;
    for (size_t i = 0; i < proposal->chosen.capacity; i++) {
        uint64_t key = proposal->chosen.slots[i].key;
        const struct key_slot *known = key ? key_map_find(&ledger->pods, key) : NULL;
        if (key && !(known && victim_is_leaving(known->pointer, now_ms)))
            loss_add(&proposal->loss, known ? ((struct entry *)known->pointer)->priority : query.preemptor->priority);
    }
    free(proposal->added.each);
    proposal->added = victim_refs_of(&added, &ledger->cluster.nodes[query.node]);
    if (rival && proposal->budgets_broken != rival->budgets_broken)
        return proposal->budgets_broken < rival->budgets_broken;
    return !rival || loss_less(proposal->loss, rival->loss);
}

bool proposal_accept(struct ledger *ledger, const char *uid, const struct proposal *proposal, int64_t now_ms)
{
    struct victim_query query = {.now_ms = now_ms};
    AUTO_VICTIMS added = {0};
    bool same = find_added(ledger, uid, proposal, &query, &added) && added.loss.count == proposal->added.count;
    for (size_t i = 0; same && i < added.loss.count; i++)
        same = strcmp(added.pods[i]->uid, proposal->added.each[i].uid) == 0;
    if (!same)
        return false;
    for (struct entry *other = ledger->sites[query.node].pods; other; other = other->on_node.next) {
        bool goes = key_map_find(&proposal->chosen, other->key);
        for (size_t i = 0; i < added.loss.count; i++)
            goes |= added.pods[i] == other;
        if (goes && !victim_is_leaving(other, now_ms)) {
            budget_promise(budget_of(ledger, other), now_ms);
            victim_doom(ledger, other->uid, true, now_ms);
            other->as_victim.left_to_scheduler = true;
        }
    }
    reservation_make(ledger, query.preemptor, query.node, RESERVED_BY_SCHEDULER, now_ms);
    return true;
}

void proposal_free(struct proposal *proposal)
{
    key_map_free(&proposal->chosen);
    free(proposal->added.each);
}
