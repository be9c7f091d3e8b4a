#include "ledger/preemptors.h"

#include <stdio.h>
#include <stdlib.h>

#include "ledger/entry.h"
#include "ledger/reservations.h"

enum {
    FRESH_MS = 5000,
    SETTLE_MS = 100,          /* for the scheduler's own proposal to arrive */
    NOMINEE_SETTLE_MS = 1000, /* a call about a pod's nominated node is followed by one about all */
    FIRST_RETRY_MS = 200,
    MOST_RETRY_MS = 10000,
    MOST_FAULT_MS = 60000,
};

/* One bit for each node. */
struct node_set {
    uint64_t *words;
    size_t word_count;
};

struct preemptor {
    struct entry *entry;
    struct preemptor *prev, *next; /* among the ledger's; unlinked while only news of a node could help it */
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

static void node_set_clear(struct node_set *set)
{
    free(set->words);
    *set = (struct node_set){0};
}

/* Ignores NO_NODE. */
static void node_set_add(struct node_set *set, uint32_t node)
{
    if (node == NO_NODE)
        return;
    while (set->word_count <= node / 64)
        (void)APPEND(set->words, set->word_count);
    set->words[node / 64] |= (uint64_t)1 << node % 64;
}

static bool node_set_has(const struct node_set *set, uint32_t node)
{
    return node / 64 < set->word_count && set->words[node / 64] >> node % 64 & 1;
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

static struct preemptor *preemptor_of(struct entry *entry)
{
    if (!entry->preemptor) {
        entry->preemptor = NEW(struct preemptor);
        *entry->preemptor = (struct preemptor){.entry = entry, .due_ms = INT64_MAX};
    }
    return entry->preemptor;
}

static void search_by(struct ledger *ledger, struct preemptor *preemptor, int64_t due_ms)
{
    preemptor->due_ms = MIN(preemptor->due_ms, MAX(due_ms, preemptor->fault.due_ms));
    if (!preemptor->prev)
        DL_APPEND(ledger->preemptors, preemptor);
}

static void set_aside(struct ledger *ledger, struct preemptor *preemptor)
{
    if (preemptor->prev)
        DL_DELETE(ledger->preemptors, preemptor); /* NOLINT(clang-analyzer-core.NullDereference): it is linked */
    preemptor->prev = NULL;
    preemptor->due_ms = INT64_MAX;
    preemptor->blocked = false;
}

void preemptor_forget(struct ledger *ledger, struct entry *entry)
{
    if (!entry->preemptor)
        return;
    set_aside(ledger, entry->preemptor);
    node_set_clear(&entry->preemptor->offered);
    node_set_clear(&entry->preemptor->declined);
    free(entry->preemptor);
    entry->preemptor = NULL;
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
    struct preemptor *preemptor = preemptor_of(entry);
    node_set_clear(&preemptor->offered);
    for (size_t i = 0; i < decision->count; i++)
        node_set_add(&preemptor->offered, decision->nodes[i]);
    preemptor->epoch = ledger->epoch;
    preemptor->fresh_until_ms = decision->stale ? now_ms : now_ms + FRESH_MS;
    bool partial = decision->count == 1 && entry->nomination != NOMINATION_NONE;
    /* A pod that outranks none can still need the seat of an idle holder, but that goes by itself. */
    if (entry->priority > ledger->least_priority)
        search_by(ledger, preemptor, now_ms + (partial ? NOMINEE_SETTLE_MS : SETTLE_MS));
}

bool preemptor_may_begin(const struct entry *entry)
{
    return entry && entry->state == POD_WAITING && entry->needs && entry->needs->may_preempt && !entry->terminating &&
           !reservation_stands(entry) && !reservation_is_ours(entry);
}

static struct search new_search(const struct ledger *ledger, const struct entry *entry)
{
    return (struct search){
        .pod = pod_ref_of(entry), .node = NO_NODE, .loss = WORST_LOSS, .budget_changes = ledger->budgets.changes};
}

static bool is_due(const struct ledger *ledger, const struct preemptor *preemptor, int64_t now_ms)
{
    bool unblocked =
        preemptor->blocked && preemptor->budget_changes != ledger->budgets.changes && now_ms >= preemptor->retry.due_ms;
    /* The scheduler marks the pod last of all, so by then it has made any proposal of its own. */
    return (now_ms >= preemptor->due_ms || unblocked) && preemptor->entry->parked &&
           preemptor_may_begin(preemptor->entry);
}

bool search_take(struct ledger *ledger, int64_t now_ms, struct search *out)
{
    struct preemptor *first = NULL;
    for (struct preemptor *each = ledger->preemptors; each && ledger->budgets.known; each = each->next)
        if (is_due(ledger, each, now_ms) && (!first || each->entry->priority > first->entry->priority))
            first = each;
    if (!first)
        return false;
    set_aside(ledger, first);
    reservations_restore(ledger, now_ms);
    ledger->search_epoch = ledger->epoch;
    *out = new_search(ledger, first->entry);
    return true;
}

bool search_begin(const struct ledger *ledger, const struct entry *entry, int64_t now_ms, struct search *out)
{
    *out = new_search(ledger, entry);
    return entry->preemptor && now_ms < entry->preemptor->fresh_until_ms;
}

bool search_advance(struct ledger *ledger, struct search *search, int64_t now_ms)
{
    struct entry *entry = ledger_find(ledger, search->pod.uid);
    if (!preemptor_may_begin(entry) || !entry->preemptor)
        return false;
    while (search->next < ledger->site_count && !was_offered(entry->preemptor, search->next))
        search->next++;
    if (search->next >= ledger->site_count)
        return false;
    /* A node that ties with a contested one beats it. */
    struct loss bar = search->loss;
    bar.priority_sum += search->contested;
    struct victim_query query = {entry, search->next++, now_ms, .bar = &bar, .hindrances = search->hindrances};
    AUTO_VICTIMS victims = {0};
    if (victims_find(ledger, &query, &victims)) {
        search->node = query.node;
        search->loss = victims.loss;
        search->contested = reservations_contest(ledger, entry, query.node, now_ms);
    }
    search->hindrances = query.hindrances;
    return true;
}

/* Whether the scheduler would still offer the node, as far as gpupack can tell. */
static bool offer_holds(const struct ledger *ledger, const struct entry *entry, uint32_t node, int64_t now_ms)
{
    const struct preemptor *preemptor = entry->preemptor;
    const struct site *site = &ledger->sites[node];
    enum reach reach = entry->needs->reach;
    return preemptor && now_ms < preemptor->fresh_until_ms && was_offered(preemptor, node) &&
           site->changed_epoch <= preemptor->epoch && site->arrival_epoch[reach != REACH_NONE] <= preemptor->epoch &&
           (reach != REACH_CLUSTER || ledger->far_arrival_epoch <= preemptor->epoch);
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
    struct entry *entry = ledger_find(ledger, search->pod.uid);
    if (!entry || !entry->preemptor)
        return SEARCH_NOTHING_TO_DO;
    bool may_begin = preemptor_may_begin(entry);
    if (may_begin && search->node == NO_NODE) {
        retry_after(ledger, entry->preemptor, search->hindrances, search->budget_changes, now_ms);
        if (!entry->preemptor->owed_to_scheduler)
            return must_tell(entry->preemptor, search->hindrances) ? SEARCH_BLOCKED : SEARCH_NOTHING_TO_DO;
        entry->preemptor->owed_to_scheduler = false;
        return SEARCH_ASK_AGAIN;
    }

    struct victim_query query = {entry, search->node, .now_ms = now_ms};
    AUTO_VICTIMS victims = {0};
    if (!may_begin || !victims_find(ledger, &query, &victims) || loss_less(search->loss, victims.loss) ||
        reservations_contest(ledger, entry, search->node, now_ms)) {
        retry_after(ledger, entry->preemptor, HINDERED_FOR_NOW, 0, now_ms);
        return SEARCH_NOTHING_TO_DO;
    }
    entry->preemptor->owed_to_scheduler = false;
    if (!offer_holds(ledger, entry, search->node, now_ms))
        return SEARCH_ASK_AGAIN;
    *out = (struct preemption){.pod = search->pod,
                               .victims = victim_refs_of(&victims, &ledger->cluster.nodes[search->node])};
    snprintf(out->node, sizeof out->node, "%s", ledger->cluster.nodes[search->node].name);
    for (size_t i = 0; i < out->victims.count; i++)
        victim_doom(ledger, out->victims.each[i].uid, true, now_ms);
    reservation_make(ledger, entry, search->node, RESERVED_BY_US, now_ms);
    ledger->preempting_on = key_of(out->node);
    return SEARCH_RESERVED;
}

bool preemption_under_way(const struct ledger *ledger, uint32_t node)
{
    return cluster_find(&ledger->cluster, ledger->preempting_on) == node;
}

static bool is_within_budgets(struct ledger *ledger, const struct victim_refs *victims, struct evidence evidence)
{
    for (const struct budget *budget = evidence.budgets; budget < evidence.budgets + evidence.budget_count; budget++) {
        int drawn = 0;
        for (size_t i = 0; i < victims->count; i++) {
            const struct entry *victim = ledger_find(ledger, victims->each[i].uid);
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
    struct entry *entry = ledger_find(ledger, preemption->pod.uid);
    const struct victim_refs *victims = &preemption->victims;
    if (!entry || entry->state != POD_RESERVED || entry->terminating || !entry->needs ||
        !preemption_under_way(ledger, entry->node))
        return false;
    const struct inventory *known = ledger->cluster.nodes[entry->node].inventory;
    bool sound = known && inventory_same_room(known, evidence.node) &&
                 offer_holds(ledger, entry, entry->node, now_ms) && is_within_budgets(ledger, victims, evidence) &&
                 victims_suffice(ledger, entry, entry->node, NULL, now_ms);
    for (size_t i = 0; sound && i < victims->count; i++) {
        const struct entry *victim = ledger_find(ledger, victims->each[i].uid);
        victim_doom(ledger, victims->each[i].uid, false, now_ms);
        sound = !victim || victim->terminating || !victims_suffice(ledger, entry, entry->node, NULL, now_ms);
        victim_doom(ledger, victims->each[i].uid, true, now_ms);
    }
    /* Room may have come elsewhere since the search. */
    for (uint32_t node = 0; sound && victims->count && node < ledger->site_count; node++)
        sound = node == entry->node || ledger->sites[node].gain_epoch <= ledger->search_epoch ||
                !was_offered(entry->preemptor, node) || !victims_suffice(ledger, entry, node, NULL, now_ms) ||
                reservations_contest(ledger, entry, node, now_ms);
    return sound;
}

void preemption_end(struct ledger *ledger, const struct preemption *preemption, enum preemption_outcome outcome,
                    size_t evicted, int64_t now_ms)
{
    ledger->preempting_on = 0;
    for (size_t i = 0; i < preemption->victims.count; i++)
        victim_doom(ledger, preemption->victims.each[i].uid, i < evicted, now_ms);
    struct entry *entry = ledger_find(ledger, preemption->pod.uid);
    if (!entry || outcome == PREEMPTION_DONE)
        return;
    reservation_cancel(ledger, entry, outcome == PREEMPTION_ABANDONED);
    if (entry->preemptor && outcome == PREEMPTION_ABANDONED)
        backoff_extend(&entry->preemptor->fault, now_ms, FIRST_RETRY_MS, MOST_FAULT_MS);
    if (entry->preemptor)
        search_by(ledger, entry->preemptor, now_ms);
}

bool preemptor_put_off(struct ledger *ledger, const char *uid, unsigned hindrances, int64_t now_ms)
{
    struct entry *entry = ledger_find(ledger, uid);
    if (!preemptor_may_begin(entry))
        return false;
    struct preemptor *preemptor = preemptor_of(entry);
    preemptor->owed_to_scheduler = true;
    if (hindrances) {
        set_aside(ledger, preemptor);
        retry_after(ledger, preemptor, hindrances, ledger->budgets.changes, now_ms);
    } else {
        search_by(ledger, preemptor, now_ms);
    }
    return must_tell(preemptor, hindrances);
}

void preemptor_declined(struct ledger *ledger, const char *uid, const char *node)
{
    struct entry *entry = ledger_find(ledger, uid);
    if (!preemptor_may_begin(entry))
        return;
    node_set_add(&preemptor_of(entry)->declined, cluster_find(&ledger->cluster, key_of(node)));
    if (!entry->queue)
        entry_enqueue(entry, &ledger->refused);
}

void preemptor_wake_failed(struct ledger *ledger, const char *uid, int64_t now_ms)
{
    struct entry *entry = ledger_find(ledger, uid);
    if (!entry || !entry->preemptor)
        return;
    backoff_extend(&entry->preemptor->fault, now_ms, FIRST_RETRY_MS, MOST_FAULT_MS);
    entry->preemptor->owed_to_scheduler = true;
    search_by(ledger, entry->preemptor, now_ms);
}

bool preemptor_gains_from(struct ledger *ledger, struct entry *entry, uint32_t node, int64_t now_ms)
{
    struct preemptor *preemptor = entry->preemptor;
    if (preemptor && node_set_has(&preemptor->declined, node) && victims_could_help(ledger, entry, node, now_ms)) {
        node_set_clear(&preemptor->declined);
        preemptor->owed_to_scheduler = true;
        search_by(ledger, preemptor, now_ms);
    }
    if (!preemptor || entry->priority <= ledger->least_priority || !preemptor_may_begin(entry))
        return false;
    /* The scheduler may have offered a node that our watch had not shown yet. */
    if (!was_offered(preemptor, node))
        return ledger->sites[node].changed_epoch > preemptor->epoch && victims_could_help(ledger, entry, node, now_ms);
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
