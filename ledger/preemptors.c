#include "ledger/preemptors.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/backoff.h"
#include "ledger/budgets.h"
#include "ledger/departures.h"
#include "ledger/features.h"
#include "ledger/offers.h"
#include "ledger/reservations.h"
#include "ledger/waking.h"

enum {
    FRESH_MS = 5000,
    SETTLE_MS = 100,          /* for the scheduler's own proposal to arrive */
    NOMINEE_SETTLE_MS = 1000, /* a call about a pod's nominated node is followed by one about all */
    FIRST_RETRY_MS = 200,
    MOST_RETRY_MS = 10000,
    MOST_FAULT_MS = 60000,
};

struct preemptor {
    struct link link; /* among those with a search to come; out of it while only news of a node could help */
    /* Its latest offer. */
    struct node_set offered;
    uint64_t epoch;
    int64_t fresh_until_ms;
    struct node_set declined; /* where the scheduler proposed victims to no avail */

    int64_t due_ms;          /* of its next search; INT64_MAX while it waits for a budget to change */
    uint64_t budget_changes; /* as of the search that a budget hindered */
    bool blocked;
    struct backoff retry, fault;
    bool owed_to_scheduler; /* whose own proposal was put off */
    bool told_of_budget;
};

struct preemptors {
    struct list searching;
    uint64_t search_epoch;  /* when the latest search began */
    uint64_t evicting_on;   /* the key of that node's name, or 0 */
    bool any_booked;        /* GPU pod, ever */
    int32_t least_priority; /* of those */
};

static struct preemptors *all_of(const struct ledger *ledger)
{
    return ledger->parts[PREEMPTORS];
}

/* Accepts NULL. */
static struct preemptor *preemptor_of(const struct entry *entry)
{
    return entry ? (struct preemptor *)entry->parts[PREEMPTORS] : NULL;
}

static bool outranks_any(const struct ledger *ledger, const struct entry *entry)
{
    return all_of(ledger)->any_booked && entry->priority > all_of(ledger)->least_priority;
}

struct victim_refs victim_refs_of(const struct victims *victims, const struct node *node)
{
    struct victim_refs refs = {new_array(victims->loss.count, sizeof *refs.each), victims->loss.count, ""};
    if (placement_needs_holder(&victims->placement, node))
        memcpy(refs.lender_uid, node->inventory->uid, UUID_SIZE);
    for (size_t i = 0; i < refs.count; i++)
        refs.each[i] = pod_ref_of(victims->pods[i]);
    return refs;
}

static struct preemptor *preemptor_make(struct entry *entry)
{
    if (!preemptor_of(entry))
        POD_PART(entry, PREEMPTORS, struct preemptor)->due_ms = INT64_MAX;
    return preemptor_of(entry);
}

static void search_by(struct ledger *ledger, struct preemptor *preemptor, int64_t due_ms)
{
    preemptor->due_ms = MIN(preemptor->due_ms, MAX(due_ms, preemptor->fault.due_ms));
    if (!preemptor->link.list)
        link_move(&preemptor->link, &all_of(ledger)->searching);
}

static void set_aside(struct preemptor *preemptor)
{
    link_move(&preemptor->link, NULL);
    preemptor->due_ms = INT64_MAX;
    preemptor->blocked = false;
}

void preemptor_forget(struct entry *entry)
{
    if (!preemptor_of(entry))
        return;
    node_set_clear(&preemptor_of(entry)->offered);
    node_set_clear(&preemptor_of(entry)->declined);
    part_drop(&entry->parts[PREEMPTORS]);
}

static bool was_offered(const struct preemptor *preemptor, uint32_t node)
{
    return node_set_has(&preemptor->offered, node);
}

void preemptor_refused(struct ledger *ledger, struct entry *entry, const struct decision *decision, int64_t now_ms)
{
    uint32_t reserved = reservation_node(ledger, entry);
    if (reserved != NO_NODE)
        reservation_tried(entry, decision_offers(decision, reserved));
    if (!entry->needs->may_preempt || !request_wants_device(&entry->needs->request))
        return;
    struct preemptor *preemptor = preemptor_make(entry);
    node_set_clear(&preemptor->offered);
    for (size_t i = 0; i < decision->count; i++)
        node_set_add(&preemptor->offered, decision->nodes[i]);
    preemptor->epoch = epoch_now(ledger);
    preemptor->fresh_until_ms = decision->stale ? now_ms : now_ms + FRESH_MS;
    bool partial = decision->count == 1 && entry->nomination != NOMINATION_NONE;
    /* A pod that outranks none can still need the seat of an idle holder, but that goes by itself. */
    if (outranks_any(ledger, entry))
        search_by(ledger, preemptor, now_ms + (partial ? NOMINEE_SETTLE_MS : SETTLE_MS));
}

bool preemptor_may_begin(const struct entry *entry)
{
    return entry && entry->state == POD_WAITING && entry->needs && entry->needs->may_preempt && !entry->terminating &&
           !reservation_stands(entry) && !reservation_is_ours(entry);
}

static struct search new_search(const struct ledger *ledger, const struct entry *entry)
{
    return (struct search){.pod = pod_ref_of(entry), .loss = WORST_LOSS, .budget_changes = budgets_changes(ledger)};
}

static bool is_due(const struct ledger *ledger, const struct entry *entry, int64_t now_ms)
{
    const struct preemptor *preemptor = preemptor_of(entry);
    bool unblocked =
        preemptor->blocked && preemptor->budget_changes != budgets_changes(ledger) && now_ms >= preemptor->retry.due_ms;
    /* The scheduler marks the pod last of all, so by then it has made any proposal of its own. */
    return (now_ms >= preemptor->due_ms || unblocked) && entry->parked && preemptor_may_begin(entry);
}

bool search_take(struct ledger *ledger, int64_t now_ms, struct search *out)
{
    struct link *first = NULL;
    for (struct link *each = all_of(ledger)->searching.first; each && budgets_are_listed(ledger); each = each->next)
        if (is_due(ledger, each->entry, now_ms) && (!first || each->entry->priority > first->entry->priority))
            first = each;
    if (!first)
        return false;
    set_aside(preemptor_of(first->entry));
    reservations_restore(ledger, now_ms);
    all_of(ledger)->search_epoch = epoch_now(ledger);
    *out = new_search(ledger, first->entry);
    return true;
}

struct search search_begin(const struct ledger *ledger, const struct entry *entry, int64_t now_ms)
{
    struct search search = new_search(ledger, entry);
    if (!preemptor_of(entry) || now_ms >= preemptor_of(entry)->fresh_until_ms)
        search.next = NO_NODE;
    return search;
}

bool search_advance(struct ledger *ledger, struct search *search, int64_t now_ms)
{
    struct entry *entry = entry_find(ledger, search->pod.uid);
    if (!preemptor_may_begin(entry) || !preemptor_of(entry))
        return false;
    while (search->next < ledger->cluster.node_count && !was_offered(preemptor_of(entry), search->next))
        search->next++;
    if (search->next >= ledger->cluster.node_count)
        return false;
    /* A node that ties with a contested one beats it. */
    struct loss bar = search->loss;
    bar.priority_sum += search->contested;
    struct victim_query query = {entry, search->next++, now_ms, .bar = &bar, .hindrances = search->hindrances};
    AUTO_VICTIMS victims = {0};
    if (victims_find(ledger, &query, &victims)) {
        search->found = true;
        search->node = node_handle_of(ledger, query.node);
        search->loss = victims.loss;
        search->contested = reservations_contest(ledger, entry, query.node, now_ms);
    }
    search->hindrances = query.hindrances;
    return true;
}

/* Whether the scheduler would still offer the node, as far as gpupack can tell. */
static bool offer_holds(struct ledger *ledger, const struct entry *entry, uint32_t node, int64_t now_ms)
{
    const struct preemptor *preemptor = preemptor_of(entry);
    return preemptor && now_ms < preemptor->fresh_until_ms && was_offered(preemptor, node) &&
           !node_changed_since(ledger, node, preemptor->epoch) &&
           !rival_came_since(ledger, node, entry->needs->reach, preemptor->epoch);
}

static void retry_after(struct ledger *ledger, struct preemptor *preemptor, unsigned hindrances,
                        uint64_t budget_changes, int64_t now_ms)
{
    if (!hindrances)
        return;
    backoff_extend(&preemptor->retry, now_ms, FIRST_RETRY_MS, MOST_RETRY_MS);
    search_by(ledger, preemptor, hindrances & HINDERED_FOR_NOW ? preemptor->retry.due_ms : INT64_MAX);
    preemptor->blocked = hindrances & HINDERED_BY_BUDGET;
    preemptor->budget_changes = budget_changes;
}

static bool must_tell(struct preemptor *preemptor, unsigned hindrances)
{
    bool tell = hindrances & HINDERED_BY_BUDGET && !preemptor->told_of_budget;
    preemptor->told_of_budget |= tell;
    return tell;
}

enum search_result search_end(struct ledger *ledger, const struct search *search, int64_t now_ms,
                              struct preemption *out)
{
    struct entry *entry = entry_find(ledger, search->pod.uid);
    if (!preemptor_of(entry))
        return SEARCH_NOTHING_TO_DO;
    bool may_begin = preemptor_may_begin(entry);
    if (may_begin && !search->found) {
        retry_after(ledger, preemptor_of(entry), search->hindrances, search->budget_changes, now_ms);
        if (!preemptor_of(entry)->owed_to_scheduler)
            return must_tell(preemptor_of(entry), search->hindrances) ? SEARCH_BLOCKED : SEARCH_NOTHING_TO_DO;
        preemptor_of(entry)->owed_to_scheduler = false;
        return SEARCH_ASK_AGAIN;
    }

    uint32_t node = search->found ? node_of_handle(ledger, search->node) : NO_NODE;
    struct victim_query query = {entry, node, .now_ms = now_ms};
    AUTO_VICTIMS victims = {0};
    if (!may_begin || node == NO_NODE || !victims_find(ledger, &query, &victims) ||
        loss_less(search->loss, victims.loss) || reservations_contest(ledger, entry, node, now_ms)) {
        retry_after(ledger, preemptor_of(entry), HINDERED_FOR_NOW, 0, now_ms);
        return SEARCH_NOTHING_TO_DO;
    }
    preemptor_of(entry)->owed_to_scheduler = false;
    if (!offer_holds(ledger, entry, node, now_ms))
        return SEARCH_ASK_AGAIN;
    *out = (struct preemption){.pod = search->pod, .victims = victim_refs_of(&victims, &ledger->cluster.nodes[node])};
    snprintf(out->node, sizeof out->node, "%s", ledger->cluster.nodes[node].name);
    for (size_t i = 0; i < victims.loss.count; i++)
        departure_expect(victims.pods[i], REMOVED_BY_US, now_ms);
    reservation_make(ledger, entry, node, RESERVED_BY_US, now_ms);
    all_of(ledger)->evicting_on = key_of(out->node);
    return SEARCH_RESERVED;
}

bool preemption_under_way(const struct ledger *ledger, uint32_t node)
{
    return cluster_find(&ledger->cluster, all_of(ledger)->evicting_on) == node;
}

static bool is_within_budgets(struct ledger *ledger, const struct victim_refs *victims, struct evidence evidence)
{
    for (const struct budget *budget = evidence.budgets; budget && budget < evidence.budgets + evidence.budget_count;
         budget++) {
        int drawn = 0;
        for (size_t i = 0; i < victims->count; i++) {
            const struct entry *victim = entry_find(ledger, victims->each[i].uid);
            drawn += victim && victim->traits && key_of(victim->namespace) == budget->namespace_key &&
                     selector_matches(&budget->selector, victim->traits) && budget_counts(budget, victim->traits);
        }
        if (drawn > budget->allowed)
            return false;
    }
    return true;
}

bool preemption_confirm(struct ledger *ledger, const struct preemption *preemption, struct evidence evidence,
                        int64_t now_ms)
{
    struct entry *entry = entry_find(ledger, preemption->pod.uid);
    const struct victim_refs *victims = &preemption->victims;
    if (!entry || entry->state != POD_RESERVED || entry->terminating || !entry->needs ||
        !preemption_under_way(ledger, entry->node))
        return false;
    const struct inventory *known = ledger->cluster.nodes[entry->node].inventory;
    bool sound = known && inventory_same_room(known, evidence.node) &&
                 offer_holds(ledger, entry, entry->node, now_ms) && is_within_budgets(ledger, victims, evidence) &&
                 victims_suffice(ledger, entry, entry->node, NULL, now_ms);
    for (size_t i = 0; sound && i < victims->count; i++) {
        struct entry *victim = entry_find(ledger, victims->each[i].uid);
        departure_expect(victim, REMOVED_BY_NOBODY, now_ms);
        sound = !victim || victim->terminating || !victims_suffice(ledger, entry, entry->node, NULL, now_ms);
        departure_expect(victim, REMOVED_BY_US, now_ms);
    }
    /* Room may have come elsewhere since the search. */
    for (uint32_t node = 0; sound && victims->count && node < ledger->cluster.node_count; node++)
        sound = node == entry->node || !node_gained_since(ledger, node, all_of(ledger)->search_epoch) ||
                !was_offered(preemptor_of(entry), node) || !victims_suffice(ledger, entry, node, NULL, now_ms) ||
                reservations_contest(ledger, entry, node, now_ms);
    return sound;
}

void preemption_end(struct ledger *ledger, const struct preemption *preemption, enum preemption_outcome outcome,
                    size_t evicted, int64_t now_ms)
{
    all_of(ledger)->evicting_on = 0;
    for (size_t i = 0; i < preemption->victims.count; i++)
        departure_expect(entry_find(ledger, preemption->victims.each[i].uid),
                         i < evicted ? REMOVED_BY_US : REMOVED_BY_NOBODY, now_ms);
    struct entry *entry = entry_find(ledger, preemption->pod.uid);
    if (!entry || outcome == PREEMPTION_DONE)
        return;
    reservation_cancel(ledger, entry, outcome == PREEMPTION_ABANDONED);
    if (preemptor_of(entry) && outcome == PREEMPTION_ABANDONED)
        backoff_extend(&preemptor_of(entry)->fault, now_ms, FIRST_RETRY_MS, MOST_FAULT_MS);
    if (preemptor_of(entry))
        search_by(ledger, preemptor_of(entry), now_ms);
}

bool preemptor_put_off(struct ledger *ledger, const char *uid, unsigned hindrances, int64_t now_ms)
{
    struct entry *entry = entry_find(ledger, uid);
    if (!preemptor_may_begin(entry))
        return false;
    struct preemptor *preemptor = preemptor_make(entry);
    preemptor->owed_to_scheduler = true;
    if (hindrances) {
        set_aside(preemptor);
        retry_after(ledger, preemptor, hindrances, budgets_changes(ledger), now_ms);
    } else {
        search_by(ledger, preemptor, now_ms);
    }
    return must_tell(preemptor, hindrances);
}

void preemptor_declined(struct ledger *ledger, const char *uid, const char *node)
{
    struct entry *entry = entry_find(ledger, uid);
    if (!preemptor_may_begin(entry))
        return;
    node_set_add(&preemptor_make(entry)->declined, cluster_find(&ledger->cluster, key_of(node)));
    if (!waking_is_enlisted(entry))
        waking_enlist(ledger, entry, false);
}

void preemptor_wake_failed(struct ledger *ledger, const char *uid, int64_t now_ms)
{
    struct entry *entry = entry_find(ledger, uid);
    if (!preemptor_of(entry))
        return;
    backoff_extend(&preemptor_of(entry)->fault, now_ms, FIRST_RETRY_MS, MOST_FAULT_MS);
    preemptor_of(entry)->owed_to_scheduler = true;
    search_by(ledger, preemptor_of(entry), now_ms);
}

/* Whether a change to the node has given the pod victims that it did not have. */
static bool gains_from(struct ledger *ledger, struct entry *entry, uint32_t node, int64_t now_ms)
{
    struct preemptor *preemptor = preemptor_of(entry);
    if (preemptor && node_set_has(&preemptor->declined, node) && victims_could_help(ledger, entry, node, now_ms)) {
        node_set_clear(&preemptor->declined);
        preemptor->owed_to_scheduler = true;
        search_by(ledger, preemptor, now_ms);
    }
    if (!preemptor || !outranks_any(ledger, entry) || !preemptor_may_begin(entry))
        return false;
    /* The scheduler may have offered a node that our watch had not shown yet. */
    if (!was_offered(preemptor, node))
        return node_changed_since(ledger, node, preemptor->epoch) && victims_could_help(ledger, entry, node, now_ms);
    if (preemptor->due_ms != INT64_MAX)
        return false;
    struct victim_query query = {entry, node, .now_ms = now_ms};
    AUTO_VICTIMS victims = {0};
    if (victims_find(ledger, &query, &victims))
        return true;
    if (query.hindrances & HINDERED_FOR_NOW || (query.hindrances && !preemptor->blocked))
        search_by(ledger, preemptor, now_ms);
    return false;
}

static void note_priority(const struct event *event)
{
    struct preemptors *all = all_of(event->ledger);
    if (!booking_has_device(&event->entry->booking) || outranks_any(event->ledger, event->entry))
        return;
    all->any_booked = true;
    all->least_priority = event->entry->priority;
}

static void drop(const struct event *event)
{
    preemptor_forget(event->entry);
}

const struct feature preemptors_feature = {
    sizeof(struct preemptors), .on = {[POD_BOOKED] = note_priority, [POD_PLACED] = drop}, .gains_from = gains_from};
