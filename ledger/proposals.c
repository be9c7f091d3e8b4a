#include "ledger/proposals.h"

#include <stdlib.h>

#include "ledger/budgets.h"
#include "ledger/departures.h"
#include "ledger/news.h"
#include "ledger/reservations.h"
#include "ledger/waking.h"

bool proposals_begin(struct ledger *ledger, struct pod *pod, int64_t now_ms, struct search *own)
{
    struct entry *entry = entry_offered(ledger, pod, now_ms);
    struct refusal_note note = refusal_noted(entry);
    refusal_note(entry, (struct refusal_note){note.verdict, true, note.owed_wake && state_is_committed(entry->state)});
    /* The scheduler has found no node, so a hold from an earlier try is of no use. */
    if (entry->state == POD_HELD)
        entry_release(ledger, entry);
    reservations_restore(ledger, now_ms);
    *own = search_begin(ledger, entry, now_ms);
    return preemptor_may_begin(entry);
}

static bool find_added(struct ledger *ledger, const char *uid, const struct proposal *proposal,
                       struct victim_query *query, struct victims *added)
{
    query->preemptor = entry_find(ledger, uid);
    query->node = cluster_find(&ledger->cluster, key_of(proposal->node));
    query->chosen = &proposal->chosen;
    if (!preemptor_may_begin(query->preemptor))
        return false;
    if (query->node == NO_NODE || preemption_under_way(ledger, query->node) ||
        reservations_contest(ledger, query->preemptor, query->node, query->now_ms)) {
        query->hindrances |= HINDERED_FOR_NOW;
        return false;
    }
    for (const struct entry *other = ledger->nodes[query->node].pods; other; other = other->next)
        if (other->booking.holder_key && key_map_find(&proposal->chosen, other->key))
            return false;
    return victims_find(ledger, query, added);
}

void proposal_ignored(struct ledger *ledger, const char *uid, const struct proposal *proposal)
{
    struct entry *entry = entry_find(ledger, uid);
    if (entry && proposal->chosen.count && entry->node == cluster_find(&ledger->cluster, key_of(proposal->node)))
        reservation_tried(entry, false);
}

/* Whether all that the scheduler can have missed on the node is CPU or memory, which gpupack counts too. Should there
 * be more, the scheduler proposes the spared pods again. */
static bool lacks_only_host(const struct ledger *ledger, const struct victim_query *query)
{
    const struct needs *needs = query->preemptor->needs;
    const struct node *node = &ledger->cluster.nodes[query->node];
    return needs->reach == REACH_NONE &&
           (needs->request.cpu_milli > node->free_cpu_milli || needs->request.memory_bytes > node->free_memory_bytes);
}

static int most_important_first(const void *first, const void *second)
{
    const struct entry *a = *(struct entry *const *)first, *b = *(struct entry *const *)second;
    return a->priority != b->priority ? (a->priority > b->priority ? -1 : 1) : strcmp(a->uid, b->uid);
}

static void spare_needless(struct ledger *ledger, struct proposal *proposal, const struct victim_query *query,
                           const struct victims *added)
{
    key_map_free(&proposal->spared);
    proposal->spared = (struct key_map){0};
    if (!added->loss.count || !lacks_only_host(ledger, query))
        return;
    struct key_map going = {0};
    struct entry **chosen = new_array(proposal->chosen.count, sizeof *chosen);
    size_t count = 0;
    for (struct entry *other = ledger->nodes[query->node].pods; other; other = other->next)
        if (key_map_find(&proposal->chosen, other->key))
            key_map_add(&going, (chosen[count++] = other)->key);
    for (size_t i = 0; i < added->loss.count; i++)
        key_map_add(&going, added->pods[i]->key);
    qsort(chosen, count, sizeof *chosen, most_important_first);
    for (size_t i = 0; i < count; i++) {
        key_map_remove(&going, chosen[i]->key);
        bool needless = victims_suffice(ledger, query->preemptor, query->node, &going, query->now_ms);
        key_map_add(needless ? &proposal->spared : &going, chosen[i]->key);
    }
    free(chosen);
    key_map_free(&going);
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
    spare_needless(ledger, proposal, &query, &added);
    proposal->loss = added.loss;
    for (size_t i = 0; i < proposal->chosen.capacity; i++) {
        uint64_t key = proposal->chosen.slots[i].key;
        struct entry *known = key ? entry_by_key(ledger, key) : NULL;
        if (key && !key_map_find(&proposal->spared, key) && !(known && pod_is_leaving(known, now_ms)))
            loss_add(&proposal->loss, (known ?: query.preemptor)->priority);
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
    for (struct entry *other = ledger->nodes[query.node].pods; other; other = other->next) {
        bool goes = key_map_find(&proposal->chosen, other->key) && !key_map_find(&proposal->spared, other->key);
        for (size_t i = 0; i < added.loss.count; i++)
            goes |= added.pods[i] == other;
        if (goes && !pod_is_leaving(other, now_ms)) {
            budget_promise(budget_of(ledger, other), now_ms);
            departure_expect(other, REMOVED_BY_SCHEDULER, now_ms);
        }
    }
    reservation_make(ledger, query.preemptor, query.node, RESERVED_BY_SCHEDULER, now_ms);
    return true;
}

void proposal_free(struct proposal *proposal)
{
    key_map_free(&proposal->chosen);
    key_map_free(&proposal->spared);
    free(proposal->added.each);
}
